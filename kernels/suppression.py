"""Non-maximum suppression. Few boxes are looked at, so they are not sorted: the best one left is
found through the peak of each block of scores, and then held against those that its class has
chosen so far, a vector of them at a time."""

import math
from typing import NamedTuple

import numpy as np

from runner.frontend.graph.ops.suppression import SuppressOverlaps
from runner.frontend.graph.tensor import compute_dtype
from runner.frontend.integers import ceil_div
from runner.kernels.arguments import Lanes
from runner.kernels.layer import Launch, Layer
from runner.kernels.reduce import Fold, fold_line, fold_of
from runner.kernels.registry import register
from runner.kernels.simd.lanewise import (
    any_lane,
    cast,
    first_lane,
    lane_numbers,
    maximum,
    minimum,
    select,
    splat,
)
from runner.kernels.simd.memory import load, load_part, load_repeated, store, store_part
from runner.kernels.simd.types import Pointer, Simd, Vector, kernel

_OUT = -math.inf  # the score of a box that can no longer be chosen


class Suppression(NamedTuple):
    boxes: Pointer
    scores: Pointer
    remaining: Pointer  # scratch, shaped as the scores
    peaks: Pointer  # scratch
    block: int
    chosen: Pointer
    edges: Pointer  # scratch [4, places]: those of the chosen boxes, grouped by class
    class_starts: Pointer  # scratch [classes + 1]: where each class's group starts in `edges`
    box_count: int
    classes: int
    places: int
    count_per_class: int
    least_score: np.float32
    most_overlap: np.float32


Box = tuple[Vector, Vector, Vector, Vector]  # top, left, bottom, right


@kernel
def _shared_area(a: Box, b: Box) -> Vector:
    height = minimum(a[2], b[2]) - maximum(a[0], b[0])
    width = minimum(a[3], b[3]) - maximum(a[1], b[1])
    return maximum(height, 0) * maximum(width, 0)


@kernel
def _overlap(a: Box, b: Box) -> Vector:
    shared = _shared_area(a, b)
    return shared / (_shared_area(a, a) + _shared_area(b, b) - shared)


@kernel
def _first_largest(simd: Simd, largest: Fold, values: Pointer, count: int) -> int:
    best, position = first_lane(fold_line(simd, largest, values, count)), 0
    while values[position] != best:
        position += 1
    return position


@kernel
def _update_peak(simd: Simd, largest: Fold, suppression: Suppression, block: int) -> None:
    start = block * suppression.block
    length = min(suppression.block, suppression.classes * suppression.box_count - start)
    suppression.peaks[block] = first_lane(
        fold_line(simd, largest, suppression.remaining + start, length)
    )


@kernel
def _has_a_place(simd: Simd, suppression: Suppression, box: Pointer, label: int) -> bool:
    start, stop = suppression.class_starts[label], suppression.class_starts[label + 1]
    if stop - start >= suppression.count_per_class:
        return False
    candidate = (
        load_repeated(simd, box),
        load_repeated(simd, box + 1),
        load_repeated(simd, box + 2),
        load_repeated(simd, box + 3),
    )
    for place in range(start, stop, simd.lanes):
        edges, pitch, count = suppression.edges + place, suppression.places, stop - place
        rivals = (
            load_part(simd, edges, count),
            load_part(simd, edges + pitch, count),
            load_part(simd, edges + 2 * pitch, count),
            load_part(simd, edges + 3 * pitch, count),
        )
        overlaps = select(lane_numbers(simd) < count, _overlap(rivals, candidate), -math.inf)
        if any_lane(overlaps > suppression.most_overlap):
            return False
    return True


@kernel
def _add_to_class(one: Simd, suppression: Suppression, box: Pointer, label: int) -> None:
    """Each later class makes room by moving its first box to its end: order does not matter."""
    starts = suppression.class_starts
    for later in range(suppression.classes - 1, label, -1):
        if starts[later] < starts[later + 1]:
            for edge in range(4):
                row = suppression.edges + edge * suppression.places
                row[starts[later + 1]] = row[starts[later]]
        starts[later + 1] += 1
    for edge in range(4):
        row = suppression.edges + edge * suppression.places
        store(row + starts[label + 1], load(one, box + edge))
    starts[label + 1] += 1


@kernel
def choose_boxes(
    simd: Simd, one: Simd, largest: Fold, suppression: Suppression, first: int, last: int
) -> None:
    remaining, size = suppression.remaining, suppression.classes * suppression.box_count
    for start in range(0, size, simd.lanes):
        score = cast(load_part(simd, suppression.scores + start, size - start), remaining)
        store_part(
            remaining + start, select(score >= suppression.least_score, score, _OUT), size - start
        )
    blocks = (size + suppression.block - 1) // suppression.block
    for block in range(blocks):
        _update_peak(simd, largest, suppression, block)
    for place in range(suppression.places):
        suppression.chosen[place] = -1
    for label in range(suppression.classes + 1):
        suppression.class_starts[label] = 0
    filled = 0
    while filled < suppression.places:
        block = _first_largest(simd, largest, suppression.peaks, blocks)
        if first_lane(load(one, suppression.peaks + block) == _OUT):
            break
        start = block * suppression.block
        candidate = start + _first_largest(
            simd, largest, remaining + start, min(suppression.block, size - start)
        )
        store(remaining + candidate, splat(one, _OUT, remaining))
        _update_peak(simd, largest, suppression, block)
        label = candidate // suppression.box_count
        box = suppression.boxes + 4 * (candidate % suppression.box_count)
        if _has_a_place(simd, suppression, box, label):
            _add_to_class(one, suppression, box, label)
            suppression.chosen[filled] = candidate
            filled += 1


@register(SuppressOverlaps)
def suppress_overlaps(layer: Layer[SuppressOverlaps]) -> Launch:
    (boxes, scores), op = layer.inputs, layer.op
    classes, box_count = scores.shape
    block = math.isqrt(scores.size)
    suppression = Suppression(
        layer.address(boxes),
        layer.address(scores),
        layer.scratch("float32", scores.size),
        layer.scratch("float32", ceil_div(scores.size, block)),
        block,
        layer.address(layer.output),
        layer.scratch(compute_dtype(boxes.dtype).name, 4 * op.count),
        layer.scratch("int32", classes + 1),
        box_count,
        classes,
        op.count,
        op.count_per_class,
        np.float32(op.least_score),
        np.float32(op.most_overlap),
    )
    largest = fold_of("max", np.dtype(np.float32))
    return Launch(choose_boxes, (layer.simd, Lanes(1), largest, suppression))
