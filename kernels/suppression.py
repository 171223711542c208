"""Non-maximum suppression. Few boxes are kept, so a scan for each is cheaper than a sort."""

import math
from typing import NamedTuple

import numpy as np

from runner.frontend.graph.ops.suppression import SuppressOverlaps
from runner.kernels.arguments import Lanes
from runner.kernels.layer import Launch, Layer
from runner.kernels.reduce import Fold, fold_line, fold_of
from runner.kernels.registry import register
from runner.kernels.simd.lanewise import cast, first_lane, maximum, minimum, select, splat
from runner.kernels.simd.memory import load, load_part, store, store_part
from runner.kernels.simd.types import Pointer, Simd, Vector, kernel

_OUT = -math.inf  # the score of a box that can no longer be chosen


class Contest(NamedTuple):
    boxes: Pointer
    scores: Pointer
    remaining: Pointer  # scratch, shaped as the scores
    chosen: Pointer
    box_count: int
    classes: int
    places: int
    count_per_class: int
    least_score: np.float32
    most_overlap: np.float32


@kernel
def _shared_span(one: Simd, a: Pointer, b: Pointer) -> Vector:
    """How far two boxes overlap, along the axis whose low edges the pointers are at."""
    span = minimum(load(one, a + 2), load(one, b + 2)) - maximum(load(one, a), load(one, b))
    return maximum(span, 0)


@kernel
def _shared_area(one: Simd, a: Pointer, b: Pointer) -> Vector:
    return _shared_span(one, a, b) * _shared_span(one, a + 1, b + 1)


@kernel
def _overlap(one: Simd, a: Pointer, b: Pointer) -> Vector:
    shared = _shared_area(one, a, b)
    return shared / (_shared_area(one, a, a) + _shared_area(one, b, b) - shared)


@kernel
def choose_boxes(
    simd: Simd, one: Simd, largest: Fold, contest: Contest, first: int, last: int
) -> None:
    boxes, scores, remaining, chosen, box_count, classes, places = contest[:7]
    size = classes * box_count
    for start in range(0, size, simd.lanes):
        score = cast(load_part(simd, scores + start, size - start), remaining)
        store_part(
            remaining + start, select(score >= contest.least_score, score, _OUT), size - start
        )
    for place in range(places):
        chosen[place] = -1
    for place in range(places):
        best = first_lane(fold_line(simd, largest, remaining, size))
        if first_lane(splat(one, best, remaining) == _OUT):
            break
        winner = 0
        while remaining[winner] != best:
            winner += 1
        chosen[place] = winner
        class_start, taken = winner - winner % box_count, 0
        for earlier in range(place + 1):
            taken += class_start <= chosen[earlier] < class_start + box_count
        box = boxes + 4 * (winner - class_start)
        for index in range(class_start, class_start + box_count):
            if first_lane(load(one, remaining + index) == _OUT):
                continue
            overlap = _overlap(one, box, boxes + 4 * (index - class_start))
            is_covered = first_lane(overlap > contest.most_overlap)
            if is_covered or index == winner or taken == contest.count_per_class:
                store(remaining + index, splat(one, _OUT, remaining))


@register(SuppressOverlaps)
def suppress_overlaps(layer: Layer[SuppressOverlaps]) -> Launch:
    (boxes, scores), op = layer.inputs, layer.op
    classes, box_count = scores.shape
    contest = Contest(
        layer.address(boxes),
        layer.address(scores),
        layer.scratch("float32", scores.size),
        layer.address(layer.output),
        box_count,
        classes,
        op.count,
        op.count_per_class,
        np.float32(op.least_score),
        np.float32(op.most_overlap),
    )
    largest = fold_of("max", np.dtype(np.float32))
    return Launch(choose_boxes, (layer.simd, Lanes(1), largest, contest))
