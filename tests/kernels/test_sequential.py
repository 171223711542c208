"""Running sums, ranking and scattering against NumPy, on each instruction set."""

import numpy as np
import pytest

from runner.frontend.compose import indexing
from tests.support.graphs import HOST_TARGETS, build_graph, run_graph

pytestmark = pytest.mark.parametrize("target", HOST_TARGETS, ids=lambda target: target.name)


def whole_numbers(*shape):
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(np.float32)


def widths(target):
    return sorted({1, max(1, target.lanes - 1), target.lanes, 2 * target.lanes + 1})


def run(make, target, **feeds):
    return run_graph(build_graph(make, feeds), feeds, target)


def test_running_sum(target):
    feeds = {f"x{width}": whole_numbers(2, 5, width) for width in widths(target)}
    sums = run(
        lambda build, *xs: [indexing.cumulative_sum(build, x, 1) for x in xs], target, **feeds
    )
    for y, x in zip(sums, feeds.values(), strict=True):
        np.testing.assert_array_equal(y, x.cumsum(1))


@pytest.mark.parametrize("largest", [False, True])
def test_top_k_keeps_ties_in_order_and_ranks_nan_highest(target, largest):
    x, counts = whole_numbers(3, 40), (1, 7, 40)
    x[1, [3, 20]] = np.nan
    keys = np.nan_to_num(x, nan=100)
    order = np.argsort(-keys if largest else keys, kind="stable")

    def make(build, x):
        return [indexing.top_k(build, x, count, largest=largest)[1] for count in counts]

    for count, indices in zip(counts, run(make, target, x=x), strict=True):
        np.testing.assert_array_equal(indices, order[:, :count])


def test_scatter_adds_every_update_to_a_repeated_row(target):
    rows = np.array([[4], [0], [-1], [2]])

    def make(build, x, rows, updates):
        return indexing.scatter_nd(build, "sum", x, rows, updates)

    for width in widths(target):
        x, updates = whole_numbers(5, width), whole_numbers(4, width)
        (y,) = run(make, target, x=x, rows=rows, updates=updates)
        np.add.at(x, rows.ravel(), updates)
        np.testing.assert_array_equal(y, x)
