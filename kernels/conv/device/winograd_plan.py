"""Where Winograd's convolution can run on a device, and what it takes."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from runner.frontend.graph.ops.windows import Conv
from runner.frontend.graph.tensor import Array
from runner.frontend.integers import ceil_div, largest_divisor, round_up
from runner.kernels.arguments import Address, Lanes
from runner.kernels.conv.device.arithmetic import MultiplyMethod, TileShape
from runner.kernels.conv.device.epilogue import Records, constants_key, largest_sums
from runner.kernels.conv.device.nibbles import Nibbles
from runner.kernels.conv.device.packing import as_patches, channels_by_block, side_by_side
from runner.kernels.conv.device.patches_plan import DeviceGeometry, Gathering, mover_for
from runner.kernels.conv.device.products import BandProduct, PatchTile
from runner.kernels.conv.device.winograd import (
    POSITIONS,
    Squares,
    accumulate_wide_pairs,
    convolve_squares,
)
from runner.kernels.conv.operands import Operands, choose_operands
from runner.kernels.estimates import CALL, TURN, Work, device_of, fetch_cycles, stays_cached
from runner.kernels.images import window_rows
from runner.kernels.layer import Cost, Launch, Layer
from runner.kernels.slide import COPYING_A_WORD, WORD, Lengths

_INT16, _INT32 = np.dtype(np.int16), np.dtype(np.int32)
_PAIRS = MultiplyMethod("pairs", _INT16, _INT16, _INT32, group=2, borrows=True)
_TILE = TileShape(pixels=2, block=4)
_LONGEST_UNROLL = 12
_FILTER_TRANSFORM = np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]])  # twice Winograd's

_TRANSFORMING_A_PAIR = Work(operations=35, loads=16, runs=4, stores=16, branches=1)
_GROUP = Work(operations=8, loads=6, runs=2)
_AROUND_A_POSITION = Work(operations=5, loads=2, runs=2, stores=9, branches=1)
_FINISHING_A_SQUARE = Work(operations=30, loads=16, runs=4, branches=1)
_LOOPS_CODE_BYTES = 400


class WinogradSchedule(NamedTuple):
    gathering: Gathering
    rows: int  # of squares in a band
    stages_weights: bool
    cost: Cost
    ram_bytes: int
    constant_bytes: int

    def launch(self, layer: Layer[Conv]) -> Launch:
        operands, records = choose_operands(layer), Records.of(layer)
        channels, (_, _, width, filters) = layer.input.shape[3], layer.output.shape
        packed = layer.once(
            ("winograd", *constants_key(layer)), lambda: layer.constant(_packed(operands, records))
        )
        block_words = _block_bytes(channels, records) // WORD
        multiplier = _PAIRS.multiplier(layer, _TILE, 0)._replace(accumulate=accumulate_wide_pairs)
        sums = layer.scratch("int32", POSITIONS * _TILE.pixels * _TILE.block)
        multiplying = BandProduct(
            multiplier,
            Address(packed.owner, "int16"),
            (POSITIONS * channels * _TILE.block // 2, block_words),
            filters,
            channels,
            channels // 2,
            Lengths(layer.simd),
            layer.scratch("int32", block_words * self.stages_weights),
            self.stages_weights,
            Nibbles(),
            0,
            sums,
            records.finishing(layer, Lanes(1), _TILE.block, starts_from_bias=False),
        )
        squares = Squares(
            self.rows,
            PatchTile(_TILE.pixels, channels, _unroll(channels), True, False),
            layer.scratch(
                "int16", _in_tiles(self.rows * ceil_div(width, 2)) * POSITIONS * channels
            ),
            sums,
        )
        arguments: tuple[Any, ...] = (
            *self.gathering.arguments(layer, width),
            multiplying,
            squares,
        )
        leads = {layer.input: 2 * width * filters * layer.output.dtype.itemsize}
        return Launch(convolve_squares, arguments, *window_rows(layer), leads=leads, cost=self.cost)


def _in_tiles(squares: int) -> int:
    return round_up(squares, _TILE.pixels)


def _unroll(channels: int) -> int:
    return largest_divisor(channels // 2, _LONGEST_UNROLL)


def _block_bytes(channels: int, records: Records) -> int:
    return _TILE.block * (POSITIONS * channels * _INT16.itemsize + records.channel_bytes)


def _packed(operands: Operands, records: Records) -> Array:
    weights = np.einsum("ia,fabc,jb->fijc", _FILTER_TRANSFORM, operands.weights, _FILTER_TRANSFORM)
    filters, *_, channels = weights.shape
    by_position = weights.reshape(filters, 1, POSITIONS, channels)
    # Gathering spreads channels whenever it can, and the transform keeps their order.
    pairs = as_patches(by_position, channels, 2, is_spread=True)
    chosen = channels_by_block(filters, _TILE.block)
    return side_by_side(
        [pairs[chosen].swapaxes(1, 2).astype(np.int16), *records.by_block(chosen, 1)]
    )


def _is_suited(layer: Layer[Conv], operands: Operands) -> bool:
    x, (images, height, width, filters), device = layer.input, layer.output.shape, device_of(layer)
    return (
        device.has("dsp")
        and device.lanes == 1
        and not layer.by_rows
        and all(
            (s.size, s.stride, s.dilation) == (3, 1, 1) for s in (layer.op.rows, layer.op.columns)
        )
        and x.dtype.itemsize == layer.inputs[1].dtype.itemsize == images == 1
        and x.shape[3] % 4 == 0
        and min(height, width) >= 2
        and layer.is_word_aligned(x)
        and filters >= _TILE.block
        and operands.bias.dtype == np.int32
        and largest_sums(layer, operands.weights).max() < 2**29
    )


def winograd_schedules(layer: Layer[Conv]) -> Iterator[WinogradSchedule]:
    if not _is_suited(layer, choose_operands(layer)):
        return
    records = Records.of(layer)
    op, device, channels = layer.op, device_of(layer), layer.input.shape[3]
    _, height, width, _ = layer.output.shape
    tall, wide = ceil_div(height, 2), ceil_div(width, 2)  # in squares
    rows_of_a_square = replace(op.rows, size=4)
    geometry = DeviceGeometry(
        layer.input.shape[1:], rows_of_a_square, op.columns, (1, height, width)
    )
    mover = mover_for(layer, _PAIRS, channels)
    gathering = Gathering(device, _PAIRS, geometry, mover, True, True, True, 4 * channels)

    blocks = ceil_div(layer.output.shape[3], _TILE.block)
    block_bytes = _block_bytes(channels, records)
    turns = channels // 2 // _unroll(channels)
    position = _AROUND_A_POSITION.plus(_GROUP, channels // 2).plus(TURN, turns * (turns > 1))
    finishing = _FINISHING_A_SQUARE.plus(records.work(layer, 2), 2)
    square = Work().plus(position, POSITIONS * blocks / _TILE.pixels)
    square = square.plus(finishing, blocks * _TILE.block).plus(_TRANSFORMING_A_PAIR, channels // 2)
    code = finishing.plus(_GROUP, _unroll(channels)).plus(_TRANSFORMING_A_PAIR).code_bytes(device)
    code += gathering.code_bytes + _LOOPS_CODE_BYTES

    def band_cycles(rows: int, stages: bool) -> float:
        squares = _in_tiles(rows * wide)
        reads = 1 if stages or stays_cached(device, block_bytes) else squares // _TILE.pixels
        work = (
            Work().plus(square, squares).plus(COPYING_A_WORD, stages * blocks * block_bytes / WORD)
        )
        waiting = fetch_cycles(device, reads * blocks * block_bytes + code)
        return work.cycles(device) + rows * gathering.cycles(width) + waiting

    for rows, stages in product(
        sorted({ceil_div(tall, n + 1) for n in range(tall)}), (False, True)
    ):
        cycles = sum(band_cycles(min(rows, tall - top), stages) for top in range(0, tall, rows))
        cost = Cost(cycles / height, CALL.cycles(device), code_bytes=round(code))
        elements = gathering.staged_elements(width) + _in_tiles(rows * wide) * POSITIONS * channels
        ram = elements * _INT16.itemsize + stages * block_bytes
        yield WinogradSchedule(gathering, rows, stages, cost, ram, blocks * block_bytes)
