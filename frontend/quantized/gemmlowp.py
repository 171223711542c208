"""The fixed-point functions of the gemmlowp library, on int32 terms.

"Qn" is a number with n integer bits, a sign, and 31 - n bits of fraction.
"""

import math

from runner.frontend.graph.terms import Term, apply, clip, select

ONE = 2**31 - 1  # the nearest that Q0 has


def fixed(value: float, integer_bits: int = 0) -> int:
    return round(value * 2 ** (31 - integer_bits))


def times(a: Term, b: Term | int) -> Term:
    """Qm times Qn gives Q(m + n)."""
    return apply("high_multiply", a, b)


def shift_down(x: Term, bits: Term | int) -> Term:
    return apply("rounding_shift", x, bits)


def shift_up(x: Term, bits: int) -> Term:
    """Saturates."""
    limit = 2 ** (31 - bits)
    return select(x >= limit, ONE, clip(x, -limit, limit - 1) << bits)


def exp_of_negative(x: Term, integer_bits: int) -> Term:
    """Q0, for x <= 0: a polynomial within a quarter, times a constant for each higher bit."""
    quarter = fixed(0.25, integer_bits)
    within = (x & quarter - 1) - quarter
    t = (within << integer_bits) + fixed(1 / 8)
    square = times(t, t)
    higher = times(shift_down(times(square, square), 2) + times(square, t), fixed(1 / 3))
    center = fixed(math.exp(-1 / 8))
    result = times(t + shift_down(higher + square, 1), center) + center
    quarters = within - x
    for exponent in range(-2, min(integer_bits, 5)):
        has_bit = quarters & fixed(2**exponent, integer_bits)
        result = select(has_bit, times(result, fixed(math.exp(-(2**exponent)))), result)
    if integer_bits > 5:
        result = select(x < fixed(-32, integer_bits), 0, result)
    return select(x, result, ONE)


def _two_over_one_plus(x: Term) -> Term:
    """Q2, for Q0 x in [0, 1), by three Newton steps."""
    half = (x >> 1) + 2**30
    estimate = times(half, fixed(-32 / 17, 2)) + fixed(48 / 17, 2)
    for _ in range(3):
        estimate = estimate + shift_up(times(estimate, fixed(1, 2) - times(half, estimate)), 2)
    return estimate


def one_over_one_plus(x: Term) -> Term:
    """Q0, for Q0 x in [0, 1)."""
    return shift_up(_two_over_one_plus(x), 1)


def logistic(x: Term, integer_bits: int) -> Term:
    positive = one_over_one_plus(exp_of_negative(-abs(x), integer_bits))
    return select(x, select(x > 0, positive, ONE - positive), fixed(0.5))


def tanh(x: Term, integer_bits: int) -> Term:
    decay = exp_of_negative(-abs(x), integer_bits + 1)
    positive = shift_up(_two_over_one_plus(decay) - fixed(1, 2), 2)
    return select(x, select(x < 0, -positive, positive), 0)
