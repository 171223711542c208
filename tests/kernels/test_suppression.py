"""Non-maximum suppression against its definition in NumPy."""

import numpy as np
import pytest

from runner.frontend.graph.ops.suppression import SuppressOverlaps
from tests.support.firmware import emulate_graph, on
from tests.support.graphs import HOST_TARGETS, build_graph, run_graph

BOXES, CLASSES = 70, 5
OPS = [
    SuppressOverlaps(BOXES * CLASSES, BOXES, 0.1, 0.3),  # with no limit
    SuppressOverlaps(60, 19, 0.1, 0.3),
    SuppressOverlaps(20, 3, 0.1, 0),
    SuppressOverlaps(9, 9, 0.1, -1),  # any two boxes overlap too much
]


def area(box):
    return np.maximum(box[2:] - box[:2], 0).prod()


def overlap(a, b):
    shared = area(np.r_[np.maximum(a[:2], b[:2]), np.minimum(a[2:], b[2:])])
    return shared / (area(a) + area(b) - shared)


def choose(op, boxes, scores):
    chosen, by_class = [], [[] for _ in scores]
    for index in np.argsort(-scores.ravel(), kind="stable"):
        rivals, box = by_class[index // BOXES], boxes[index % BOXES]
        is_apart = all(overlap(rival, box) <= np.float32(op.most_overlap) for rival in rivals)
        if scores.flat[index] >= op.least_score and len(rivals) < op.count_per_class and is_apart:
            rivals.append(box)
            chosen.append(index)
    return (chosen + [-1] * op.count)[: op.count]


def check(run, target):
    rng = np.random.default_rng(0)
    corners, sizes = rng.uniform(0.05, 0.4, (2, BOXES, 2)).astype(np.float32)
    scores = rng.integers(0, 16, (CLASSES, BOXES)).astype(np.float32) / 16  # with many ties
    scores[2] = 0  # a class that stays empty, between others
    feeds = {"boxes": np.hstack([2 * corners, 2 * corners + sizes]), "scores": scores}
    graph = build_graph(lambda build, *xs: [build.add(op, *xs) for op in OPS], feeds)
    for op, chosen in zip(OPS, run(graph, feeds, target), strict=True):
        np.testing.assert_array_equal(chosen, choose(op, **feeds))


@pytest.mark.parametrize("target", HOST_TARGETS, ids=lambda target: target.name)
def test_on_the_host(target):
    check(run_graph, target)


@pytest.mark.parametrize("device", [on("cortex-m4"), on("cortex-m55")])
def test_on_a_device(device):
    check(emulate_graph, device)
