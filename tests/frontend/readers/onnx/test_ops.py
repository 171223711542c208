"""What ONNX's node tests leave out, against ONNX Runtime: old opsets, constant weights."""

import numpy as np
import onnx
import pytest

from runner import RunnerError, backend
from tests.support.onnx_models import (
    assert_matches_onnxruntime,
    make_model,
    normal,
    run_onnxruntime,
)

IMAGE = {"x": normal(2, 4, 5, 7)}
SEQUENCE = {"x": normal(4, 2, 3)}
slow = pytest.mark.slow


def floats(*values):
    return np.array(values, np.float32)


OLD_OPSETS = [
    (7, "y = Clip <min = -0.5> (x)", {}),
    (7, "y = Slice <starts = [1, -3], ends = [9, -1], axes = [3, 1]> (x)", {}),
    (7, "y = Pad <pads = [0, 0, 1, 2, 0, 0, 0, 1], value = 1.5> (x)", {}),
    (7, 'y = Pad <pads = [0, 0, 1, 2, 0, 0, 2, 1], mode = "reflect"> (x)', {}),
    (7, "a, y = Split <axis = 3, split = [2, 5]> (x)", {}),
    (7, "y, i = TopK <k = 2, axis = 1> (x)", {}),
    (7, "y = Upsample <scales = [1.0, 1.0, 2.0, 1.5]> (x)", {}),
    (7, "y = Dropout <ratio = 0.3> (x)", {}),
    (9, 'y = Upsample <mode = "linear"> (x, s)', {"s": floats(1, 1, 2, 3)}),
    (10, "y = Resize (x, s)", {"s": floats(1, 1, 0.7, 1.6)}),
    (11, "y = LogSoftmax <axis = 2> (x)", {}),
    (11, "a = Unsqueeze <axes = [0, -1]> (x) y = Squeeze <axes = [0]> (a)", {}),
    (11, "y = ReduceSum <axes = [1, -1], keepdims = 0> (x)", {}),
    (13, "y = ReduceMean <axes = [0, 2]> (x)", {}),
    (18, "y = GroupNormalization <num_groups = 2> (x, s, s)", {"s": floats(2, -3)}),
]


@pytest.mark.parametrize(
    ("opset", "nodes"), [(10, "y = Clip <min = 0.0> (x)"), (21, "y = Clip (x)")]
)
def test_a_bound_that_clip_leaves_out_stops_an_infinity(opset, nodes):
    feeds = {"x": floats(np.inf, -np.inf, np.nan, 1, -1)}
    model = make_model(nodes, feeds, opset=opset)
    np.testing.assert_array_equal(
        backend.run_model(model, feeds)[0], run_onnxruntime(model, feeds)[0]
    )


def test_an_old_dropout_has_a_mask_of_floats():
    (mask,) = backend.run_model(make_model("a, y = Dropout (x)", IMAGE, opset=9), IMAGE)
    np.testing.assert_array_equal(mask, np.ones_like(IMAGE["x"]), strict=True)


@pytest.mark.parametrize(("opset", "nodes", "constants"), OLD_OPSETS)
def test_old_opsets(opset, nodes, constants):
    assert_matches_onnxruntime(make_model(nodes, IMAGE, constants, opset), IMAGE)


CONVOLUTIONS = [
    ("group = 2, strides = [2], pads = [2, 0]", (2, 4, 9), (6, 2, 3)),
    ('auto_pad = "SAME_LOWER", strides = [2, 1]', (1, 3, 6, 5), (6, 3, 3, 2)),
    ("group = 2, dilations = [2,1,1], pads = [1,0,1,2,1,0]", (2, 4, 5, 4, 3), (6, 2, 2, 3, 2)),
]
TRANSPOSED_CONVOLUTIONS = [
    ("group = 2, strides = [2, 3], pads = [1, 0, 0, 2]", (1, 4, 3, 4), (4, 3, 3, 4)),
    ("strides = [3], dilations = [2], output_padding = [1]", (2, 3, 5), (3, 6, 2)),
    ('auto_pad = "SAME_LOWER", strides = [2, 2]', (1, 2, 3, 3), (2, 6, 3, 3)),
    ("output_shape = [6, 5], strides = [2, 2]", (1, 2, 3, 3), (2, 6, 3, 3)),
    ("strides = [2, 1, 2], pads = [1, 0, 0, 0, 1, 0]", (2, 2, 3, 3, 2), (2, 6, 3, 2, 2)),
]


