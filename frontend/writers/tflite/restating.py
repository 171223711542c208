"""Rules that leave a float graph with only nodes that TFLite has ops for, before it is quantized.

An expression becomes a node for each step. A clamp and a hard swish count as one step.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, reduce

import numpy as np

from runner.frontend.compose import pooling, shapes
from runner.frontend.compose.activations import SIMPLE_POWERS, hard_swish
from runner.frontend.compose.normalization import along
from runner.frontend.graph.graph import Node
from runner.frontend.graph.ops.axes import ArgReduce, Gather, Interpolate
from runner.frontend.graph.ops.elementwise import Elementwise
from runner.frontend.graph.ops.windows import Pool, Sweep
from runner.frontend.graph.tensor import Tensor, constant
from runner.frontend.graph.terms import Term, apply, clip, flatten, select, term, unflatten
from runner.frontend.rewrites.conv_traits import is_padded
from runner.frontend.rewrites.expressions import computed, operand_orders, scalar
from runner.frontend.rewrites.rule import Site, rewrite
from runner.frontend.writers.patterns import behind_clamp, is_same_padded, padding_of, resize_rule

RESIZE_RULES = {
    "asymmetric": {},
    "half_pixel": {"HalfPixelCenters": True},
    "align_corners": {"AlignCorners": True},
}
_SIZES = np.concatenate([np.arange(0, 8, 1 / 16), np.geomspace(8, 1e30, 64)])
_PROBES = np.concatenate([-_SIZES, _SIZES]).astype(np.float32)
_MOST_SWISH_STEPS = 6


def _erfc(x: Term) -> Term:
    """Abramowitz and Stegun's 7.1.26, which is within 1.5e-7."""
    t = 1 / (abs(x) * 0.3275911 + 1)
    coefficients = (-1.453152027, 1.421413741, -0.284496736, 0.254829592)
    tail = reduce(lambda total, c: (total + c) * t, coefficients, t * 1.061405429)
    tail = tail * apply("exp", -(x * x))
    return select(x < 0, 2 - tail, tail)


def _round_away(x: Term) -> Term:
    whole = apply("floor", abs(x))
    size = select(abs(x) - whole < 0.5, whole, whole + 1)
    return select(x < 0, -size, size)


_IN_OTHER_STEPS: dict[str, Callable[[Term], Term]] = {
    "erf": lambda x: 1 - _erfc(x),
    "erfc": _erfc,
    "expm1": lambda x: apply("exp", x) - 1,
    "log1p": lambda x: apply("log", x + 1),
    "round_away": _round_away,
}


def _in_other_steps(step: Term) -> Term | None:
    """For a function that TFLite Micro lacks, or has only on floats."""
    function, x, last = step.function, step.operands[0], step.operands[-1]
    if function in _IN_OTHER_STEPS:
        return _IN_OTHER_STEPS[function](x)
    if function == "bit_xor" and step.dtype == bool:
        return ~apply("equal", x, last)
    if step.dtype.kind != "f":
        return x - x / last * last if function == "remainder" else None
    if function == "negate":
        return x * -1
    if function == "power" and (exponent := scalar(last.tensor)) in SIMPLE_POWERS:
        return SIMPLE_POWERS[exponent](x)
    if function == "divide" and last.tensor and last.tensor.is_constant:
        sizes = np.abs(last.tensor.values)
        return x * (1 / last.tensor.values) if np.all((sizes > 1e-30) & (sizes < 1e30)) else None
    return None


def _on_probes(step: Term, x: Term, depth: int = _MOST_SWISH_STEPS) -> Term | None:
    """The step with numbers in place of x, if it is a short function of x alone."""
    if step is x:
        return term(_PROBES)
    if step.tensor or not depth:
        return step if scalar(step.tensor) is not None else None
    operands = [y for y in (_on_probes(each, x, depth - 1) for each in step.operands) if y]
    return replace(step, operands=tuple(operands)) if len(operands) == len(step.operands) else None


