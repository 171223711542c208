"""Non-maximum suppression. Few boxes are looked at, so they are not sorted: the best one left is
found through the peak of each block of scores, and then held against those chosen so far."""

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
    peaks: Pointer  # scratch
    block: int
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
def _first_largest(simd: Simd, largest: Fold, values: Pointer, count: int) -> int:
    best, position = first_lane(fold_line(simd, largest, values, count)), 0
    while values[position] != best:
        position += 1
    return position


@kernel
def _update_peak(simd: Simd, largest: Fold, contest: Contest, block: int) -> None:
    start = block * contest.block
    length = min(contest.block, contest.classes * contest.box_count - start)
    contest.peaks[block] = first_lane(fold_line(simd, largest, contest.remaining + start, length))


@kernel
def _has_a_place(one: Simd, contest: Contest, candidate: int, filled: int) -> bool:
    class_start, taken = candidate - candidate % contest.box_count, 0
    box = contest.boxes + 4 * (candidate - class_start)
    for place in range(filled):
        rival = contest.chosen[place] - class_start
        if rival >= 0 and rival < contest.box_count:
            taken += 1
            if first_lane(_overlap(one, contest.boxes + 4 * rival, box) > contest.most_overlap):
                return False
    return taken < contest.count_per_class


@kernel
def choose_boxes(
    simd: Simd, one: Simd, largest: Fold, contest: Contest, first: int, last: int
) -> None:
    remaining, size = contest.remaining, contest.classes * contest.box_count
    for start in range(0, size, simd.lanes):
        score = cast(load_part(simd, contest.scores + start, size - start), remaining)
        store_part(
            remaining + start, select(score >= contest.least_score, score, _OUT), size - start
        )
    blocks = (size + contest.block - 1) // contest.block
    for block in range(blocks):
        _update_peak(simd, largest, contest, block)
    for place in range(contest.places):
        contest.chosen[place] = -1
    filled = 0
    while filled < contest.places:
        block = _first_largest(simd, largest, contest.peaks, blocks)
        if first_lane(load(one, contest.peaks + block) == _OUT):
            break
        start = block * contest.block
        candidate = start + _first_largest(
            simd, largest, remaining + start, min(contest.block, size - start)
        )
        store(remaining + candidate, splat(one, _OUT, remaining))
        _update_peak(simd, largest, contest, block)
        if _has_a_place(one, contest, candidate, filled):
            contest.chosen[filled] = candidate
            filled += 1


@register(SuppressOverlaps)
def suppress_overlaps(layer: Layer[SuppressOverlaps]) -> Launch:
    (boxes, scores), op = layer.inputs, layer.op
    classes, box_count = scores.shape
    block = math.isqrt(scores.size)
    contest = Contest(
        layer.address(boxes),
        layer.address(scores),
        layer.scratch("float32", scores.size),
        layer.scratch("float32", -(-scores.size // block)),
        block,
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
