"""From accumulators to stored outputs: residual, requantization and clamp, for every schedule."""

from typing import Any, NamedTuple

import numpy as np

from runner.frontend.fixed_point import fixed_point_form
from runner.frontend.graph.graph import Node
from runner.frontend.graph.ops.elementwise import Activation
from runner.frontend.graph.ops.windows import Conv, Rescale, Rounding, filter_gains
from runner.frontend.graph.tensor import Array, Tensor, value_range
from runner.kernels.arguments import Address
from runner.kernels.elementwise.compute import scalar_operand, spelled_out
from runner.kernels.elementwise.expression import ARGUMENT, Strided, evaluate
from runner.kernels.layer import Layer
from runner.kernels.simd.lanewise import (
    cast,
    maximum,
    minimum,
    multiply_doubling,
    multiply_high,
    multiply_high_away,
    round_to_int,
    shift_left_rounding,
)
from runner.kernels.simd.memory import load, load_part, store_part
from runner.kernels.simd.types import Function, Pointer, Simd, Vector, kernel


class Epilogue(NamedTuple):
    scale: Function  # takes (simd, constants, sums, pixel, channel, count), as those below do
    constants: Any  # its NamedTuple. Tables per channel are padded, so whole vectors can be loaded.
    low: Any
    high: Any
    output: Pointer
    pitch: int


@kernel
def _clamped(epilogue: Epilogue, scaled: Vector) -> Vector:
    return minimum(maximum(scaled, epilogue.low), epilogue.high)


@kernel
def finish(
    simd: Simd, epilogue: Epilogue, sums: Vector, pixel: int, channel: int, count: int
) -> None:
    """Stores `count` channels of one pixel."""
    scaled = epilogue.scale(simd, epilogue.constants, sums, pixel, channel, count)
    clamped = _clamped(epilogue, scaled)
    store_part(epilogue.output + (pixel * epilogue.pitch + channel), clamped, count)


class Activated(NamedTuple):
    first: Epilogue  # which gives the expression's argument
    expression: Any
    operands: Any


@kernel
def scale_and_activate(
    simd: Simd, then: Activated, sums: Vector, pixel: int, channel: int, count: int
) -> Vector:
    scaled = then.first.scale(simd, then.first.constants, sums, pixel, channel, count)
    argument, position = _clamped(then.first, scaled), (0, 0, 0, channel)
    return evaluate(simd, then.expression, then.operands, position, simd.lanes, argument)


class Residual(NamedTuple):
    data: Pointer
    pitch: int  # 0 if there is none


@kernel
def add_residual(
    simd: Simd, residual: Residual, sums: Vector, pixel: int, channel: int, count: int
) -> Vector:
    if residual.pitch == 0:
        return sums
    return sums + cast(
        load_part(simd, residual.data + (pixel * residual.pitch + channel), count), sums
    )


class HighHalf(NamedTuple):
    multipliers: Pointer
    addends: Pointer
    shifts: Pointer
    ties_matter: int
    zero_point: int


@kernel
def scale_high_half(
    simd: Simd, tables: HighHalf, sums: Vector, pixel: int, channel: int, count: int
) -> Vector:
    """For factors under 1/2, both roundings and the zero point are one 64-bit addend."""
    multiplier = load(simd, tables.multipliers + channel)
    addend = load(simd, tables.addends + channel)
    if tables.ties_matter:
        high = multiply_high_away(sums, multiplier, addend)
    else:
        high = multiply_high(sums, multiplier, addend)
    return (high >> load(simd, tables.shifts + channel)) + tables.zero_point


class TwoRoundings(NamedTuple):
    multipliers: Pointer
    left_shifts: Pointer  # all negative
    ties_matter: int
    zero_point: int


@kernel
def scale_rounding_twice(
    simd: Simd, tables: TwoRoundings, sums: Vector, pixel: int, channel: int, count: int
) -> Vector:
    """NEON has an instruction for each step of Rounding.DOUBLE."""
    high = multiply_doubling(sums, load(simd, tables.multipliers + channel))
    if tables.ties_matter:
        high += high >> 31
    return shift_left_rounding(high, load(simd, tables.left_shifts + channel)) + tables.zero_point


class Wide(NamedTuple):
    left_shifts: Pointer
    multipliers: Pointer
    addends: Pointer
    tie_corrections: Pointer
    shifts: Pointer
    zero_point: int


@kernel
def scale_wide(
    simd: Simd, tables: Wide, sums: Vector, pixel: int, channel: int, count: int
) -> Vector:
    """Any fixed-point rounding, in 64-bit lanes."""
    wide = cast(sums << cast(load(simd, tables.left_shifts + channel), sums), "int64")
    total = wide * cast(load(simd, tables.multipliers + channel), wide)
    total += load(simd, tables.addends + channel)
    total -= (wide >> 63) & cast(load(simd, tables.tie_corrections + channel), wide)
    return (total >> cast(load(simd, tables.shifts + channel), wide)) + tables.zero_point


class Affine(NamedTuple):
    factors: Pointer
    offsets: Pointer
    has_offsets: int
    zero_point: int


@kernel
def scale_to_float(
    simd: Simd, tables: Affine, sums: Vector, pixel: int, channel: int, count: int
) -> Vector:
    scaled = cast(sums, "float32") * load(simd, tables.factors + channel)
    if tables.has_offsets:
        return scaled + load_part(simd, tables.offsets + channel, count)
    return scaled


@kernel
def scale_through_float(
    simd: Simd, tables: Affine, sums: Vector, pixel: int, channel: int, count: int
) -> Vector:
    scaled = scale_to_float(simd, tables, sums, pixel, channel, count)
    # A result too low for int32 comes out as the lowest, so only the top needs a bound.
    return maximum(round_to_int(minimum(scaled, 2.0**30)), -(2**30)) + tables.zero_point


