"""Max and average pooling."""

from typing import Any, NamedTuple

import numpy as np

from runner.frontend.graph.ops.windows import Pool
from runner.frontend.graph.tensor import compute_dtype
from runner.kernels.images import (
    Image,
    Window,
    image_of,
    pixel_at,
    taps_inside,
    window_leads,
    window_of,
    window_rows,
)
from runner.kernels.layer import Launch, Layer
from runner.kernels.reduce import Fold, fold_of, several_vectors
from runner.kernels.registry import Place, register
from runner.kernels.simd.lanewise import cast, holds_floats, maximum, minimum, select, splat
from runner.kernels.simd.memory import load_part, store_part
from runner.kernels.simd.types import Simd, Vector, kernel


class Pooling(NamedTuple):
    fold: Fold
    is_average: int
    is_padded: int
    low: Any
    high: Any


@kernel
def average(total: Vector, cells: int) -> Vector:
    if holds_floats(total):
        return total / cells
    return select(total > 0, total + cells // 2, total - cells // 2) / cells


@kernel
def _pool_vector(
    simd: Simd,
    pooling: Pooling,
    x: Image,
    window: Window,
    y: Image,
    row: int,
    column: int,
    channel: int,
    count: int,
) -> None:
    top, first_row, last_row = taps_inside(window.rows, row % y.height, x.height)
    left, first_column, last_column = taps_inside(window.columns, column, x.width)
    if not pooling.is_padded:
        first_row, last_row, first_column, last_column = 0, window.rows.size, 0, window.columns.size
    top += row // y.height * x.height
    total = splat(simd, pooling.fold.identity, pooling.fold.identity)
    for i in range(first_row, last_row):
        for j in range(first_column, last_column):
            pixel = pixel_at(x, top + i * window.rows.dilation, left + j * window.columns.dilation)
            total = pooling.fold.combine(
                total, cast(load_part(simd, pixel + channel, count), total)
            )
    if pooling.is_average:
        total = average(total, max(1, max(0, last_row - first_row) * (last_column - first_column)))
    store_part(
        pixel_at(y, row, column) + channel,
        minimum(maximum(total, pooling.low), pooling.high),
        count,
    )


@kernel
def pool_windows(
    simd: Simd, pooling: Pooling, x: Image, window: Window, y: Image, first: int, last: int
) -> None:
    whole = x.channels - x.channels % simd.lanes
    for row in range(first, last):
        for column in range(y.width):
            for channel in range(0, whole, simd.lanes):
                _pool_vector(simd, pooling, x, window, y, row, column, channel, simd.lanes)
            if whole < x.channels:
                _pool_vector(simd, pooling, x, window, y, row, column, whole, x.channels - whole)


@register(Pool, Place(layout="pitched"))
def pool(layer: Layer[Pool]) -> Launch:
    op, x, y = layer.op, layer.input, layer.output
    is_average = op.kind == "average"
    accumulator = compute_dtype(x.dtype)
    if is_average and not x.is_float:
        accumulator = np.promote_types(np.int32, x.dtype)
    is_padded = any((op.rows.before, op.rows.after, op.columns.before, op.columns.after))
    bounds = map(accumulator.type, op.clamp.within(y.dtype))
    pooling = Pooling(fold_of(op.kind, accumulator), is_average, is_padded, *bounds)
    arguments = (
        several_vectors(layer, x.shape[3]),
        pooling,
        image_of(layer, x),
        window_of(op),
        image_of(layer, y),
    )
    return Launch(pool_windows, arguments, *window_rows(layer), leads=window_leads(layer))
