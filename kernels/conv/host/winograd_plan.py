"""Decides where Winograd's algorithm pays, and works out its transforms and weights."""

from dataclasses import replace
from functools import cache

import numpy as np

from runner.frontend.graph.graph import Node
from runner.frontend.graph.ops.windows import Conv, Sweep
from runner.frontend.graph.tensor import Array
from runner.frontend.integers import ceil_div
from runner.kernels.arguments import Address, Extent
from runner.kernels.conv.epilogue import (
    per_channel,
    plan_epilogue,
    unchanged_into,
)
from runner.kernels.conv.host.guards import guard_folding, guard_winograd, has_even_weights
from runner.kernels.conv.host.product import (
    Bands,
    Filters,
)
from runner.kernels.conv.host.tiling import (
    L1_BYTES,
    Geometry,
    Schedule,
    band_budget,
    best_schedule,
    pack_weights,
    schedule_layer,
)
from runner.kernels.conv.host.winograd import Matrix, Transform, convolve_strips
from runner.kernels.conv.operands import blank_row, has_bfloat16_dot, has_constant_weights
from runner.kernels.images import by_images, image_of, window_of
from runner.kernels.layer import Band, Launch, Layer
from runner.kernels.registry import Place, register
from runner.kernels.targets.target import Target

# Where the polynomials are evaluated, besides infinity. More would cost float32 its accuracy.
POINTS = (0, 1, -1, 9 / 16, -9 / 16, 7 / 4, -7 / 4)  # these err less than 1/2 and 2
# Each further row of a strip adds a row of taps to the weights. Past this, strips stay short.
MAX_ADDED_BYTES = 2 * 2**20


@cache
def _matrices(outputs: int, taps: int) -> tuple[Array, Array, Array]:
    """The transforms of input rows, of weights and of the products, by Toom and Cook's method."""
    points = np.array(POINTS[: outputs + taps - 2], float)

    def evaluation(terms: int) -> Array:
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    inward = np.linalg.inv(evaluation(outputs + taps - 1)).T
    # Lagrange's denominators move to the weights, which leaves the input's factors exact in binary.
    products = [np.prod([p - q for q in points if q != p]) for p in points]
    denominators = np.array([*products, 1])[:, None]
    inward = np.round(inward * denominators, 12)
    return inward, evaluation(taps) / denominators, evaluation(outputs).T


def _geometry(node: Node[Conv], outputs: int) -> Geometry:
    _, height, width, filters = node.output.shape
    shape = (1, ceil_div(height, outputs), width, filters)
    return Geometry(replace(node.op, rows=Sweep()), node.input.shape[3], shape)


def _cycles(node: Node[Conv], target: Target, outputs: int) -> float:
    geometry, points = _geometry(node, outputs), outputs + node.op.rows.size - 1
    rows = sum(x.shape[2] * x.shape[3] for x in (node.input, node.output))
    transforms = geometry.output[1] * rows / target.lanes * points / 2
    # Weights that overflow the first-level cache come in at about 32 bytes a cycle.
    weights = 4 * node.inputs[1].size / node.op.rows.size
    fetching = weights / 32 if points * weights > L1_BYTES else 0
    _, height, width, channels = node.input.shape
    guard = height * width * (ceil_div(channels, target.lanes) + 3)
    return points * (best_schedule(geometry, target).cycles + transforms + fetching) + guard


def _strip_height(node: Node[Conv], target: Target) -> int:
    taps = node.op.rows.size
    affordable = 1 + MAX_ADDED_BYTES * taps // (4 * node.inputs[1].size)
    if target.resizable:
        return max(2, min(affordable, 7 - taps))
    heights = range(2, max(2, min(affordable, len(POINTS) + 2 - taps)) + 1)
    return min(heights, key=lambda outputs: _cycles(node, target, outputs))


def _saves_time(node: Node[Conv], target: Target) -> bool:
    op, x, has_pairs = node.op, node.input, has_bfloat16_dot(node, target)
    if target.resizable:  # the choice must hold for every size
        return x.shape[3] >= 24 and not has_pairs
    one_image = Geometry(op, x.shape[3], (1, *node.output.shape[1:]), 1 + has_pairs)
    direct = best_schedule(one_image, target).cycles
    # Even the shortest strip adds a row of taps, and much memory is spent only for a large gain.
    is_dear = 4 * node.inputs[1].size > MAX_ADDED_BYTES * op.rows.size
    return _cycles(node, target, _strip_height(node, target)) < (0.8 if is_dear else 0.95) * direct


