"""Depthwise convolution: one channel, or one vector of them, of a *tile* of pixels at a time.

Each input is then loaded once for all the windows that hold it, and nothing is gathered. A row is
cut into three *runs* of tiles: those that meet padding on the left, those inside, and the rest.
Each run has code of its own, so that no tile tests for what it cannot meet.
"""

from typing import Any, NamedTuple

import numpy as np

from runner.kernels.conv.device.epilogue import Finishing, finish_pixels
from runner.kernels.images import AxisWindow, Image, Window, image_number, pixel_at
from runner.kernels.simd.lanewise import cast, multiply_add, splat
from runner.kernels.simd.loops import lesser, span, unrolled
from runner.kernels.simd.memory import registers, reinterpret
from runner.kernels.simd.scalar import dot_pairs, in_turn, load_in_turn, opaque
from runner.kernels.simd.types import Function, Pointer, Vector, kernel
from runner.kernels.slide import Lengths, copy_words


class Run(NamedTuple):
    start: int
    stop: int
    tile: int  # the last one moves back to end with the run


class Channels(NamedTuple):
    accumulate: Function  # one of the two below
    accumulator: Any
    chunk: int  # the weights that are in registers together
    weights: Pointer  # by vector of channels: its taps, and then its record
    words: tuple[int, int]  # of the taps, and with the record
    lengths: Lengths
    staged: Pointer  # room for all of those in RAM
    stages: int
    fill: int
    blank: Pointer  # a row of `fill`, which stands for those above and below the image
    pads_rows: int
    finishing: Finishing


class TilePlace(NamedTuple):
    """Of a tile."""

    x: Image  # the one image of the batch
    rows: AxisWindow
    columns: AxisWindow
    run: Run
    top: int  # where its first tap lies
    left: int


@kernel
def _line(channels: Channels, place: TilePlace, tap_row: int, channel: int) -> Pointer:
    """The input under the first tap of one of the window's rows."""
    x, row = place.x, place.top + tap_row * place.rows.dilation
    line = reinterpret(pixel_at(x, row, place.left), x.data)
    if channels.pads_rows and np.uint32(row) >= x.height:
        line = reinterpret(channels.blank, x.data)
    return line + channel


@kernel
def _read(channels: Channels, place: TilePlace, line: Pointer, column: int) -> Vector:
    x, _, columns, run, _, left = place
    simd, source = channels.finishing.simd, line + column * x.pitch
    lowest = run.start * columns.stride - columns.before + column
    highest = lowest + (run.stop - run.tile - run.start) * columns.stride
    if highest < 0 or lowest >= x.width:
        return splat(simd, channels.fill, channels.accumulator)
    if (lowest < 0 or highest >= x.width) and np.uint32(left + column) >= x.width:
        source = reinterpret(channels.blank, line)
    return cast(load_in_turn(simd, source), channels.accumulator)


@kernel
def _pair(low: Vector, high: Vector) -> Vector:
    return low & 0xFFFF | high << 16


@kernel
def _add_product(total: Vector, value: Vector, weight: Vector) -> Vector:
    return multiply_add(value, weight, total)


@kernel
def _add_pair(total: Vector, value: Vector, weight: Vector) -> Vector:
    return dot_pairs(total, value, weight)


@kernel
def _columns_under(place: TilePlace, step: int, count: int) -> int:
    """A bit for each column on which some pixel has one of `count` taps, `step` columns apart."""
    bits = 0
    for pixel in unrolled(place.run.tile):
        for tap in unrolled(count):
            bits |= 1 << pixel * place.columns.stride + tap * step
    return bits


@kernel
def _reach(place: TilePlace, count: int) -> int:
    return (place.run.tile - 1) * place.columns.stride + (count - 1) * place.columns.dilation + 1


@kernel
def _load_taps(channels: Channels, taps: Any, weights: Pointer, count: int) -> None:
    simd = channels.finishing.simd
    for tap in unrolled(count):
        taps[tap] = cast(load_in_turn(simd, weights + tap * simd.lanes), channels.accumulator)


