"""The epilogue of a device's convolutions.

The constants that a block of filters needs follow its weights, as a *record*: a bias for each
channel, and then those constants of its scaling that differ by channel. So one pointer
reaches them all, and they are read from flash, or copied to RAM, along with the weights.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from runner.frontend.graph.ops.windows import Conv, Rescale, Rounding
from runner.frontend.graph.tensor import Array, value_range
from runner.kernels.conv.device.requantization import Requantization, requantize
from runner.kernels.conv.epilogue import (
    Affine,
    Epilogue,
    bias_comes_last,
    plan_epilogue,
    scale_to_float,
)
from runner.kernels.conv.operands import Operands, choose_operands
from runner.kernels.estimates import Work, device_of
from runner.kernels.layer import Layer
from runner.kernels.simd.lanewise import bitcast, cast, maximum, minimum, multiply_add, splat
from runner.kernels.simd.loops import unrolled
from runner.kernels.simd.memory import load, load_repeated, reinterpret, store_part
from runner.kernels.simd.scalar import high_product, in_turn, load_in_turn, rounded_high_product
from runner.kernels.simd.types import Function, Pointer, Simd, Vector, kernel

_IN_THE_RECORD = -1
# Added to a float under 2^22, this rounds it to even, and leaves the integer in its lowest bits.
_ROUNDER, _ROUNDER_BITS = 1.5 * 2**23, 0x4B400000


class Scaling(NamedTuple):
    """See requantization.py."""

    shared: Pointer  # a multiplier and an addend
    is_per_channel: int  # if so, those are in the record instead
    shift: int  # this and the next are _IN_THE_RECORD if they differ by channel
    tie: int
    rounds: int
    by_bytes: int  # see `_high_product_by_bytes`


@kernel
def load_scaling(simd: Simd, scaling: Scaling, own: Pointer, block: int, low_bits: int) -> Any:
    """`own` points at a channel's bias. A record's addend already has the total's `low_bits`."""
    table = reinterpret(own + block, "int32")
    place = table if scaling.is_per_channel else reinterpret(scaling.shared, "int32")
    if scaling.by_bytes:
        multiplier = splat(simd, 0, table)
        addend = load(simd, place + (block if scaling.is_per_channel else 1))
    elif scaling.is_per_channel:
        multiplier, addend = load_in_turn(simd, table), load_in_turn(simd, table + block)
    else:
        multiplier = load_repeated(simd, scaling.shared)
        addend = load_repeated(simd, scaling.shared + 1) << low_bits
    shift = splat(simd, scaling.shift + low_bits, table)
    if scaling.shift == _IN_THE_RECORD:
        shift = load_in_turn(simd, table + 2 * block)
        if simd.lanes > 1:  # Helium shifts right by negative counts, so those are stored
            shift = -shift
    tie = splat(simd, scaling.tie, table)
    if scaling.tie == _IN_THE_RECORD:
        tie = load_in_turn(simd, table + 3 * block)
    return scaling, place, multiplier, addend, shift, tie


@kernel
def _high_product_by_bytes(simd: Simd, total: Vector, multiplier: Pointer) -> Vector:
    """For a core whose products have 32 bits. That of a fitted total and a byte fits them."""
    high = splat(simd, 0, total)
    for index in unrolled(4):
        piece = cast(load_in_turn(simd, reinterpret(multiplier, "uint8") + index), total)
        high = in_turn(multiply_add(piece, total, high) >> 8)
    return high


@kernel
def scale_in_32_bits(
    simd: Simd, constants: Any, total: Vector, pixel: int, channel: int, count: int
) -> Vector:
    scaling, place, multiplier, addend, shift, tie = constants
    if scaling.by_bytes:
        high = _high_product_by_bytes(simd, total, place)
    elif scaling.rounds:
        high = rounded_high_product(total, multiplier)
    else:
        high = high_product(total, multiplier)
    high += addend
    if scaling.tie == 1:
        high += total >> 31
    elif scaling.tie:
        high -= total >> 31 & tie
    return high >> shift


@kernel
def scale_through_small_float(
    simd: Simd, tables: Affine, total: Vector, pixel: int, channel: int, count: int
) -> Vector:
    scaled = scale_to_float(simd, tables, total, pixel, channel, count)
    return in_turn(bitcast(scaled + _ROUNDER, "int32") + (tables.zero_point - _ROUNDER_BITS))


@kernel
def as_they_are(simd: Simd, constants: Any, own: Pointer, block: int, low_bits: int) -> Any:
    return constants


class Finishing(NamedTuple):
    simd: Simd  # the channels that are finished together
    epilogue: Epilogue
    constants_of: Function  # `load_scaling`, or else `as_they_are`
    block: int  # the channels in a record
    stored: int  # how many of those exist
    starts_from_bias: int  # whether the sums do. They then need no headroom, or bring their own.
    headroom: int