def _suits(node: Node[Conv], target: Target) -> bool:
    op = node.op
    return (
        op.rows.stride == op.rows.dilation == op.groups == 1
        and 3 <= op.rows.size <= len(POINTS)
        and max(op.rows.before, op.rows.after) < op.rows.size  # every window holds an input row
        and node.input.is_float
        and has_constant_weights(node, target)
        and _saves_time(node, target)
        and has_even_weights(node.inputs[1].values)
    )


def _matrix(layer: Layer[Conv], entries: Array) -> Matrix:
    bits = np.packbits(np.pad(entries.ravel() != 0, (0, 64 - entries.size)), bitorder="little")
    rows, columns = entries.shape
    return Matrix(layer.constant(entries, np.float32), rows, columns, int(bits.view("<i8")[0]))


def _pack(weights: Array, weighting: Array, schedule: Schedule, lanes: int) -> Array:
    """The transformed weights, by block of filters and then by point."""
    wide = weights.astype(np.float64)
    at_points = np.einsum("pr,orwc->powc", weighting, wide, optimize=True).astype(np.float32)
    by_point = np.concatenate([pack_weights(w[:, None], schedule, lanes) for w in at_points])
    size = schedule.tile.vectors * lanes * schedule.runs * schedule.groups
    blocks = np.split(by_point, range(size, by_point.shape[1], size), axis=1)
    return np.concatenate([block.ravel() for block in blocks])


@register(Conv, Place("host", layout="pitched"), _suits, cost=lambda node, target: -1)
def conv_winograd(layer: Layer[Conv]) -> list[Launch]:
    op, lanes, (x, weights, bias), y = layer.op, layer.target.lanes, layer.inputs[:3], layer.output
    outputs = _strip_height(layer.node, layer.target)
    inward, weighting, outward = _matrices(outputs, op.rows.size)
    schedule = schedule_layer(layer, _geometry(layer.node, outputs))
    points, strips = len(inward), schedule.geometry.output[1]

    def pack() -> tuple[Address, int]:
        packed = _pack(weights.values, weighting, schedule, lanes)
        return layer.constant(packed), packed.nbytes

    packed, packed_bytes = layer.once((weights, "winograd", outputs, schedule.layout), pack)
    block = schedule.tile.vectors * lanes

    line = schedule.padded_width * x.shape[3]
    fitting = band_budget(packed_bytes) // (4 * points * line)
    band = min(strips, max(fitting, 2 * schedule.grain - 1))
    transform = Transform(
        _matrix(layer, inward),
        _matrix(layer, outward),
        blank_row(layer),
        layer.scratch("float32", points * band * line),
        Extent(line),
        Extent(band),
        unchanged_into(layer.scratch("float32", points * band * schedule.width * block), block),
        layer.constant(np.zeros(block, np.float32)),
    )
    biases = per_channel(layer, bias.values, np.float32, schedule.fold)
    arguments = (
        layer.simd,
        image_of(layer, x),
        window_of(op),
        transform,
        schedule.product(x.shape[3], line),
        Filters(packed, biases, 0, schedule.filters),
        Bands(*map(Extent, (strips, band, schedule.tiled_rows, strips if y.shape[0] > 1 else 1))),
        Extent(y.shape[1]),
        plan_epilogue(layer, schedule.fold),
    )
    if y.shape[0] > 1:
        launch, unit = by_images(layer, convolve_strips, arguments), strips
    else:
        bands = {each: Band(y.shape[1], outputs, 0, outputs) for each in (y, *layer.inputs[3:])}
        bands[x] = Band(x.shape[1], outputs, op.rows.before, points)
        if x in layer.inputs[3:]:
            del bands[x]
        launch, unit = Launch(convolve_strips, arguments, strips, bands, schedule.grain), 1
    launches = [launch, guard_winograd(layer, launch, outputs, unit)]
    if schedule.fold > 1:
        launches.append(guard_folding(layer, launch, y.shape[1] if y.shape[0] > 1 else outputs))
    return launches
