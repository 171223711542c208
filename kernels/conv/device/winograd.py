"""Winograd's F(2x2, 3x3) in integers: 16 multiplications give four outputs, in place of 36.

A *square* is those four outputs. Its 4x4 inputs and each filter are transformed to 16 int16 values
by channel, which are multiplied position by position. With the filters scaled by 4, nothing is ever
divided, so the result is exact. Sums may wrap on the way, since the last one fits.
"""

from typing import Any, NamedTuple

import numpy as np

from runner.kernels.conv.device.epilogue import Finishing, finish_pixels
from runner.kernels.conv.device.patches import Patches, gather
from runner.kernels.conv.device.products import (
    FIRST_OPERAND,
    BandProduct,
    Multiplier,
    PatchTile,
    add_pairs,
    block_of,
    record_of,
    sum_tile,
)
from runner.kernels.images import Image, Window
from runner.kernels.simd.lanewise import splat
from runner.kernels.simd.loops import lesser, span, unrolled
from runner.kernels.simd.memory import is_same_place, registers, reinterpret
from runner.kernels.simd.scalar import (
    in_register,
    load_word,
    opaque,
    pair_difference,
    pair_sum,
    shift_exactly,
    store_in_turn,
)
from runner.kernels.simd.types import Pointer, Simd, kernel

POSITIONS = 16


class Squares(NamedTuple):
    rows: int  # of squares in a band
    tile: PatchTile  # its pixels are squares
    transformed: Pointer  # by tile, position, square and channel
    sums: Pointer  # of one tile, by position, filter and square


