"""Quantize and dequantize, and the products of integers."""

import math
from collections.abc import Callable

import numpy as np

from runner.frontend.compose import linear, normalization, reductions, shapes
from runner.frontend.errors import require
from runner.frontend.graph.builder import Builder
from runner.frontend.graph.op import normalize_axis
from runner.frontend.graph.ops.windows import Conv
from runner.frontend.graph.tensor import Quantization, Shape, Tensor, compute_dtype, constant
from runner.frontend.graph.terms import Operand, Term, apply, clip, maximum, minimum, select, term
from runner.frontend.quantized.encoding import Encoding, dequantize, quantize
from runner.frontend.readers.onnx.ops import linear as linear_ops
from runner.frontend.readers.onnx.ops.window import OnnxWindow
from runner.frontend.readers.onnx.registry import op
from runner.frontend.readers.onnx.tensors import PACKED_TYPES, converted, element_type, stored_type


def _quantized(ratio: Term, zero_point: Operand, dtype: np.dtype) -> Term:
    """`ratio` is the real value over the scale. The cast saturates."""
    return (apply("round_even", ratio) + term(zero_point).cast(np.float32)).cast(dtype)


def _spread(build: Builder, values: Tensor, x: Tensor, axis: int, block_size: int) -> Tensor:
    """A scale or zero point, shaped to broadcast against x."""
    if values.size == 1:
        return build.reshape(values, ())
    if not block_size:
        return normalization.along(build, values, x, axis)
    blocks = np.arange(x.shape[normalize_axis(axis, x.rank)]) // block_size
    return shapes.gather(build, values, constant(blocks), axis)


@op("QuantizeLinear", "com.microsoft.QuantizeLinear")
def quantize_linear(
    build: Builder,
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
    declared_type: Callable[[int], int] | None = None,
) -> Tensor:
    code = declared_type(2) if zero_point and declared_type else output_dtype
    narrow_range = PACKED_TYPES[code].bounds if code in PACKED_TYPES else None
    zero_point = zero_point or constant(0, stored_type(output_dtype) if output_dtype else np.uint8)
    dtype, working = zero_point.dtype, element_type(precision) if precision else scale.dtype
    require(dtype.kind in "iu" and scale.is_float, f"cannot quantize to {dtype} by {scale.dtype}")
    scale, zero_point = (_spread(build, p, x, axis, block_size) for p in (scale, zero_point))
    is_one_pair = all(p.is_constant and not p.rank for p in (scale, zero_point))
    is_plain = is_one_pair and not narrow_range and x.dtype == working == np.float32
    if is_plain and 0 < scale.values < math.inf:
        output = Encoding(dtype, scale.values.item(), zero_point.values.item())
        stored = _quantized(term(x) / output.scale, np.float32(output.zero_point), dtype)
        return quantize(build, x, output, stored)
    ratio = (term(x).cast(working) / term(scale).cast(working)).cast(working)
    stored = _quantized(ratio, zero_point, dtype)
    return build.elementwise(clip(stored, *narrow_range) if narrow_range else stored)


