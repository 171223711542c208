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
    round_to_int,
    scale_by_power,
    select,
)
from runner.kernels.simd.loops import item_of, unrolled
from runner.kernels.simd.types import Vector, kernel

LN2_HIGH, LN2_LOW = 0.693359375, -2.12194440e-4
PI_HIGH = 3.1415927410125732  # as a float32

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
_EXPM1 = _EXP[:-1]
# The first word is the whole part.
_TWO_OVER_PI = (
    0, 0xA2F9836E, 0x4E441529, 0xFC2757D1, 0xF534DDC0, 0xDB629599, 0x3C439041, 0xFE5163AB,
)  # fmt: skip
# A least-squares fit of erfc(x) * exp(x^2) / t in t - 1/2, where t = 1 / (1 + 0.4 x).
_ERFC = (
    4.241102056e-02, 2.377258138e-02, -1.183971842e-01, -1.078305013e-01, 1.811953813e-01,
    5.480225343e-01, 7.262697619e-01, 6.437213212e-01, 4.216127075e-01,
)  # fmt: skip
# Minimax fits of log2(erfc(x)) / x from 0 to 4, for erf, and of (2^x - 1) / x from -1/2 to 1/2.
_LOG2_ERFC = (
    -5.975324530e-05, 5.573502858e-04, -1.828159904e-03, -2.651174436e-04,
    2.785221115e-02, -1.483215690e-01, -9.184446931e-01, -1.627907038e+00,
)  # fmt: skip
_EXP2M1 = (
    1.538189390e-04, 1.338739181e-03, 9.618311189e-03,
    5.550367385e-02, 2.402264923e-01, 6.931471825e-01,
)  # fmt: skip
_ATANH = (2 / 11, 2 / 9, 2 / 7, 2 / 5, 2 / 3)


@kernel
def polynomial(x: Vector, coefficients: tuple[float, ...]) -> Vector:
    """The highest power's coefficient comes first."""
    total = multiply_add(x, coefficients[0], coefficients[1])
    for index in unrolled(len(coefficients) - 2):
        total = multiply_add(total, x, item_of(coefficients, index + 2))
    return total


@kernel
def _split_exponent(x: Vector, extra: Vector) -> tuple[Vector, Vector]:
    """(n, r) with x + extra = n * log(2) + r, and r as small as can be."""
    power = round_to_int((x + extra) * 1.44269504089)
    whole = cast(power, x)
    return power, multiply_add(whole, -LN2_LOW, multiply_add(whole, -LN2_HIGH, x) + extra)


@kernel
def _upper_half(x: Vector) -> Vector:
    """The first 12 bits. The product of two such numbers is exact."""
    return bitcast(bitcast(x, "int32") & -4096, x)


@kernel
def exp_of_negative(x: Vector) -> Vector:
    """It lacks only the bound that keeps a large argument's power in range."""
    power, rest = _split_exponent(maximum(x, -104.0), -0.0)
    return scale_by_power(polynomial(rest, _EXP), power)


@kernel
def exp(x: Vector) -> Vector:
    return exp_of_negative(minimum(x, 89.0))


@kernel
def expm1(x: Vector) -> Vector:
    """exp(x) - 1, without its loss near 0."""
    return select(absolute(x) < 0.34, x * polynomial(x, _EXPM1), exp(x) - 1.0)


@kernel
def _split_fraction(x: Vector) -> tuple[Vector, Vector]:
    """(n, f) with x = 2^n * f, and f between sqrt(1/2) and sqrt(2)."""
    tiny = x < 1.17549435e-38
    bits = bitcast(select(tiny, x * 8388608.0, x), "int32")
    exponent = (bits - 0x3F3504F3) >> 23
    return cast(select(tiny, exponent - 23, exponent), x), bitcast(bits - (exponent << 23), x)


@kernel
def log(x: Vector) -> Vector:
    power, fraction = _split_fraction(x)
    rest = fraction - 1.0
    small = multiply_add(polynomial(rest, _LOG), rest * rest, power * LN2_LOW)
    result = multiply_add(power, LN2_HIGH, small + rest)
    result = select(x < math.inf, result, x)
    return select(x == 0.0, -math.inf, select(x < 0.0, math.nan, result))


@kernel
def _long_log(x: Vector) -> tuple[Vector, Vector]:
    """The first 12 bits of a logarithm and the rest, from log(f) = 2 atanh((f - 1) / (f + 1))."""
    power, fraction = _split_fraction(x)
    above, below = fraction - 1.0, fraction + 1.0
    ratio, below_high = above / below, _upper_half(below)
    high = _upper_half(ratio)
    low = ((above - high * below_high) - high * (fraction - (below_high - 1.0))) / below
    square = ratio * ratio
    small = 2.0 * low + ratio * square * polynomial(square, _ATANH) + power * LN2_LOW
    first = _upper_half(power * LN2_HIGH + 2.0 * high + small)
    return first, ((power * LN2_HIGH - first) + 2.0 * high) + small


