"""ONNX files as they are really saved, and files that must be refused."""

import numpy as np
import onnx
import pytest

import runner
from runner.frontend.errors import ModelError, OptionError, UnsupportedError
from tests.support.onnx_models import assert_matches_onnxruntime, make_model, normal
from tests.support.platforms import needs_posix

X, W = normal(2, 3), normal(2, 3, seed=1)


def save(model, folder):
    folder.mkdir(exist_ok=True)
    (path := folder / "model.onnx").write_bytes(model.SerializeToString())
    return path


def adder(nodes="y = Add (x, w)", **options):
    return make_model(nodes, {"x": X}, {"w": W}, **options)


def with_external_weights(**entries):
    model = adder()
    (weights,) = model.graph.initializer
    weights.ClearField("raw_data")
    weights.data_location = onnx.TensorProto.EXTERNAL
    for key, value in entries.items():
        weights.external_data.add(key=key, value=str(value))
    return model


def test_external_data_is_read_and_a_change_to_it_is_noticed(tmp_path):
    path = save(with_external_weights(location="weights", offset=3, length=W.nbytes), tmp_path)
    for weights in (W, 2 * W):
        (tmp_path / "weights").write_bytes(b"odd" + weights.tobytes())
        np.testing.assert_array_equal(runner.load(path)(X), X + weights)


@needs_posix
def test_a_model_and_its_data_may_both_be_links_into_one_folder(tmp_path):
    save(with_external_weights(location="weights"), tmp_path / "blobs")
    (tmp_path / "blobs/weights").write_bytes(W.tobytes())
    (snapshot := tmp_path / "snapshot").mkdir()
    for name in ("model.onnx", "weights"):
        (snapshot / name).symlink_to(tmp_path / "blobs" / name)
    np.testing.assert_array_equal(runner.load(snapshot / "model.onnx")(X), X + W)


@pytest.mark.parametrize("location", ["../private", "{folder}/private", "link"])
@needs_posix
def test_external_data_outside_the_folder_is_refused(location, tmp_path):
    (tmp_path / "private").write_bytes(W.tobytes())
    path = save(
        with_external_weights(location=location.format(folder=tmp_path)), tmp_path / "model"
    )
    (tmp_path / "model/link").symlink_to(tmp_path / "private")
    with pytest.raises(ModelError, match="outside the model's folder"):
        runner.load(path)


@pytest.mark.parametrize(
    ("entries", "problem"),
    [
        ({"location": "absent"}, "are missing.*absent"),
        ({"location": "weights", "offset": 4}, "past the end"),
        ({"location": "weights", "offset": -4}, "tensor 'w' is not a count"),
        ({"location": "weights", "length": "all"}, "tensor 'w' is not a count"),
        ({"location": "weights", "length": 8}, "needs 24 bytes"),
    ],
)
def test_external_data_that_does_not_fit_is_refused(entries, problem, tmp_path):
    (tmp_path / "weights").write_bytes(W.tobytes())
    with pytest.raises(ModelError, match=problem):
        runner.load(save(with_external_weights(**entries), tmp_path))


def test_unsorted_nodes_weights_among_the_inputs_and_open_extents(tmp_path):
    model = make_model("y = Neg (s) s = Add (x, w)", {"x": X, "w": W}, {"w": W})
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = -1
    loaded = runner.load(save(model, tmp_path))
    assert [(port.name, port.shape) for port in loaded.inputs] == [("x", (None, 3))]
    np.testing.assert_array_equal(loaded(X), -(X + W))


def test_local_functions_are_inlined(tmp_path):
    model = adder("y = local.Difference (x, w)")
    header = '<domain: "local", opset_import: ["": 21]>'
    model.functions.append(
        onnx.parser.parse_function(header + "Difference (a, b) => (c) { c = Sub (a, b) }")
    )
    model.opset_import.add(domain="local", version=1)
    np.testing.assert_array_equal(runner.load(save(model, tmp_path))(X), X - W)


