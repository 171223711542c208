"""Float activations, as terms: `build.elementwise(hard_swish(x))`."""

import math
from collections.abc import Callable

from runner.frontend.graph.terms import Operand, Term, apply, clip, maximum, select, term

Activation = Callable[[Operand], Term]

SIMPLE_POWERS: dict[float, Callable[[Term], Term]] = {
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: lambda x: apply("sqrt", x),
    -0.5: lambda x: 1 / apply("sqrt", x),
    -1: lambda x: 1 / x,
}


def sigmoid(x: Operand) -> Term:
    return apply("sigmoid", x)


def tanh(x: Operand) -> Term:
    return apply("tanh", x)


def relu(x: Operand) -> Term:
    return maximum(x, 0)


def leaky_relu(x: Operand, slope: Operand) -> Term:
    """With a tensor for the slope, this is PReLU."""
    return apply("leaky_relu", x, slope)


def thresholded_relu(x: Operand, threshold: float) -> Term:
    return select(term(x) > threshold, x, 0)


def hard_sigmoid(x: Operand, slope: float = 1 / 6, offset: float = 0.5) -> Term:
    return clip(term(x) * slope + offset, 0, 1)


def hard_swish(x: Operand) -> Term:
    return hard_sigmoid(x) * x


def swish(x: Operand, beta: float = 1) -> Term:
    return sigmoid(x if beta == 1 else term(x) * beta) * x


def elu(x: Operand, alpha: float = 1) -> Term:
    return select(term(x) < 0, apply("expm1", x) * alpha, x)


def celu(x: Operand, alpha: float = 1) -> Term:
    return select(term(x) < 0, apply("expm1", term(x) / alpha) * alpha, x)


def gelu(x: Operand, approximate: bool = False) -> Term:
    x = term(x)
    if approximate:
        # (1 + tanh(y)) / 2 is sigmoid(2y), which does not cancel for negative x.
        return sigmoid((x * x * 0.044715 + 1) * x * math.sqrt(8 / math.pi)) * x
    return apply("erfc", x * -math.sqrt(0.5)) * 0.5 * x


def softplus(x: Operand) -> Term:
    """log(1 + exp(x)), in a form that cannot overflow."""
    return relu(x) + apply("log1p", apply("exp", -abs(term(x))))


def softsign(x: Operand) -> Term:
    return term(x) / (abs(term(x)) + 1)


def tanh_shrink(x: Operand) -> Term:
    """x - tanh(x), which near 0 is left to its Taylor series."""
    x = term(x)
    square = x * x
    series = ((square * (-62 / 2835) + 17 / 315) * square - 2 / 15) * square + 1 / 3
    return select(abs(x) < 0.25, series * square * x, x - tanh(x))


def mish(x: Operand) -> Term:
    return tanh(softplus(x)) * x


def sign(x: Operand) -> Term:
    """NaN gives 0."""
    x = term(x)
    return (x > 0).cast(x.dtype) - (x < 0).cast(x.dtype)
