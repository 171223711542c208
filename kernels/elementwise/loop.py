"""The loop nest over strided operands, and how a shape is collapsed to fit it."""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

from runner.frontend.graph.tensor import Shape
from runner.kernels.arguments import Address, Extent, Lanes, Static
from runner.kernels.elementwise.expression import Strided, evaluate, line_start
from runner.kernels.simd.loops import span
from runner.kernels.simd.memory import store_part
from runner.kernels.simd.types import Simd, kernel

NEST_DEPTH = 4


@kernel
def _run_line(
    simd: Simd, expression: Any, operands: Any, output: Strided, start: Any, length: int
) -> None:
    row, plane, line = start
    whole = length - length % simd.lanes
    for turn in span(0, whole // simd.lanes):
        position = (row, plane, line, turn * simd.lanes)
        result = evaluate(simd, expression, operands, position, simd.lanes, 0)
        store_part(line_start(output, position), result, simd.lanes)
    if whole < length:
        position = (row, plane, line, whole)
        result = evaluate(simd, expression, operands, position, length - whole, 0)
        store_part(line_start(output, position), result, length - whole)


@kernel
def strided_loop(
    simd: Simd,
    expression: Any,
    operands: Any,
    output: Strided,
    extents: tuple[int, int, int],
    rows_adjoin: int,
    first: int,
    last: int,
) -> None:
    planes, lines, length = extents
    if rows_adjoin:
        length *= last - first
        last = first + 1
    for row in range(first, last):
        for plane in range(planes):
            for line in range(lines):
                _run_line(simd, expression, operands, output, (row, plane, line), length)


class Axis(NamedTuple):
    extent: int
    strides: tuple[int, ...]  # of each operand, the output last


def merge_axes(shape: Shape, strides: Sequence[Shape]) -> list[Axis]:
    """Drops axes of extent 1, and joins neighbours that every operand walks evenly across."""
    merged: list[Axis] = []
    for axis in map(Axis, shape, zip(*strides, strict=True)):
        if axis.extent == 1:
            continue
        if merged and merged[-1].strides == tuple(axis.extent * s for s in axis.strides):
            axis = Axis(merged.pop().extent * axis.extent, axis.strides)
        merged.append(axis)
    return merged


def row_axes(shape: Shape) -> int:
    """How many leading axes make up the rows: those up to the first that is longer than 1."""
    return next((axis + 1 for axis, extent in enumerate(shape[:-1]) if extent > 1), 0)


class Nest(NamedTuple):
    """The calls of `strided_loop` that cover a shape: one, unless it has too many distinct axes."""

    rows: int
    line: int  # elements in the innermost loop
    calls: list[tuple[Any, ...]]


def plan_nest(
    simd: Lanes, expression: Static, operands: Sequence[Any], output: Strided, shape: Shape
) -> Nest:
    """`operands` and `output` come with a stride for each axis of `shape`."""
    strided = [x for x in (*operands, output) if isinstance(x, Strided)]
    lead = row_axes(shape)
    idle = Axis(1, (0,) * len(strided))
    row = (merge_axes(shape[:lead], [x.strides[:lead] for x in strided]) or [idle])[0]
    inner = merge_axes(shape[lead:], [x.strides[lead:] for x in strided])
    if not inner or inner[-1].strides[-1] != 1:
        # Stores need neighbouring elements, so a line of one is all that the output allows.
        inner.append(
            row._replace(extent=1) if row.strides[-1] == 1 else Axis(1, (1,) * len(strided))
        )
    line = inner.pop()
    rows_adjoin = not inner and row.strides == tuple(line.extent * s for s in line.strides)
    outer = sorted(inner, key=lambda axis: axis.extent)[: max(0, len(inner) + 2 - NEST_DEPTH)]
    kept = [axis for axis in inner if not any(axis is other for other in outer)]
    nest = [row, *[idle] * (NEST_DEPTH - 2 - len(kept)), *kept, line]

    def placed(operand: Any, indices: Sequence[int]) -> Any:
        if not isinstance(operand, Strided):
            return operand
        number = next(i for i, x in enumerate(strided) if x is operand)
        offset = sum(i * axis.strides[number] for i, axis in zip(indices, outer, strict=True))
        data: Address = operand.data
        return Strided(
            data + offset,
            (*(Extent(axis.strides[number]) for axis in nest[:-1]), line.strides[number]),
        )

    extents = tuple(1 if axis is idle else Extent(axis.extent) for axis in nest[1:])
    calls = [
        (
            simd,
            expression,
            tuple(placed(x, at) for x in operands),
            placed(output, at),
            extents,
            rows_adjoin,
        )
        for at in product(*(range(axis.extent) for axis in outer))
    ]
    return Nest(row.extent, line.extent * (row.extent if rows_adjoin else 1), calls)
