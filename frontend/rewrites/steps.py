"""Simplifications within one elementwise expression."""

import math
from collections.abc import Callable

import numpy as np

from runner.frontend.graph.ops.elementwise import FUNCTIONS, Elementwise
from runner.frontend.graph.ops.moves import Broadcast
from runner.frontend.graph.tensor import Tensor, compute_dtype, value_range
from runner.frontend.graph.terms import Term, apply, flatten, select, term
from runner.frontend.rewrites.expressions import (
    computed,
    edited,
    operand_orders,
    scalar,
    substituted,
)
from runner.frontend.rewrites.rule import Rule, Site, rewrite

_NEUTRAL = {"add": -0.0, "subtract": 0.0, "multiply": 1, "divide": 1, "power": 1}


def rewrite_steps(*functions: str) -> Callable[[Callable[[Term], Term | None]], Rule]:
    """Makes a function that simplifies one step a rule for all the steps of these functions."""
    wanted = frozenset(functions)

    def as_rule(simplify: Callable[[Term], Term | None]) -> Rule:
        def replace(site: Site[Elementwise]) -> Tensor | None:
            if wanted.isdisjoint(site.op.functions):
                return None
            changed = False

            def edit(number: int, value: Term) -> Term:
                nonlocal changed
                simpler = simplify(value) if value.function in wanted else None
                changed |= simpler is not None
                return simpler or value

            result = edited(site, edit)
            return computed(site, result) if changed else None

        return Rule(simplify.__name__, (Elementwise,), replace)

    return as_rule


@rewrite(Elementwise)
def remove_copy(site: Site[Elementwise]) -> Tensor | None:
    x, y = site.input, site.output
    return x if not site.op.steps and (x.size, x.dtype) == (y.size, y.dtype) else None


@rewrite(Elementwise)
def absorb_broadcast(site: Site[Elementwise]) -> Tensor | None:
    """An expression broadcasts for free. If nothing else is that large, it is computed first."""
    sources = {
        number: broadcast.input
        for number, x in enumerate(site.inputs)
        if (broadcast := site.producer(x, Broadcast))
    }
    return computed(site, substituted(site, sources)) if sources else None


@rewrite_steps(*FUNCTIONS)
def fold_constant_steps(step: Term) -> Term | None:
    if not all(x.tensor and x.tensor.is_constant for x in step.operands):
        return None
    op, inputs = flatten(step)
    values = op.fold(*(x.values for x in inputs))
    return None if values is None else term(np.asarray(values))


@rewrite_steps(*_NEUTRAL, "minimum", "maximum")
def remove_neutral_steps(step: Term) -> Term | None:
    """x * 1, max(x, -inf) and the like. A float plus 0 stays, since that turns -0 into 0."""
    low, high = value_range(step.dtype)
    neutral = {**_NEUTRAL, "minimum": high, "maximum": low}[step.function]
    for x, other in operand_orders(step):
        value = scalar(other.tensor)
        if value == neutral and (
            step.dtype.kind != "f" or np.signbit(value) == np.signbit(neutral)
        ):
            return x
    return None


@rewrite_steps("multiply")
def fold_integer_times_zero(step: Term) -> Term | None:
    """Exporters write this to keep an unused input alive. A float times zero may be NaN."""
    zeros = (x for x in step.operands if scalar(x.tensor) == 0 and step.dtype.kind in "iu")
    return next(zeros, None)


@rewrite_steps("divide")
def divide_by_power_of_two(step: Term) -> Term | None:
    """The reciprocal is exact, and multiplying is several times faster."""
    x, divisor = step.operands[0], scalar(step.operands[1].tensor)
    if step.dtype.kind != "f" or divisor is None:
        return None
    fraction, exponent = math.frexp(divisor)
    return x * (1 / divisor) if abs(fraction) == 0.5 and abs(exponent) < 100 else None


@rewrite_steps("erf")
def multiply_inside_erf(step: Term) -> Term | None:
    """GELU divides by the root of 2. The reciprocal's rounding is less than erf's own error."""
    (quotient,) = step.operands
    divisor = scalar(quotient.operands[1].tensor) if quotient.function == "divide" else None
    if divisor is None or not 1e-30 < abs(divisor) < 1e30:
        return None
    return apply("erf", quotient.operands[0] * (1 / divisor))


@rewrite_steps("cast")
def remove_idle_casts(step: Term) -> Term | None:
    (x,) = step.operands
    stored = x.tensor.dtype if x.tensor else x.dtype
    return x if step.dtype in (stored, compute_dtype(stored)) and x.tensor else None


def _quantized(stored: Term, zero_point: float) -> Term | None:
    """x, if `stored` is round(x) + zero_point in at most 16 bits."""
    if stored.function != "cast" or stored.dtype.kind not in "iu" or stored.dtype.itemsize > 2:
        return None
    (rounded,), offset = stored.operands, 0
    if rounded.function == "add":
        rounded, offset = rounded.operands[0], scalar(rounded.operands[1].tensor)
    is_zero_point = offset == zero_point and abs(offset) <= 2**16 and offset == round(offset)
    is_rounded = rounded.function == "round_even" and rounded.dtype == np.float32
    return rounded.operands[0] if is_rounded and is_zero_point else None


@rewrite_steps("subtract", "multiply")
def round_within_floats(step: Term) -> Term | None:
    """A quantization that is dequantized at once only rounds and clamps, and needs no integers."""
    widened, other = step.operands
    zero_point = scalar(other.tensor) if step.function == "subtract" else 0
    if widened.function != "cast" or widened.dtype != np.float32 or zero_point is None:
        return None
    (stored,) = widened.operands
    if (x := _quantized(stored, zero_point)) is None:
        return None
    low, high = (bound - zero_point for bound in value_range(stored.dtype))
    if stored.dtype.kind == "i":  # a NaN is stored as 0, which for unsigned types is the lowest
        x = select(apply("equal", x, x), x, -zero_point)
    x = select(x > low, x, low)
    steps = apply("round_even", select(x < high, x, high)) + 0.0  # the sum turns -0 into 0
    return steps if step.function == "subtract" else steps * other


@rewrite_steps("maximum")
def maximum_to_leaky_relu(step: Term) -> Term | None:
    """max(x, a * x) is a leaky ReLU for 0 < a <= 1, and |x| for a = -1."""
    for x, scaled in operand_orders(step):
        if scaled.function != "multiply" or step.dtype.kind != "f":
            continue
        for same, factor in operand_orders(scaled):
            slope = scalar(factor.tensor) if same is x else None
            if slope == -1:
                return abs(x)
            if slope is not None and 0 < slope <= 1:
                return apply("leaky_relu", x, factor)
    return None
