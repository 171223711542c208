"""Layers that reduce a whole image to one pixel, taking that image a few rows at a time.

They end a cascade: the image never exists whole, and only a sum for each channel is kept.
"""

import math
from typing import Any

from runner.frontend.graph.ops.axes import Reduce, around
from runner.frontend.graph.ops.windows import Conv, Pool, Sweep
from runner.frontend.graph.tensor import compute_dtype, value_range
from runner.kernels.arguments import Lanes
from runner.kernels.conv.epilogue import (
    Epilogue,
    accumulator_of,
    bias_comes_last,
    finish,
    plan_epilogue,
)
from runner.kernels.elementwise.loop import row_axes
from runner.kernels.images import Image, pixel_at
from runner.kernels.layer import Band, Cost, Launch, Layer, View
from runner.kernels.pool import Pooling, pooled, pooling_of
from runner.kernels.reduce import fold_of
from runner.kernels.simd.lanewise import cast, multiply_add, splat
from runner.kernels.simd.loops import span, unrolled
from runner.kernels.simd.memory import load, registers, store
from runner.kernels.simd.types import Pointer, Simd, kernel


@kernel
def accumulate_pool(
    one: Simd, pooling: Pooling, x: Image, sums: Pointer, y: Pointer, first: int, last: int
) -> None:
    for row in span(first, last):
        for channel in span(0, x.channels):
            total = splat(one, pooling.fold.identity, pooling.fold.identity)
            if row:
                total = load(one, sums + channel)
            for column in span(0, x.width):
                value = load(one, pixel_at(x, row, column) + channel)
                total = pooling.fold.combine(total, cast(value, total))
            store(sums + channel, total)
    if last == x.height:
        for channel in span(0, x.channels):
            store(y + channel, pooled(pooling, load(one, sums + channel), x.height * x.width))


@kernel
def accumulate_conv(
    one: Simd,
    x: Image,
    weights: Image,
    filters: int,
    block: int,
    zero_points: tuple[int, int],
    bias: Pointer,
    has_bias: int,
    sums: Pointer,
    epilogue: Epilogue,
    first: int,
    last: int,
) -> None:
    if first == 0:
        for channel in span(0, filters):
            store(sums + channel, splat(one, 0, sums))
            if has_bias:
                store(sums + channel, load(one, bias + channel))
    filters_in_group, totals = filters * weights.channels // x.channels, registers(load(one, sums))
    for row in span(first, last):
        for turn in span(0, filters // block):
            channel = turn * block
            for f in unrolled(block):
                totals[f] = load(one, sums + (channel + f))
            for column in span(0, x.width):
                pixel = pixel_at(x, row, column) + channel // filters_in_group * weights.channels
                for k in span(0, weights.channels):
                    value = cast(load(one, pixel + k), sums) - zero_points[0]
                    for f in unrolled(block):
                        taps = pixel_at(weights, (channel + f) * weights.height + row, column)
                        weight = cast(load(one, taps + k), sums) - zero_points[1]
                        totals[f] = multiply_add(value, weight, totals[f])
            for f in unrolled(block):
                store(sums + (channel + f), totals[f])
    if last == x.height:
        for channel in span(0, filters):
            finish(one, epilogue, load(one, sums + channel), 0, channel, 1)


def accumulating(layer: Layer[Any]) -> Launch | None:
    """The layer as a launch that accumulates, if it can be one."""
    x, y = layer.input, layer.output
    if not x.size or any(layer.strides(t) != View.whole(t).strides for t in (*layer.inputs, y)):
        return None
    # A flattened image keeps the rows in which its producer makes it.
    unflattened = layer.view(x).base.shape
    rows = math.prod(unflattened[: row_axes(unflattened)])
    match layer.op:
        case Pool(rows=sweep) if _is_global(layer):
            return _pool(layer, pooling_of(layer), x.shape[1], sweep.size)
        case Reduce(kind, axis) if around(x.shape, axis)[0] == 1 and x.shape[axis] % rows == 0:
            if (kind == "mean" and not y.is_float) or y.dtype.kind == "b":
                return None  # these do not divide or clamp as a pool does
            bounds = map(compute_dtype(y.dtype).type, value_range(y.dtype))
            pooling = Pooling(fold_of(kind, y.dtype), kind == "mean", 0, *bounds)
            return _pool(layer, pooling, rows, rows)
        case Conv(sweep, groups=groups) if _is_global(layer) and sweep.size == x.shape[1]:
            if x in layer.inputs[1:]:
                return None
            if groups > 1:
                return _conv(layer, *x.shape[1:])
            return _conv(layer, rows, 1, x.size // rows) if x.size % rows == 0 else None
    return None


def _is_global(layer: Layer[Conv | Pool]) -> bool:
    """Whether there is one window, as wide as the image and with no padding or gaps."""
    rows, columns = layer.op.rows, layer.op.columns
    plain = Sweep(rows.size, rows.stride), Sweep(layer.input.shape[2], columns.stride)
    return layer.output.shape[:3] == (1, 1, 1) and (rows, columns) == plain


def _pool(layer: Layer[Any], pooling: Pooling, rows: int, used: int) -> Launch | None:
    """Of the input's `rows`, the window covers the first `used`."""
    x, y = layer.input, layer.output
    if used == 1:
        return None
    image = Image(layer.address(x), used, x.size // (rows * y.size), y.size, y.size)
    sums = layer.scratch(pooling.fold.identity.dtype.name, y.size)
    arguments = (Lanes(1), pooling, image, sums, layer.address(y))
    cost = Cost(6 * x.size / rows + 12 * y.size)
    return Launch(accumulate_pool, arguments, used, {x: Band(rows)}, cost=cost, accumulates=True)


def _conv(layer: Layer[Conv], rows: int, width: int, channels: int) -> Launch | None:
    x, weights, bias = layer.inputs[:3]
    if rows == 1:
        return None
    filters, depth = layer.output.size, channels // layer.op.groups
    # Filters that read the same inputs are summed together, as many as registers allow.
    block = max(n for n in range(1, 5) if filters // layer.op.groups % n == 0)
    arguments = (
        Lanes(1),
        Image(layer.address(x), rows, width, channels, channels),
        Image(layer.address(weights), rows, width, depth, depth),
        filters,
        block,
        (x.zero_point, weights.zero_point),
        layer.address(bias),
        not bias_comes_last(layer),
        layer.scratch(accumulator_of(layer).name, filters),
        plan_epilogue(layer),
    )
    cost = Cost(filters * ((2 + 6 / block) * width * depth + 12))
    return Launch(accumulate_conv, arguments, rows, {x: Band(rows)}, cost=cost, accumulates=True)