def with_functions(call, *functions):
    model = make_model(call, {"x": X - 3})
    del model.opset_import[1:]
    model.opset_import.add(domain="local", version=1)
    header = '<domain: "local", opset_import: ["": 21, "local": 1, "com.microsoft": 1]>'
    model.functions.extend(onnx.parser.parse_function(header + text) for text in functions)
    return model


LEAKY = "Leaky <slope: float = 0.5> (a) => (b) { b = LeakyRelu <alpha: float = @slope> (a) }"
OUTER = "Outer <k> (a) => (b) { c = local.Leaky (a) b = local.Leaky <slope: float = @k> (c) }"


@pytest.mark.parametrize("call", ["Leaky", "Leaky <slope = 0.25>", "Outer <k = 0.1>"])
def test_a_function_has_default_attributes(call):
    assert_matches_onnxruntime(with_functions(f"y = local.{call} (x)", LEAKY, OUTER), {"x": X - 3})


def test_an_unset_attribute_that_hides_a_default_is_refused(tmp_path):
    with pytest.raises(UnsupportedError, match="unset attribute 'k'"):
        runner.load(save(with_functions("y = local.Outer (x)", LEAKY, OUTER), tmp_path))


def test_a_function_may_import_its_own_domains():
    model = with_functions("y = local.F (x)", "F (a) => (b) { b = com.microsoft.Gelu (a) }")
    assert_matches_onnxruntime(model, {"x": X - 3})


def test_all_unsupported_ops_are_listed_at_once(tmp_path):
    model = adder("a = Det (x) b = com.microsoft.Attention (a) y = Relu <leak = 1> (b)")
    listing = r"Det, Relu \(attribute leak\), com.microsoft.Attention"
    with pytest.raises(UnsupportedError, match=listing):
        runner.load(save(model, tmp_path))


@pytest.mark.parametrize(
    ("nodes", "options", "problem"),
    [
        ("y = Add (x, w)", {"opset": 6}, "opset 6; the oldest is 7"),
        ("y = Add (x, w)", {"opset": 99}, "opset 99 is newer"),
        ("y = Add (x, absent)", {}, "nothing produces the tensor 'absent'"),
        ("y = Add (x)", {}, "wrong inputs"),
        ("y = Gemm (x, , w)", {}, "lacks its input 'b'"),
        ("a = Neg (y) y = Neg (a)", {}, "cycle"),
        ("y = MatMul (x, w)", {}, r"'y' \(MatMul\).*do not fit"),
        ("y = Cast <to = 17> (x)", {}, "float8e4m3fn is not supported"),
        ("y = Less (x, w)", {}, "declared float32 but comes out bool"),
        ("n = Constant <value_ints = [65536, 65536]> () y = ConstantOfShape (n)", {}, "over 2 GiB"),
    ],
)
def test_a_faulty_graph_is_refused_with_its_cause(nodes, options, problem, tmp_path):
    with pytest.raises(ModelError, match=problem):
        runner.load(save(adder(nodes, **options), tmp_path))(X)


@pytest.mark.parametrize("kind", ["UNDEFINED", "TENSORS"])
def test_an_attribute_of_the_wrong_type_does_not_become_its_default(kind, tmp_path):
    model = make_model("y = Transpose <perm = [0, 1]> (x)", {"x": X})
    model.graph.node[0].attribute[0].type = getattr(onnx.AttributeProto, kind)
    with pytest.raises(ModelError, match="'perm' of Transpose has the wrong type"):
        runner.load(save(model, tmp_path))


def test_short_weights_are_refused(tmp_path):
    model = adder()
    model.graph.initializer[0].raw_data = W.tobytes()[:-4]
    with pytest.raises(ModelError, match="tensor 'w' is damaged"):
        runner.load(save(model, tmp_path))


def test_every_truncation_is_refused(tmp_path):
    model = adder()
    del model.opset_import[1]
    data = model.SerializeToString()
    for length in range(len(data)):
        (path := tmp_path / f"{length}.onnx").write_bytes(data[:length])
        with pytest.raises(ModelError):
            runner.load(path)


def test_another_engines_arithmetic_is_refused(tmp_path):
    with pytest.raises(OptionError, match="arithmetic 'onnx'"):
        runner.load(save(adder(), tmp_path), arithmetic="tflm")
