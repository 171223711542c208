"""Convolution as a matrix product over register tiles of pixels by channels.

A band of input rows is staged with its padding. Within a window row, taps and channels are then
one contiguous run, so even a first layer of three channels fills the dot product's groups.
"""

from typing import NamedTuple

from runner.kernels.conv.epilogue import Epilogue, finish
from runner.kernels.conv.operands import fill_span, staged_vector
from runner.kernels.images import Image, Window, pixel_at
from runner.kernels.simd.lanewise import dot, splat
from runner.kernels.simd.loops import unrolled
from runner.kernels.simd.memory import (
    dot_depth,
    in_groups,
    load,
    load_groups,
    load_repeated_group,
    registers,
    reinterpret,
    store,
    store_part,
)
from runner.kernels.simd.types import Pointer, Simd, kernel


class Stage(NamedTuple):
    data: Pointer
    line: int  # elements in a padded row
    offset: int
    fill: int
    skipped: int  # the input needs no padding or conversion, and is read where it lies


class Reduction(NamedTuple):
    """The staged elements under one window: `rows` times `runs` runs of `groups` dot groups."""

    rows: int
    row_step: int
    runs: int
    run_step: int
    groups: int


class Tile(NamedTuple):
    pixels: int
    vectors: int
    unroll: int  # dot groups per turn of the innermost loop
    chains: int  # accumulators per output: a small tile needs several to hide the dot's latency


class Filters(NamedTuple):
    """Weights are packed by convolution group, block of `vectors`, dot group, channel and depth."""

    weights: Pointer
    bias: Pointer
    groups: int
    each: int  # filters in each group


class Walk(NamedTuple):
    """The output, in bands of at most `band` rows."""

    height: int
    width: int
    band: int
    step: int  # staged elements from one output pixel to the next
    flat: int  # that step also leads from a row's last pixel to the next row's first


@kernel
def _stage_span(
    wide: Simd, stage: Stage, destination: Pointer, source: Pointer, length: int
) -> None:
    whole = length - length % wide.lanes
    for start in range(0, whole, wide.lanes):
        store(
            destination + start,
            staged_vector(wide, source + start, wide.lanes, stage.data, stage.offset),
        )
    if whole < length:
        rest = staged_vector(wide, source + whole, length - whole, stage.data, stage.offset)
        store_part(destination + whole, rest, length - whole)


