"""Depthwise convolution through the same dot product as any other.

Each lane is one channel of one pixel, and its dot group is that channel in neighbouring window
rows: four for bytes, two for int16, one for floats. Rows are interleaved into such groups as they
are staged, with their padding, in a ring that later output rows reuse.

Where the groups have rows to spare, as four do for a window of three, they start only every few
rows. The output rows in between are *phases*, whose weights are shifted down within the groups.
"""

import math
from typing import NamedTuple

import numpy as np

from runner.frontend.graph.graph import Node
from runner.frontend.graph.ops.windows import Conv
from runner.frontend.integers import ceil_div, largest_power_of_two, round_up
from runner.kernels.arguments import Extent
from runner.kernels.conv.epilogue import Epilogue, finish
from runner.kernels.conv.host.float_rescale import biased_epilogue
from runner.kernels.conv.host.tiling import nominal_line
from runner.kernels.conv.operands import (
    Operands,
    blank_row,
    choose_operands,
    fill_span,
    has_constant_weights,
    row_or_blank,
    staged_vector,
)
from runner.kernels.images import Image, Window, image_of, pixel_at, window_of, window_rows
from runner.kernels.layer import Launch, Layer
from runner.kernels.registry import Place, register
from runner.kernels.simd.lanewise import dot, interleave, splat
from runner.kernels.simd.loops import unrolled
from runner.kernels.simd.memory import (
    MAX_REGISTERS,
    dot_depth,
    in_groups,
    load,
    load_groups,
    registers,
    store,
)
from runner.kernels.simd.types import Pointer, Simd, kernel
from runner.kernels.targets.target import Target


class Ring(NamedTuple):
    data: Pointer
    slots: int
    line: int  # lanes in a slot: a padded row, and a vector to spare
    offset: int
    fill: int
    blank: Pointer
    used: int  # the rows of a group that any weight is for


class GroupedTaps(NamedTuple):
    """Weights are packed by vector of channels, phase, group of rows, window column and lane."""

    weights: Pointer
    bias: Pointer
    row_groups: int
    phases: int
    unroll: int


class Strip(NamedTuple):
    """The output. `fold` pixels count as one, so that a vector may span several."""

    height: int
    width: int
    fold: int
    tile: int  # pixels computed together


@kernel
def _stage_vector(
    wide: Simd, ring: Ring, destination: Pointer, rows: Pointer, used: int, start: int, count: int
) -> None:
    parts = registers(splat(wide, 0, ring.data))
    for part in unrolled(dot_depth(ring.data)):
        parts[part] = splat(wide, 0, ring.data)
        if part < used:
            parts[part] = staged_vector(wide, rows[part] + start, count, ring.data, ring.offset)
    store(destination + start * dot_depth(ring.data), interleave(parts))


@kernel
def _stage_group(
    simd: Simd, ring: Ring, slot: Pointer, x: Image, window: Window, top: int, bottom: int
) -> None:
    """Stages the group of rows that starts at `top`. Rows from `bottom` on are not read."""
    wide, depth, used = in_groups(simd, ring.data), dot_depth(ring.data), ring.used
    rows = registers(row_or_blank(x, top, bottom, ring.blank))
    for part in unrolled(depth):
        rows[part] = row_or_blank(x, top + part * window.rows.dilation, bottom, ring.blank)
    inside, length = slot + window.columns.before * x.channels * depth, x.width * x.channels
    whole = length - length % wide.lanes
    for start in range(0, whole, wide.lanes):
        _stage_vector(wide, ring, inside, rows, used, start, wide.lanes)
    if whole < length:
        _stage_vector(wide, ring, inside, rows, used, whole, length - whole)
        fill_span(wide, inside + length * depth, (whole + wide.lanes - length) * depth, ring.fill)


