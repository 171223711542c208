import pytest

import runner
from tests.support.corpus import ENTRIES, arrays, assert_within_tolerance, model_path, needs_corpus

pytestmark = needs_corpus

QUICK = {"kws_int8", "resnet8_f32", "mace_kws_int8", "mace_syn_layers_bf16", "mnist_onnx_f32"}


def models(having="inputs"):
    names = [name for name in ENTRIES if arrays(name, having)]
    return [pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow) for name in names]


def check_calls(name, suffix="", **options):
    model = runner.load(model_path(name), **ENTRIES[name]["options"] | options)
    for prefix, run in (("", model.run), ("alt_", model.run), ("stream_", model.run_batch)):
        feeds = arrays(name, f"{prefix}inputs")
        expected = arrays(name, f"{prefix}expected{suffix}")
        if feeds and expected:
            model.reset()
            assert_within_tolerance(name, run(feeds), expected)


@pytest.mark.parametrize("name", models())
def test_outputs(name):
    check_calls(name)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [n for n in ENTRIES if any(arrays(n, f"{p}expected_litert") for p in ("", "alt_", "stream_"))],
)
def test_litert_arithmetic(name):
    check_calls(name, "_litert", arithmetic="litert")


@pytest.mark.parametrize("name", models("expected_inner"))
def test_inner_tensors(name):
    trace = runner.load(model_path(name)).trace(arrays(name, "inputs"))
    assert_within_tolerance(name, trace, arrays(name, "expected_inner"))