@kernel
def positive_power(x: Vector, y: Vector) -> Vector:
    """x^y for x >= 0, but for 0^0 and its kin. exp would magnify the error of y * log(x)."""
    log_high, log_low = _long_log(x)
    y_high = _upper_half(y)
    power, rest = _split_exponent(y_high * log_high, (y - y_high) * log_high + y * log_low)
    rough = y * select(x == 0.0, -math.inf, select(x < math.inf, log_high + log_low, x))
    beyond = select(rough < 0.0, 0.0, rough * math.inf)
    return select(absolute(rough) < 105.0, scale_by_power(polynomial(rest, _EXP), power), beyond)


@kernel
def log1p(x: Vector) -> Vector:
    """log(1 + x), with what the sum rounded away put back."""
    total = x + 1.0
    corrected = log(total) + select((total > 0.0) & (x < 1e7), (x - (total - 1.0)) / total, 0.0)
    return select(total == 1.0, x, corrected)


@kernel
def sigmoid(x: Vector) -> Vector:
    """exp(-|x|) is taken as a Padé quotient, which then shares the sigmoid's one division."""
    power, rest = _split_exponent(maximum(-absolute(x), -104.0), -0.0)
    even = multiply_add(rest, rest, 10.0)  # the square alone could be subnormal, which is slow
    odd = rest * multiply_add(even, 1 / 12, 50 / 12)
    numerator, denominator = scale_by_power(even + odd, power), even - odd
    return select(x < 0.0, numerator, denominator) / (numerator + denominator)


@kernel
def tanh(x: Vector) -> Vector:
    large = 1.0 - 2.0 / (exp(2.0 * absolute(x)) + 1.0)
    return select(absolute(x) < 0.625, x * polynomial(x * x, _TANH), copy_sign(large, x))


@kernel
def _upper_tail(x: Vector) -> Vector:
    """erfc of x >= 0. The square is split in two, since exp would magnify its rounding error."""
    x = minimum(x, 11.0)
    high = _upper_half(x)
    power, rest = _split_exponent(-(high * high), (high - x) * (high + x))
    t = 1.0 / multiply_add(x, 0.4, 1.0)
    return scale_by_power(polynomial(rest, _EXP) * t * polynomial(t - 0.5, _ERFC), power)


@kernel
def erfc(x: Vector) -> Vector:
    tail = _upper_tail(absolute(x))
    return select(x < 0.0, 2.0 - tail, tail)


@kernel
def erf(x: Vector) -> Vector:
    """1 - 2^log2(erfc(|x|)), in an order that loses nothing near 0."""
    size = minimum(absolute(x), 4.0)
    exponent = size * polynomial(size, _LOG2_ERFC)
    power = round_to_int(exponent)
    rest = exponent - cast(power, x)
    whole = scale_by_power(copy_sign(1.0, size), power)
    return copy_sign(multiply_add(polynomial(rest, _EXP2M1), -(rest * whole), 1.0 - whole), x)


@kernel
def _bits_of_two_over_pi(start: Vector) -> Vector:
    """32 of them, from bit number `start` of the table on."""
    upper = lower = cast(start & 0, "uint32")
    for index in unrolled(len(_TWO_OVER_PI) - 1):
        is_here = start >> 5 == index
        upper = select(is_here, item_of(_TWO_OVER_PI, index), upper)
        lower = select(is_here, item_of(_TWO_OVER_PI, index + 1), lower)
    shift = cast(start & 31, upper)
    return cast(upper << shift | lower >> 1 >> (31 - shift), "int64")


@kernel
def _quarter_turns(x: Vector) -> tuple[Vector, Vector]:
    """(n modulo 4, r) with x = n * pi / 2 + r, for any x over 1/2, by Payne and Hanek's method.

    Only the 96 bits of 2 / pi that make neither whole turns nor too little to matter are used.
    """
    bits = bitcast(x, "int32")
    digits, start = cast(bits & 2**23 - 1 | 2**23, "int64"), (bits >> 23) - 120
    turns = digits * _bits_of_two_over_pi(start) << 32  # a whole turn is 2^64
    turns += digits * _bits_of_two_over_pi(start + 32)
    turns += digits * _bits_of_two_over_pi(start + 64) >> 32
    rest = turns << 2  # signed, so it is from the nearest quarter turn
    high = (rest >> 39) + 1 >> 1  # exact as a float
    low = cast(cast(rest - (high << 40) >> 8, "int32"), x) * (math.pi / 2**57)
    whole = cast(cast(high, "int32"), x) * 2.0**-25
    angle = multiply_add(whole, PI_HIGH, multiply_add(whole, math.pi - PI_HIGH, low))
    return cast(turns + 2**61 >> 62, "int32"), angle


@kernel
def _sine(x: Vector, quarter_turns: int) -> Vector:
    """Of |x| plus some quarter turns."""
    x = absolute(x)
    quadrant, rest = _quarter_turns(x)
    is_small = x < math.pi / 4
    quadrant, rest = select(is_small, 0, quadrant) + quarter_turns, select(is_small, x, rest)
    square = rest * rest
    value = select((quadrant & 1) == 0, rest * polynomial(square, _SIN), polynomial(square, _COS))
    return select(x < math.inf, select((quadrant & 2) == 0, value, -value), math.nan)


@kernel
def sin(x: Vector) -> Vector:
    value = _sine(x, 0)
    return select(bitcast(x, "int32") < 0, -value, value)


@kernel
def cos(x: Vector) -> Vector:
    return _sine(x, 1)
