"""How a layer's weights meet its input: as floats, as integers, or one of each ("hybrid")."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from runner.frontend.compose import linear
from runner.frontend.errors import require
from runner.frontend.fixed_point import quantize_factor
from runner.frontend.graph.ops.windows import Conv, Rescale, Rounding
from runner.frontend.graph.tensor import Array, Tensor
from runner.frontend.graph.terms import apply, clip, term
from runner.frontend.quantized.dynamic import quantize_samples
from runner.frontend.quantized.encoding import dequantize, round_away, scale_of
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


def as_float(layer: Layer, weights: Tensor) -> Tensor:
    return weights if weights.is_float else dequantize(layer.build, weights)


def _factors(layer: Layer, x: Tensor, weights: Tensor) -> Array:
    """From each filter's sum to the output."""
    return filter_scales(weights) * scale_of(x) / layer.encoding.scale


def integer_product(
    layer: Layer,
    compose: Compose,
    op: Conv,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    rounding: Rounding = Rounding.DOUBLE,
) -> Tensor:
    require(bias is None or bias.dtype in (np.int32, np.int64), "its bias is not int32 or int64")
    if x.dtype == np.int16 and (bias is None or bias.dtype == np.int64):
        rounding = Rounding.WIDE
    op = replace(op, rescale=Rescale(tuple(_factors(layer, x, weights).tolist()), rounding))
    return compose(layer.build, op, x, weights, bias, layer.output.dtype, layer.output.quantization)


def litert_dense(layer: Layer, op: Conv, x: Tensor, weights: Tensor, bias: Tensor | None) -> Tensor:
    """LiteRT scales a dense layer's sums in float64. Integers stand in where they give the same."""
    output, factors = layer.encoding, _factors(layer, x, weights)
    is_8_bit = x.dtype.itemsize == output.dtype.itemsize == 1
    if is_8_bit and all(map(_rounds_as_float64, set(factors))):
        return integer_product(layer, linear.dense, op, x, weights, bias, Rounding.SINGLE)
    sum_type = np.int64 if x.dtype == np.int16 else np.int32
    sums = linear.dense(layer.build, Conv(), x, weights, bias, sum_type)
    steps = apply("round_away", term(sums).cast(np.float64) * factors)
    stored = clip(steps + output.zero_point, *op.clamp)
    return layer.build.elementwise(stored, output.dtype, output.quantization)


def _rounds_as_float64(factor: float) -> bool:
    """Whether Rounding.SINGLE does. Both only rise, so the sums around each step decide."""
    multiplier, shift = quantize_factor(factor)
    steps = np.arange(-255.5, 256) / max(factor, 2**-40)
    sums = np.clip(np.floor(steps)[:, None] + [-1, 0, 1], -(2**31), 2**31).astype(np.int64)
    rounded = (sums * multiplier + 2 ** (30 - shift)) >> (31 - shift)
    return np.array_equal(rounded, round_away(sums * factor))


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
    real = term(sums).cast(np.float32) * scales
    return build.elementwise(clip(real if bias is None else real + bias, *op.clamp))
