"""Quantized values. They stay integers for a convolution or a matrix product, and become floats
for any other op. Paddle's quantization is symmetric: real = step * code."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from runner.frontend.compose.normalization import along
from runner.frontend.errors import require
from runner.frontend.graph.builder import Builder
from runner.frontend.graph.op import normalize_axis
from runner.frontend.graph.ops.windows import Rescale, Rounding
from runner.frontend.graph.tensor import Quantization, Tensor, constant
from runner.frontend.graph.terms import apply, clip, term


@dataclass(frozen=True)
class Scaled:
    """int8 codes, with one step in all or one for each index of `axis`."""

    build: Builder
    codes: Tensor
    steps: Tensor
    axis: int

    @cached_property
    def real(self) -> Tensor:
        steps = _spread(self.build, self.steps, self.codes, self.axis)
        return self.build.elementwise(term(self.codes).cast(np.float32) * steps)


Value = Tensor | Scaled


def real(value: Value) -> Tensor:
    return value.real if isinstance(value, Scaled) else value


def stored(value: Value) -> Tensor:
    return value.codes if isinstance(value, Scaled) else value


def _spread(build: Builder, factors: Tensor, x: Tensor, axis: int) -> Tensor:
    return build.reshape(factors, ()) if factors.size == 1 else along(build, factors, x, axis)


def scaled(build: Builder, codes: Tensor, steps: ArrayLike, axis: int = 0) -> Scaled:
    factors = constant(np.ravel(steps), np.float32)
    require(np.all((factors.values >= 0) & (factors.values < math.inf)), "a scale is invalid")
    if codes.is_constant and codes.is_float:  # older tools store the codes as floats
        whole = np.clip(np.nan_to_num(codes.values), -128, 127).astype(np.int8)
        require(np.array_equal(whole, codes.values), "quantized weights are not 8-bit integers")
        codes = constant(whole, name=codes.name)
    require(codes.dtype == np.int8, f"quantized values cannot be {codes.dtype}")
    _spread(build, factors, codes, axis)
    return Scaled(build, codes, factors, normalize_axis(axis, max(codes.rank, 1)))


def quantize(
    build: Builder,
    x: Tensor,
    steps: ArrayLike,
    axis: int = 0,
    largest: int = 127,
    ties_to_even: bool = False,
) -> Tensor:
    """The codes of x. Only where ties go to even does Paddle use the code below -largest."""
    sizes = np.ravel(steps).astype(np.float64)
    inverses = constant(1 / np.where(sizes > 1e-30, sizes, 1e-8), np.float32)
    exact = term(x) * _spread(build, inverses, x, axis)
    rounded = apply("round_even" if ties_to_even else "round_away", exact)
    quantization = Quantization.per_tensor(sizes[0]) if sizes.size == 1 else None
    return build.elementwise(clip(rounded, -largest - ties_to_even, largest), np.int8, quantization)


def operands(x: Value, weights: Value, axis: int) -> tuple[Tensor, Tensor, Rescale | None]:
    """What a Conv multiplies: the codes if each output channel (the weights' `axis`) has a single
    step, and otherwise the real values."""
    if isinstance(x, Scaled) and isinstance(weights, Scaled) and x.steps.size == 1:
        shape = weights.codes.shape
        if len(shape) > 1 and (weights.steps.size == 1 or weights.axis == axis):
            factors = np.broadcast_to(x.steps.values * weights.steps.values, shape[axis])
            return x.codes, weights.codes, Rescale(tuple(factors.tolist()), Rounding.FLOAT)
    return real(x), real(weights), None
