"""A replayed graph is the one that reading and rewriting give for that size."""

import dataclasses

import numpy as np
import onnx
import pytest

from runner import RunnerError, pipeline, resizing
from runner.frontend.graph.tensor import Tensor
from runner.frontend.readers.detect import read_model
from runner.options import Options
from runner.resizing import Resizer
from tests.frontend.readers.onnx.test_node_suite import as_array, cases
from tests.support.corpus import model_path, needs_corpus
from tests.test_changing_shapes import save_network


def described(value, numbers):
    """Plain data, in which a computed tensor is the number of its first mention."""
    if isinstance(value, Tensor):
        own = (
            value.values.tobytes() if value.is_constant else numbers.setdefault(value, len(numbers))
        )
        return repr((value.shape, value.dtype, value.quantization)), own
    if dataclasses.is_dataclass(value):
        parts = [getattr(value, field.name) for field in dataclasses.fields(value)]
        return type(value), described(parts, numbers)
    if isinstance(value, dict):
        return described(list(value.items()), numbers)
    if isinstance(value, tuple | list):
        return [described(part, numbers) for part in value]
    return value.tobytes() if isinstance(value, np.ndarray) else (type(value), repr(value))


def count_replays(source, signatures, options=Options()):
    replays = 0
    resizer = Resizer(source, options, signatures[0])
    for shapes in signatures[1:]:
        if replayed := resizer.graph(shapes):
            graph = pipeline.translate(source, options, shapes, {}).graph
            expected = pipeline.rewrite(graph, source, options).graph
            assert described(replayed, {}) == described(expected, {}), shapes
            replays += 1
    return replays


def test_two_extents_that_change(tmp_path):
    source = read_model(save_network(tmp_path / "model.onnx", seed=0))
    sizes = np.random.default_rng(0).integers(1, 60, (40, 2)).tolist()
    assert count_replays(source, [{"x": (1, 3, *size)} for size in sizes]) > 30


def test_recording_stops_where_it_does_not_pay(tmp_path, monkeypatch):
    source, attempts = read_model(save_network(tmp_path / "model.onnx", seed=0)), []
    monkeypatch.setattr(resizing, "record", lambda *given, probe: attempts.append(given))
    assert count_replays(source, [{"x": (1, 3, 8, width)} for width in range(8, 30)]) == 0
    assert len(attempts) == resizing.FREE_RECORDINGS


@pytest.mark.slow
def test_each_op_of_onnx_with_each_of_its_extents_changed(tmp_path):
    replays = 0
    for case in cases().values():
        onnx.save(case.model, path := tmp_path / "model.onnx")
        try:
            source = read_model(path)
        except RunnerError:
            continue
        arrays = map(as_array, case.data_sets[0][0])
        first = {port.name: x.shape for port, x in zip(source.inputs, arrays, strict=True)}
        for old in {extent for shape in first.values() for extent in shape if extent < 100}:
            signatures = [
                {
                    name: tuple(new if n == old else n for n in shape)
                    for name, shape in first.items()
                }
                for new in (old, old + 4, old + 11, 2 * old + 20, 1)
            ]
            # Two nodes that are equal at this size only are not merged in a replay.
            replays += count_replays(
                source, signatures, Options(skip_rewrites=("merge_duplicates",))
            )
    assert replays > 6000


@needs_corpus
@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "shape_of"),
    [
        ("ppocr_cls_onnx_f32", lambda n: (1, 3, 48, 60 + 7 * n)),
        ("ppocr_cls_paddle_int8_qdq", lambda n: (1 + n % 2, 3, 48, 60 + 7 * n)),
        ("ppocr_det_paddle_f32", lambda n: (1, 3, 64 + 32 * (n % 3), 64 + 32 * n)),
        ("yunet_onnx_f32", lambda n: (1, 3, 64 + 32 * n, 96)),
        ("attention_f32", lambda n: (1, 20 + 3 * n, 128)),
        ("gru_1000_steps_f32", lambda n: (1, 5 + 9 * n, 40)),
        ("stft_f32", lambda n: (1, 4000 + 333 * n)),
    ],
)
def test_real_models(name, shape_of):
    source = read_model(model_path(name))
    assert count_replays(source, [{source.inputs[0].name: shape_of(n)} for n in range(12)]) >= 9
