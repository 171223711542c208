"""The ops that only move elements, as MACE's."""

from collections.abc import Sequence
from dataclasses import replace

from runner.frontend.graph.graph import Node
from runner.frontend.graph.ops.axes import Gather
from runner.frontend.graph.ops.moves import Broadcast, Concat, Pad, Reshape, Slice, Transpose
from runner.frontend.graph.tensor import Tensor
from runner.frontend.readers.mace.schema import doubles_as_integers
from runner.frontend.writers.mace.layers import Emitter, are_float32, lowers
from runner.frontend.writers.patterns import (
    SWAP,
    indices_from_the_start,
    integers,
    slices_by_axis,
    strided_slice,
    swaps,
)

MAX_RANK = 4  # of MACE's Transpose and StridedSlice


@lowers(Reshape)
def emit_reshape(out: Emitter, node: Node[Reshape]) -> None:
    out.reshape(node.input, node.output)


@lowers(Transpose)
def emit_transpose(out: Emitter, node: Node[Transpose]) -> None:
    x, order = node.input, node.op.order
    if x.rank <= MAX_RANK or not are_float32(x):
        out.emit_move("Transpose", [x], node.output, dims=order)
        return
    for shape in swaps(x.shape, order):
        x = out.transposed(out.reshaped(x, shape), SWAP)
    out.reshape(x, node.output)


@lowers(Slice)
def emit_slice(out: Emitter, node: Node[Slice]) -> None:
    x, ranges = node.input, node.op.ranges
    if x.rank <= MAX_RANK or not are_float32(x):
        emit_strided_slice(out, x, ranges, node.output)
        return
    for shape, kept in slices_by_axis(x.shape, ranges):
        y = replace(node.output, shape=tuple(map(len, kept)))
        emit_strided_slice(out, out.reshaped(x, shape), kept, y)
        x = y
    out.reshape(x, node.output)


def emit_strided_slice(out: Emitter, x: Tensor, ranges: Sequence[range], y: Tensor) -> None:
    operands, end_mask = strided_slice(ranges)
    out.emit_move("StridedSlice", [x, *map(integers, operands)], y, end_mask=end_mask)


@lowers(Broadcast)
def emit_broadcast(out: Emitter, node: Node[Broadcast]) -> None:
    repeats = [new // old for old, new in zip(node.input.shape, node.op.shape, strict=True)]
    out.emit_move("Tile", [node.input, integers(repeats)], node.output)


@lowers(Concat)
def emit_concat(out: Emitter, node: Node[Concat]) -> None:
    out.emit_move("Concat", node.inputs, node.output, axis=node.op.axis)


@lowers(Gather)
def emit_gather(out: Emitter, node: Node[Gather]) -> None:
    (x, indices), axis = node.inputs, node.op.axis
    if indices.is_constant:  # MACE reads them as int32, and none may be negative
        indices = indices_from_the_start(indices, x.shape[axis])
    out.emit_move("Gather", [x, indices], node.output, axis=axis)


@lowers(Pad)
def emit_pad(out: Emitter, node: Node[Pad]) -> None:
    x, fill = node.input, node.op.fill
    paddings = [amount for pair in node.op.amounts for amount in pair]
    if not are_float32(x) or x.rank > 4:
        exact_fill = doubles_as_integers([fill])
        out.emit_stored("Pad", [x], node.output, paddings=paddings, runner_fill=exact_fill)
        return
    # MACE pads only rank 4.
    ones = (1,) * (4 - x.rank)
    with out.shaped(node.output, ones + node.output.shape) as y:
        image, paddings = out.reshaped(x, ones + x.shape), [0, 0] * len(ones) + paddings
        out.emit("Pad", [image], y, paddings=paddings, constant_value=float(fill))
