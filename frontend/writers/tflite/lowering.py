"""Turns each node of a restated graph, float or stored, into TFLite's ops.

A lowering gives the tensor that holds the node's result, or None for what the ops cannot say.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import accumulate
from operator import mul
from typing import Any, NamedTuple

import numpy as np
import tflite

from runner.frontend.errors import UnsupportedError
from runner.frontend.graph.graph import Graph, Node, listing
from runner.frontend.graph.ops.axes import (
    ArgReduce,
    Gather,
    Interpolate,
    MatMul,
    Reduce,
    Softmax,
    around,
    resized,
)
from runner.frontend.graph.ops.elementwise import Elementwise
from runner.frontend.graph.ops.moves import Broadcast, Concat, Pad, Reshape, Slice, Transpose
from runner.frontend.graph.ops.sequential import RunningSum, TopK
from runner.frontend.graph.ops.windows import LARGEST_FLOAT, Conv, Pool
from runner.frontend.graph.tensor import Shape, Tensor, constant, value_range
from runner.frontend.quantizer.ranges import sole_reader
from runner.frontend.quantizer.storage import (
    INT8,
    INT16,
    MOVES,
    has_filters,
    picks_values,
    stored_number,
)
from runner.frontend.rewrites.axes import moves_nothing, permuted
from runner.frontend.rewrites.conv_traits import is_padded, is_pointwise
from runner.frontend.writers.patterns import (
    SWAP,
    indices_from_the_start,
    integers,
    is_same_padded,
    nodes_with_state,
    padding_of,
    resize_rule,
    slices_by_axis,
    strided_slice,
    swaps,
)
from runner.frontend.writers.tflite import pointwise
from runner.frontend.writers.tflite.operators import BuiltinOp, OpList
from runner.frontend.writers.tflite.pointwise import MAX_RANK, clamped
from runner.frontend.writers.tflite.restating import RESIZE_RULES

REDUCTIONS = {
    "sum": "SUM",
    "mean": "MEAN",
    "product": "REDUCE_PROD",
    "max": "REDUCE_MAX",
    "min": "REDUCE_MIN",
    "any": "REDUCE_ANY",
    "all": "REDUCE_ALL",
}
_TYPES = {"float32", "float16", "int8", "uint8", "int16", "int32", "uint32", "int64", "bool"}
_MOST_CONCAT_INPUTS = 10  # on TFLite Micro
# The int16 softmax gives every class at least e^-10 of the largest, which adds up.
_MOST_INT16_CLASSES = 128
_MOST_INT16_ADDENDS = 2**15  # that an int32 sum holds


class Lowered(NamedTuple):
    inputs: Mapping[str, Tensor]
    outputs: Mapping[str, Tensor]
    ops: list[BuiltinOp]
    names: Mapping[Tensor, str]  # the source's


def support(node: Node[Any]) -> Collection[np.dtype]:
    """The integer types in which TFLite Micro and LiteRT both have the node's op."""
    op, x = node.op, node.input
    if isinstance(op, Elementwise):
        return pointwise.support(node)
    if isinstance(op, Reduce) and op.kind != "product":
        has_int16 = op.kind in ("sum", "mean") and x.shape[op.axis] <= _MOST_INT16_ADDENDS
        return (INT8, INT16) if has_int16 else (INT8,)
    if op == Softmax():
        return (INT8, INT16) if x.shape[-1] <= _MOST_INT16_CLASSES else (INT8,)
    if isinstance(op, Interpolate | ArgReduce) or (isinstance(op, Gather) and not _repeats(node)):
        return (INT8,)
    is_finite = all(np.isfinite(y.values).all() for y in node.inputs if y.is_constant)
    has_op = has_filters(node) or isinstance(op, (*MOVES, Pool, MatMul))
    return (INT8, INT16) if has_op and is_finite else ()


