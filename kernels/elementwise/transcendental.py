"""exp, log and their kin on float32 vectors, accurate to a few units in the last place.

The polynomials of exp, log, tanh, sin and cos are the single-precision minimax fits published with
the Cephes library.
"""

import math

from runner.kernels.simd.lanewise import (
    absolute,
    bitcast,
    cast,
    copy_sign,
    maximum,
    minimum,
    multiply_add,
    round_even,
    round_to_int,
    select,
)
from runner.kernels.simd.loops import unrolled
from runner.kernels.simd.types import Vector, kernel

LN2_HIGH, LN2_LOW = 0.693359375, -2.12194440e-4

_EXP = (
    1.9875691500e-4,
    1.3981999507e-3,
    8.3334519073e-3,
    4.1665795894e-2,
    1.6666665459e-1,
    0.5,
    1.0,
    1.0,
)
_LOG = (
    7.0376836292e-2, -1.1514610310e-1, 1.1676998740e-1, -1.2420140846e-1, 1.4249322787e-1,
    -1.6668057665e-1, 2.0000714765e-1, -2.4999993993e-1, 3.3333331174e-1, -0.5,
)  # fmt: skip
_TANH = (
    -5.70498872745e-3,
    2.06390887954e-2,
    -5.37397155531e-2,
    1.33314422036e-1,
    -3.33332819422e-1,
    1.0,
)
_SIN = (-1.9515295891e-4, 8.3321608736e-3, -1.6666654611e-1, 1.0)
_COS = (2.443315711809948e-5, -1.388731625493765e-3, 4.166664568298827e-2, -0.5, 1.0)
# Abramowitz and Stegun 7.1.26, and for small arguments the Taylor series.
_ERFC = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0.0)
_ERF = tuple(
    2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(5, -1, -1)
)


@kernel
def polynomial(x: Vector, coefficients: tuple[float, ...]) -> Vector:
    """The highest power's coefficient comes first."""
    total = multiply_add(x, coefficients[0], coefficients[1])
    for index in unrolled(len(coefficients) - 2):
        total = multiply_add(total, x, coefficients[index + 2])
    return total


@kernel
def exp(x: Vector) -> Vector:
    x = minimum(maximum(x, -104.0), 89.0)
    power = round_to_int(x * 1.44269504089)
    whole = cast(power, x)
    rest = multiply_add(whole, -LN2_LOW, multiply_add(whole, -LN2_HIGH, x))
    # 2^power is applied in two halves, so that results overflow and underflow as they should.
    half = power >> 1
    return (
        polynomial(rest, _EXP)
        * bitcast((half + 127) << 23, x)
        * bitcast((power - half + 127) << 23, x)
    )


@kernel
def log(x: Vector) -> Vector:
    tiny = x < 1.17549435e-38
    bits = bitcast(select(tiny, x * 8388608.0, x), "int32")
    exponent = (bits - 0x3F3504F3) >> 23  # leaves a fraction between sqrt(1/2) and sqrt(2)
    rest = bitcast(bits - (exponent << 23), x) - 1.0
    power = cast(select(tiny, exponent - 23, exponent), x)
    small = multiply_add(polynomial(rest, _LOG), rest * rest, power * LN2_LOW)
    result = multiply_add(power, LN2_HIGH, small + rest)
    result = select(x < math.inf, result, x)
    return select(x == 0.0, -math.inf, select(x < 0.0, math.nan, result))


@kernel
def sigmoid(x: Vector) -> Vector:
    return 1.0 / (1.0 + exp(-x))


@kernel
def tanh(x: Vector) -> Vector:
    large = 1.0 - 2.0 / (exp(2.0 * absolute(x)) + 1.0)
    return select(absolute(x) < 0.625, x * polynomial(x * x, _TANH), copy_sign(large, x))


@kernel
def erf(x: Vector) -> Vector:
    tail = polynomial(1.0 / multiply_add(absolute(x), 0.3275911, 1.0), _ERFC) * exp(-(x * x))
    return select(absolute(x) < 0.5, x * polynomial(x * x, _ERF), copy_sign(1.0 - tail, x))


@kernel
def _sine(x: Vector, quarter_turns: int) -> Vector:
    wide = cast(x, "float64")  # so that large angles keep their fraction
    quarters = round_even(wide * (2 / math.pi))
    rest = cast(multiply_add(quarters, -math.pi / 2, wide), x)
    quadrant = cast(quarters, "int64") + quarter_turns
    square = rest * rest
    value = select((quadrant & 1) == 0, rest * polynomial(square, _SIN), polynomial(square, _COS))
    return select((quadrant & 2) == 0, value, -value)


@kernel
def sin(x: Vector) -> Vector:
    return _sine(x, 0)


@kernel
def cos(x: Vector) -> Vector:
    return _sine(x, 1)
