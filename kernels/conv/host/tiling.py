"""Chooses a product's tile by a cost model, and packs the weights to suit."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from runner.frontend.graph.ops.windows import Conv, Sweep
from runner.frontend.graph.tensor import Array, Shape
from runner.frontend.integers import ceil_div, round_up
from runner.kernels.arguments import Extent
from runner.kernels.conv.host.product import Product, Reduction, Tile
from runner.kernels.layer import Layer
from runner.kernels.targets.target import Target

L1_BYTES = 32 * 1024
L2_BYTES = 512 * 1024
DOT_LATENCY = 4  # cycles; two dots and two loads can start in each


def nominal_line(pixels: int) -> int:
    """What a resizable layer's tile is chosen for, so that a few tiles serve all widths."""
    return max(nominal for nominal in (1, 3, 6) if nominal <= pixels)


def adds_products_apart(target: Target, depth: int) -> bool:
    """On x86 without VNNI, a dot product of integers multiplies pairs of int16, and then adds."""
    return target.primitives == "x86" and not target.byte_dot and depth == 2


class Problem(NamedTuple):
    """A matrix product, as the cost model sees it."""

    line: int  # pixels that tiles are laid along
    vectors: int  # of output channels
    groups: int  # dot groups in one run
    runs: int
    vector_bytes: int
    registers: int


def _tile_cycles(problem: Problem, pixels: int, vectors: int, chains: int) -> float:
    steps = problem.groups * problem.runs
    streamed = steps * vectors * problem.vector_bytes > L1_BYTES
    loads = pixels + vectors * (2.5 if streamed else 1)
    # Loads overlap with dots, though not perfectly.
    step = max(pixels * vectors / 2, loads / 2, DOT_LATENCY / chains) + loads / 16
    return steps * step + 12 + 1.5 * pixels * vectors * chains


