"""Float convolution with fewer multiplications: Winograd's algorithm, down the rows.

A strip of m output rows under a window of r rows takes m + r - 1 products of one row each, in place
of m * r. Transforming one axis alone keeps the transforms to whole-row vector operations, for any
channel count and any window width, and loses little precision.
"""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from runner.frontend.graph.graph import Node
from runner.frontend.graph.ops.windows import Conv, Sweep
from runner.frontend.graph.tensor import Array
from runner.kernels.arguments import Extent
from runner.kernels.conv.epilogue import (
    Epilogue,
    finish,
    per_channel,
    plan_epilogue,
    unchanged_into,
)
from runner.kernels.conv.operands import blank_row, fill_span, has_constant_weights, row_or_blank
from runner.kernels.conv.product import Filters, Product, even_band, filter_size, multiply_rows
from runner.kernels.conv.tiling import (
    L1_BYTES,
    Geometry,
    band_budget,
    best_schedule,
    ceil_div,
    pack_weights,
    schedule_layer,
)
from runner.kernels.images import Image, Window, image_of, window_of
from runner.kernels.layer import Band, Launch, Layer
from runner.kernels.registry import Place, register
from runner.kernels.simd.lanewise import multiply_add, splat
from runner.kernels.simd.loops import unrolled
from runner.kernels.simd.memory import load, load_part, load_repeated, registers, store_part
from runner.kernels.simd.types import Pointer, Simd, Vector, kernel
from runner.kernels.targets import Target

# Where the polynomials are evaluated, besides infinity. More would cost float32 its accuracy.
POINTS = (0, 1, -1, 9 / 16, -9 / 16, 7 / 4, -7 / 4)  # these err less than 1/2 and 2


class Matrix(NamedTuple):
    entries: Pointer
    rows: int
    columns: int
    nonzero: int  # a bit for each entry, so that the zeros compile to nothing


class Transform(NamedTuple):
    inward: Matrix  # input rows to points
    outward: Matrix  # points to output rows
    blank: Pointer
    staged: Pointer  # [point, strip, padded row]
    line: int
    band: int  # strips staged at a time
    sums: Epilogue  # into [point, strip, pixel, a tile's channels]
    zeros: Pointer


@kernel
def _combine(simd: Simd, matrix: Matrix, row: int, values: Pointer, total: Vector) -> Vector:
    for column in unrolled(matrix.columns):
        entry = row * matrix.columns + column
        if matrix.nonzero >> entry & 1:
            total = multiply_add(load_repeated(simd, matrix.entries + entry), values[column], total)
    return total


@kernel
def _stage_vector(
    simd: Simd, transform: Transform, rows: Pointer, start: int, destination: Pointer, count: int
) -> None:
    zero = splat(simd, 0, "float32")
    values = registers(zero)
    for row in unrolled(transform.inward.columns):
        values[row] = load_part(simd, rows[row] + start, count)
    for point in unrolled(transform.inward.rows):
        combined = _combine(simd, transform.inward, point, values, zero)
        store_part(destination + point * transform.band * transform.line, combined, count)


