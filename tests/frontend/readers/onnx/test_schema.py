"""Runner's part of ONNX's schema, and its decoding of tensors, against the onnx package."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from google.protobuf.descriptor_pb2 import DescriptorProto
from onnx import helper, numpy_helper

from runner.frontend.readers.onnx.tensors import TensorLoader
from runner.proto import onnx_pb2

TYPES = "FLOAT DOUBLE FLOAT16 BFLOAT16 BOOL".split()  # noqa: SIM905
TYPES += [f"{sign}INT{bits}" for sign in ("", "U") for bits in (4, 8, 16, 32, 64)]


def facts(message):
    """Those of a message and its nested ones, on which reading depends."""
    found = {
        (message.name, x.name, x.number, x.type, x.label, x.type_name.rpartition("onnx.")[2])
        for x in message.field
    }
    found |= {(enum.name, x.name, x.number) for enum in message.enum_type for x in enum.value}
    return found.union(*map(facts, message.nested_type))


@pytest.mark.parametrize("name", onnx_pb2.DESCRIPTOR.message_types_by_name)
def test_every_field_is_as_onnx_declares_it(name):
    ours, theirs = DescriptorProto(), DescriptorProto()
    getattr(onnx_pb2, name).DESCRIPTOR.CopyToProto(ours)
    getattr(onnx, name).DESCRIPTOR.CopyToProto(theirs)
    # An older package lacks the newest element types.
    unknown = {fact for fact in facts(ours) if fact[0] == "DataType"}
    unknown = {fact for fact in unknown if fact[2] not in onnx.TensorProto.DataType.values()}
    assert facts(ours) - unknown <= facts(theirs)


@pytest.mark.parametrize("shape", [(), (0, 2), (3, 5)])
@pytest.mark.parametrize("is_raw", [False, True])
@pytest.mark.parametrize("name", TYPES)
def test_a_tensor_has_the_values_that_onnx_stored(name, is_raw, shape):
    code = onnx.TensorProto.DataType.Value(name)
    dtype, random = helper.tensor_dtype_to_np_dtype(code), np.random.default_rng(code)
    if "INT" in name:
        values = random.integers(0, 2**64, shape, np.uint64).astype(dtype)  # over all its range
    else:
        values = random.normal(0, 2, shape).round(0 if name == "BOOL" else 3).astype(dtype)
    if is_raw:
        stored = numpy_helper.from_array(values)
    else:
        stored = helper.make_tensor("", code, shape, values.ravel().tolist())
    parsed = onnx_pb2.TensorProto.FromString(stored.SerializeToString())
    loaded = TensorLoader(Path()).load(parsed).values
    assert loaded.shape == shape
    assert loaded.tolist() == values.tolist()
