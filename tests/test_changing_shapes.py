"""Models whose input shapes are open, called with one size after another."""

import gc
import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

import runner
from runner import compiler, pipeline, programs, resizing
from runner.kernels.conv.host import tiled
from tests.support.platforms import IS_WINDOWS

NETWORK = """
    <ir_version: 8, opset_import: ["": 13]>
    net (float[1, 3, H, W] x) => (float[1, 20, ?, ?] y) {
        a = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (x, first)
        b = Conv <pads = [1, 1, 1, 1], group = 20> (a, depthwise)
        wide = Conv (b, expand)
        c = Relu (wide)
        d = Conv (c, project)
        mean = GlobalAveragePool (d)
        gate = Sigmoid (mean)
        y = Mul (d, gate)
    }"""
WEIGHTS = {
    "first": (20, 3, 3, 3),
    "depthwise": (20, 1, 3, 3),
    "expand": (64, 20, 1, 1),
    "project": (20, 64, 1, 1),
}


def save_network(path, seed):
    model, random = onnx.parser.parse_model(NETWORK), np.random.default_rng(seed)
    for name, shape in WEIGHTS.items():
        weights = random.normal(0, 0.2, shape).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weights, name))
    onnx.save(model, path)
    return path


@pytest.fixture
def path(tmp_path):
    """With new weights, so that the cache knows nothing of it."""
    return save_network(tmp_path / "model.onnx", seed=None)


def image(height, width):
    return np.random.default_rng(0).normal(size=(1, 3, height, width)).astype(np.float32)


def assert_equals_peer(model, peer, sizes):
    for size in sizes:
        x = image(*size)
        (expected,) = peer.run(None, {"x": x})
        for y in (model(x), model.run({"x": x})["y"]):
            np.testing.assert_allclose(y, expected, rtol=1e-4, atol=1e-5)


def forbid(monkeypatch, module, name):
    monkeypatch.setattr(module, name, lambda *arguments: pytest.fail(f"{name} was called"))


