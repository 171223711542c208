"""Layer norm and RMS norm as exporters spell them, which the host runs as one layer."""

import numpy as np
import pytest

import runner
from runner.frontend.graph.ops.transformers import Standardize
from tests.support.graphs import HOST_TARGETS, build_graph, run_graph
from tests.support.onnx_models import make_model, normal, run_onnxruntime

slow = pytest.mark.slow
CENTRED = "mean = ReduceMean (x, last)  centred = Sub (x, mean)"
DEVIATION = "power = ReduceMean (squares, last)  total = Add (power, tiny)  root = Sqrt (total)"
AFFINE = "scaled = Mul (normed, gain)  y = Add (scaled, bias)"
SPELLINGS = {
    "one op": ("y = LayerNormalization (x, gain, bias)", True),
    "power": (
        f"{CENTRED} squares = Pow (centred, two) {DEVIATION} normed = Div (centred, root) {AFFINE}",
        True,
    ),
    "rms": (
        f"squares = Mul (x, x) {DEVIATION} by = Reciprocal (root) normed = Mul (by, x) {AFFINE}",
        True,
    ),
    "not centred above the line": (
        f"{CENTRED} squares = Pow (centred, two) {DEVIATION} normed = Div (x, root) {AFFINE}",
        False,
    ),
    "means of columns": (
        "mean = ReduceMean (x, rows)  centred = Sub (x, mean)  squares = Mul (centred, centred)"
        f" power = ReduceMean (squares, rows)  total = Add (power, tiny)  root = Sqrt (total)"
        f" normed = Div (centred, root) {AFFINE}",
        False,
    ),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings(name, tmp_path):
    (nodes, is_fused), feeds = SPELLINGS[name], {"x": 3 + normal(2, 21, 21)}
    constants = {"last": [-1], "rows": [1], "two": np.float32(2), "tiny": np.float32(1e-3)}
    graph = make_model(nodes, feeds, constants | {"gain": normal(21), "bias": normal(21, seed=1)})
    (path := tmp_path / "model.onnx").write_bytes(graph.SerializeToString())
    model, (expected,) = runner.load(path), run_onnxruntime(graph, feeds)
    np.testing.assert_allclose(model.run(feeds)["y"], expected, rtol=2e-5, atol=2e-5)
    kernels = {layer.kernel for layer in model.profile(feeds, 1).layers}
    assert ("standardize" in kernels) == is_fused


def standardized(x, centres, target=HOST_TARGETS[0]):
    graph = build_graph(lambda build, x: build.add(Standardize(1e-5, centres), x), {"x": x})
    return run_graph(graph, {"x": x}, target)[0]


def reference(x, centres):
    centred = x.astype(np.float64) - centres * x.mean(-1, np.float64, keepdims=True)
    return centred / np.sqrt((centred**2).mean(-1, keepdims=True) + 1e-5)


@pytest.mark.parametrize("target", HOST_TARGETS, ids=lambda target: target.name)
@pytest.mark.parametrize("length", [37, *(pytest.param(n, marks=slow) for n in (2, 16, 32, 385))])
@pytest.mark.parametrize("centres", [True, pytest.param(False, marks=slow)])
def test_rows_of_each_length(target, length, centres):
    x = 2 + normal(11, length)
    np.testing.assert_allclose(standardized(x, centres, target), reference(x, centres), atol=3e-5)


def test_a_large_mean_does_not_swamp_the_variance():
    x = 1000 + normal(11, 37)
    np.testing.assert_allclose(standardized(x, True), reference(x, True), atol=5e-4)


def test_a_nan_reaches_only_its_own_row():
    x = normal(11, 37)
    x[4, 0] = np.nan
    np.testing.assert_allclose(standardized(x, True), reference(x, True), atol=3e-5)
