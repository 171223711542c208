"""Softmax over the last axis of a quantized tensor."""

import numpy as np

from runner.frontend.compose.reductions import reduce
from runner.frontend.errors import require
from runner.frontend.fixed_point import multiply_fixed, quantize_factor, rescale
from runner.frontend.graph.builder import Builder
from runner.frontend.graph.ops.quantized_softmax import QuantizedSoftmax
from runner.frontend.graph.tensor import Tensor
from runner.frontend.graph.terms import apply, clip, select, term
from runner.frontend.quantized import gemmlowp
from runner.frontend.quantized.encoding import Encoding, scale_of
from runner.frontend.quantized.tables import interpolate, interpolation_table

_DIFFERENCE_BITS = 5


def softmax(build: Builder, x: Tensor, output: Encoding, beta: float = 1.0) -> Tensor:
    """The stored results span the output type's range, whatever scale the output declares."""
    require(beta > 0, f"softmax has a beta of {beta}")
    if x.dtype == np.int16:
        return _softmax_16(build, x, output, beta)
    factor = min(beta * scale_of(x) * 2 ** (31 - _DIFFERENCE_BITS), 2**31 - 1)
    multiplier, shift = quantize_factor(factor / 4)
    shift += 2
    radius = (2**_DIFFERENCE_BITS - 1 << 31 - _DIFFERENCE_BITS) >> max(shift, 0)
    below_largest = term(np.arange(256, dtype=np.int32))
    difference = multiply_fixed(-below_largest, multiplier, shift)
    exps = select(below_largest > radius, 0, gemmlowp.exp_of_negative(difference, _DIFFERENCE_BITS))
    table = build.elementwise(exps)
    return build.add(
        QuantizedSoftmax(), x, table, dtype=output.dtype, quantization=output.quantization
    )


def _softmax_16(build: Builder, x: Tensor, output: Encoding, beta: float) -> Tensor:
    exp_table = interpolation_table(np.exp, 10 / 65535, 32767, 2 / 65535)
    reciprocal_table = interpolation_table(lambda v: 1 / (1 + v), 1 / 65535, -32768, 2 / 65535)
    largest = reduce(build, "max", x, [-1])
    difference = term(x).cast(np.int32) - term(largest).cast(np.int32)
    position = clip(rescale(difference, scale_of(x) * beta / (10 / 65535)) + 32767, -32768, 32767)
    exps = build.elementwise(interpolate(exp_table, position), np.int16)
    total = term(reduce(build, "sum", exps, [-1], dtype=np.int32))
    headroom = apply("leading_zeros", total)
    normalized = ((total << headroom - 1) >> 13) + 1 >> 1
    reciprocal = interpolate(reciprocal_table, clip(normalized - (2**16 + 2**15), -32768, 32767))
    product = term(exps).cast(np.int32) * reciprocal
    share = clip(apply("rounding_shift", product, 31 - headroom), 0, 32767)
    return build.elementwise(share, output.dtype, output.quantization)