@kernel
def _stage_rows(simd: Simd, stage: Stage, x: Image, window: Window, top: int, count: int) -> None:
    """Stages `count` rows from row `top`, which may lie in the padding."""
    wide = in_groups(simd, stage.data)
    before = min(window.columns.before * x.channels, stage.line)
    length = min(x.width * x.channels, stage.line - before)
    for row in range(count):
        line = stage.data + row * stage.line
        if top + row < 0 or top + row >= x.height:
            fill_span(wide, line, stage.line, stage.fill)
        elif row % window.rows.stride < (window.rows.size - 1) * window.rows.dilation + 1:
            fill_span(wide, line, before, stage.fill)
            source = pixel_at(x, top + row, 0)
            if x.pitch == x.channels:
                _stage_span(wide, stage, line + before, source, length)
            else:
                for pixel in range(length // x.channels):
                    destination = line + (before + pixel * x.channels)
                    _stage_span(wide, stage, destination, source + pixel * x.pitch, x.channels)
            fill_span(wide, line + (before + length), stage.line - before - length, stage.fill)


@kernel
def _multiply_tile(
    simd: Simd,
    tile: Tile,
    vectors: int,
    reduction: Reduction,
    source: Pointer,
    step: int,
    weights: Pointer,
    bias: Pointer,
    epilogue: Epilogue,
    pixel: int,
    channel: int,
    count: int,
) -> None:
    wide, depth, size = in_groups(simd, source), dot_depth(source), tile.pixels * vectors
    sums = registers(load(simd, bias))
    for index in unrolled(size * tile.chains):
        start = load(simd, bias + index % vectors * simd.lanes)
        sums[index] = start if index < size else splat(simd, 0, bias)
    for row in range(reduction.rows):
        for run in range(reduction.runs):
            values = source + (row * reduction.row_step + run * reduction.run_step)
            for _ in range(reduction.groups // tile.unroll):
                for turn in unrolled(tile.unroll):
                    for index in unrolled(size):
                        group = load_repeated_group(
                            simd, values + (index // vectors * step + turn * depth)
                        )
                        taps = load_groups(
                            wide, weights + (turn * vectors + index % vectors) * wide.lanes
                        )
                        slot = turn % tile.chains * size + index
                        sums[slot] = dot(sums[slot], group, taps)
                values += tile.unroll * depth
                weights += tile.unroll * vectors * wide.lanes
    for index in unrolled(size * (tile.chains - 1)):
        sums[index % size] += sums[size + index]
    for index in unrolled(size):
        lane = index % vectors * simd.lanes
        finish(simd, epilogue, sums[index], pixel + index // vectors, channel + lane, count - lane)


@kernel
def _multiply_block(
    simd: Simd,
    tile: Tile,
    reduction: Reduction,
    walk: Walk,
    source: Pointer,
    row_step: int,
    weights: Pointer,
    bias: Pointer,
    epilogue: Epilogue,
    row: int,
    rows: int,
    channel: int,
    count: int,
) -> None:
    """`count` channels of a band's pixels."""
    vectors = (count + simd.lanes - 1) // simd.lanes
    lines, length = (1, rows * walk.width) if walk.flat else (rows, walk.width)
    for line in range(lines):
        for column in range(0, length, tile.pixels):
            # The last tile moves back to end with the line, and computes some pixels again.
            start = column if walk.width % tile.pixels == 0 else min(column, length - tile.pixels)
            _multiply_tile(
                simd,
                tile,
                vectors,
                reduction,
                source + (line * row_step + start * walk.step),
                walk.step,
                weights,
                bias + channel,
                epilogue,
                (row + line) * walk.width + start,
                channel,
                count,
            )


@kernel
def convolve_tiles(
    simd: Simd,
    x: Image,
    window: Window,
    stage: Stage,
    reduction: Reduction,
    tile: Tile,
    filters: Filters,
    walk: Walk,
    epilogue: Epilogue,
    first: int,
    last: int,
) -> None:
    """`x` has the channels of one convolution group, and the pitch of all."""
    block = tile.vectors * simd.lanes
    filter_size = reduction.rows * reduction.runs * reduction.groups * dot_depth(stage.data)
    padded_count = (filters.each + simd.lanes - 1) // simd.lanes * simd.lanes
    row_step = window.rows.stride * stage.line
    row = first
    while row < last:
        image, position = row // walk.height, row % walk.height
        remaining = min(last - row, walk.height - position)
        rows = remaining // ((remaining + walk.band - 1) // walk.band)
        top = position * window.rows.stride - window.rows.before
        for group in range(filters.groups):
            corner = pixel_at(x, image * x.height, 0) + group * x.channels
            if stage.skipped:
                source = reinterpret(corner, stage.data) + top * stage.line
            else:
                source = reinterpret(stage.data, stage.data)
                staged_rows = (
                    (rows - 1) * window.rows.stride
                    + (window.rows.size - 1) * window.rows.dilation
                    + 1
                )
                part = Image(corner, x.height, x.width, x.channels, x.pitch)
                _stage_rows(simd, stage, part, window, top, staged_rows)
            weights = filters.weights + group * padded_count * filter_size
            whole = filters.each - filters.each % block
            for done in range(0, whole, block):
                _multiply_block(
                    simd,
                    tile,
                    reduction,
                    walk,
                    source,
                    row_step,
                    weights + done * filter_size,
                    filters.bias,
                    epilogue,
                    row,
                    rows,
                    group * filters.each + done,
                    block,
                )
            if whole < filters.each:
                _multiply_block(
                    simd,
                    tile,
                    reduction,
                    walk,
                    source,
                    row_step,
                    weights + whole * filter_size,
                    filters.bias,
                    epilogue,
                    row,
                    rows,
                    group * filters.each + whole,
                    filters.each % block,
                )
        row += rows
