"""Which rows in time a node reads for each row that it gives, and its op for only some rows."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from runner.frontend.graph.graph import Node
from runner.frontend.graph.op import Op
from runner.frontend.graph.ops.axes import ArgReduce, Gather, Interpolate, Reduce, Softmax
from runner.frontend.graph.ops.elementwise import Elementwise
from runner.frontend.graph.ops.moves import Concat, Pad, Reshape, Slice, Transpose
from runner.frontend.graph.ops.quantized_softmax import QuantizedSoftmax
from runner.frontend.graph.ops.transformers import Standardize
from runner.frontend.graph.ops.windows import Conv, Pool, Sweep
from runner.frontend.graph.tensor import Shape, Tensor

SAME_ROW = Sweep()
MIXES_ALL = "it combines all of the window"


class NeedsWholeWindowError(Exception):
    """Its text says why, for `inspect`."""


class Local(NamedTuple):
    """A node that reads only nearby rows. A slice skips rows as a negative padding would."""

    axis: int  # of time, in the output
    sweep: Sweep = SAME_ROW  # over the first input. Of the others it reads the same row.

    def sweep_of(self, position: int) -> Sweep:
        return SAME_ROW if position else self.sweep


def locality(node: Node[Any], axes: Mapping[Tensor, int]) -> Local:
    """`axes` has the time axis of each input that slides."""
    if not all(x.is_constant or x in axes for x in node.inputs):
        raise NeedsWholeWindowError("it also reads a tensor that does not slide")
    op = node.op
    if isinstance(op, Elementwise | Concat):
        return _of_operands(node, axes)
    others = node.inputs[1:3] if isinstance(op, Conv) else node.inputs[1:]
    if node.input not in axes or not all(x.is_constant for x in others):
        raise NeedsWholeWindowError(MIXES_ALL)
    axis = axes[node.input]
    match op:
        case Conv() | Pool():
            return _of_windows(node, axis, axes)
        case Reshape():
            return _of_reshape(node.input.shape, op.shape, axis)
        case Transpose():
            return Local(op.order.index(axis))
        case Slice() if op.ranges[axis].step > 0:
            return Local(axis, Sweep(stride=op.ranges[axis].step, before=-op.ranges[axis].start))
        case Pad():
            return Local(axis, Sweep(before=op.amounts[axis][0], after=op.amounts[axis][1]))
        case Softmax() | QuantizedSoftmax() | Standardize() if axis < node.input.rank - 1:
            return Local(axis)
        case Reduce() | ArgReduce() | Gather() | Interpolate() if op.axis != axis:
            return Local(axis + (node.output.rank - node.input.rank) * (op.axis < axis))
    raise NeedsWholeWindowError(MIXES_ALL)


def _of_operands(node: Node[Elementwise | Concat], axes: Mapping[Tensor, int]) -> Local:
    y, op = node.output, node.op
    tables = op.tables if isinstance(op, Elementwise) else ()
    operands = [x for position, x in enumerate(node.inputs) if position not in tables]
    from_end = {axes[x] - x.rank for x in operands if x in axes}
    axis = from_end.pop()
    if from_end or (isinstance(op, Concat) and op.axis == y.rank + axis):
        raise NeedsWholeWindowError("it joins different times")
    for x in operands:
        extent = x.shape[axis] if x.rank >= -axis else 1
        if x.is_constant and (extent > 1 or isinstance(op, Concat)):
            raise NeedsWholeWindowError("it has a constant for each place in the window")
        if x in axes and extent != y.shape[axis]:
            raise NeedsWholeWindowError("it joins different times")
    return Local(y.rank + axis)


def _of_windows(node: Node[Conv | Pool], axis: int, axes: Mapping[Tensor, int]) -> Local:
    mixes_channels = axis == 3 and isinstance(node.op, Conv)
    if mixes_channels or any(axes.get(residual) != axis for residual in node.inputs[3:]):
        raise NeedsWholeWindowError(MIXES_ALL)
    sweep = {1: node.op.rows, 2: node.op.columns}.get(axis, SAME_ROW)
    if 1 < node.input.shape[axis] <= sweep.reach:
        raise NeedsWholeWindowError(MIXES_ALL)
    if max(sweep.before, sweep.after) >= sweep.reach:
        raise NeedsWholeWindowError("its padding is wider than its filter")
    return Local(axis, sweep)


def _of_reshape(old: Shape, new: Shape, axis: int) -> Local:
    """The time axis may stay, or be split into frames."""
    outer = math.prod(old[:axis])
    places = [n for n in range(len(new)) if math.prod(new[:n]) == outer and old[axis] % new[n] == 0]
    if not places or (old[axis] > 1 and new[places[-1]] == 1):
        raise NeedsWholeWindowError("it flattens the window")
    frame = old[axis] // new[places[-1]]
    return Local(places[-1], Sweep(size=frame, stride=frame))


def op_for_part(op: Op, axis: int, sweep: Sweep, shape: Shape) -> Op:
    """The op that gives `shape` by this sweep along the first input's time `axis`."""
    match op:
        case Conv() | Pool() if axis in (1, 2):
            return replace(op, rows=sweep) if axis == 1 else replace(op, columns=sweep)
        case Reshape():
            return Reshape(shape)
        case Slice(ranges):
            rows = range(0, shape[axis] * sweep.stride, sweep.stride)
            return Slice((*ranges[:axis], rows, *ranges[axis + 1 :]))
        case Pad(amounts, fill):
            return Pad((*amounts[:axis], (sweep.before, sweep.after), *amounts[axis + 1 :]), fill)
    return op
