"""Convolutions and pooling as MACE's ops."""

import math
from dataclasses import replace
from typing import Any

from runner.frontend.graph.graph import Node
from runner.frontend.graph.ops.moves import Pad
from runner.frontend.graph.ops.windows import Clamp, Conv, Pool, Sweep
from runner.frontend.graph.tensor import Tensor
from runner.frontend.graph.terms import clip, term
from runner.frontend.readers.mace.schema import POOL_KINDS, DataFormat, Padding, doubles_as_integers
from runner.frontend.rewrites.conv_traits import is_padded
from runner.frontend.writers.mace.layers import LOWERINGS, Emitter, are_float32, lowers
from runner.frontend.writers.mace.moves import emit_pad, emit_strided_slice
from runner.frontend.writers.mace.pointwise import emit_term
from runner.frontend.writers.patterns import is_same_padded, padding_of

POOL_TYPES = {kind: code for code, kind in POOL_KINDS.items()}


def _padding(op: Conv | Pool, x: Tensor) -> dict[str, Any] | None:
    """The arguments that give the op's padding, if any do."""
    if not is_padded(op):
        return {"padding": Padding.VALID}
    if is_same_padded(op, x):
        return {"padding": Padding.SAME}
    sweeps = (op.rows, op.columns)
    if all(s.after - s.before in (0, 1) for s in sweeps):
        return {"padding_values": [s.before + s.after for s in sweeps]}
    return None


def _steps(rows: Sweep, columns: Sweep) -> dict[str, Any]:
    return {
        "data_format": DataFormat.AUTO,
        "strides": (rows.stride, columns.stride),
        "dilations": (rows.dilation, columns.dilation),
    }


def _activation(clamp: Clamp) -> dict[str, Any] | None:
    if clamp == Clamp():
        return {}
    if clamp.low != 0:
        return None
    if clamp.high == math.inf:
        return {"activation": "RELU"}
    return {"activation": "RELUX", "max_limit": float(clamp.high)}


def _strides_and_dilates(node: Node[Any]) -> bool:
    """MACE's float windows do only one of the two along an axis."""
    both = any(s.stride > 1 and s.dilation > 1 for s in (node.op.rows, node.op.columns))
    return both and are_float32(node.input)


def _emit_unstrided(out: Emitter, node: Node[Any]) -> None:
    """Takes every window along the dilated axes, and then drops those between the strides."""
    sweeps = (node.op.rows, node.op.columns)
    rows, columns = (replace(s, stride=1) if s.dilation > 1 else s for s in sweeps)
    op = replace(node.op, rows=rows, columns=columns)
    y = replace(node.output, shape=op.infer(*node.inputs).shape)
    LOWERINGS[type(op)](out, Node(op, node.inputs, (y,)))
    steps = (1, *(s.stride if s.dilation > 1 else 1 for s in sweeps), 1)
    kept = [range(0, extent, step) for extent, step in zip(y.shape, steps, strict=True)]
    emit_strided_slice(out, y, kept, node.output)


@lowers(Conv)
def emit_conv(out: Emitter, node: Node[Conv]) -> None:
    op, (x, weights, bias, *residual) = node.op, node.inputs
    if _strides_and_dilates(node):
        whole = replace(op, clamp=Clamp()) if residual else op
        y = replace(node.output) if residual else node.output
        _emit_unstrided(out, Node(whole, (x, weights, bias), (y,)))
        if residual:
            emit_term(out, clip(term(y) + residual[0], *op.clamp), node.output)
        return
    padding = _padding(op, x)
    is_padded_1x1 = weights.shape[1:3] == (1, 1) and is_padded(op)
    if padding is None or (is_padded_1x1 and are_float32(x)):  # MACE's NEON kernel aborts on that
        pad = Pad(padding_of(op), x.zero_point)
        padded = Node(pad, (x,), (pad.infer(x),))
        emit_pad(out, padded)
        x, padding = padded.output, {"padding": Padding.VALID}
    arguments = _steps(op.rows, op.columns) | padding
    if op.groups == x.shape[3] > 1:
        kind = "DepthwiseConv2d"
        multiplier = weights.shape[0] // op.groups
        by_channel = out.reshaped(weights, (op.groups, multiplier, *weights.shape[1:3]))
        weights = out.transposed(by_channel, (1, 0, 2, 3))
    else:
        kind, weights = "Conv2D", out.transposed(weights, (0, 3, 1, 2))
        arguments |= {"runner_groups": op.groups} if op.groups > 1 else {}
    if not weights.is_constant:  # MACE would transpose a filter that has an image's layout
        weights = out.reshape(weights, replace(weights), data_format=DataFormat.NONE)
    inputs, activation = (x, weights, bias), _activation(op.clamp)
    is_float32 = are_float32(*inputs, node.output)
    # What MACE cannot fuse follows as ops of its own.
    is_whole = not residual and (activation is not None or not is_float32)
    y = node.output if is_whole else replace(node.output)
    if is_float32:
        out.emit(kind, inputs, y, **arguments, **(activation or {} if is_whole else {}))
    else:
        arguments["runner_clamp"] = doubles_as_integers(op.clamp if is_whole else Clamp())
        if op.rescale:
            arguments["runner_factors"] = doubles_as_integers(op.rescale.factors)
            arguments["runner_rounding"] = op.rescale.rounding.value
        out.emit_stored(kind, inputs, y, **arguments)
    if not is_whole:
        emit_term(out, clip(term(y) + residual[0] if residual else y, *op.clamp), node.output)


@lowers(Pool)
def emit_pool(out: Emitter, node: Node[Pool]) -> None:
    op, x = node.op, node.input
    if _strides_and_dilates(node):
        _emit_unstrided(out, node)
        return
    explicit = [amount for s in (op.rows, op.columns) for amount in (s.before, s.after)]
    arguments = {
        **_steps(op.rows, op.columns),
        **(_padding(op, x) or {"runner_padding": explicit}),
        "kernels": (op.rows.size, op.columns.size),
        "pooling_type": POOL_TYPES[op.kind],
        "round_mode": 0,
    }
    if op.clamp.within(x.dtype) == Clamp().within(x.dtype):
        out.emit_move("Pooling", [x], node.output, **arguments)
    elif x.is_float:
        y = out.emit_move("Pooling", [x], replace(node.output), **arguments)
        emit_term(out, clip(y, *op.clamp), node.output)
    else:
        clamp = doubles_as_integers(op.clamp)
        out.emit_stored("Pooling", [x], node.output, **arguments, runner_clamp=clamp)
