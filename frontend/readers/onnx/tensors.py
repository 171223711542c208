"""ONNX's element types, declared values and stored tensors."""

from pathlib import Path
from typing import Any

import numpy as np

from runner.frontend.errors import UnsupportedError, require
from runner.frontend.graph.builder import Builder, check_limits
from runner.frontend.graph.tensor import (
    Array,
    Tensor,
    compute_dtype,
    constant,
    named_dtype,
    single_value,
)
from runner.frontend.graph.terms import Term, term
from runner.frontend.integers import ceil_div
from runner.frontend.readers import weight_files
from runner.frontend.readers.packed_types import INT4, UINT4, PackedType
from runner.frontend.source import Port
from runner.proto.onnx_pb2 import TensorProto, ValueInfoProto

_INTEGERS = (f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
# NumPy's names, by ONNX's.
ELEMENT_TYPES = {
    "FLOAT": "float32",
    "DOUBLE": "float64",
    **{name.upper(): name for name in ("float16", "bfloat16", "bool", *_INTEGERS)},
}
PACKED_TYPES: dict[int, PackedType] = {TensorProto.INT4: INT4, TensorProto.UINT4: UINT4}
# Where a tensor without raw data lists its values. Other types have their bits in `int32_data`.
_VALUE_LISTS = {
    "float32": "float_data",
    "float64": "double_data",
    "int64": "int64_data",
    "uint32": "uint64_data",
    "uint64": "uint64_data",
}


def element_type(code: int) -> np.dtype:
    require(code in TensorProto.DataType.values(), f"the element type {code} is unknown")
    name = TensorProto.DataType.Name(code)
    if name not in ELEMENT_TYPES:
        raise UnsupportedError(f"the element type {name.lower()} is not supported")
    return named_dtype(ELEMENT_TYPES[name])


def stored_type(code: int) -> np.dtype:
    """Also for integers of 4 bits, which take a byte each here."""
    return PACKED_TYPES[code].dtype if code in PACKED_TYPES else element_type(code)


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
        packed = PACKED_TYPES.get(stored.data_type)
        size = ceil_div(declared.size * packed.bits, 8) if packed else declared.nbytes
        if stored.data_location == TensorProto.EXTERNAL:
            raw = self._external_bytes(stored, size)
        else:
            raw = _inline_bytes(stored, declared.dtype)
        problem = f"it needs {size} bytes and has {raw.size}"
        require(raw.size == size, f"the data of tensor {stored.name!r} is damaged: {problem}")
        flat = packed.unpack(raw)[: declared.size] if packed else raw.view(declared.dtype)
        values = np.require(flat.reshape(declared.shape), requirements="A")
        return constant(values, compute_dtype(declared.dtype), name=stored.name)

    def _external_bytes(self, stored: TensorProto, size: int) -> Array:
        entries = {entry.key: entry.value for entry in stored.external_data}
        location = entries.get("location", "")
        numbers = entries.get("offset") or "0", entries.get("length") or str(size)
        problem = f"the offset or length of tensor {stored.name!r} is not a count of bytes"
        require(all(text.strip().isdecimal() for text in numbers), problem)
        offset, length = map(int, numbers)
        require(length == size, f"tensor {stored.name!r} needs {size} bytes, not {length}")
        data = self._mapped(location)
        inside = offset <= len(data) - size
        require(inside, f"tensor {stored.name!r} lies past the end of the weight file {location!r}")
        return data[offset : offset + size]

    def _mapped(self, location: str) -> Array:
        path = weight_files.named_by(self.model, location)
        if path not in self.files:
            self.files[path] = weight_files.mapped(path)
        return self.files[path]


def _inline_bytes(stored: TensorProto, dtype: np.dtype) -> Array:
    if stored.HasField("raw_data"):
        return np.frombuffer(stored.raw_data, np.uint8)
    if field := _VALUE_LISTS.get(dtype.name):
        return np.array(getattr(stored, field), dtype).view(np.uint8)
    return np.array(stored.int32_data, np.int32).astype(f"u{dtype.itemsize}").view(np.uint8)
