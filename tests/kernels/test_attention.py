"""Attention as exporters spell it, which the host runs as one layer, against ONNX Runtime."""

import numpy as np
import pytest

import runner
from tests.support.onnx_models import (
    assert_matches_onnxruntime,
    make_model,
    normal,
    run_onnxruntime,
)

slow = pytest.mark.slow
MASKED = "scaled = Div (scores, root) logits = Add (scaled, mask)"


def attention(folder, logits, queries, keys, depth, mask, extra_outputs=()):
    """The model's path, its feeds, and ONNX Runtime's first output."""
    feeds = {
        "q": normal(2, 3, queries, depth),
        "k": normal(2, 3, depth, keys),
        "v": normal(2, 3, keys, depth + 1),
        "mask": np.where(normal(*mask) > 1, -np.inf, normal(*mask)).astype(np.float32),
    }
    nodes = f"scores = MatMul (q, k) {logits} shares = Softmax (logits) y = MatMul (shares, v)"
    outputs = dict.fromkeys(("y", *extra_outputs), "float32")
    model = make_model(nodes, feeds, {"root": np.float32(depth**0.5)}, outputs=outputs)
    (path := folder / "model.onnx").write_bytes(model.SerializeToString())
    return path, feeds, run_onnxruntime(model, feeds)[0]


def kernels_of(model, feeds):
    return {layer.kernel for layer in model.profile(feeds, 1).layers}


@pytest.mark.parametrize(
    ("logits", "queries", "keys", "depth", "mask", "is_fused"),
    [
        (MASKED, 70, 37, 16, (70, 37), True),
        (MASKED, 5, 9, 3, (2, 1, 1, 9), True),
        (MASKED, 5, 9, 3, (3, 5, 9), False),
        pytest.param(MASKED, 5, 9, 3, (5, 1), False, marks=slow),
        pytest.param(MASKED, 1, 130, 32, (2, 3, 1, 130), True, marks=slow),
        pytest.param("logits = Add (mask, scores)", 200, 300, 40, (300,), True, marks=slow),
        ("logits = Identity (scores)", 150, 270, 35, (1,), True),  # staged once for three bands
        pytest.param("logits = Mul (root, scores)", 65, 1, 1, (1,), True, marks=slow),
        pytest.param("logits = Identity (scores)", 129, 64, 8, (1,), True, marks=slow),
    ],
)
def test_outputs(logits, queries, keys, depth, mask, is_fused, tmp_path):
    path, feeds, expected = attention(tmp_path, logits, queries, keys, depth, mask)
    model = runner.load(path, threads=2)
    np.testing.assert_allclose(model.run(feeds)["y"], expected, rtol=2e-5, atol=2e-5)
    assert ("attention" in kernels_of(model, feeds)) == is_fused


@pytest.mark.parametrize("name", ["scores", "logits", "shares"])
def test_a_tensor_that_is_wanted_keeps_the_layers_apart(name, tmp_path):
    path, feeds, expected = attention(tmp_path, MASKED, 5, 9, 3, (2, 1, 1, 9), [name])
    model = runner.load(path)
    np.testing.assert_allclose(model.run(feeds)["y"], expected, rtol=2e-5, atol=2e-5)
    assert "attention" not in kernels_of(model, feeds)


@pytest.mark.parametrize("length", [21, pytest.param(1, marks=slow), pytest.param(150, marks=slow)])
@pytest.mark.parametrize("depth", [20, pytest.param(1, marks=slow), pytest.param(6, marks=slow)])
def test_heads_are_read_where_they_lie(length, depth):
    feeds = {"x": normal(length, 3, 4, depth), "row": normal(length), "z": normal(4, length, 3)}
    nodes = """
        q = Gather <axis = 1> (x, zero)  heads_q = Transpose <perm = [1, 0, 2]> (q)
        k = Gather <axis = 1> (x, one)  heads_k = Transpose <perm = [1, 2, 0]> (k)
        v = Gather <axis = 1> (x, two)  heads_v = Transpose <perm = [1, 0, 2]> (v)
        scores = MatMul (heads_q, heads_k)  logits = Add (scores, row)  shares = Softmax (logits)
        mixed = MatMul (shares, heads_v)  y = Concat <axis = 2> (z, mixed)
    """
    constants = {"zero": np.int64(0), "one": np.int64(1), "two": np.int64(2)}
    assert_matches_onnxruntime(make_model(nodes, feeds, constants), feeds, tolerance=2e-5)


@pytest.mark.parametrize(("axis", "is_fused"), [(3, True), (2, False)])
def test_the_softmax_of_older_onnx_which_joins_axes(axis, is_fused, tmp_path):
    feeds = {"q": normal(2, 3, 5, 4), "k": normal(2, 3, 4, 7), "v": normal(2, 3, 7, 6)}
    nodes = f"s = MatMul (q, k) shares = Softmax <axis = {axis}> (s) y = MatMul (shares, v)"
    graph = make_model(nodes, feeds, opset=11)
    (path := tmp_path / "model.onnx").write_bytes(graph.SerializeToString())
    model, (expected,) = runner.load(path), run_onnxruntime(graph, feeds)
    np.testing.assert_allclose(model.run(feeds)["y"], expected, rtol=2e-5, atol=2e-5)
    assert ("attention" in kernels_of(model, feeds)) == is_fused


def test_queries_of_no_depth():
    feeds = {"q": normal(2, 3, 0), "k": normal(2, 0, 5), "v": normal(2, 5, 4)}
    nodes = "scores = MatMul (q, k) shares = Softmax (scores) y = MatMul (shares, v)"
    assert_matches_onnxruntime(make_model(nodes, feeds), feeds)


def test_the_largest_values_do_not_overflow(tmp_path):
    path, feeds, _ = attention(tmp_path, MASKED, 70, 37, 16, (70, 37))
    huge = feeds | {"q": 0 * feeds["q"], "v": np.full_like(feeds["v"], 3e38)}
    np.testing.assert_allclose(runner.load(path).run(huge)["y"], 3e38, rtol=1e-6)


def test_a_nan_reaches_only_its_own_query(tmp_path):
    path, feeds, expected = attention(tmp_path, MASKED, 70, 37, 16, (70, 37))
    feeds["q"][1, 2, 66, 0] = expected[1, 2, 66] = np.nan
    np.testing.assert_allclose(runner.load(path).run(feeds)["y"], expected, rtol=2e-5, atol=2e-5)


@slow
def test_in_bfloat16(tmp_path):
    path, feeds, expected = attention(tmp_path, MASKED, 70, 37, 16, (70, 37))
    model = runner.load(path, precision="bf16")
    np.testing.assert_allclose(model.run(feeds)["y"], expected, atol=0.03)
    assert "attention" in kernels_of(model, feeds)
