"""Pools, reductions, softmax, matrix products and gathers, against NumPy."""

import numpy as np
import pytest

import runner
from runner.frontend.compose import linear, reductions, shapes
from runner.frontend.graph.ops.axes import ArgReduce, Interpolate
from runner.frontend.graph.ops.windows import Pool, Sweep
from runner.frontend.graph.tensor import constant
from tests.support.graphs import HOST_TARGETS, build_graph, run_graph


@pytest.fixture(
    params=[
        pytest.param(
            (target, extent),
            id=f"{target.name}-{extent}",
            marks=[] if target is HOST_TARGETS[0] and extent in (3, 70) else pytest.mark.slow,
        )
        for target in HOST_TARGETS
        for extent in (1, 3, 4, 16, 17, 64, 70)
    ]
)
def case(request):
    target, extent = request.param

    def run(make, **feeds):
        return run_graph(build_graph(make, feeds), feeds, target)

    return (
        run,
        extent,
        lambda *shape: np.random.default_rng(shape).normal(size=shape).astype(np.float32),
    )


def test_pools(case):
    run, channels, normal = case
    x, sweep = normal(2, 5, 6, channels), Sweep(3, 2, 1, 1, 1)
    largest, mean = run(
        lambda build, x: [build.add(Pool(kind, sweep, sweep), x) for kind in ("max", "average")],
        x=x,
    )
    padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)), constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))[:, ::2, ::2]
    np.testing.assert_array_equal(largest, np.nanmax(windows, (4, 5)))
    np.testing.assert_allclose(mean, np.nanmean(windows, (4, 5)), atol=1e-6)


def test_reductions(case):
    run, extent, normal = case
    x = normal(2, 5, extent)
    wanted = [(kind, axis) for kind in ("mean", "min") for axis in (1, 2)]
    results = run(
        lambda build, x: [reductions.reduce(build, kind, x, [axis]) for kind, axis in wanted], x=x
    )
    for (kind, axis), y in zip(wanted, results, strict=True):
        np.testing.assert_allclose(y, getattr(x, kind)(axis, keepdims=True), atol=1e-6)
    (y,) = run(lambda build, x: build.add(ArgReduce("max", 2), x), x=x)
    np.testing.assert_array_equal(y, x.argmax(2, keepdims=True))


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_the_place_of_an_extreme_among_ties(case, dtype):
    run, extent, normal = case
    x = normal(2, extent, extent).round().astype(dtype)
    ops = [ArgReduce("max", 1), ArgReduce("min", 2), ArgReduce("max", 2, last_on_ties=True)]
    expected = [x.argmax(1), x.argmin(2), extent - 1 - x[..., ::-1].argmax(2)]
    results = run(lambda build, x: [build.add(op, x, dtype=np.int64) for op in ops], x=x)
    for y, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(y.reshape(wanted.shape), wanted)


def test_only_a_leading_nan_is_an_extreme(case):
    """As in TFLite and ONNX Runtime, where nothing compares better than it."""
    run, extent, normal = case
    x = normal(3, extent)
    x[0, 0] = x[1, extent // 2] = np.nan
    x[2] = -np.inf
    (y,) = run(lambda build, x: build.add(ArgReduce("max", 1), x), x=x)
    assert y.ravel().tolist() == [0, np.nanargmax(x[1]) if extent > 1 else 0, 0]


def test_softmax(case):
    run, extent, normal = case
    x = normal(3, extent) + 1000
    plain, logarithm = run(
        lambda build, x: [reductions.softmax(build, x, -1, log) for log in (False, True)], x=x
    )
    powers = np.exp(x.astype(np.float64) - 1000)
    expected = powers / powers.sum(1, keepdims=True)
    np.testing.assert_allclose(plain, expected, rtol=2e-6)
    np.testing.assert_allclose(logarithm, np.log(expected), atol=2e-6)


def test_matmul(case):
    run, extent, normal = case
    a, b = normal(2, 11, 5), normal(1, 5, extent)
    np.testing.assert_allclose(run(linear.matmul, a=a, b=b)[0], a @ b, atol=1e-5)


def test_gathers(case):
    run, extent, normal = case
    x, indices = normal(2, 4, extent), np.array([[3, -4], [0, -1]])
    picks, weights = np.array([[0, 1], [3, 3], [2, 0]], np.int32), normal(3, 2)

    def make(build, x, indices):
        yield shapes.gather(build, x, indices, 1)
        yield shapes.gather(build, x, constant([0, -1] * 10), 2)
        yield build.add(Interpolate(1), x, constant(picks), constant(weights))

    runs, elements, blended = run(make, x=x, indices=indices)
    np.testing.assert_array_equal(runs, x[:, indices])
    np.testing.assert_array_equal(elements, x[..., [0, -1] * 10])
    np.testing.assert_allclose(blended, np.einsum("bptc,pt->bpc", x[:, picks], weights), atol=1e-6)


@pytest.mark.parametrize("index", [4, -5, 2**40])
def test_an_index_out_of_range_fails_the_run(index):
    feeds = {"x": np.zeros((4, 3), np.float32), "indices": np.array([0, index])}
    graph = build_graph(lambda build, x, indices: shapes.gather(build, x, indices, 0), feeds)
    with pytest.raises(runner.InputError, match="outside an axis of extent 4"):
        run_graph(graph, feeds)
