"""Real factors as the integer multipliers that microcontroller kernels use."""

import numpy as np

from runner.frontend.errors import require
from runner.frontend.graph.tensor import Array
from runner.frontend.graph.terms import Term, apply


def quantize_factors(factors: Array) -> tuple[Array, Array]:
    """(multiplier, shift) with factor = multiplier / 2^31 * 2^shift; under 2^-32 it is zero."""
    require(np.all((factors >= 0) & (factors < 2**30)), "a quantization scale is out of range")
    fractions, shifts = np.frexp(factors.astype(np.float64))
    multipliers = np.floor(fractions * 2**31 + 0.5).astype(np.int64)
    carried = multipliers >> 31
    multipliers, shifts = multipliers >> carried, shifts + carried
    return multipliers * (shifts >= -31), shifts * (shifts >= -31)


def quantize_factor(factor: float) -> tuple[int, int]:
    multiplier, shift = quantize_factors(np.array(factor))
    return int(multiplier), int(shift)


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
    return (x * narrow_multiplier(multiplier) + 2 ** (14 - shift)) >> (15 - shift)


def narrow_multiplier(multiplier: int) -> int:
    """Q31 rounded to Q15."""
    return min((multiplier + 2**15) >> 16, 2**15 - 1)
