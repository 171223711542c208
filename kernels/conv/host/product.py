"""The matrix product at the heart of the host's convolutions: register tiles of pixels by channels.

Its left side is padded image rows. Within a window row, taps and channels are one contiguous run,
so even a first layer of three channels fills the dot product's groups.
"""

from typing import NamedTuple

from runner.kernels.conv.epilogue import Epilogue, finish
from runner.kernels.images import Image, pixel_at
from runner.kernels.simd.lanewise import dot, join_halves, splat, swap_lanes
from runner.kernels.simd.loops import unrolled
from runner.kernels.simd.memory import (
    dot_depth,
    in_groups,
    load,
    load_groups,
    load_repeated_group,
    prefetch,
    registers,
)
from runner.kernels.simd.types import Pointer, Simd, kernel


class Tile(NamedTuple):
    pixels: int
    vectors: int
    unroll: int  # dot groups per turn of the innermost loop
    chains: int  # accumulators per output: a small tile needs several to hide the dot's latency


class Reduction(NamedTuple):
    """The elements under one window: `rows` times `runs` runs of `groups` dot groups."""

    rows: int
    row_step: int
    runs: int
    run_step: int
    groups: int


class Product(NamedTuple):
    tile: Tile
    reduction: Reduction
    width: int  # output pixels in a row
    pixel_step: int  # input elements from one output pixel to the next
    row_step: int
    flat: int  # `pixel_step` also leads from a row's last pixel to the next row's first
    prefetches: int  # the weights are too many to stay in cache, so the next block's are fetched
    # A last vector that is half empty serves two pixels, and has its weights twice.
    shares_halves: int
    # For weights that are not packed: every block has the tile's vectors, and dot groups lie this
    # many elements apart.
    is_strided: int = False
    group_step: int = 0


class Filters(NamedTuple):
    """Some of a layer's filters. Weights are packed by dot group, then channel, then depth."""

    weights: Pointer
    bias: Pointer
    channel: int  # the first one's
    number: int


@kernel
def filter_size(product: Product, source: Pointer) -> int:
    reduction = product.reduction
    return reduction.rows * reduction.runs * reduction.groups * dot_depth(source)


@kernel
def _multiply_tile(
    simd: Simd,
    product: Product,
    source: Pointer,
    filters: Filters,
    epilogue: Epilogue,
    pixel: int,
    ahead: Pointer,
) -> None:
    tile, reduction, weights = product.tile, product.reduction, filters.weights
    wide, depth = in_groups(simd, source), dot_depth(source)
    vectors = (
        tile.vectors if product.is_strided else (filters.number + simd.lanes - 1) // simd.lanes
    )
    group_step = product.group_step if product.is_strided else vectors * wide.lanes
    size = tile.pixels * vectors
    half = simd.lanes // 2
    shares = product.shares_halves and -filters.number % simd.lanes >= half
    shared_vector = vectors - 1 if shares else -1  # which no vector is
    sums = registers(load(simd, filters.bias))
    for index in unrolled(size * tile.chains):
        start = load(simd, filters.bias + (filters.channel + index % vectors * simd.lanes))
        if index % vectors == shared_vector:
            start = join_halves(start, swap_lanes(start, half))
        sums[index] = start if index < size else splat(simd, 0, start)
    for row in range(reduction.rows):
        for run in range(reduction.runs):
            values = source + (row * reduction.row_step + run * reduction.run_step)
            for _ in range(reduction.groups // tile.unroll):
                for turn in unrolled(tile.unroll):
                    for index in unrolled(size):
                        place = index // vectors * product.pixel_step + turn * depth
                        group = load_repeated_group(simd, values + place)
                        if index % vectors == shared_vector and index + vectors < size:
                            following = values + (place + product.pixel_step)
                            group = join_halves(group, load_repeated_group(simd, following))
                        taps = load_groups(
                            wide, weights + (turn * group_step + index % vectors * wide.lanes)
                        )
                        slot = turn % tile.chains * size + index
                        sums[slot] = dot(sums[slot], group, taps)
                if product.prefetches:
                    prefetch(ahead)
                    ahead += wide.lanes
                values += tile.unroll * depth
                weights += tile.unroll * group_step
    for index in unrolled(size * (tile.chains - 1)):
        sums[index % size] += sums[size + index]
    for index in unrolled(size):
        lane = index % vectors * simd.lanes
        # An odd pixel takes the upper half from the one before, so its own sums are dead code.
        if index % vectors == shared_vector and index // vectors % 2:
            sums[index] = swap_lanes(sums[index - vectors], half)
        finish(
            simd,
            epilogue,
            sums[index],
            pixel + index // vectors,
            filters.channel + lane,
            filters.number - lane,
        )


@kernel
def multiply_rows(
    simd: Simd,
    product: Product,
    source: Pointer,
    filters: Filters,
    epilogue: Epilogue,
    row: int,
    rows: int,
) -> None:
    """At most a tile's width of filters, for output rows that start at `row` and at `source`."""
    lines, length = (1, rows * product.width) if product.flat else (rows, product.width)
    size = filter_size(product, source)
    block = (filters.number + simd.lanes - 1) // simd.lanes * simd.lanes * size
    fetched = 0  # each tile fetches a vector a turn, so a few of them cover the next block
    for line in range(lines):
        for column in range(0, length, product.tile.pixels):
            # The last tile moves back to end with the line, and computes some pixels again.
            start = min(column, length - product.tile.pixels)
            corner = source + (line * product.row_step + start * product.pixel_step)
            pixel, ahead = (row + line) * product.width + start, filters.weights + (block + fetched)
            _multiply_tile(simd, product, corner, filters, epilogue, pixel, ahead)
            fetched = min(fetched + simd.lanes * size // product.tile.unroll, block)


class Bands(NamedTuple):
    """How a call's rows are taken: at most `most` at a time, and never across two images."""

    height: int
    most: int
    tiled: int  # the fewest rows that make a whole number of tiles
    unit: int  # rows in one row of the launch: 1, or for a batch a whole image


@kernel
def next_band(bands: Bands, row: int, last: int) -> tuple[int, int, int]:
    """(image, its first row, rows), such that no band is left much shorter than the others."""
    position = row % bands.height
    remaining = min(last * bands.unit - row, bands.height - position)
    rows = remaining // ((remaining + bands.most - 1) // bands.most)
    if bands.tiled <= rows < remaining:
        rows -= rows % bands.tiled
    return row // bands.height, position, rows


@kernel
def one_image(x: Image, number: int, channel: int) -> Image:
    corner = pixel_at(x, number * x.height, 0) + channel
    return Image(corner, x.height, x.width, x.channels, x.pitch)
