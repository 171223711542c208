"""The ops that only move elements, as MACE's."""

from runner.frontend.graph.graph import Node
from runner.frontend.graph.ops.axes import Gather
from runner.frontend.graph.ops.moves import Broadcast, Concat, Pad, Reshape, Slice, Transpose
from runner.frontend.readers.mace.schema import doubles_as_integers
from runner.frontend.writers.mace.layers import Emitter, are_float32, integers, lowers


@lowers(Reshape)
def emit_reshape(out: Emitter, node: Node[Reshape]) -> None:
    out.reshape(node.input, node.output)


@lowers(Transpose)
def emit_transpose(out: Emitter, node: Node[Transpose]) -> None:
    out.emit_move("Transpose", node.inputs, node.output, dims=node.op.order)


@lowers(Slice)
def emit_slice(out: Emitter, node: Node[Slice]) -> None:
    ranges = node.op.ranges
    starts, steps = [r.start for r in ranges], [r.step if len(r) > 1 else 1 for r in ranges]
    stops = [r[-1] + (1 if step > 0 else -1) for r, step in zip(ranges, steps, strict=True)]
    to_the_start = sum(1 << axis for axis, stop in enumerate(stops) if stop < 0)
    inputs = [node.input, *map(integers, (starts, stops, steps))]
    out.emit_move("StridedSlice", inputs, node.output, end_mask=to_the_start)


@lowers(Broadcast)
def emit_broadcast(out: Emitter, node: Node[Broadcast]) -> None:
    repeats = [new // old for old, new in zip(node.input.shape, node.op.shape, strict=True)]
    out.emit_move("Tile", [node.input, integers(repeats)], node.output)


@lowers(Concat)
def emit_concat(out: Emitter, node: Node[Concat]) -> None:
    out.emit_move("Concat", node.inputs, node.output, axis=node.op.axis)


@lowers(Gather)
def emit_gather(out: Emitter, node: Node[Gather]) -> None:
    out.emit_move("Gather", node.inputs, node.output, axis=node.op.axis)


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
