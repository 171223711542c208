"""ONNX's element types, declared values and stored tensors."""

from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper, numpy_helper

from runner.frontend.errors import ModelError, UnsupportedError, require
from runner.frontend.graph.builder import Builder, check_limits
from runner.frontend.graph.tensor import Array, Tensor, compute_dtype, constant, single_value
from runner.frontend.graph.terms import Term, term
from runner.frontend.integers import ceil_div
from runner.frontend.readers import weight_files
from runner.frontend.source import Port

_INTEGERS = (f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64))
ELEMENT_TYPES = {"FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16", "BOOL", *_INTEGERS}
PACKED_RANGES: dict[int, tuple[int, int]] = {TensorProto.INT4: (-8, 7), TensorProto.UINT4: (0, 15)}


def element_type(code: int) -> np.dtype:
    require(code in TensorProto.DataType.values(), f"the element type {code} is unknown")
    name = TensorProto.DataType.Name(code)
    if name not in ELEMENT_TYPES:
        raise UnsupportedError(f"the element type {name.lower()} is not supported")
    return np.dtype(helper.tensor_dtype_to_np_dtype(code))


def stored_type(code: int) -> np.dtype:
    """Also for integers of 4 bits, which take a byte each here."""
    if code in PACKED_RANGES:
        return np.dtype(np.int8 if PACKED_RANGES[code][0] else np.uint8)
    return element_type(code)


def converted(build: Builder, x: Tensor | Term, dtype: np.dtype) -> Tensor:
    """A tensor of this type: x itself, if it already is one."""
    x = term(x)
    return x.tensor if x.tensor and x.tensor.dtype == dtype else build.elementwise(x, dtype)


def scalar(build: Builder, x: Tensor) -> Any:
    """The number in an input that decides a shape or an attribute."""
    require(x.size == 1, f"one value is needed, not the shape {x.shape}")
    return single_value(build.value(x))


def integer(build: Builder, x: Tensor) -> int:
    return int(scalar(build, x))


def port(value: ValueInfoProto) -> Port:
    if not value.type.HasField("tensor_type"):
        raise UnsupportedError(f"{value.name!r} is not declared as a tensor")
    declared = value.type.tensor_type
    # Exporters write an open extent as a name, as nothing, or as -1.
    shape = tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else None
        for dim in declared.shape.dim
    )
    dtype = stored_type(declared.elem_type)
    return Port(value.name, shape if declared.HasField("shape") else None, dtype)


def any_port(value: ValueInfoProto) -> Port:
    """For describing a model that cannot run: what is no tensor of numbers has the type object."""
    try:
        return port(value)
    except UnsupportedError:
        return Port(value.name, None, np.dtype(object))


class TensorLoader:
    """Decodes stored tensors, widening 16-bit floats. External data is mapped, and only from the
    model's own folder."""

    def __init__(self, model: Path) -> None:
        self.model = model
        self.files: dict[Path, Array] = {}

    def load(self, stored: TensorProto) -> Tensor:
        declared = check_limits(Tensor(tuple(stored.dims), stored_type(stored.data_type)))
        external = stored.data_location == TensorProto.EXTERNAL
        try:
            values = self._external(stored, declared) if external else numpy_helper.to_array(stored)
        except ValueError as error:
            raise ModelError(f"the data of tensor {stored.name!r} is damaged: {error}") from error
        return constant(values, compute_dtype(declared.dtype), name=stored.name)

    def _external(self, stored: TensorProto, declared: Tensor) -> Array:
        entries = {entry.key: entry.value for entry in stored.external_data}
        location, is_packed = entries.get("location", ""), stored.data_type in PACKED_RANGES
        size = ceil_div(declared.size, 2) if is_packed else declared.nbytes
        offset, length = int(entries.get("offset") or 0), int(entries.get("length") or size)
        require(length == size, f"tensor {stored.name!r} needs {size} bytes, not {length}")
        data = self._mapped(location)
        inside = 0 <= offset <= len(data) - size
        require(inside, f"tensor {stored.name!r} lies past the end of the weight file {location!r}")
        if is_packed:
            raw = data[offset : offset + size].tobytes()
            inline = TensorProto(dims=stored.dims, data_type=stored.data_type, raw_data=raw)
            return numpy_helper.to_array(inline)
        values = data[offset : offset + size].view(declared.dtype).reshape(declared.shape)
        return np.require(values, requirements="A")

    def _mapped(self, location: str) -> Array:
        path = weight_files.named_by(self.model, location)
        if path not in self.files:
            self.files[path] = weight_files.mapped(path)
        return self.files[path]