@kernel
def _add_column(
    add: Function, sums: Any, place: TilePlace, value: Vector, column: int, taps: Any, spacing: Any
) -> None:
    """To each pixel that has a tap on the column. `spacing` is the taps' step and count."""
    step, count = spacing
    for pixel in unrolled(place.run.tile):
        offset = np.uint32(column - pixel * place.columns.stride)
        if offset % np.uint32(step) == 0 and offset < count * step:
            sums[pixel] = in_turn(add(sums[pixel], value, taps[offset // np.uint32(step)]))


@kernel
def _one_row(
    channels: Channels,
    sums: Any,
    place: TilePlace,
    lines: Any,
    weights: Pointer,
    first: int,
    count: int,
) -> None:
    """This and the two below take `count` of a row's taps, from the `first`."""
    step, lanes = place.columns.dilation, channels.finishing.simd.lanes
    taps, used = registers(sums[0]), _columns_under(place, step, count)
    _load_taps(channels, taps, weights + first * lanes, count)
    for column in unrolled(_reach(place, count)):
        if used >> column & 1:
            value = _read(channels, place, lines[0], first * step + column)
            _add_column(_add_product, sums, place, value, column, taps, (step, count))


@kernel
def _two_rows(
    channels: Channels,
    sums: Any,
    place: TilePlace,
    lines: Any,
    weights: Pointer,
    first: int,
    count: int,
) -> None:
    step, (upper, lower) = place.columns.dilation, lines
    taps, used = registers(sums[0]), _columns_under(place, step, count)
    _load_taps(channels, taps, weights + first, count)
    for column in unrolled(_reach(place, count)):
        if used >> column & 1:
            at = first * step + column
            value = _pair(_read(channels, place, upper, at), _read(channels, place, lower, at))
            _add_column(_add_pair, sums, place, value, column, taps, (step, count))


@kernel
def _row_in_pairs(
    channels: Channels,
    sums: Any,
    place: TilePlace,
    lines: Any,
    weights: Pointer,
    first: int,
    count: int,
) -> None:
    """Pairs each tap with the next. An odd last one needs no partner: its weight is zero."""
    step, pairs, values = place.columns.dilation, (count + 1) // 2, registers(sums[0])
    taps, used = registers(sums[0]), _columns_under(place, step, count)
    _load_taps(channels, taps, weights + first // 2, pairs)
    leading = _columns_under(place, 2 * step, pairs)
    paired = _columns_under(place, 2 * step, count // 2)
    # Two loads in a row take less than two apart.
    for turn in unrolled((_reach(place, count) + step + 1) // 2):
        for half in unrolled(2):
            column = 2 * turn + half
            if used >> column & 1:
                values[column] = _read(channels, place, lines[0], first * step + column)
        for half in unrolled(2):
            column = 2 * turn + half - step
            if column >= 0 and leading >> column & 1:
                value = values[column]
                if paired >> column & 1:
                    value = _pair(value, values[column + step])
                _add_column(_add_pair, sums, place, value, column, taps, (2 * step, pairs))


@kernel
def _in_chunks(
    add: Function,
    chunk: int,
    channels: Channels,
    sums: Any,
    place: TilePlace,
    lines: Any,
    weights: Pointer,
) -> None:
    size = place.columns.size
    for turn in unrolled(size // chunk):
        add(channels, sums, place, lines, weights, turn * chunk, chunk)
    if size % chunk:
        add(channels, sums, place, lines, weights, size // chunk * chunk, size % chunk)


@kernel
def accumulate_singly(
    channels: Channels, sums: Any, place: TilePlace, channel: int, weights: Pointer
) -> None:
    for row in unrolled(place.rows.size):
        taps = weights + row * place.columns.size * channels.finishing.simd.lanes
        _in_chunks(
            _one_row,
            channels.chunk,
            channels,
            sums,
            place,
            (_line(channels, place, row, channel),),
            taps,
        )


@kernel
def accumulate_in_pairs(
    channels: Channels, sums: Any, place: TilePlace, channel: int, weights: Pointer
) -> None:
    """SMLAD takes two taps at once: one above the other, or in an odd last row, side by side."""
    rows, size, chunk = place.rows.size, place.columns.size, channels.chunk
    for group in unrolled(rows // 2):
        upper = _line(channels, place, 2 * group, channel)
        lower = _line(channels, place, 2 * group + 1, channel)
        _in_chunks(_two_rows, chunk, channels, sums, place, (upper, lower), weights + group * size)
    if rows % 2:
        last, taps = _line(channels, place, rows - 1, channel), weights + rows // 2 * size
        _in_chunks(_row_in_pairs, 2 * chunk, channels, sums, place, (last,), taps)


@kernel
def _convolve_tile(
    channels: Channels, table: Pointer, place: TilePlace, pixel: int, filters: int
) -> None:
    finishing, x, (tap_words, words) = channels.finishing, place.x, channels.words
    simd, epilogue, tile = finishing.simd, finishing.epilogue, place.run.tile
    sums = registers(splat(simd, 0, channels.accumulator))
    y = epilogue.output + pixel * epilogue.pitch
    for turn in span(0, (filters + simd.lanes - 1) // simd.lanes):
        channel = turn * simd.lanes
        if filters % simd.lanes:  # the last vector moves back, to end with the channels
            channel = lesser(channel, filters - simd.lanes)
        source = np.uint32(channel) // np.uint32(filters // x.channels)
        own = reinterpret(table + tap_words, channels.accumulator)
        start = load_in_turn(simd, own) if finishing.starts_from_bias else splat(simd, 0, own)
        for index in unrolled(tile):
            sums[index] = start
        channels.accumulate(channels, sums, place, source, reinterpret(table, channels.weights))
        finish_pixels(finishing, sums, tile, own, y + channel, (pixel, channel), 0)
        table = opaque(table + words)


@kernel
def _convolve_run(
    x: Image, window: Window, shape: Any, channels: Channels, table: Pointer, run: Run, row: int
) -> None:
    (images, height, width, filters), (rows, columns) = shape, window
    image = np.uint32(row) // np.uint32(height) if images > 1 else np.uint32(0)
    one = image_number(x, image)
    top = (row - image * height) * rows.stride - rows.before
    for turn in span(0, (run.stop - run.start + run.tile - 1) // run.tile):
        column = run.start + turn * run.tile
        if (run.stop - run.start) % run.tile:
            column = lesser(column, run.stop - run.tile)
        place = TilePlace(one, rows, columns, run, top, column * columns.stride - columns.before)
        _convolve_tile(channels, table, place, row * width + column, filters)


@kernel
def convolve_channels(
    x: Image,
    window: Window,
    shape: tuple[int, int, int, int],
    channels: Channels,
    runs: tuple[Run, Run, Run],
    is_transposed: int,
    first: int,
    last: int,
) -> None:
    """If `is_transposed`, the launch's rows are the columns of an image with one row."""
    lanes, table = channels.finishing.simd.lanes, reinterpret(channels.weights, "int32")
    if channels.stages:
        size = (shape[3] + lanes - 1) // lanes * channels.words[1]
        copy_words(channels.lengths, channels.staged, table, size, 0)
        table = channels.staged
    for row in span(0 if is_transposed else first, 1 if is_transposed else last):
        _convolve_run(x, window, shape, channels, table, runs[0], row)
        _convolve_run(x, window, shape, channels, table, runs[1], row)
        _convolve_run(x, window, shape, channels, table, runs[2], row)