@kernel
def _stage_strip(
    simd: Simd, transform: Transform, x: Image, window: Window, strip: int, line: Pointer
) -> None:
    before = min(window.columns.before * x.channels, transform.line)
    length = min(x.width * x.channels, transform.line - before)
    top = strip * transform.outward.rows - window.rows.before
    rows = registers(row_or_blank(x, 0, 0, transform.blank))
    for row in unrolled(transform.inward.columns):
        rows[row] = row_or_blank(x, top + row, x.height, transform.blank)
    for point in range(transform.inward.rows):
        padded = line + point * transform.band * transform.line
        fill_span(simd, padded, before, 0)
        fill_span(simd, padded + (before + length), transform.line - before - length, 0)
    spans, span = (1, length) if x.pitch == x.channels else (length // x.channels, x.channels)
    whole = span - span % simd.lanes
    for pixel in range(spans):
        source, destination = pixel * x.pitch, line + (before + pixel * x.channels)
        for start in range(0, whole, simd.lanes):
            _stage_vector(simd, transform, rows, source + start, destination + start, simd.lanes)
        if whole < span:
            _stage_vector(simd, transform, rows, source + whole, destination + whole, span - whole)


@kernel
def _convolve_block(
    simd: Simd,
    transform: Transform,
    product: Product,
    filters: Filters,
    height: int,
    epilogue: Epilogue,
    strip: int,
    strips: int,
) -> None:
    """At most a tile's width of filters, whose weights come point by point."""
    sums, outward, width = transform.sums, transform.outward, product.width
    vectors = (filters.number + simd.lanes - 1) // simd.lanes
    for point in range(outward.columns):
        weights = filters.weights + point * vectors * simd.lanes * filter_size(
            product, transform.staged
        )
        source = transform.staged + point * transform.band * transform.line
        at_point = Filters(weights, transform.zeros, 0, vectors * simd.lanes)
        multiply_rows(simd, product, source, at_point, sums, point * transform.band, strips)
    values = registers(load(simd, filters.bias))
    for done in range(strips):
        top = (strip + done) * outward.rows
        for column in range(width):
            for vector in unrolled(vectors):
                lane = vector * simd.lanes
                for point in unrolled(outward.columns):
                    pixel = (point * transform.band + done) * width + column
                    values[point] = load(simd, sums.output + (pixel * sums.pitch + lane))
                for row in unrolled(outward.rows):
                    if top + row < height:
                        channel = filters.channel + lane
                        total = _combine(
                            simd, outward, row, values, load(simd, filters.bias + channel)
                        )
                        finish(
                            simd,
                            epilogue,
                            total,
                            (top + row) * width + column,
                            channel,
                            filters.number - lane,
                        )


@kernel
def convolve_strips(
    simd: Simd,
    x: Image,
    window: Window,
    transform: Transform,
    product: Product,
    filters: Filters,
    height: int,
    epilogue: Epilogue,
    first: int,
    last: int,
) -> None:
    block = product.tile.vectors * simd.lanes
    size = transform.inward.rows * filter_size(product, transform.staged)
    whole, rest = filters.number - filters.number % block, filters.number % block
    strip = first
    while strip < last:
        strips = even_band(last - strip, transform.band)
        for done in range(strips):
            _stage_strip(
                simd, transform, x, window, strip + done, transform.staged + done * transform.line
            )
        for channel in range(0, whole, block):
            some = Filters(filters.weights + channel * size, filters.bias, channel, block)
            _convolve_block(simd, transform, product, some, height, epilogue, strip, strips)
        if rest:
            some = Filters(filters.weights + whole * size, filters.bias, whole, rest)
            _convolve_block(simd, transform, product, some, height, epilogue, strip, strips)
        strip += strips


@cache
def _matrices(outputs: int, taps: int) -> tuple[Array, Array, Array]:
    """The transforms of input rows, of weights and of the products, by Toom and Cook's method."""
    points = np.array(POINTS[: outputs + taps - 2], float)

    def evaluation(terms: int) -> Array:
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    inward = np.linalg.inv(evaluation(outputs + taps - 1)).T
    inward[np.abs(inward) < 1e-9] = 0
    # Lagrange's denominators move to the weights, which leaves the input's factors exact in binary.
    denominators = np.array([*(np.prod([p - q for q in points if q != p]) for p in points), 1])[
        :, None
    ]
    return (
        np.round(inward * denominators, 12),
        evaluation(taps) / denominators,
        evaluation(outputs).T,
    )


def _has_pairs(node: Node[Conv], target: Target) -> bool:
    return node.input.dtype.name == node.inputs[1].dtype.name == "bfloat16" and target.has(
        "avx512bf16"
    )


def _keeps_pairs(node: Node[Conv], target: Target) -> bool:
    """Only the smallest transform, all sums and halves, is gentle enough for bfloat16."""
    return _has_pairs(node, target) and node.op.rows.size == 3 and node.input.shape[3] % 2 == 0


def _geometry(node: Node[Conv], target: Target, outputs: int) -> Geometry:
    _, height, width, filters = node.output.shape
    shape = (1, ceil_div(height, outputs), width, filters)
    return Geometry(
        replace(node.op, rows=Sweep()), node.input.shape[3], shape, 1 + _keeps_pairs(node, target)
    )


def _cycles(node: Node[Conv], target: Target, outputs: int) -> float:
    geometry, points = _geometry(node, target, outputs), outputs + node.op.rows.size - 1
    rows = node.input.size / node.input.shape[1] + node.output.size / node.output.shape[1]
    transforms = geometry.output[1] * rows / target.lanes * points / 2
    # Weights that overflow the first-level cache come in at about 32 bytes a cycle.
    weights = 4 // geometry.depth * node.inputs[1].size / node.op.rows.size
    fetching = weights / 32 if points * weights > L1_BYTES else 0
    return points * (best_schedule(geometry, target).cycles + transforms + fetching)


def _strip_height(node: Node[Conv], target: Target) -> int:
    if _keeps_pairs(node, target):
        return 2
    if target.resizable:
        return max(2, 7 - node.op.rows.size)
    heights = range(2, len(POINTS) + 3 - node.op.rows.size)
    return min(heights, key=lambda outputs: _cycles(node, target, outputs))


def _saves_time(node: Node[Conv], target: Target) -> bool:
    op, x = node.op, node.input
    plain_rows = op.rows.stride == op.rows.dilation == op.groups == x.shape[0] == 1
    if not (
        plain_rows
        and 3 <= op.rows.size <= len(POINTS)
        and x.is_float
        and has_constant_weights(node, target)
    ):
        return False
    depth = 1 + _has_pairs(node, target)
    direct = best_schedule(Geometry(op, x.shape[3], node.output.shape, depth), target).cycles
    return _cycles(node, target, _strip_height(node, target)) < 0.95 * direct


def _matrix(layer: Layer[Conv], entries: Array) -> Matrix:
    bits = np.packbits(np.pad(entries.ravel() != 0, (0, 64 - entries.size)), bitorder="little")
    rows, columns = entries.shape
    return Matrix(layer.constant(entries, np.float32), rows, columns, int(bits.view("<i8")[0]))


@register(Conv, Place("host", layout="pitched"), _saves_time, cost=lambda node, target: -1)
def conv_winograd(layer: Layer[Conv]) -> Launch:
    op, lanes, (x, weights, bias), y = layer.op, layer.target.lanes, layer.inputs[:3], layer.output
    outputs = _strip_height(layer.node, layer.target)
    inward, weighting, outward = _matrices(outputs, op.rows.size)
    schedule = schedule_layer(layer, _geometry(layer.node, layer.target, outputs))
    points, strips = len(inward), schedule.geometry.output[1]

    staged = weights.dtype if schedule.geometry.depth == 2 else np.dtype(np.float32)
    at_points = np.einsum(
        "pr,orwc->powc", weighting, weights.values.astype(np.float64), optimize=True
    )
    by_point = np.concatenate(
        [pack_weights(w[:, None].astype(staged), schedule, lanes) for w in at_points]
    )
    block = schedule.tile.vectors * lanes
    block_size = block * schedule.runs * schedule.groups * schedule.geometry.depth
    blocks = np.split(by_point, range(block_size, by_point.shape[1], block_size), axis=1)
    packed = layer.constant(np.concatenate([part.ravel() for part in blocks]))

    line = schedule.padded_width * x.shape[3]
    fitting = band_budget(by_point.nbytes) // (staged.itemsize * points * line)
    band = min(strips, max(fitting, 2 * schedule.grain - 1))
    transform = Transform(
        _matrix(layer, inward),
        _matrix(layer, outward),
        blank_row(layer),
        layer.scratch(staged.name, points * band * line),
        Extent(line),
        Extent(band),
        unchanged_into(layer.scratch("float32", points * band * schedule.width * block), block),
        layer.constant(np.zeros(block, np.float32)),
    )
    arguments = (
        layer.simd,
        image_of(layer, x),
        window_of(op),
        transform,
        schedule.product(x.shape[3], line),
        Filters(
            packed, per_channel(layer, bias.values, np.float32, schedule.fold), 0, schedule.filters
        ),
        Extent(y.shape[1]),
        plan_epilogue(layer, schedule.fold),
    )
    bands = {tensor: Band(y.shape[1], outputs, 0, outputs) for tensor in (y, *layer.inputs[3:])}
    bands[x] = Band(x.shape[1], outputs, op.rows.before, points)
    if x in layer.inputs[3:]:
        del bands[x]
    return Launch(convolve_strips, arguments, strips, bands, schedule.grain)