@op("DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantize_linear(
    build: Builder,
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    zero_point = zero_point or constant(0, x.dtype)
    fits = x.dtype.kind in "iu" and x.dtype == zero_point.dtype
    require(fits, f"cannot dequantize {x.dtype} with a {zero_point.dtype} zero point")
    dtype = compute_dtype(element_type(output_dtype)) if output_dtype else scale.dtype
    if zero_point.is_constant:
        zero_point = constant(zero_point.values, np.float32)
    parameters = (_spread(build, p, x, axis, block_size) for p in (scale, zero_point))
    return converted(build, dequantize(build, x, *parameters, fold=bool(block_size)), dtype)


@op("DynamicQuantizeLinear")
def dynamic_quantize_linear(build: Builder, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    uint8 = np.dtype(np.uint8)
    # Any order will do, and an image is most likely stored channels last.
    stored = shapes.move_axis(build, x, 1, -1) if x.rank == 4 else x
    low = minimum(reductions.reduce(build, "min", stored, range(x.rank), keep_axes=False), 0)
    high = maximum(reductions.reduce(build, "max", stored, range(x.rank), keep_axes=False), 0)
    scale = build.elementwise(select(apply("equal", low, high), 1, (high - low) / 255))
    zero_point = build.elementwise(apply("round_even", -low / scale), uint8)
    return build.elementwise(_quantized(term(x) / scale, zero_point, uint8)), scale, zero_point


def _integer_product(
    build: Builder,
    multiply: Callable[[Tensor, Tensor], Tensor],
    x: Tensor,
    weights: Tensor,
    x_zero: Tensor | None,
    weight_zero: Tensor | None,
    sample_shape: Shape,
) -> Tensor:
    """multiply(x - x_zero, weights - weight_zero), for zero points that broadcast. For a uniform
    x, an input of `sample_shape` gives a result that broadcasts to the whole."""
    x_zero, weight_zero = x_zero or constant(0, x.dtype), weight_zero or constant(0, weights.dtype)
    plain = Quantization.per_tensor(1)
    shared = set(weight_zero.values.flat) if weight_zero.is_constant else set()
    if weights.is_constant and len(shared) == 1 and x_zero.size == 1:
        # Both stay 8-bit: x's zero point, often found at run time, scales a constant.
        weights = build.reshape(weights, weights.shape, Quantization.per_tensor(1, shared.pop()))
        ones = shapes.broadcast(build, constant(1, x.dtype, plain), sample_shape)
        excess = term(multiply(ones, weights)) * term(x_zero).cast(np.int32)
        return build.elementwise(term(multiply(build.reshape(x, x.shape, plain), weights)) - excess)
    pairs = ((x, x_zero), (weights, weight_zero))
    centred = (term(values).cast(np.int16) - term(zero).cast(np.int16) for values, zero in pairs)
    return multiply(*map(build.elementwise, centred))


@op("ConvInteger")
def conv_integer(
    build: Builder,
    x: Tensor,
    weights: Tensor,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    *,
    window: OnnxWindow,
    group: int = 1,
) -> Tensor:
    def multiply(x: Tensor, weights: Tensor) -> Tensor:
        return linear_ops.conv(build, x, weights, window=window, group=group)

    weight_zero = weight_zero and _spread(build, weight_zero, weights, 0, 0)
    sweeps = window.sweeps(x.shape, weights.shape[2:])
    padded = any(sweep.before or sweep.after for sweep in sweeps)
    image = x.shape[2:] if padded or window.is_same else [sweep.reach for sweep in sweeps]
    sample_shape = (1, x.shape[1], *image)
    return _integer_product(build, multiply, x, weights, x_zero, weight_zero, sample_shape)


@op("MatMulInteger")
def matmul_integer(
    build: Builder, a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    def multiply(a: Tensor, b: Tensor) -> Tensor:
        if b.rank == 2 and b.quantization:
            return linear.dense(build, Conv(), a, shapes.transpose(build, b, (1, 0)))
        return linear.matmul(build, a, b)

    sample_shape = (1, a.shape[-1]) if a.rank > 1 else a.shape
    if a_zero and a_zero.rank == 1:
        a_zero = _spread(build, a_zero, a, -2, 0)
    return _integer_product(build, multiply, a, b, a_zero, b_zero, sample_shape)


@op("com.microsoft.MatMulIntegerToFloat")
def scaled_product(
    build: Builder,
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero: Tensor | None = None,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    sums = term(matmul_integer(build, a, b, a_zero, b_zero)).cast(np.float32)
    product = sums * build.elementwise(term(a_scale) * b_scale)
    return build.elementwise(product + bias if bias else product)


@op("com.microsoft.DynamicQuantizeMatMul")
def dynamic_product(
    build: Builder,
    a: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    stored, scale, zero_point = dynamic_quantize_linear(build, a)
    return scaled_product(build, stored, b, scale, b_scale, zero_point, b_zero, bias)