@lru_cache(4096)
def choose_tile(problem: Problem) -> tuple[float, Tile]:
    """The tile with the fewest estimated cycles for one line, and those cycles."""
    options = []
    for vectors in range(1, min(problem.vectors, 8) + 1):
        for pixels in range(1, min(problem.line, 16) + 1):
            size = pixels * vectors
            # Besides its sums, a tile holds a row of weights, a pixel, and one register to spare.
            if size + (vectors if pixels > 1 else 0) + 2 > problem.registers:
                break
            # One pixel is bound by streaming its weights, which a short loop prefetches best.
            dots = 48 if pixels > 1 else 2 * DOT_LATENCY
            unroll = max(n for n in range(1, 13) if problem.groups % n == 0 and n * size <= dots)
            chains = min(unroll, max(1, 2 * DOT_LATENCY // size))
            blocks, rest = divmod(problem.vectors, vectors)
            cycles = blocks * _tile_cycles(problem, pixels, vectors, chains)
            cycles += _tile_cycles(problem, pixels, rest, chains) if rest else 0
            options.append(
                (cycles * ceil_div(problem.line, pixels), Tile(pixels, vectors, unroll, chains))
            )
    return min(options)


class Geometry(NamedTuple):
    """A convolution of padded rows."""

    op: Conv
    channels: int  # of the input, in one group
    output: Shape
    depth: int = 1  # of the dot product
    sum_bytes: int = 4


class Schedule(NamedTuple):
    cycles: float
    geometry: Geometry
    fold: int  # neighbouring pixels computed as one, so that few channels still fill a vector
    columns: Sweep  # of those wider pixels
    tile: Tile
    runs: int
    groups: int
    flat: bool
    shares_halves: bool  # see Product

    @property
    def width(self) -> int:
        return self.geometry.output[2] // self.fold

    @property
    def filters(self) -> int:
        """In one group."""
        return self.geometry.output[3] * self.fold // self.geometry.op.groups

    @property
    def padded_width(self) -> int:
        """The input pixels under one output row."""
        return (self.width - 1) * self.columns.stride + self.columns.reach

    @property
    def grain(self) -> int:
        return ceil_div(self.tile.pixels, self.width) if self.flat else 1

    @property
    def tiled_rows(self) -> int:
        return self.tile.pixels // math.gcd(self.tile.pixels, self.width) if self.flat else 1

    @property
    def layout(self) -> tuple[int, ...]:
        """All that the order of packed weights follows from."""
        op = self.geometry.op
        return op.groups, op.columns.stride, op.columns.dilation, self.fold, self.tile.vectors

    def product(self, pitch: int, line: int) -> Product:
        """For input rows of `line` elements, with pixels `pitch` apart."""
        rows, columns = self.geometry.op.rows, self.columns
        row_step = Extent(rows.stride * line)
        is_one_column = self.flat and not self.geometry.op.is_pointwise
        pixel_step = row_step if is_one_column else columns.stride * pitch
        reduction = Reduction(
            rows.size,
            Extent(rows.dilation * line),
            self.runs,
            columns.dilation * pitch,
            self.groups,
        )
        weight_bytes = 4 * self.filters * rows.size * self.runs * self.groups
        prefetches = self.tile.pixels > 1 and weight_bytes > L1_BYTES
        steps = (Extent(self.width), pixel_step, row_step)
        return Product(self.tile, reduction, *steps, self.flat, prefetches, self.shares_halves)


def _schedule(geometry: Geometry, target: Target, fold: int, resizable: bool) -> Schedule:
    op, (batch, height, width, filters) = geometry.op, geometry.output
    columns = op.columns
    if fold > 1:
        size = columns.reach + (fold - 1) * columns.stride
        columns = replace(columns, size=size, stride=fold * columns.stride, dilation=1)
    runs = 1 if columns.dilation == 1 else columns.size
    groups = ceil_div(columns.size // runs * geometry.channels, geometry.depth)
    flat, pixels = op.is_pointwise or width == fold, batch * height * width // fold
    line = pixels if op.is_pointwise else height if flat else width // fold
    vectors = ceil_div(filters // op.groups * fold, target.lanes)
    registers = target.registers * 4 // geometry.sum_bytes
    if target.primitives == "neon" and geometry.depth == 2:
        registers -= 4  # a row of weights takes twice as many, since their pairs are taken apart
    if adds_products_apart(target, geometry.depth):
        registers -= 4  # products wait in these to be added
    if resizable:
        line = nominal_line(line)
    cycles, tile = choose_tile(
        Problem(line, vectors, groups, runs * op.rows.size, 4 * target.lanes, registers)
    )
    cycles *= pixels / line
    shares_halves = target.primitives == "x86"  # where joining them takes no multiplier's turn
    return Schedule(cycles, geometry, fold, columns, tile, runs, groups, flat, shares_halves)


def best_schedule(
    geometry: Geometry, target: Target, may_fold: bool = True, resizable: bool = False
) -> Schedule:
    _, _, width, filters = geometry.output
    may_fold = may_fold and not resizable and geometry.op.groups == 1 and filters % target.lanes > 0
    folds = [fold for fold in range(1, target.lanes + 1 if may_fold else 2) if width % fold == 0]
    return min(
        (_schedule(geometry, target, fold, resizable) for fold in folds), key=lambda s: s.cycles
    )


def schedule_layer(layer: Layer[Conv], geometry: Geometry, may_fold: bool = True) -> Schedule:
    is_dense = all(layer.pitch(y) == y.shape[3] for y in (layer.output, *layer.inputs[3:]))
    return best_schedule(geometry, layer.target, may_fold and is_dense, layer.resizable)


def pack_weights(weights: Array, schedule: Schedule, lanes: int) -> Array:
    """OHWI weights, by convolution group, then block of a tile's vectors, then as Filters says."""
    op, depth = schedule.geometry.op, schedule.geometry.depth
    filters, rows, _, channels = weights.shape
    if schedule.fold > 1:
        banded = np.zeros(
            (schedule.fold, filters, rows, schedule.columns.size, channels), weights.dtype
        )
        for pixel in range(schedule.fold):
            start = pixel * op.columns.stride
            banded[pixel, :, :, start : start + op.columns.reach : op.columns.dilation] = weights
        weights = banded
    by_run = weights.reshape(op.groups, schedule.filters, rows * schedule.runs, -1)
    shape = (
        op.groups,
        round_up(schedule.filters, lanes),
        by_run.shape[2],
        schedule.groups * depth,
    )
    padded = np.zeros(shape, weights.dtype)
    padded[:, : schedule.filters, :, : by_run.shape[3]] = by_run
    if schedule.shares_halves and -schedule.filters % lanes >= (half := lanes // 2):
        padded[:, -half:] = padded[:, -lanes:-half]  # see Product.shares_halves
    grouped = padded.reshape(*shape[:2], -1).view(f"u{depth * weights.itemsize}")
    block = schedule.tile.vectors * lanes
    blocks = [
        grouped[:, start : start + block].swapaxes(1, 2) for start in range(0, shape[1], block)
    ]
    return np.concatenate([part.reshape(op.groups, -1) for part in blocks], axis=1).view(
        weights.dtype
    )


def band_budget(weight_bytes: int) -> int:
    """Bytes of input to take at a time. Each block of filters passes over the whole band, and each
    band over all the filters, so large weights want a large band."""
    return (
        L1_BYTES // 2
        if weight_bytes < L2_BYTES // 4
        else min(max(weight_bytes, L2_BYTES) // 4, L2_BYTES)
    )
