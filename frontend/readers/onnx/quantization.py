"""How QDQ and QOperator graphs come to run on integers.

DequantizeLinear computes nothing: it gives a `Dequantized`, and each reader that needs floats
converts for itself, in a step that fuses with its own. A convolution or dense layer takes the
integers and gives floats. QuantizeLinear then looks back for that layer and makes it give integers
instead, and the float version is left dead. A QOperator op is these three steps in one.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from runner.frontend.graph.builder import Builder
from runner.frontend.graph.graph import Node
from runner.frontend.graph.ops.axes import Gather
from runner.frontend.graph.ops.elementwise import Elementwise
from runner.frontend.graph.ops.moves import Concat, Pad, Reshape, Transpose
from runner.frontend.graph.ops.windows import Clamp, Conv, Rescale, Rounding
from runner.frontend.graph.tensor import Array, Quantization, Shape, Tensor
from runner.frontend.graph.terms import Operand, Term, apply, term


@dataclass(frozen=True)
class Dequantized:
    """A float32 value, as the integers that it comes from. The scales are positive."""

    integers: Tensor
    scales: Array  # float32 [1], or one per index of `axis`
    zero_points: Array
    axis: int | None = None

    @property
    def shape(self) -> Shape:
        return self.integers.shape

    @property
    def is_8_bit(self) -> bool:
        """Whether an integer kernel can take it."""
        return self.integers.dtype.itemsize == 1 and len(set(self.zero_points)) == 1

    def tagged(self, build: Builder) -> Tensor:
        """The integers, carrying the first scale and zero point."""
        quantization = Quantization.per_tensor(self.scales[0], self.zero_points[0])
        return build.reshape(self.integers, self.shape, quantization)


Value = Tensor | Dequantized


def dequantized_term(x: Operand, scale: Operand, zero_point: Operand) -> Term:
    return (term(x).cast(np.float32) - term(zero_point).cast(np.float32)) * scale


def quantized_term(ratio: Term, zero_point: Operand, dtype: np.dtype) -> Term:
    """`ratio` is the real value over the scale. The cast saturates."""
    return (apply("round_even", ratio) + term(zero_point).cast(np.float32)).cast(dtype)


def real(build: Builder, value: Value) -> Tensor:
    if isinstance(value, Tensor):
        return value
    x = value.integers
    shape = () if value.axis is None else (-1,) + (1,) * (x.rank - 1 - value.axis)
    scales, zero_points = value.scales.reshape(shape), value.zero_points.reshape(shape)
    return build.elementwise(dequantized_term(x, scales, zero_points.astype(np.float32)))


class Product(NamedTuple):
    """The operands of a convolution or dense layer, with what makes its result real."""

    op: Conv
    x: Tensor
    weights: Tensor
    bias: Tensor | None
    dtype: np.dtype


def product(
    build: Builder, x: Value, weights: Value, bias: Value | None, filter_axis: int, groups: int = 1
) -> Product:
    """Integers where a kernel can take them, and otherwise floats. Each of `groups` sets of
    filters repeats the scales along `filter_axis`."""
    if not (
        isinstance(x, Dequantized)
        and isinstance(weights, Dequantized)
        and (x.is_8_bit and x.axis is None)
        and (weights.is_8_bit and weights.axis in (None, filter_axis))
    ):
        x = real(build, x)
        bias = real(build, bias) if bias else None
        return Product(Conv(), x, real(build, weights), bias, x.dtype)
    factors = np.resize(x.scales * weights.scales, weights.shape[filter_axis] * groups)
    if isinstance(bias, Dequantized):
        bias = bias.integers if _is_in_accumulator_units(bias, factors) else real(build, bias)
    op = Conv(rescale=Rescale(tuple(factors.tolist()), Rounding.FLOAT))
    return Product(op, x.tagged(build), weights.tagged(build), bias, np.dtype(np.float32))


def _is_in_accumulator_units(bias: Dequantized, factors: Array) -> bool:
    plain = bias.integers.dtype == np.int32 and not bias.zero_points.any()
    fits = plain and bias.scales.size in (1, factors.size)
    return fits and np.allclose(bias.scales, factors, rtol=1e-6, atol=0)


def quantize(build: Builder, value: Value, dtype: np.dtype, target: Quantization) -> Tensor:
    """Quantizes float32 with one scale, as early as the ops that made the value allow."""
    if isinstance(value, Dequantized) and value.axis is None:
        integers = value.tagged(build)
        if (integers.dtype, integers.quantization) == (dtype, target):
            return integers
    return _Quantizer(build, dtype, target).tensor(real(build, value))


@dataclass(frozen=True)
class _Quantizer:
    build: Builder
    dtype: np.dtype
    target: Quantization

    def tensor(self, x: Tensor) -> Tensor:
        return self._earlier(x, Clamp()) or self.build.elementwise(
            self._term(x), quantization=self.target
        )

    def _term(self, x: Operand) -> Term:
        ratio = term(x) / self.target.scale
        return quantized_term(ratio, np.float32(self.target.zero_point), self.dtype)

    def _number(self, value: float) -> int:
        return int(self.build.elementwise(self._term(np.float32(value))).values)

    def _earlier(self, x: Tensor, clamp: Clamp) -> Tensor | None:
        """Clamped x, from a quantized copy of its producer, if that has one. Moves always do,
        unless a clamp must reach an integer layer through them."""
        nodes = () if x.is_constant else reversed(self.build.nodes)
        node = next((node for node in nodes if x in node.outputs), None)
        if node is None:
            return None
        op, inputs, unclamped = node.op, list(node.inputs), clamp == Clamp()
        match op:
            case Conv(rescale=Rescale(factors)) if self.dtype.itemsize == 1:
                scaled = np.array(factors, np.float32) / np.float32(self.target.scale)
                op = replace(op, rescale=Rescale(tuple(scaled.tolist()), Rounding.FLOAT))
                op = op if unclamped else replace(op, clamp=Clamp(*map(self._number, clamp)))
                if inputs[2].is_float:
                    inputs[2] = self.build.elementwise(term(inputs[2]) / self.target.scale)
            case Elementwise() if unclamped and (bounds := _as_clamp(node)):
                return self._earlier(node.input, bounds)
            case Reshape() | Transpose() | Gather():
                source = self.tensor(node.input) if unclamped else self._earlier(node.input, clamp)
                if source is None:
                    return None
                inputs[0] = source
            case Concat() if unclamped:
                inputs = [self.tensor(part) for part in inputs]
            case Pad() if unclamped:
                op, inputs = replace(op, fill=self._number(op.fill)), [self.tensor(node.input)]
            case _:
                return None
        with self.build.layer(*node.layers[0]):
            return self.build.add(op, *inputs, dtype=self.dtype, quantization=self.target)


def _as_clamp(node: Node[Any]) -> Clamp | None:
    """The bounds of a node that is a ReLU or a clip."""
    bounds = node.inputs[1:]
    clips = {step.function for step in node.op.steps} <= {"minimum", "maximum"}
    if not (clips and bounds and all(x.is_constant and x.shape == () for x in bounds)):
        return None
    extremes = np.array([-math.inf, math.inf], np.float32)
    return Clamp(*node.op.fold(extremes, *(x.values for x in bounds)).tolist())