SIZES = [(40 + n, 70 - 3 * n // 2) for n in range(20)]


def test_a_size_like_an_earlier_one_is_not_read_or_rewritten(path, monkeypatch):
    model, peer = runner.load(path), onnxruntime.InferenceSession(path)
    assert_equals_peer(model, peer, [(40, 70), (44, 50)])
    for module, name in itertools.product((pipeline, resizing), ("translate", "graph_to_plan")):
        forbid(monkeypatch, module, name)
    assert_equals_peer(model, peer, [(48, 62), (60, 34)])
    assert gc.isenabled()


def test_a_factor_that_follows_from_the_size_needs_no_new_code(tmp_path):
    text = """<ir_version: 8, opset_import: ["": 13]>
        net (float[1, 3, H, W] x) => (float[1, 3, H, W] y) <int64 last = {3}> {
            shape = Shape (x)  width = Gather (shape, last)  count = Cast <to = 1> (width)
            y = Div (x, count)
        }"""
    onnx.save(onnx.parser.parse_model(text), path := tmp_path / "model.onnx")
    model, sizes = runner.load(path), [(9, 41), (9, 43), (9, 45)]
    assert_equals_peer(model, onnxruntime.InferenceSession(path), sizes)
    second, third = (model._program(model.signature(image(*size))) for size in sizes[1:])
    assert second.objects.keys() == third.objects.keys()


@pytest.mark.parametrize("first_row", [0, 2])
def test_sizes_share_the_rows_that_they_take_of_a_table(tmp_path, first_row):
    text = f"""<ir_version: 8, opset_import: ["": 15]>
        net (float[1, 3, H, 64] x) => (float[1, 3, H, 64] y)
        <int64 start = {{{first_row}}}, int64 one = {{1}}, int64 axis = {{2}}> {{
            shape = Shape (x)  height = Gather (shape, axis)  stop = Add (start, height)
            positions = Range (start, stop, one)  rows = Gather (table, positions)
            y = Add (x, rows)
        }}"""
    network, table = onnx.parser.parse_model(text), np.random.default_rng().random((99, 64), "f4")
    network.graph.initializer.append(numpy_helper.from_array(table, "table"))
    onnx.save(network, path := tmp_path / "model.onnx")
    model, sizes = runner.load(path), [(height, 64) for height in (40, 20, 90, 30, 71)]
    assert_equals_peer(model, onnxruntime.InferenceSession(path), sizes)
    longest, *others = (model._program(model.signature(image(*size))) for size in sizes[2:])
    assert all(each.constants.keys() == longest.constants.keys() for each in others)


def test_new_sizes_need_no_new_code_and_no_new_weights(path, monkeypatch):
    model, peer = runner.load(path), onnxruntime.InferenceSession(path)
    assert_equals_peer(model, peer, SIZES[:2])
    first = model._program(model.signature(image(*SIZES[1])))
    with monkeypatch.context() as patch:
        forbid(patch, tiled, "pack_weights")
        assert_equals_peer(model, peer, SIZES[2:])
    last = model._program(model.signature(image(*SIZES[-1])))
    assert last.objects.keys() == first.objects.keys()
    large = [[x for x in each.constants.values() if len(x) > 4096][-2:] for each in (first, last)]
    assert [list(map(id, regions)) for regions in large] == [list(map(id, large[0]))] * 2
    assert_equals_peer(model, peer, [(1, 2)])


def test_a_size_that_was_seen_skips_the_checks(path, monkeypatch):
    model, peer = runner.load(path), onnxruntime.InferenceSession(path)
    for _ in range(2):  # the arena has stopped growing by the second pass
        assert_equals_peer(model, peer, SIZES)
    forbid(monkeypatch, model, "fit")
    assert_equals_peer(model, peer, SIZES)


def test_programs_are_bounded_by_bytes_and_come_back_from_the_disk(path, monkeypatch):
    monkeypatch.setattr(programs, "MAX_BYTES", 50_000)
    model, peer = runner.load(path), onnxruntime.InferenceSession(path)
    assert_equals_peer(model, peer, SIZES[:2])
    with monkeypatch.context() as patch:
        forbid(patch, tiled, "pack_weights")  # which outlast the programs that go
        assert_equals_peer(model, peer, SIZES)
    assert 1 < len(model._programs) < len(SIZES) / 2
    forbid(monkeypatch, pipeline, "translate")
    assert_equals_peer(model, peer, SIZES)
    assert_equals_peer(runner.load(path), peer, SIZES[::-1])


def test_a_round_of_too_many_sizes_still_finds_some_of_them(path, monkeypatch):
    monkeypatch.setattr(programs, "MAX_BYTES", 100_000)
    model, reads = runner.load(path), []
    for size in SIZES:
        model(image(*size))
    assert len(model._programs) < len(SIZES)
    read = compiler.read_program
    monkeypatch.setattr(compiler, "read_program", lambda key: reads.append(key) or read(key))
    for size in SIZES:
        model(image(*size))
    assert len(reads) < 0.9 * len(SIZES)


@pytest.mark.parametrize("is_warm", [False, True])
@pytest.mark.parametrize("is_replaced", [False, True])
def test_the_file_may_go_after_loading(path, is_warm, is_replaced):
    peer = onnxruntime.InferenceSession(path)
    if is_warm:
        runner.load(path)
    model = runner.load(path)
    path.unlink()
    if is_replaced:
        save_network(path, seed=1)
    assert_equals_peer(model, peer, SIZES[:2])


@pytest.mark.skipif(IS_WINDOWS, reason="on Windows a model keeps a copy, and so goes on working")
def test_a_file_that_was_written_over_is_refused(path):
    runner.load(path)
    model = runner.load(path)
    save_network(path, seed=1)
    with pytest.raises(runner.ModelError, match="has changed since it was loaded"):
        model(image(8, 8))
