"""Pooling and resizing of NHWC images."""

from itertools import product
from typing import Any, Literal

import numpy as np
import tflite

from runner.frontend.compose import resize, shapes
from runner.frontend.errors import UnsupportedError, require
from runner.frontend.graph.builder import Builder
from runner.frontend.graph.ops.windows import Clamp, Pool
from runner.frontend.graph.tensor import Array, Tensor, constant
from runner.frontend.graph.terms import Term, apply, clip, term
from runner.frontend.integers import ceil_div
from runner.frontend.readers.tflite.layer import FLOAT, QUANTIZED, TfliteLayer, reads, sweeps

_FRACTION_BITS = 10  # of a position, where integers are interpolated


def _pool(layer: TfliteLayer, kind: Literal["max", "average"], x: Tensor, clamp: Clamp) -> Tensor:
    options = layer.options(tflite.Pool2DOptions)
    rows, columns = sweeps(options, x, (options.FilterHeight(), options.FilterWidth()))
    op = Pool(kind, rows, columns, clamp)
    return layer.build.add(op, x, quantization=layer.output.quantization)


@reads("MAX_POOL_2D", FLOAT + QUANTIZED)
@reads("AVERAGE_POOL_2D", FLOAT + QUANTIZED)
def pool(layer: TfliteLayer, x: Tensor) -> Tensor:
    clamp = layer.clamp(layer.options(tflite.Pool2DOptions))
    return _pool(layer, "max" if layer.operator.name == "MAX_POOL_2D" else "average", x, clamp)


@reads("L2_POOL_2D", FLOAT)
def l2_pool(layer: TfliteLayer, x: Tensor) -> Tensor:
    mean_square = _pool(layer, "average", layer.build.elementwise(term(x) * x), Clamp())
    clamp = layer.clamp(layer.options(tflite.Pool2DOptions))
    return layer.build.elementwise(clip(apply("sqrt", mean_square), *clamp))


def _positions(
    layer: TfliteLayer, options: Any, x: Tensor, size: Tensor, centred: str
) -> list[Array]:
    """Where each output row, and each output column, lies in the input."""
    extents = layer.build.integers(size)
    require(x.rank == 4 and len(extents) == 2, f"cannot resize {x.shape} to {extents}")
    aligned, is_centred = options.AlignCorners(), options.HalfPixelCenters()
    if aligned and is_centred:
        raise UnsupportedError("align_corners together with half_pixel_centers is not supported")
    rule = centred if is_centred else "asymmetric"
    if aligned:
        rule = "align_corners"
    pairs = zip(x.shape[1:3], extents, strict=True)
    return [resize.source_positions(old, new, rule) for old, new in pairs]


@reads("RESIZE_NEAREST_NEIGHBOR", FLOAT + QUANTIZED)
def resize_nearest(layer: TfliteLayer, x: Tensor, size: Tensor) -> Tensor:
    options = layer.options(tflite.ResizeNearestNeighborOptions)
    rows, columns = _positions(layer, options, x, size, "tf_half_pixel_for_nn")
    rounding = "round_prefer_ceil" if options.AlignCorners() else "floor"
    widened = resize.nearest(layer.build, x, 2, columns, rounding)
    return resize.nearest(layer.build, widened, 1, rows, rounding)


@reads("RESIZE_BILINEAR", FLOAT + QUANTIZED)
def resize_bilinear(layer: TfliteLayer, x: Tensor, size: Tensor) -> Tensor:
    build, options = layer.build, layer.options(tflite.ResizeBilinearOptions)
    rows, columns = _positions(layer, options, x, size, "half_pixel")
    if x.is_float:
        return resize.interpolate(build, resize.interpolate(build, x, 2, columns), 1, rows)
    if x.dtype == np.uint8:
        stored = _blend(build, x, rows, columns, unit=1) + 0.5
    else:
        dtype = np.int32 if x.dtype == np.int8 else np.int64
        rows = _fixed_positions(options, x.shape[1], len(rows)).astype(dtype)
        columns = _fixed_positions(options, x.shape[2], len(columns)).astype(dtype)
        blended = _blend(build, x, rows, columns, unit=2**_FRACTION_BITS)
        stored = apply("rounding_shift", blended, 2 * _FRACTION_BITS)
    return build.elementwise(stored, x.dtype, layer.output.quantization)


def _fixed_positions(options: Any, extent: int, size: int) -> Array:
    unit, ends = 2**_FRACTION_BITS, 1 if options.AlignCorners() and size > 1 else 0
    step = (unit * (extent - ends) + (size - ends) // 2) // (size - ends)
    return np.arange(size) * step + (step // 2 - unit // 2 if options.HalfPixelCenters() else 0)


def _blend(build: Builder, x: Tensor, rows: Array, columns: Array, unit: int) -> Term:
    """The weighted sum of four neighbours, in the positions' type. `unit` is one cell."""

    def neighbours(positions: Array, extent: int) -> list[tuple[Tensor, Array]]:
        lower, upper = np.clip([positions // unit, ceil_div(positions, unit)], 0, extent - 1)
        beyond = (positions - lower * unit).astype(positions.dtype)
        return [(constant(lower, np.int32), unit - beyond), (constant(upper, np.int32), beyond)]

    across = [(shapes.gather(build, x, at, 2), w) for at, w in neighbours(columns, x.shape[2])]
    first, *others = (
        term(shapes.gather(build, part, at, 1)).cast(rows.dtype) * down[:, None, None] * w[:, None]
        for (part, w), (at, down) in product(across, neighbours(rows, x.shape[1]))
    )
    return sum(others, first)