@kernel
def accumulate_wide_pairs(
    how: Multiplier, sums: Any, x: Pointer, weights: Pointer, tile: PatchTile
) -> None:
    values, words = registers(sums[0]), registers(sums[0])
    for square in unrolled(tile.pixels):
        values[square] = in_register(load_word(x + square * tile.step), FIRST_OPERAND + square)
    for run in unrolled(how.block // how.run):
        for index in unrolled(how.run):
            word = load_word(weights + 2 * (run * how.run + index))
            words[index] = in_register(word, FIRST_OPERAND + tile.pixels + index)
        for index in unrolled(how.run):
            first = (run * how.run + index) * tile.pixels
            add_pairs(how, sums, first, values, tile.pixels, words[index])


@kernel
def _transform_row(row: Any, source: Pointer, step: int) -> None:
    a, b = load_word(source), load_word(source + step)
    c, d = load_word(source + 2 * step), load_word(source + 3 * step)
    row[0], row[3] = pair_difference(a, c), pair_difference(b, d)
    row[1], row[2] = pair_sum(b, c), pair_difference(c, b)


@kernel
def _transform_square(one: Simd, to: Pointer, source: Pointer, channels: int, step: int) -> None:
    """Two channels at a time. `step` is from one position to the next, in pairs."""
    pairs, column = reinterpret(to, "int32"), 4 * channels
    outer, second = registers(splat(one, 0, pairs)), registers(splat(one, 0, pairs))
    third = registers(splat(one, 0, pairs))
    for _ in span(0, channels // 2):
        _transform_row(third, source + 2 * channels, column)
        _transform_row(outer, source, column)
        for j in unrolled(4):
            store_in_turn(pairs + j * step, pair_difference(outer[j], third[j]))
        _transform_row(second, source + channels, column)
        for j in unrolled(4):
            store_in_turn(pairs + (4 + j) * step, pair_sum(second[j], third[j]))
            store_in_turn(pairs + (8 + j) * step, pair_difference(third[j], second[j]))
        _transform_row(outer, source + 3 * channels, column)
        for j in unrolled(4):
            store_in_turn(pairs + (12 + j) * step, pair_difference(second[j], outer[j]))
        pairs, source = opaque(pairs + 1), opaque(source + 2)


@kernel
def _sum_positions(product: BandProduct, squares: Squares, x: Pointer, weights: Pointer) -> None:
    """The sums are never cleared, so what is stored for a position includes all before it."""
    how, tile, to = product.multiplier, squares.tile, squares.sums
    count, sums = how.block * tile.pixels, registers(splat(how.filters, 0, how.accumulator))
    for slot in unrolled(count):
        sums[slot] = splat(how.filters, 0, how.accumulator)
    while True:
        x, weights = sum_tile(how, sums, x, weights, product.groups, tile)
        for slot in unrolled(count):
            store_in_turn(to + slot, sums[slot])
        x = opaque(x + (tile.pixels - 1) * tile.step)
        weights = opaque(weights)
        to = opaque(to + count)
        if is_same_place(to, squares.sums + POSITIONS * count):
            break


@kernel
def _finish_filter(
    finishing: Finishing, sums: Pointer, count: int, own: Pointer, y: Pointer, at: Any
) -> None:
    """With m the sums of a row's positions, it needs m0 + m1 + m2 and m1 - m2 - m3, and then the
    same down the rows. `at` has the square's first pixel, the channel, and the output's width."""
    pixel, channel, width = at
    left = registers(splat(finishing.simd, 0, sums))
    right, totals, before = registers(left[0]), registers(left[0]), splat(finishing.simd, 0, sums)
    for row in unrolled(4):
        place = sums + 4 * row * count
        up_to_0, up_to_1 = load_word(place), load_word(place + count)
        up_to_2, up_to_3 = load_word(place + 2 * count), load_word(place + 3 * count)
        left[row] = up_to_2 - before
        right[row] = (up_to_1 << 1) - up_to_0 - up_to_3
        before = up_to_3
    for row in unrolled(2):
        totals[0] = left[1] - left[2] - left[3] if row else left[0] + left[1] + left[2]
        totals[1] = right[1] - right[2] - right[3] if row else right[0] + right[1] + right[2]
        totals[0], totals[1] = shift_exactly(totals[0], 2), shift_exactly(totals[1], 2)
        to = y + row * width * finishing.epilogue.pitch
        finish_pixels(finishing, totals, 2, own, to, (pixel + row * width, channel), 0)


@kernel
def _finish_square(
    finishing: Finishing, sums: Pointer, squares: int, own: Pointer, at: Any
) -> None:
    """`squares` is the count in a tile."""
    pixel, channel, width = at
    y = finishing.epilogue.output + (pixel * finishing.epilogue.pitch + channel)
    for index in span(0, finishing.block):
        sums, own, y = opaque(sums), opaque(own), opaque(y)
        _finish_filter(
            finishing, sums, finishing.block * squares, own, y, (pixel, channel + index, width)
        )
        sums, own, y = sums + squares, own + 1, y + 1


@kernel
def _corner(square: int, extent: int) -> int:
    """Where a square starts along an axis. At an odd extent, the last moves back to end with it."""
    return lesser(2 * square, extent - 2) if extent % 2 else 2 * square


@kernel
def convolve_squares(
    x: Image,
    window: Window,
    shape: Any,
    patches: Patches,
    product: BandProduct,
    squares: Squares,
    first: int,
    last: int,
) -> None:
    """The window is as tall as a square's. It is only ever called for all of its rows."""
    (_, height, width), tile, how = shape, squares.tile, product.multiplier
    tall, wide = (height + 1) // 2, (width + 1) // 2  # in squares
    tile_size = POSITIONS * tile.pixels * x.channels
    has_whole_tiles = wide % tile.pixels == 0
    for band in span(0, (tall + squares.rows - 1) // squares.rows):
        top, rows = band * squares.rows, squares.rows
        if tall % rows:
            rows = lesser(rows, tall - top)
        for row in span(0, rows):
            gather(patches, x, window, shape, (_corner(top + row, height), 0), width)
            for column in span(0, wide):
                number, slot = divmod(np.uint32(row * wide + column), np.uint32(tile.pixels))
                to = squares.transformed + (number * tile_size + slot * x.channels)
                source = patches.data + _corner(column, width) * patches.step
                _transform_square(
                    how.filters, to, source, x.channels, tile.pixels * x.channels // 2
                )
        count = np.uint32(rows * wide)
        for turn in span(0, (product.filters + how.block - 1) // how.block):
            weights, channel = block_of(product, turn)
            for number in span(0, np.uint32(count + tile.pixels - 1) // np.uint32(tile.pixels)):
                _sum_positions(product, squares, squares.transformed + number * tile_size, weights)
                done = number * tile.pixels
                for slot in span(
                    0, tile.pixels if has_whole_tiles else lesser(tile.pixels, count - done)
                ):
                    down, across = divmod(np.uint32(done + slot), np.uint32(wide))
                    pixel = _corner(top + down, height) * width + _corner(across, width)
                    record, at = record_of(product, weights), (pixel, channel, width)
                    _finish_square(product.finishing, squares.sums + slot, tile.pixels, record, at)
