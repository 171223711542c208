"""Reductions along an axis."""

from typing import Any, NamedTuple

import numpy as np

from runner.frontend.graph.ops.axes import Reduce, around
from runner.frontend.graph.tensor import compute_dtype, value_range
from runner.kernels.arguments import Extent, Lanes
from runner.kernels.elementwise.functions import maximum, minimum
from runner.kernels.layer import Band, Launch, Layer
from runner.kernels.lines import moved_back
from runner.kernels.registry import register
from runner.kernels.simd import lanewise
from runner.kernels.simd.lanewise import (
    cast,
    lane_numbers,
    select,
    splat,
    swap_lanes,
)
from runner.kernels.simd.loops import span, unrolled
from runner.kernels.simd.memory import load, load_part, store_part
from runner.kernels.simd.types import Function, Pointer, Simd, Vector, kernel


@kernel
def add(a: Vector, b: Vector) -> Vector:
    return a + b


@kernel
def multiply(a: Vector, b: Vector) -> Vector:
    return a * b


@kernel
def larger(a: Vector, b: Vector) -> Vector:
    """One instruction. It skips a NaN in `b`, as TFLite's pools do."""
    return lanewise.maximum(a, b)


@kernel
def smaller(a: Vector, b: Vector) -> Vector:
    """It too skips a NaN in `b`."""
    return lanewise.minimum(a, b)


class Fold(NamedTuple):
    combine: Function
    identity: Any  # a scalar of the accumulator's type
    batch: int = 1
    skips_nan: int = False  # in its second operand only, so a batch cannot start from a value


def fold_of(kind: str, dtype: np.dtype, batch: int = 1) -> Fold:
    dtype = compute_dtype(dtype)
    low, high = value_range(dtype)
    folds = {"max": (maximum, low), "min": (minimum, high), "product": (multiply, 1)}
    combine, identity = folds.get(kind, (add, 0))
    return Fold(combine, dtype.type(identity), batch)


def several_vectors(layer: Layer[Any], extent: int) -> Lanes:
    """Four vectors at once where the extent allows, so that they hide one another's latency."""
    lanes = layer.target.lanes
    return Lanes(4 * lanes if lanes > 1 and extent >= 4 * lanes else lanes)


@kernel
def across_groups(combine: Function, x: Vector, width: int) -> Vector:
    """Each group of `width` lanes, a power of two, combined in all of its lanes."""
    for level in unrolled(6):
        if 1 << level < width:
            x = combine(x, swap_lanes(x, width >> (level + 1)))
    return x


@kernel
def across_lanes(simd: Simd, combine: Function, x: Vector) -> Vector:
    return across_groups(combine, x, simd.lanes)


@kernel
def fold_line(simd: Simd, fold: Fold, source: Pointer, length: int) -> Vector:
    """Neighbouring elements combined, in every lane."""
    identity = total = splat(simd, fold.identity, fold.identity)
    whole = length - length % simd.lanes
    for start in range(0, whole, simd.lanes):
        total = fold.combine(total, cast(load(simd, source + start), total))
    if whole < length:
        rest = cast(load_part(simd, source + whole, length - whole), total)
        total = fold.combine(total, select(lane_numbers(simd) < length - whole, rest, identity))
    return across_lanes(simd, fold.combine, total)


@kernel
def fold_columns(
    simd: Simd, fold: Fold, total: Vector, source: Pointer, extent: int, step: int, count: int
) -> Vector:
    """`total` combined with `extent` vectors that lie `step` apart."""
    identity = splat(simd, fold.identity, fold.identity)
    whole = extent - extent % fold.batch
    for turn in span(0, whole // fold.batch):
        # A batch is combined apart, so that only one step in each waits for the running total.
        part, start = identity, turn * fold.batch
        for index in unrolled(fold.batch):
            value = cast(load_part(simd, source + (start + index) * step, count), total)
            part = fold.combine(part, value) if index or fold.skips_nan else value
        total = fold.combine(total, part)
    for index in range(whole, extent):
        total = fold.combine(total, cast(load_part(simd, source + index * step, count), total))
    return total


@kernel
def reduce_axis(
    simd: Simd,
    fold: Fold,
    x: Pointer,
    y: Pointer,
    extent: int,
    inner: int,
    is_mean: int,
    first: int,
    last: int,
) -> None:
    for row in range(first, last):
        source = x + row * extent * inner
        for vector in range(0, inner, simd.lanes):
            start, count = moved_back(simd, vector, inner)
            if inner == 1:
                total = fold_line(simd, fold, source, extent)
            else:
                total = splat(simd, fold.identity, fold.identity)
                total = fold_columns(simd, fold, total, source + start, extent, inner, count)
            store_part(y + (row * inner + start), total / extent if is_mean else total, count)


@register(Reduce)
def reduce(layer: Layer[Reduce]) -> Launch:
    x, y, kind = layer.input, layer.output, layer.op.kind
    outer, extent, inner = around(x.shape, layer.op.axis)
    simd = several_vectors(layer, inner if inner > 1 else extent // 4)
    is_mean = kind == "mean" and (y.is_float or extent > 0)
    arguments = (
        simd,
        fold_of(kind, y.dtype, 1 if layer.target.is_device else 4),
        layer.address(x),
        layer.address(y),
        Extent(extent),
        inner,
        is_mean,
    )
    return Launch(reduce_axis, arguments, outer, {x: Band(outer), y: Band(outer)})
