"""How each core can multiply a convolution's operands, and what a tile of sums then takes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from runner.frontend.graph.ops.windows import Conv
from runner.frontend.graph.tensor import Array, value_range
from runner.frontend.integers import ceil_div
from runner.kernels.arguments import Lanes, Static
from runner.kernels.conv.device import products
from runner.kernels.conv.device.epilogue import largest_sums
from runner.kernels.conv.device.packing import narrowest_floats
from runner.kernels.conv.operands import Operands
from runner.kernels.estimates import Work, device_of
from runner.kernels.layer import Layer

FLOAT_REGISTERS, VECTOR_REGISTERS = 30, 8
_POINTERS = 2  # registers that the innermost loop needs besides its operands and sums

_FUNCTIONS = {
    "plain": (products.accumulate_plainly, products.plain_total, products.add_element),
    "pairs": (products.accumulate_pairs, products.pairs_total, products.add_pair),
    "dots": (products.accumulate_dots, products.dots_total, products.add_vector),
}


class TileShape(NamedTuple):
    pixels: int
    block: int  # of filters


class MultiplyMethod(NamedTuple):
    kind: str  # of _FUNCTIONS
    staged: np.dtype  # what patches hold
    stored: np.dtype  # what flash holds
    accumulator: np.dtype
    group: int = 1
    lanes: int = 1  # filters in one sum
    offset: int = 0  # added to activations as they are staged
    weight_offset: int = 0
    borrows: bool = False

    def stored_weights(self, operands: Operands) -> Array:
        return (
            operands.weights.astype(np.int32) + self.weight_offset
            if self.weight_offset
            else operands.weights
        )

    def _spare_registers(self, layer: Layer[Conv], tile: TileShape) -> int:
        """Those left for weights."""
        sums = tile.pixels * tile.block // self.lanes
        if self.lanes > 1:
            return VECTOR_REGISTERS - sums
        if self.accumulator.kind == "f":
            return FLOAT_REGISTERS - sums - tile.pixels
        unpacked = self.kind == "pairs" and not self.borrows
        sums *= self.accumulator.itemsize // 4
        return (
            layer.target.registers
            - _POINTERS
            - sums
            - tile.pixels * (self.group // 2 or 1)
            - unpacked
        )

    def tiles(self, layer: Layer[Conv]) -> Iterator[TileShape]:
        """Those that fit the registers."""
        filters, device = layer.output.shape[3], device_of(layer)
        if self.kind == "dots":  # they sum only into the even registers
            yield from (TileShape(2, 4), TileShape(1, 4))
            if filters >= 8:
                yield TileShape(1, 8)
            return
        unit = 2 if self.kind == "pairs" else self.lanes
        # Thumb-1 cannot reach a second patch, and unpacking one takes a register more.
        is_single = device.is_thumb1 or self.group == 4
        for pixels in range(1, 2 if is_single else 7):
            for block in range(unit, min(max(filters, unit), 8 * self.lanes) + 1, unit):
                if self._spare_registers(layer, tile := TileShape(pixels, block)) > 0:
                    yield tile

    def _run(self, layer: Layer[Conv], tile: TileShape) -> int:
        return max(1, self._spare_registers(layer, tile))

    def work(self, layer: Layer[Conv], tile: TileShape) -> Work:
        """For one group of each patch."""
        pixels, block = tile
        if self.kind == "dots":
            return Work(pixels * block, pixels + block)
        if self.kind == "pairs":
            halves, couples = self.group // 2, block // 2
            unpacking = couples * (2 - self.borrows) + pixels * (halves - 1)
            runs = ceil_div(couples, self._run(layer, tile))
            return Work(
                halves * (pixels * block + unpacking), pixels + halves * couples, halves * runs
            )
        vectors, device = block // self.lanes, device_of(layer)
        each = 1 if device.has("dsp") else 2 if self.accumulator.itemsize == 4 else 12
        widening = 2 * (pixels + vectors) * (self.staged.name == "bfloat16")
        widening += 2 * vectors * (self.stored == np.float16)
        if device.is_thumb1:  # a signed load takes its offset from a register
            widening += pixels * (self.staged.kind == "i") + vectors * (self.stored.kind == "i")
        runs = ceil_div(vectors, self._run(layer, tile))
        return Work(each * pixels * vectors + widening, pixels + vectors, runs)

    def multiplier(self, layer: Layer[Conv], tile: TileShape, low_bits: int) -> products.Multiplier:
        device = device_of(layer)
        names_registers = self.kind == "pairs" or (
            device.is_thumb1 and self.accumulator == np.int32
        )
        return products.Multiplier(
            *_FUNCTIONS[self.kind],
            Lanes(self.lanes),
            Static(self.accumulator.name),
            Lanes(self.group),
            tile.block,
            self._run(layer, tile),
            self.borrows,
            low_bits,
            device.registers - 1 if names_registers else 0,
            device.lanes > 1,
        )


def _offset_into(dtype: Any, weights: Array) -> int | None:
    """What to add to the weights so that they fit the type. It is 0 if that will do."""
    (low, high), least, most = value_range(np.dtype(dtype)), int(weights.min()), int(weights.max())
    if most - least > high - low:
        return None
    return 0 if low <= least and most <= high else int(high) - most


def arithmetics(layer: Layer[Conv], operands: Operands) -> Iterator[MultiplyMethod]:
    x, weights, accumulator = layer.input, operands.weights, operands.bias.dtype
    device, is_wide = device_of(layer), accumulator.itemsize > 4
    lanes = 1 if is_wide else device.lanes
    if x.is_float:
        yield MultiplyMethod(
            "plain", x.dtype, narrowest_floats(layer.inputs[1]), accumulator, lanes=lanes
        )
        return

    # The Cortex-M0+ loads signed numbers slowly, and Helium's bytes must agree in their signs.
    byte = np.dtype(
        np.uint8 if device.is_thumb1 or (lanes > 1 and x.dtype == np.uint8) else np.int8
    )
    added = _offset_into(byte, weights)
    if added is None or (added and x.dtype == np.int16):  # wider weights need no pixel terms in RAM
        stored = np.dtype(np.int16 if _offset_into(np.int16, weights) == 0 else np.int32)
        yield MultiplyMethod("plain", x.dtype, stored, accumulator, lanes=lanes)
    if added is None:
        return
    plain = MultiplyMethod("plain", x.dtype, byte, accumulator, lanes=lanes, weight_offset=added)
    yield plain
    if is_wide or operands.staged != np.int16:
        return
    if device.is_thumb1 and x.dtype == np.int8:
        yield plain._replace(staged=byte, offset=128)
    elif lanes > 1:
        yield plain._replace(kind="dots", group=16 // x.dtype.itemsize, lanes=1)
    elif device.has("dsp"):
        shifted = plain.stored_weights(operands)
        # Two weights must fit an int16, and 256 times a filter's sum an int32.
        borrows = bool(shifted.min() > -128 and largest_sums(layer, shifted).max() < 2**23)
        pairs = plain._replace(kind="pairs", staged=np.dtype(np.int16), group=2, borrows=borrows)
        yield pairs
        if x.dtype.itemsize == 1 and not added:
            yield pairs._replace(staged=x.dtype, group=4)
