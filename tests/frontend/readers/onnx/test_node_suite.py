"""ONNX's own node tests, through `runner.backend`: each one passes or is refused by name."""

import functools
import re
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests

from runner import RunnerError, backend
from runner.frontend.readers.onnx import SUPPORTED_OPS
from runner.frontend.readers.onnx.tensors import ELEMENT_TYPES, PACKED_TYPES

# The cases, among those on supported ops and types, that Runner refuses, with what it says.
REFUSED = {
    "logsoftmax_(small.*64|tied_maxima)": "not supported in float64",
    "reduce_log_sum_exp_.*keepdims": "not defined for float64",
    "^scan_sum$": "unsupported ops: Scan",  # of opset 8
    "^cast.*_to_U?INT4": "int4 is not supported",
    "training": "training mode is not supported",
    "count_include_pad_is_1_ceil_mode_is_True": "engines disagree",
}
BFLOAT16_RTOL = 2**-6  # as in ONNX's own test runner
QUICK = """
    argmax_keepdims_example cumsum_2d_int32 dynamicquantizelinear gathernd_example_int32_batch_dim1
    layer_normalization_2d_axis1 mod_mixed_sign_int8 reshape_negative_dim scatternd_add
    top_k_same_values_2d training_dropout
""".split()  # noqa: SIM905


def is_in_scope(model):
    types = [
        value.type.tensor_type.elem_type for value in (*model.graph.input, *model.graph.output)
    ]
    names = {onnx.TensorProto.DataType.Name(code) for code in types if code not in PACKED_TYPES}
    typed = names <= ELEMENT_TYPES.keys()
    return typed and all(node.op_type in SUPPORTED_OPS for node in model.graph.node)


@functools.cache
def cases():
    with warnings.catch_warnings(action="ignore"):
        loaded = load_model_tests(kind="node")
    chosen = (case for case in loaded if "_expanded" not in case.name and is_in_scope(case.model))
    return {case.name.removeprefix("test_"): case for case in chosen}


def as_array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    array = onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)
    return array.astype(array.dtype.name.replace("int4", "int8"), copy=False)


def check(name):
    case = cases()[name]
    refusal = next((message for part, message in REFUSED.items() if re.search(part, name)), None)
    for inputs, outputs in case.data_sets:
        arrays = list(map(as_array, inputs))
        if refusal:
            with pytest.raises(RunnerError, match=refusal):
                backend.run_model(case.model, arrays)
            continue
        if name.startswith("dft_inverse"):  # its own result is off by more than its tolerance
            exact = np.fft.ifft(arrays[0].astype(np.float64).view(complex), axis=1)
            outputs = [np.concatenate([exact.real, exact.imag], -1).astype(np.float32)]
        results = backend.run_model(case.model, arrays)
        for ours, expected in zip(results, map(as_array, outputs), strict=True):
            assert (ours.shape, ours.dtype) == (expected.shape, expected.dtype), name
            if expected.dtype.kind in "biu":
                np.testing.assert_array_equal(ours, expected, name)
            else:
                rtol = max(case.rtol, BFLOAT16_RTOL if expected.dtype.name == "bfloat16" else 0)
                ours, expected = ours.astype(np.float64), expected.astype(np.float64)
                np.testing.assert_allclose(ours, expected, rtol, case.atol, err_msg=name)


@pytest.mark.parametrize("name", QUICK)
def test_sample(name):
    check(name)


@pytest.mark.slow
@pytest.mark.parametrize("op", [op for op in SUPPORTED_OPS if "." not in op])
def test_every_case(op):
    names = [name for name, case in cases().items() if case.model.graph.node[-1].op_type == op]
    assert names
    for name in names:
        check(name)
