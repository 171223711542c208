"""Real factors as the integer multipliers that microcontroller kernels use."""

import math

from runner.frontend.errors import require
from runner.frontend.graph.terms import Term, apply


def quantize_factor(factor: float) -> tuple[int, int]:
    """(multiplier, shift) with factor = multiplier / 2^31 * 2^shift; under 2^-32 it is zero."""
    require(0 <= factor < 2**30, f"the quantization factor {factor} is out of range")
    fraction, shift = math.frexp(factor)
    multiplier = math.floor(fraction * 2**31 + 0.5)
    if multiplier == 2**31:
        multiplier, shift = 2**30, shift + 1
    return (multiplier, shift) if shift >= -31 else (0, 0)


def rescale(x: Term, factor: float) -> Term:
    """int32 x times a factor, with Rounding.DOUBLE."""
    return multiply_fixed(x, *quantize_factor(factor))


def multiply_fixed(x: Term, multiplier: int, shift: int) -> Term:
    """`rescale`, for a factor that is already a multiplier and a shift."""
    product = apply("high_multiply", x << shift if shift > 0 else x, multiplier)
    return apply("rounding_shift", product, -shift) if shift < 0 else product


def rescale_wide(x: Term, factor: float) -> Term:
    """int64 x times a factor, with Rounding.WIDE."""
    multiplier, shift = quantize_factor(factor)
    require(shift < 15, f"the quantization factor {factor} is out of range")
    return x * narrow_multiplier(multiplier) + 2 ** (14 - shift) >> 15 - shift


def narrow_multiplier(multiplier: int) -> int:
    """Q31 rounded to Q15."""
    return min(multiplier + 2**15 >> 16, 2**15 - 1)