def lower(graph: Graph) -> Lowered:
    if stateful := nodes_with_state(graph):
        raise UnsupportedError(f"state between calls cannot be written, as in {listing(stateful)}")
    out, unknown = OpList(), []
    for node in graph.nodes:
        out.layer = node.name
        has_types = all(x.dtype.name in _TYPES for x in (*node.inputs, *node.outputs))
        if result := has_types and _lowered(out, node, graph):
            out.same(node.output, result)
        else:
            unknown.append(node)
    if unknown:
        raise UnsupportedError(f"TFLite has no op for {listing(unknown)}")
    outputs: dict[str, Tensor] = {}
    for name, x in graph.outputs.items():
        out.layer, y = name, out.shaped(x)
        is_taken = y.is_constant or y in (*outputs.values(), *graph.inputs.values())
        needs_copy = is_taken and graph.inputs.get(name) is not y
        outputs[name] = out.copied(y, y.shape) if needs_copy else y
    names = {out.held(x): name for name, x in graph.source_tensors.items()}
    return Lowered(graph.inputs, outputs, out.needed_for(outputs), names)


def _lowered(out: OpList, node: Node[Any], graph: Graph) -> Tensor | None:
    x, y = node.input, node.output
    is_arithmetic = x.is_float or x.quantization
    match node.op:
        case Reshape():
            return x
        case Elementwise():
            return pointwise.lower_step(out, node, _is_only_reader(node, graph))
        case Conv() if is_arithmetic:
            return clamped(out, _conv(out, node), node.op.clamp)
        case Pool() if is_arithmetic and node.op.rows.dilation == node.op.columns.dilation == 1:
            return clamped(out, _pool(out, node), node.op.clamp)
        case MatMul() if is_arithmetic:
            return out.add("BATCH_MATMUL", list(map(out.shaped, node.inputs)), y)
        case Softmax(log):
            rows = out.shaped(
                x, x.shape if x.rank <= MAX_RANK else (x.size // x.shape[-1], x.shape[-1])
            )
            options = {} if log else {"Beta": 1.0}
            return out.add("LOG_SOFTMAX" if log else "SOFTMAX", [rows], y, rows.shape, **options)
        case Reduce() if x.dtype == y.dtype and (is_arithmetic or node.op.kind != "mean"):
            return _reduce(out, node)
        case ArgReduce(kind, axis):
            inputs = [out.shaped(x), integers(axis)]
            code = getattr(tflite.TensorType, y.dtype.name.upper())
            return out.add(
                f"ARG_{kind.upper()}", inputs, y, resized(x.shape, axis), OutputType=code
            )
        case RunningSum(axis):
            return out.add("CUMSUM", [out.shaped(x), integers(axis)], y)
        case TopK(count, largest) if largest or x.is_float:
            scores = out.shaped(x) if largest else out.add("NEG", [out.shaped(x)], x)
            values = out.add("TOPK_V2", [scores, integers(count)], x, y.shape)
            out.ops[-1].outputs = values, replace(y)
            return out.ops[-1].outputs[1]
        case Interpolate() | Gather() if resizing := _resize(out, node, graph):
            return resizing
        case Gather(axis):
            indices = node.inputs[1]
            if indices.is_constant:
                indices = indices_from_the_start(indices, x.shape[axis])
            return out.add("GATHER", [out.shaped(x), out.shaped(indices)], y, Axis=axis)
        case Transpose(order):
            return _transposed(out, x, order)
        case Concat(axis):
            return _concat(out, node.inputs, axis, y)
        case Slice(ranges):
            return _slice(out, x, ranges)
        case Pad(amounts, fill):
            return _padded(out, x, amounts, stored_number(fill, x))
        case Broadcast(shape):
            small, large = pointwise.merged([x.shape, shape])
            return out.add("BROADCAST_TO", [out.shaped(x, small), integers(large)], y, large)
    return None


def _is_only_reader(node: Node[Any], graph: Graph) -> bool:
    """Of its operand's values, under whichever tensors of the graph share them."""
    x = next((x for x in node.inputs if not x.is_constant), node.input)
    producer = graph.producers.get(x)
    if not (producer and sole_reader(graph, x)):
        return False
    return not picks_values(producer) or _is_only_reader(producer, graph)


def _windowed(out: OpList, node: Node[Any], fill: float) -> tuple[Tensor, dict[str, Any]]:
    """The image, padded first unless SAME does that, and the options that all windows have."""
    op, x = node.op, node.input
    if not is_padded(op):
        image, padding = out.shaped(x), tflite.Padding.VALID
    elif is_same_padded(op, x):
        image, padding = out.shaped(x), tflite.Padding.SAME
    else:
        image, padding = _padded(out, x, padding_of(op), fill), tflite.Padding.VALID
    return image, {"Padding": padding, "StrideH": op.rows.stride, "StrideW": op.columns.stride}


def _conv(out: OpList, node: Node[Conv]) -> Tensor:
    op, (x, weights, bias), y = node.op, node.inputs, node.output
    filters, channels = weights.shape[0], x.shape[3]
    held, bias = out.held(x), out.shaped(bias)
    if is_pointwise(op) and (x.size == channels or (x.shape[2] == 1 and held.shape != x.shape)):
        has_rows = held.shape[-1:] == (channels,)
        rows = held if has_rows else out.shaped(x, (x.size // channels, channels))
        inputs = [rows, out.shaped(weights, (filters, channels)), bias]
        return out.add("FULLY_CONNECTED", inputs, y, (y.size // filters, filters))
    image, options = _windowed(out, node, x.zero_point)
    options |= {"DilationHFactor": op.rows.dilation, "DilationWFactor": op.columns.dilation}
    if op.groups == channels > 1:
        inputs = [image, _transposed(out, weights, (3, 1, 2, 0)), bias]
        return out.add(
            "DEPTHWISE_CONV_2D", inputs, y, DepthMultiplier=filters // channels, **options
        )
    return out.add("CONV_2D", [image, out.shaped(weights), bias], y, **options)


def _pool(out: OpList, node: Node[Pool]) -> Tensor:
    op, x = node.op, node.input
    image, options = _windowed(out, node, max(value_range(x.dtype)[0], -LARGEST_FLOAT))
    name = "MAX_POOL_2D" if op.kind == "max" else "AVERAGE_POOL_2D"
    options |= {"FilterHeight": op.rows.size, "FilterWidth": op.columns.size}
    return out.add(name, [image], node.output, **options)


def _reduce(out: OpList, node: Node[Reduce]) -> Tensor:
    """Over the axes of the tensor that is at hand, such as an image's two, if they line up."""
    x, kind = out.held(node.input), node.op.kind
    before, extent, _ = around(node.input.shape, node.op.axis)
    cuts = list(accumulate(x.shape, mul, initial=1))
    if x.rank > MAX_RANK or extent == 1 or not {before, before * extent} <= set(cuts):
        x, axes = out.shaped(x, around(node.input.shape, node.op.axis)), [1]
    else:
        axes = list(range(cuts.index(before) + cuts.count(before) - 1, cuts.index(before * extent)))
    shape = [1 if axis in axes else n for axis, n in enumerate(x.shape)]
    name = REDUCTIONS[{"max": "any", "min": "all"}[kind] if x.dtype == bool else kind]
    return out.add(name, [x, integers(axes)], node.output, shape, KeepDims=True)


def _repeats(node: Node[Gather]) -> bool:
    """Whether it repeats each element of its axis equally often."""
    indices, extent = node.inputs[1], node.input.shape[node.op.axis]
    if not (indices.is_constant and indices.rank == 1 and indices.size > extent):
        return False
    # With other factors, the engines' float arithmetic may land just below a whole position.
    times = indices.size // extent
    return times.bit_count() == 1 and np.array_equal(
        indices.values, np.arange(extent).repeat(times)
    )


def _resizing(node: Node[Any] | None) -> tuple[str, dict[str, bool]] | None:
    if node and isinstance(node.op, Interpolate) and (rule := resize_rule(node, RESIZE_RULES)):
        return "RESIZE_BILINEAR", RESIZE_RULES[rule]
    is_nearest = node and isinstance(node.op, Gather) and _repeats(node)
    return ("RESIZE_NEAREST_NEIGHBOR", {}) if is_nearest else None


def _resize(out: OpList, node: Node[Any], graph: Graph) -> Tensor | None:
    """Two that resize an image's rows and columns alike become one."""
    x, y, axis = node.input, node.output, node.op.axis
    if not ((x.is_float or x.quantization) and (resizing := _resizing(node))):
        return None
    first = graph.producers.get(x)
    if x.rank == 4 and axis in (1, 2):
        is_pair = first and _resizing(first) == resizing and first.op.axis == 3 - axis
        image, shape = out.shaped(first.input if first and is_pair else x), y.shape
    else:
        before, extent, after = around(x.shape, axis)
        image, shape = out.shaped(x, (before, extent, 1, after)), (before, y.shape[axis], 1, after)
    return out.add(resizing[0], [image, integers(shape[1:3])], y, shape, **resizing[1])


def _transposed(out: OpList, x: Tensor, order: tuple[int, ...]) -> Tensor:
    if x.is_constant:
        return replace(Transpose(order).infer(x), data=x.values.transpose(order))
    if moves_nothing(x.shape, order):
        return out.shaped(x, permuted(x.shape, order))
    if x.rank <= MAX_RANK:
        return out.add("TRANSPOSE", [out.shaped(x), integers(order)], x, permuted(x.shape, order))
    for shape in swaps(x.shape, order):
        x = _swapped(out, x, shape)
    return x


def _swapped(out: OpList, x: Tensor, shape: Shape) -> Tensor:
    rows, columns, block, depth = shape
    # As after a transposed convolution.
    if (x.is_float or x.dtype == INT8) and not depth % block:
        image = out.shaped(x, (1, rows, columns, block * depth))
        large = (1, rows * block, columns * block, depth // block)
        return out.add("DEPTH_TO_SPACE", [image], x, large, BlockSize=block)
    return out.add("TRANSPOSE", [out.shaped(x, shape), integers(SWAP)], x, permuted(shape, SWAP))


def _concat(out: OpList, parts: tuple[Tensor, ...], axis: int, y: Tensor) -> Tensor:
    most = _MOST_CONCAT_INPUTS
    if len(parts) > most:
        parts = tuple(
            _concat(out, parts[n : n + most], axis, y) for n in range(0, len(parts), most)
        )
        return _concat(out, parts, axis, y)
    shape = resized(y.shape, axis, sum(x.shape[axis] for x in parts))
    return out.add("CONCATENATION", list(map(out.shaped, parts)), y, shape, Axis=axis)


def _slice(out: OpList, x: Tensor, ranges: tuple[range, ...]) -> Tensor:
    if x.rank > MAX_RANK:
        for shape, kept in slices_by_axis(x.shape, ranges):
            x = _slice(out, out.shaped(x, shape), kept)
        return x
    shape = tuple(map(len, ranges))
    if all(r.step == 1 or len(r) == 1 for r in ranges):
        starts = [r.start for r in ranges]
        return out.add("SLICE", [out.shaped(x), integers(starts), integers(shape)], x, shape)
    operands, end_mask = strided_slice(ranges)
    inputs = [out.shaped(x), *map(integers, operands)]
    return out.add("STRIDED_SLICE", inputs, x, shape, EndMask=end_mask)


def _padded(out: OpList, x: Tensor, amounts: tuple[tuple[int, int], ...], fill: float) -> Tensor:
    if x.rank > MAX_RANK:  # an axis at a time
        shape = x.shape
        for axis, pair in enumerate(amounts):
            if any(pair):
                x = _padded(out, out.shaped(x, around(shape, axis)), ((0, 0), pair, (0, 0)), fill)
                shape = resized(shape, axis, x.shape[1])
        return x
    inputs, shape = [out.shaped(x), integers(amounts)], Pad(amounts).infer(x).shape
    if fill == x.zero_point:
        return out.add("PAD", inputs, x, shape)
    return out.add("PADV2", [*inputs, constant(fill, x.dtype, x.quantization)], x, shape)
