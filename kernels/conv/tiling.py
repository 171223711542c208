"""Plans the tiled convolution: picks its tile by a cost model, and packs its weights to suit."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from runner.frontend.graph.ops.windows import Conv, Sweep
from runner.frontend.graph.tensor import Array
from runner.kernels.conv.epilogue import per_channel, plan_epilogue
from runner.kernels.conv.operands import Operands, choose_operands, has_constant_weights
from runner.kernels.conv.tiled import Filters, Reduction, Stage, Tile, Walk, convolve_tiles
from runner.kernels.images import Window, image_of, slide_of, window_rows
from runner.kernels.layer import Launch, Layer
from runner.kernels.registry import Place, register

L1_BYTES = 32 * 1024
L2_BYTES = 512 * 1024
DOT_LATENCY = 4  # cycles; two dots and two loads can start in each


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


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
        # Besides its sums, a tile holds one side of the product whole and one value of the other.
        fitting = [
            p
            for p in range(1, 17)
            if p * vectors + (vectors if p > 1 else 0) + 2 <= problem.registers
        ]
        for pixels in fitting[: problem.line]:
            size = pixels * vectors
            unroll = max(
                u for u in range(1, max(48 // size, 1) + 1) if problem.groups % u == 0 and u <= 12
            )
            chains = min(unroll, max(1, 2 * DOT_LATENCY // size))
            blocks, rest = divmod(problem.vectors, vectors)
            cycles = blocks * _tile_cycles(problem, pixels, vectors, chains)
            cycles += _tile_cycles(problem, pixels, rest, chains) if rest else 0
            options.append(
                (cycles * ceil_div(problem.line, pixels), Tile(pixels, vectors, unroll, chains))
            )
    return min(options)


class Schedule(NamedTuple):
    cycles: float
    fold: int  # neighbouring pixels computed as one, so that few channels still fill a vector
    columns: Sweep
    tile: Tile
    runs: int
    groups: int
    flat: bool


def _schedule(layer: Layer[Conv], operands: Operands, fold: int) -> Schedule:
    op, lanes = layer.op, layer.target.lanes
    filters, _, _, channels = operands.weights.shape
    batch, height, width, _ = layer.output.shape
    columns = op.columns
    if fold > 1:
        size = columns.reach + (fold - 1) * columns.stride
        columns = replace(columns, size=size, stride=fold * columns.stride, dilation=1)
    runs = 1 if columns.dilation == 1 else columns.size
    groups = ceil_div(columns.size // runs * channels, operands.depth)
    pointwise = op.rows == op.columns == Sweep()
    flat = pointwise or (width == fold and batch == 1)
    pixels = batch * height * width // fold
    line = pixels if flat else width // fold
    vectors = ceil_div(filters // op.groups * fold, lanes)
    wide_sums = operands.bias.itemsize // 4
    problem = Problem(
        line, vectors, groups, runs * op.rows.size, 4 * lanes, layer.target.registers // wide_sums
    )
    cycles, tile = choose_tile(problem)
    return Schedule(cycles * pixels / line, fold, columns, tile, runs, groups, flat)


def _folds(layer: Layer[Conv]) -> list[int]:
    _, _, width, filters = layer.output.shape
    dense = all(layer.pitch(tensor) == filters for tensor in (layer.output, *layer.inputs[3:]))
    if not (dense and layer.op.groups == 1 and filters % layer.target.lanes):
        return [1]
    return [fold for fold in range(1, layer.target.lanes + 1) if width % fold == 0]


def _pack(op: Conv, operands: Operands, schedule: Schedule, lanes: int) -> Array:
    weights = operands.weights
    filters, rows, _, channels = weights.shape
    if schedule.fold > 1:
        banded = np.zeros(
            (schedule.fold, filters, rows, schedule.columns.size, channels), weights.dtype
        )
        for pixel in range(schedule.fold):
            start = pixel * op.columns.stride
            banded[pixel, :, :, start : start + op.columns.reach : op.columns.dilation] = weights
        weights = banded
    count = filters * schedule.fold // op.groups
    by_run = weights.reshape(op.groups, count, rows * schedule.runs, -1)
    padded = np.zeros(
        (
            op.groups,
            ceil_div(count, lanes) * lanes,
            by_run.shape[2],
            schedule.groups * operands.depth,
        ),
        weights.dtype,
    )
    padded[:, :count, :, : by_run.shape[3]] = by_run
    grouped = padded.reshape(*padded.shape[:2], -1, operands.depth)
    block = schedule.tile.vectors * lanes
    blocks = [grouped[:, start : start + block].swapaxes(1, 2) for start in range(0, count, block)]
    return np.concatenate([part.reshape(op.groups, -1) for part in blocks], axis=1)


@register(Conv, Place("host", layout="pitched"), has_constant_weights)
def conv_tiled(layer: Layer[Conv]) -> Launch:
    op, lanes = layer.op, layer.target.lanes
    # With odd channels a pair of bfloat16 would reach into stale scratch, which may hold a NaN.
    operands = choose_operands(layer, pairs_bfloat16=layer.inputs[1].shape[3] % 2 == 0)
    schedule = min(
        (_schedule(layer, operands, fold) for fold in _folds(layer)), key=lambda s: s.cycles
    )
    columns, fold, tile = schedule.columns, schedule.fold, schedule.tile
    x = image_of(layer, layer.input)._replace(channels=operands.weights.shape[3])
    rows, bands = window_rows(layer)
    _, height, width, filter_count = layer.output.shape
    width //= fold
    if op.rows == op.columns == Sweep():
        x, height = x._replace(height=rows), rows

    staged = layer.element(operands.staged)
    padded = op.rows.before + op.rows.after + op.columns.before + op.columns.after
    run = columns.size // schedule.runs * x.channels
    contiguous = x.pitch == x.channels or columns.size == 1
    skipped = x.data.element == staged and not padded and contiguous and run % operands.depth == 0
    pitch = x.pitch if skipped else x.channels
    line = pitch * (x.width if skipped else (width - 1) * columns.stride + columns.reach)
    step = op.rows.stride * line if width == 1 else columns.stride * pitch

    packed = layer.once(
        (
            *layer.inputs[1:3],
            operands.staged,
            operands.fill,
            op.groups,
            op.columns,
            fold,
            tile.vectors,
        ),
        lambda: (
            layer.constant(_pack(op, operands, schedule, lanes)),
            per_channel(layer, operands.bias, operands.bias.dtype, fold),
        ),
    )
    # Each block of filters passes over the whole band, and each band over all the filters.
    budget = L1_BYTES // 2 if operands.weights.nbytes < L2_BYTES // 4 else L2_BYTES // 4
    grain = ceil_div(tile.pixels, width) if schedule.flat else 1
    row_bytes = max(1, op.rows.stride * line * operands.staged.itemsize)
    band = min(height, max(budget // row_bytes, 2 * grain, 2 * op.rows.reach))
    if skipped:
        stage = Stage(replace(x.data, element=staged), line, 0, 0, True)
    else:
        # The last dot group of a run may reach past it, where its weights are zero.
        scratch = layer.scratch(
            staged, ((band - 1) * op.rows.stride + op.rows.reach) * line + operands.depth
        )
        stage = Stage(scratch, line, operands.offset, operands.fill, False)
    arguments = (
        layer.simd,
        x,
        Window(slide_of(op.rows), slide_of(columns)),
        stage,
        Reduction(
            op.rows.size,
            op.rows.dilation * line,
            schedule.runs,
            columns.dilation * pitch,
            schedule.groups,
        ),
        tile,
        Filters(*packed, op.groups, filter_count * fold // op.groups),
        Walk(height, width, band, step, schedule.flat),
        plan_epilogue(layer, fold),
    )
    return Launch(convolve_tiles, arguments, rows, bands, grain)