@kernel
def _convolve_vector(
    simd: Simd,
    slots: Pointer,
    x: Image,
    window: Window,
    taps: GroupedTaps,
    strip: Strip,
    epilogue: Epilogue,
    row: int,
    channel: int,
    count: int,
) -> None:
    """One vector of channels along one output row."""
    wide, depth = in_groups(simd, slots[0]), dot_depth(slots[0])
    columns = window.columns
    step = columns.stride * strip.fold * x.channels
    tap_count = taps.row_groups * columns.size
    phase = row % strip.height * window.rows.stride % taps.phases
    weights = taps.weights + (channel * taps.phases + phase * simd.lanes) * tap_count * depth
    sums = registers(load(simd, taps.bias))
    for column in range(0, strip.width, strip.tile):
        start = min(column, strip.width - strip.tile)
        for pixel in unrolled(strip.tile):
            sums[pixel] = load(simd, taps.bias + channel)
        for batch in range(0, tap_count, taps.unroll):
            for turn in unrolled(taps.unroll):
                tap = batch + turn
                lane = start * step + tap % columns.size * columns.dilation * x.channels + channel
                values = slots[tap // columns.size] + lane * depth
                weight = load_groups(wide, weights + tap * wide.lanes)
                for pixel in unrolled(strip.tile):
                    sums[pixel] = dot(
                        sums[pixel], load_groups(wide, values + pixel * step * depth), weight
                    )
        for pixel in unrolled(strip.tile):
            finish(simd, epilogue, sums[pixel], row * strip.width + start + pixel, channel, count)


@kernel
def convolve_depthwise(
    simd: Simd,
    x: Image,
    window: Window,
    ring: Ring,
    taps: GroupedTaps,
    strip: Strip,
    epilogue: Epilogue,
    first: int,
    last: int,
) -> None:
    wide, depth, rows = in_groups(simd, ring.data), dot_depth(ring.data), window.rows
    before = window.columns.before * x.channels
    after = before + x.width * x.channels
    for slot in range(ring.slots):
        line = ring.data + slot * ring.line * depth
        fill_span(wide, line, before * depth, ring.fill)
        fill_span(wide, line + after * depth, (ring.line - after) * depth, ring.fill)
    held, slots = registers(first), registers(ring.data)
    channels = x.channels * strip.fold
    whole = channels - channels % simd.lanes
    for row in range(first, last):
        image, position = row // strip.height, row % strip.height
        if row == first or position == 0:
            for slot in range(ring.slots):
                held[slot] = -1
        final = min(position + last - row, strip.height) - 1
        bottom = min(
            x.height, final * rows.stride - rows.before + (rows.size - 1) * rows.dilation + 1
        )
        part = Image(pixel_at(x, image * x.height, 0), x.height, x.width, x.channels, x.pitch)
        for group in range(taps.row_groups):
            padded_row = (
                position * rows.stride // taps.phases * taps.phases + group * depth * rows.dilation
            )
            slot = padded_row // taps.phases % ring.slots
            slots[group] = ring.data + slot * ring.line * depth
            if held[slot] != padded_row:
                held[slot] = padded_row
                _stage_group(
                    simd, ring, slots[group], part, window, padded_row - rows.before, bottom
                )
        for channel in range(0, whole, simd.lanes):
            _convolve_vector(
                simd, slots, x, window, taps, strip, epilogue, row, channel, simd.lanes
            )
        if whole < channels:
            _convolve_vector(
                simd, slots, x, window, taps, strip, epilogue, row, whole, channels - whole
            )


def is_depthwise(node: Node[Conv], target: Target) -> bool:
    one_each = 1 < node.op.groups == node.input.shape[3] == node.output.shape[3]
    return one_each and node.op.rows.reach <= MAX_REGISTERS and has_constant_weights(node, target)


def choose_strip(layer: Layer[Conv], most: int) -> Strip:
    _, height, width, channels = layer.output.shape
    lanes = layer.target.lanes
    may_fold = layer.op.columns.stride == 1 and not layer.resizable
    folds = range(1, lanes // math.gcd(channels, lanes) + 1) if may_fold else [1]
    # Folded pixels share fewer loads, so folding must save a good part of the vectors.
    fold = min(
        (f for f in folds if width % f == 0),
        key=lambda f: ceil_div(f * channels, lanes) / f * (1 + (f > 1) / 8),
    )
    span = nominal_line(width) if layer.resizable else width // fold
    tile = min(range(1, min(span, most) + 1), key=lambda n: ceil_div(span, n) * (n + 2))
    return Strip(Extent(height), Extent(width // fold), fold, tile)


def pack_depthwise(operands: Operands, fold: int, lanes: int, phases: int = 1) -> np.ndarray:
    weights, depth = np.tile(operands.weights[..., 0], (fold, 1, 1)), operands.depth
    channels, rows, columns = weights.shape
    shape = (phases, ceil_div(channels, lanes), lanes, ceil_div(rows, depth), depth, columns)
    padded = np.zeros((phases, shape[1] * lanes, shape[3] * depth, columns), weights.dtype)
    for phase in range(phases):
        padded[phase, :channels, phase : phase + rows] = weights
    return padded.reshape(shape).transpose(1, 0, 3, 5, 2, 4)


@register(Conv, Place("host"), is_depthwise)
def conv_depthwise(layer: Layer[Conv]) -> Launch:
    op, lanes, x = layer.op, layer.target.lanes, image_of(layer, layer.input)
    operands = choose_operands(layer, pairs_bfloat16=False)
    depth, strip = operands.depth, choose_strip(layer, most=layer.target.registers // 4)

    row_groups = ceil_div(op.rows.size, depth)
    spare_rows = row_groups * depth - op.rows.size if op.rows.dilation == 1 else 0
    phases = largest_power_of_two(spare_rows + 1)
    phases = 1 if op.rows.stride % phases == 0 or layer.output.shape[1] == 1 else phases
    slots = (row_groups - 1) * depth * op.rows.dilation // phases + 1
    line = (op.columns.before + x.width + op.columns.after) * x.channels + lanes * depth
    line = round_up(line, lanes)
    scratch = layer.scratch(layer.element(operands.staged), slots * line * depth)

    unroll = next(n for n in (row_groups * op.columns.size, op.columns.size, 1) if n <= 16)
    weights = layer.constant(pack_depthwise(operands, strip.fold, lanes, phases))
    bias, epilogue = biased_epilogue(layer, operands, strip.fold)
    ring = Ring(
        scratch,
        slots,
        Extent(line),
        operands.offset,
        operands.fill,
        blank_row(layer),
        op.rows.size + phases - 1,
    )
    arguments = (
        layer.simd,
        x,
        window_of(op),
        ring,
        GroupedTaps(weights, bias, row_groups, phases, unroll),
        strip,
        epilogue,
    )
    return Launch(convolve_depthwise, arguments, *window_rows(layer))