@pytest.mark.parametrize(
    ("op", "attributes", "x", "weights"),
    [("Conv", *case) for case in CONVOLUTIONS]
    + [("ConvTranspose", *case) for case in TRANSPOSED_CONVOLUTIONS],
)
def test_convolutions(op, attributes, x, weights):
    feeds, constants = {"x": normal(*x)}, {"w": normal(*weights), "b": normal(6)}
    model = make_model(f"y = {op} <{attributes}> (x, w, b)", feeds, constants)
    assert_matches_onnxruntime(model, feeds)


@pytest.mark.parametrize(
    "attributes",
    [
        "pads = [1, 1, 1, 0], count_include_pad = 1, ceil_mode = 1",
        "pads = [1, 1, 1, 0], ceil_mode = 1",
        'auto_pad = "SAME_UPPER", count_include_pad = 1',
    ],
)
def test_average_pool(attributes):
    nodes = f"y = AveragePool <kernel_shape = [2, 3], strides = [2, 2], {attributes}> (x)"
    assert_matches_onnxruntime(make_model(nodes, IMAGE), IMAGE)


@pytest.mark.parametrize("order", [0, 1])
def test_max_pool_indices_count_across_channels_and_batches(order):
    nodes = f"""y, i = MaxPool <kernel_shape = [2, 3], strides = [2, 2], pads = [1, 1, 0, 1],
                                storage_order = {order}> (x)"""
    model = make_model(nodes, IMAGE, outputs={"y": np.float32, "i": np.int64})
    assert_matches_onnxruntime(model, IMAGE)


@slow
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(
    "rule", ["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"]
)
@pytest.mark.parametrize("size", [(15, 3), (1, 14), (4, 10)])
def test_resize(mode, rule, size):
    nodes = f'y = Resize <mode = "{mode}", coordinate_transformation_mode = "{rule}"> (x, , , s)'
    assert_matches_onnxruntime(make_model(nodes, IMAGE, {"s": [2, 4, *size]}), IMAGE)


@pytest.mark.parametrize(
    ("op", "gates", "attributes"),
    [
        ("LSTM", 4, "clip = 0.8"),
        ("GRU", 3, "linear_before_reset = 1"),
        pytest.param("LSTM", 4, "input_forget = 1", marks=slow),
        pytest.param("GRU", 3, "clip = 0.8", marks=slow),
        pytest.param(
            "RNN",
            1,
            'activations = ["LeakyRelu", "HardSigmoid"], activation_alpha = [0.3, 0.1], '
            "activation_beta = [0.4]",
            marks=slow,
        ),
    ],
)
def test_bidirectional_layers_on_sequences_of_unequal_length(op, gates, attributes):
    constants = {
        "w": normal(2, gates * 5, 3),
        "r": normal(2, gates * 5, 5) / 2,
        "b": normal(2, gates * 10),
        "h0": normal(2, 2, 5),
        "c0": normal(2, 2, 5, seed=1),
        "p": normal(2, 15),
    }
    feeds = {**SEQUENCE, "n": np.array([4, 2], np.int32)}
    outputs, more = (["y", "h", "c"], ", c0, p") if op == "LSTM" else (["y", "h"], "")
    nodes = f"""{", ".join(outputs)} = {op} <hidden_size = 5, direction = "bidirectional",
                {attributes}> (x, w, r, b, n, h0{more})"""
    model = make_model(nodes, feeds, constants, outputs=dict.fromkeys(outputs, np.float32))
    assert_matches_onnxruntime(model, feeds)


