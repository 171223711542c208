"""How a layer's weights meet its input: as floats, as integers, or one of each ("hybrid")."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from runner.frontend.errors import require
from runner.frontend.graph.ops.windows import Conv, Rescale, Rounding
from runner.frontend.graph.tensor import Array, Tensor
from runner.frontend.graph.terms import Term, apply, clip, term
from runner.frontend.quantized.dynamic import quantize_samples
from runner.frontend.quantized.encoding import Precision, dequantize, scale_of
from runner.frontend.readers.tflite.layer import Layer

# `linear.conv` or one of its kin.
Compose = Callable[..., Tensor]


def filter_scales(weights: Tensor) -> Array:
    """One scale for each index of axis 0."""
    quantization = weights.quantization
    require(quantization and weights.rank, f"its {weights.dtype} weights have no scale")
    assert quantization
    require(not quantization.axis, "its weights have scales along the wrong axis")
    return np.resize(quantization.scales, weights.shape[0])


def filter_factors(x: Tensor, weights: Tensor, output_scale: float, precision: Precision) -> Array:
    """From each filter's sum to the output. `precision` is that of the product of two scales."""
    products = filter_scales(weights).astype(precision) * precision(scale_of(x))
    return products.astype(np.float64) / output_scale


def as_float(layer: Layer, weights: Tensor) -> Tensor:
    return weights if weights.is_float else dequantize(layer.build, weights)


def integer_product(
    layer: Layer,
    compose: Compose,
    op: Conv,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    precision: Precision = np.float64,
) -> Tensor:
    require(bias is None or bias.dtype in (np.int32, np.int64), "its bias is not int32 or int64")
    output = layer.encoding
    is_wide = x.dtype == np.int16 and (bias is None or bias.dtype == np.int64)
    factors = filter_factors(x, weights, output.scale, precision)
    rescale = Rescale(tuple(factors.tolist()), Rounding.WIDE if is_wide else Rounding.DOUBLE)
    op = replace(op, rescale=rescale)
    return compose(layer.build, op, x, weights, bias, output.dtype, output.quantization)


def float_rescaled_product(
    layer: Layer, compose: Compose, op: Conv, x: Tensor, weights: Tensor, bias: Tensor | None
) -> Tensor:
    """LiteRT scales a dense layer's sums in float64, and rounds half away from zero."""
    output = layer.encoding
    factors = filter_factors(x, weights, output.scale, np.float64)
    sums = compose(layer.build, Conv(), x, weights, bias, np.int64 if x.dtype == np.int16 else None)
    steps = apply("round_away", term(sums).cast(np.float64) * factors)
    stored = clip(steps + output.zero_point, *op.clamp)
    return layer.build.elementwise(stored, output.dtype, output.quantization)


def hybrid_product(
    layer: Layer,
    compose: Compose,
    op: Conv,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    *,
    symmetric: bool,
) -> Tensor:
    build = layer.build
    steps, sample_scales = quantize_samples(build, x, symmetric=symmetric)
    sums = compose(build, Conv(op.rows, op.columns, op.groups), steps, weights)
    scales = build.elementwise(term(sample_scales) * filter_scales(weights).astype(np.float32))
    real: Term = term(sums).cast(np.float32) * scales
    return build.elementwise(clip(real if bias is None else real + bias, *op.clamp))