@kernel
def finish_pixels(
    finishing: Finishing, totals: Any, pixels: int, own: Pointer, y: Pointer, at: Any, low_bits: int
) -> None:
    """Stores one vector of channels for neighbouring pixels. `own` points at their bias, `y` at
    where the first goes, and `at` is its pixel and channel. Fitted totals may have `low_bits`."""
    simd, epilogue, (pixel, channel) = finishing.simd, finishing.epilogue, at
    count = min(simd.lanes, finishing.stored)
    if not finishing.starts_from_bias:
        bias = load_in_turn(simd, own)
        for index in unrolled(pixels):
            totals[index] = multiply_add(totals[index], 1 << finishing.headroom, bias)
    constants = finishing.constants_of(simd, epilogue.constants, own, finishing.block, low_bits)
    for index in unrolled(pixels):
        scaled = epilogue.scale(simd, constants, totals[index], pixel + index, channel, count)
        clamped = minimum(maximum(scaled, epilogue.low), epilogue.high)
        store_part(y + index * epilogue.pitch, clamped, count)


def largest_sums(layer: Layer[Conv], weights: Array) -> Array:
    """A bound for each filter, without its bias."""
    gains = np.abs(weights, dtype=np.int64).reshape(len(weights), -1).sum(1)
    return gains * max(map(abs, value_range(layer.input.dtype)))


def _rounds_small_floats(layer: Layer[Conv], rescale: Rescale, operands: Operands) -> bool:
    if layer.output.is_float or bias_comes_last(layer):
        return False
    largest = largest_sums(layer, operands.weights) + np.abs(operands.bias, dtype=np.float64)
    return bool((largest * np.abs(rescale.factors)).max() < 2**21)


def constants_key(layer: Layer[Conv]) -> tuple[Hashable, ...]:
    """For `Layer.once`: all that weights and records depend on. Unrolled time steps share it."""
    ends = ((x.dtype, x.zero_point) for x in (layer.input, layer.output))
    return layer.op, *layer.inputs[1:3], *ends


class Records(NamedTuple):
    bias: Array
    scaling: Requantization | None = None  # None leaves it to the epilogue that the host has too
    columns: int = 0  # how many of the multipliers, addends, shifts and ties a record has
    rounds_small_floats: bool = False

    @classmethod
    def of(cls, layer: Layer[Conv]) -> "Records":
        return layer.once(
            ("records", *constants_key(layer)), lambda: cls._plan(layer, choose_operands(layer))
        )

    @classmethod
    def _plan(cls, layer: Layer[Conv], operands: Operands) -> "Records":
        rescale, y = layer.op.rescale, layer.output
        if rescale and rescale.rounding is Rounding.FLOAT:
            return cls(operands.bias, None, 0, _rounds_small_floats(layer, rescale, operands))
        if not rescale or operands.bias.dtype != np.int32:
            return cls(operands.bias)
        reach, (low, high) = largest_sums(layer, operands.weights), layer.op.clamp.within(y.dtype)
        scaling = requantize(rescale, operands.bias, reach, y.zero_point, (int(low), int(high)))
        if scaling is None:
            return cls(operands.bias)
        # A record has all columns up to the last that differs, and never the multipliers alone.
        differing = np.flatnonzero(np.ptp(scaling[1:5], axis=1))
        columns = max(2, int(differing[-1]) + 1) if differing.size else 0
        return cls(scaling.bias.astype(np.int32), scaling, columns)

    @property
    def headroom(self) -> int:
        return self.scaling.headroom if self.scaling else 0

    @property
    def is_fitted(self) -> bool:
        return bool(self.scaling and self.scaling.is_fitted)

    @property
    def channel_bytes(self) -> int:
        return self.bias.itemsize + 4 * self.columns

    def by_block(self, channels: Array, lanes: int) -> list[Array]:
        """The records' parts. `channels` has each block's."""
        parts = [self.bias[channels]]
        if self.scaling:
            shifts = -self.scaling.shifts if lanes > 1 else self.scaling.shifts
            columns = (self.scaling.multipliers, self.scaling.addends, shifts, self.scaling.ties)
            parts += [column[channels].astype(np.int32) for column in columns[: self.columns]]
        return parts

    def finishing(
        self, layer: Layer[Conv], simd: Simd, block: int, starts_from_bias: bool
    ) -> Finishing:
        epilogue, constants_of = plan_epilogue(layer), as_they_are
        if own := self.scaling:
            first = np.array([own.multipliers[0], own.addends[0]]) * (not self.columns)
            shift = _IN_THE_RECORD if self.columns > 2 else int(own.shifts[0])
            tie = _IN_THE_RECORD if self.columns > 3 else int(own.ties[0])
            shared = layer.constant(first, np.int32)
            by_bytes = own.is_fitted and device_of(layer).is_thumb1
            scaling = Scaling(shared, self.columns > 0, shift, tie, own.rounds, by_bytes)
            epilogue = epilogue._replace(scale=scale_in_32_bits, constants=scaling)
            constants_of = load_scaling
        elif self.rounds_small_floats:
            epilogue = epilogue._replace(scale=scale_through_small_float)
        stored = min(block, len(self.bias))
        return Finishing(
            simd, epilogue, constants_of, block, stored, starts_from_bias, self.headroom
        )

    def work(self, layer: Layer[Conv], pixels: int) -> Work:
        """Of `finish_pixels`, and of loading the bias."""
        device = device_of(layer)
        if self.scaling is None:
            each = 6 if layer.input.is_float else 8 if self.rounds_small_floats else 24
            return Work(each * pixels, 4, 2, pixels)
        each = 22 if device.is_thumb1 else 5 if device.lanes > 1 else 2 if device.has("dsp") else 7
        each += bool(self.headroom) + (self.columns > 2) + bool(self.scaling.ties.any())
        return Work(each * pixels, 1 + self.columns, 1, pixels)