def test_float16_layers():
    feeds = {"x": normal(1, 3, 6, 6, dtype=np.float16)}
    constants = {"w": normal(5, 3, 3, 3, dtype=np.float16), "b": normal(5, dtype=np.float16)}
    nodes = "c = Conv (x, w, b) r = Relu (c) y = GlobalAveragePool (r)"
    model = make_model(nodes, feeds, constants, outputs={"y": np.float16})
    assert_matches_onnxruntime(model, feeds, tolerance=2**-9)


def test_a_branch_follows_the_input_that_decides_it():
    nodes = """fast = Equal (rate, high)
               y = If (fast) <then_branch = up () => (float[3] a) { a = Add (x, x) },
                              else_branch = down () => (float[3] b) { b = Neg (x) }>"""
    x = normal(3)
    prepared = backend.prepare(make_model(nodes, {"x": x, "rate": np.array(0)}, {"high": 16000}))
    for rate, expected in [(16000, 2 * x), (8000, -x), (16000, 2 * x)]:
        np.testing.assert_array_equal(prepared.run([x, np.array(rate)]).y, expected)


def test_whole_powers_of_integers_are_exact():
    feeds = {"x": np.arange(1, 40, dtype=np.int32)[:, None], "e": floats(0.5, 4, 5)}
    model = make_model("y = Pow (x, e)", feeds, outputs={"y": np.int32})
    assert_matches_onnxruntime(model, feeds)


@pytest.mark.parametrize(
    "nodes", ["y = GatherND (x, i)", "y = GatherElements (x, i)", "y = ScatterND (x, i, u)"]
)
def test_an_index_off_its_own_axis_fails_the_run(nodes):
    feeds = {"x": normal(3, 3), "i": np.array([[-3, 2]])}
    model = make_model(nodes, feeds, {"u": floats(7)})
    assert_matches_onnxruntime(model, feeds)
    prepared = backend.prepare(model)
    for indices in ([0, 3], [1, -4], [2**62, 0]):  # the first two are inside the flattened x
        with pytest.raises(RunnerError, match="index"):
            prepared.run([feeds["x"], np.array([indices])])


IN_A_BRANCH = """g = If (c) <then_branch = first () => (float[1] a) { a = Gather (t, i) },
    else_branch = second () => (float[1] b) { b = Neg (f) }>"""


@pytest.mark.parametrize("pick", ["g = Gather (x, i)", "g = Gather (t, i)", IN_A_BRANCH])
def test_an_index_that_is_computed_from_constants_is_checked(pick):
    nodes = f"e = Exp (f)  i = Cast <to = 7> (e)  {pick}  y = Add (x, g)"
    feeds = {"x": normal(3), "c": np.array(True)}
    inside, outside = ({"f": floats(f), "t": floats(1, 2, 3)} for f in (0.8, 1.5))
    assert_matches_onnxruntime(make_model(nodes, feeds, inside), feeds)
    with pytest.raises(RunnerError, match="an index is outside an axis of extent 3"):
        backend.run_model(make_model(nodes, feeds, outside), feeds)


def test_one_node_runs_by_itself():
    x = normal(2, 3)
    (y,) = backend.run_node(onnx.helper.make_node("Transpose", ["x"], ["y"]), [x])
    np.testing.assert_array_equal(y, x.T)


def test_a_sum_of_a_thousand_inputs_is_cut_into_short_expressions():
    feeds = {f"x{number}": normal(3, seed=number) for number in range(1000)}
    model = make_model(f"y = Sum ({', '.join(feeds)})", feeds)
    assert len(backend.prepare(model).model.plan().layers) > 100
    assert_matches_onnxruntime(model, feeds)