def accumulator_of(layer: Layer[Conv]) -> np.dtype:
    """int64 only where the weights could really carry a sum past int32."""
    x, weights, bias = layer.inputs[:3]
    if x.is_float:
        return np.dtype(np.float32)
    rescale = layer.op.rescale
    if not (rescale.rounding is Rounding.WIDE if rescale else layer.output.dtype.itemsize == 8):
        return np.dtype(np.int32)
    if not (weights.is_constant and bias.is_constant):
        return np.dtype(np.int64)
    gains = filter_gains(weights.values, weights.zero_point)
    largest = gains * 2.0 ** (8 * x.dtype.itemsize) + np.abs(bias.values.astype(np.float64))
    return np.dtype(np.int32 if largest.max() < 2**31 else np.int64)


def bias_comes_last(layer: Layer[Conv]) -> bool:
    """A float bias on integer sums is added by the epilogue; any other starts the accumulator."""
    return layer.inputs[2].is_float and not layer.input.is_float


def plan_epilogue(layer: Layer[Conv], fold: int = 1) -> Epilogue:
    """With `fold`, that many neighbouring pixels count as one, with all their channels."""
    y, rescale = layer.output, layer.op.rescale
    output = layer.address(y)
    clamp = layer.op.clamp.within(y.dtype)
    if rescale:
        key = (rescale, clamp, layer.inputs[2], y.dtype, y.zero_point, fold)
        scale, constants = layer.once(key, lambda: _plan_rescale(layer, rescale, fold))
    elif len(layer.inputs) > 3:
        residual = layer.inputs[3]
        scale, constants = (
            add_residual,
            Residual(layer.address(residual), layer.pitch(residual) * fold),
        )
    else:
        scale, constants = add_residual, Residual(output, 0)
    if y.dtype == np.int64:  # the sums may still be narrower
        clamp = clamp.within(accumulator_of(layer))
    low, high = map(np.float32 if y.is_float else int, clamp)
    epilogue = Epilogue(scale, constants, low, high, output, layer.pitch(y) * fold)
    return activated(layer, epilogue, layer.op.activation, fold)


def activated(
    layer: Layer[Any], first: Epilogue, activation: Activation | None, fold: int = 1
) -> Epilogue:
    if activation is None:
        return first

    def operand(number: int, x: Tensor) -> Any:
        if not x.is_constant:
            return ARGUMENT
        if x.size == 1:
            return scalar_operand(activation.expression, number, x)
        table = layer.once((x, fold), lambda: per_channel(layer, x.values.ravel(), x.dtype, fold))
        return Strided(table, (0, 0, 0, 1))

    part = layer.part(Node(activation.expression, activation.inputs, (layer.output,)))
    operands = tuple(operand(number, x) for number, x in enumerate(activation.inputs))
    then = Activated(first, spelled_out(part), operands)
    return unchanged_into(first.output, first.pitch)._replace(
        scale=scale_and_activate, constants=then
    )


def unchanged_into(output: Address, pitch: int, sums: np.dtype = np.dtype("float32")) -> Epilogue:
    """Stores sums of this type as they are."""
    low, high = map(sums.type, value_range(sums))
    return Epilogue(add_residual, Residual(output, 0), low, high, output, pitch)


def per_channel(layer: Layer[Any], values: Array, dtype: Any, fold: int = 1) -> Any:
    """A table that a vector may be loaded from at any channel."""
    padding = np.zeros(layer.target.lanes - 1, dtype)
    return layer.constant(np.concatenate([np.tile(values.astype(dtype), fold), padding]))


def _plan_rescale(layer: Layer[Conv], rescale: Rescale, fold: int) -> tuple[Function, Any]:
    y, factors = layer.output, np.array(rescale.factors)

    def table(values: Array, dtype: Any) -> Any:
        return per_channel(layer, values, dtype, fold)

    if rescale.rounding is Rounding.FLOAT:
        bias, scales = layer.inputs[2], table(factors, np.float32)
        offsets = scales
        if bias_comes_last(layer):
            offsets = table(bias.values, np.float32) if bias.is_constant else layer.address(bias)
        tables = Affine(scales, offsets, bias_comes_last(layer), y.zero_point)
        return scale_to_float if y.is_float else scale_through_float, tables

    left, multipliers, addends, ties, shifts = fixed_point_form(rescale)
    if rescale.rounding is Rounding.WIDE or shifts.min() < 32:
        wide = (table(left, np.uint8), table(multipliers, np.int32), table(addends, np.int64))
        return scale_wide, Wide(
            *wide, table(ties, np.uint32), table(shifts, np.uint8), y.zero_point
        )

    # Under a clamp at the zero point, every negative result is cut off, however it was rounded.
    ties_matter = bool(ties.any()) and layer.op.clamp.within(y.dtype).low < y.zero_point
    zero_point = y.zero_point
    if rescale.rounding is Rounding.DOUBLE and layer.target.primitives == "neon":
        steps = (table(multipliers, np.int32), table(31 - shifts, np.int32))
        return scale_rounding_twice, TwoRoundings(*steps, ties_matter, zero_point)
    if abs(zero_point) << int(shifts.max()) <= 2**61:
        addends, zero_point = addends + (zero_point << shifts), 0
    tables_32 = (
        table(multipliers, np.int32),
        table(addends, np.int64),
        table(shifts - 32, np.int32),
    )
    return scale_high_half, HighHalf(*tables_32, ties_matter, zero_point)