def hard_swish_in(step: Term) -> tuple[Term, float] | None:
    """x and a gain, if the step is gain * hard_swish(x). Exporters spell that in many ways."""
    is_product = step.function == "multiply" and step.dtype == np.float32
    for x, other in operand_orders(step) if is_product else ():
        if (factor := scalar(other.tensor)) is not None and (inner := hard_swish_in(x)):
            return inner[0], inner[1] * factor
        if (probed := _on_probes(step, x)) and scalar(x.tensor) is None:
            op, inputs = flatten(probed)
            if (values := op.fold(*(y.values for y in inputs))) is None:
                continue
            gain = float(values.flat[-1] / _PROBES[-1])
            wanted = _PROBES * (_PROBES / 6 + 0.5).clip(0, 1)
            if 0 < gain < math.inf and np.allclose(np.ravel(values) / gain, wanted, 1e-5, 1e-5):
                return x, gain
    return None


@rewrite(Elementwise)
def split_expression(site: Site[Elementwise]) -> Tensor | None:
    is_changed = False

    @cache
    def stored(step: Term) -> Term:
        nonlocal is_changed
        # An expression widens float16 as it reads it, and TFLite's ops do not.
        if step.tensor and step.tensor.dtype == step.dtype:
            return step
        is_changed = True
        return term(site.build.elementwise(one_step(step)))

    def one_step(step: Term) -> Term:
        nonlocal is_changed
        x, clamp = behind_clamp(step)
        if x is not step:
            return clip(stored(x), *clamp)
        if swish := hard_swish_in(step):
            plain = hard_swish(stored(swish[0]))
            return plain if math.isclose(swish[1], 1, rel_tol=1e-6) else stored(plain) * swish[1]
        if step.operands and (other := _in_other_steps(step)):
            is_changed = True
            return one_step(other)
        return replace(step, operands=tuple(map(stored, step.operands)))

    result = one_step(unflatten(site.op, site.inputs))
    return computed(site, result) if is_changed else None


@rewrite(Pool)
def pad_before_average(pool: Site[Pool]) -> Tensor | None:
    """The zeros then count, which a factor for each window undoes."""
    op, x = pool.op, pool.input
    if op.kind != "average" or not is_padded(op) or is_same_padded(op, x):
        return None
    rows, columns = (Sweep(s.size, s.stride, s.dilation) for s in (op.rows, op.columns))
    y = pool.add(Pool("average", rows, columns), shapes.pad(pool.build, x, padding_of(op)))
    share = pooling.real_share(x, y, op.rows, op.columns)
    return pool.build.elementwise(clip(term(y) / np.maximum(share, 1e-9), *op.clamp))


@rewrite(Interpolate)
def interpolate_by_gathers(site: Site[Interpolate]) -> Tensor | None:
    (x, indices, weights), axis, build = site.inputs, site.op.axis, site.build
    if not x.is_float or resize_rule(Node(site.op, site.inputs, (site.output,)), RESIZE_RULES):
        return None
    parts = (
        term(shapes.gather(build, x, constant(at), axis))
        * along(build, constant(shares), site.output, axis)
        for at, shares in zip(indices.values.T, weights.values.T, strict=True)
    )
    return build.elementwise(reduce(Term.__add__, parts))


@rewrite(Gather)
def count_indices_from_the_start(site: Site[Gather]) -> Tensor | None:
    (x, indices), op = site.inputs, site.op
    if op.is_inside or indices.is_constant:
        return None
    index = term(indices).cast(np.int32)
    from_start = index + (index < 0).cast(np.int32) * x.shape[op.axis]
    return site.add(replace(op, is_inside=True), x, site.build.elementwise(from_start))


@rewrite(ArgReduce)
def take_first_on_ties(site: Site[ArgReduce]) -> Tensor | None:
    op, x = site.op, site.input
    if not op.last_on_ties:
        return None
    flipped = site.build.add(replace(op, last_on_ties=False), shapes.flip(site.build, x, [op.axis]))
    return site.build.elementwise(x.shape[op.axis] - 1 - term(flipped), site.output.dtype)
