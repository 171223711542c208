"""A .tflite flatbuffer as checked records. Constants are slices of the mapped file."""

import math
import mmap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import tflite

from runner.frontend import limits
from runner.frontend.errors import require
from runner.frontend.graph.builder import check_limits
from runner.frontend.graph.tensor import Array, Quantization, Shape, Tensor, constant
from runner.frontend.readers.tflite.sparse import densify

ABSENT = -1  # the index of an optional operand that was left out


def _names_of(enum: type) -> dict[int, str]:
    return {value: name for name, value in vars(enum).items() if not name.startswith("_")}


_OP_NAMES = _names_of(tflite.BuiltinOperator)
_OPTIONS_NAMES = _names_of(tflite.BuiltinOptions)
_TYPE_NAMES = _names_of(tflite.TensorType)
_DTYPES = {
    **{
        name: np.dtype(name.lower())
        for name in _TYPE_NAMES.values()
        if name.lower() in np.sctypeDict
    },
    "BFLOAT16": np.dtype(ml_dtypes.bfloat16),
    "INT4": np.dtype(np.int8),
}
# Strings, variable handles and the like. No op computes on this type.
OPAQUE = np.dtype(object)

# A table whose every field has its default: a four-byte vtable, then the offset back to it.
_EMPTY_TABLE = (b"\4\0\4\0\4\0\0\0", 4)


@dataclass(frozen=True)
class Operator:
    """Its tensors are as the file declares them: only constants have values."""

    name: str
    inputs: tuple[Tensor | None, ...]
    outputs: tuple[Tensor, ...]
    record: Any

    def has_options(self, kind: type) -> bool:
        name = _OPTIONS_NAMES.get(self.record.BuiltinOptionsType())
        return bool(self.record.BuiltinOptions()) and name == kind.__name__

    def options(self, kind: type) -> Any:
        """The builtin options, through one of the `tflite` package's classes."""
        options, table = kind(), self.record.BuiltinOptions()
        options.Init(*((table.Bytes, table.Pos) if self.has_options(kind) else _EMPTY_TABLE))
        return options

    @property
    def custom_options(self) -> bytes:
        return vector(self.record.CustomOptionsAsNumpy()).tobytes()


@dataclass(frozen=True)
class Subgraph:
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    operators: tuple[Operator, ...]
    variables: frozenset[Tensor]  # the tensors that keep their values between calls
    signatures: dict[Tensor, Shape]  # shapes with -1 for the extents that may change
    names: dict[Tensor, str]  # unique and never empty, unlike the file's own

    def name_of(self, operator: Operator) -> str:
        return self.names[operator.outputs[0]] if operator.outputs else operator.name


def read_subgraphs(path: Path) -> tuple[Subgraph, ...]:
    """The first subgraph is the model."""
    with path.open("rb") as file:
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    model = tflite.Model.GetRootAs(content)
    require(model.Version() == 3, f"TFLite schema version {model.Version()} is not 3")
    op_names = [_op_name(code) for code in _each(model.OperatorCodes, model.OperatorCodesLength())]
    buffers = [_buffer(record, content) for record in _each(model.Buffers, model.BuffersLength())]
    records = list(_each(model.Subgraphs, model.SubgraphsLength()))
    require(records, "the model has no subgraph")
    _require_count(sum(record.TensorsLength() + record.OperatorsLength() for record in records))
    return tuple(_subgraph(record, op_names, buffers) for record in records)


def vector(field: Array | int) -> Array:
    """The generated accessors give 0 for a vector that is absent."""
    return np.empty(0, np.uint8) if isinstance(field, int) else field


def _require_count(count: int) -> None:
    require(count <= 4 * limits.MAX_OPS, f"the file claims {count:,} ops, tensors or buffers")


def _each(item: Callable[[int], Any], count: int) -> Iterator[Any]:
    _require_count(count)
    return map(item, range(count))


def _text(field: bytes | None) -> str:
    return (field or b"").decode(errors="replace")


def _op_name(code: Any) -> str:
    number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
    if number == tflite.BuiltinOperator.CUSTOM:
        return _text(code.CustomCode())
    return _OP_NAMES.get(number, f"builtin op {number}")


def _buffer(record: Any, content: mmap.mmap) -> Array:
    if record.Offset() <= 1:
        return vector(record.DataAsNumpy())
    require(record.Offset() + record.Size() <= len(content), "weights lie past the end of the file")
    return np.frombuffer(content, np.uint8, record.Size(), record.Offset())


def _subgraph(record: Any, op_names: list[str], buffers: list[Array]) -> Subgraph:
    records = list(_each(record.Tensors, record.TensorsLength()))
    tensors = [_tensor(each, buffers) for each in records]

    def at(index: int) -> Tensor:
        require(0 <= index < len(tensors), f"tensor {index} is used but does not exist")
        return tensors[index]

    def listed(indices: Array | int) -> tuple[Tensor, ...]:
        return tuple(map(at, vector(indices)))

    def operator(op: Any) -> Operator:
        require(op.OpcodeIndex() < len(op_names), f"op code {op.OpcodeIndex()} does not exist")
        inputs = tuple(None if i == ABSENT else at(i) for i in vector(op.InputsAsNumpy()))
        return Operator(op_names[op.OpcodeIndex()], inputs, listed(op.OutputsAsNumpy()), op)

    pairs = list(zip(tensors, records, strict=True))
    return Subgraph(
        inputs=listed(record.InputsAsNumpy()),
        outputs=listed(record.OutputsAsNumpy()),
        operators=tuple(map(operator, _each(record.Operators, record.OperatorsLength()))),
        variables=frozenset(tensor for tensor, each in pairs if each.IsVariable()),
        signatures={tensor: _shape(each.ShapeSignatureAsNumpy()) for tensor, each in pairs},
        names=_unique_names(tensors),
    )


def _unique_names(tensors: list[Tensor]) -> dict[Tensor, str]:
    owners: dict[str, Tensor] = {}
    for index, tensor in enumerate(tensors):
        name = tensor.name or f"tensor_{index}"
        while name in owners:
            name = f"{name}_{index}"
        owners[name] = tensor
    return {tensor: name for name, tensor in owners.items()}


def _shape(field: Array | int) -> Shape:
    extents = vector(field)
    require(len(extents) <= limits.MAX_RANK, f"rank {len(extents)} is over {limits.MAX_RANK}")
    return tuple(extents.tolist())


def _tensor(record: Any, buffers: list[Array]) -> Tensor:
    name, shape = _text(record.Name()), _shape(record.ShapeAsNumpy())
    type_name = _TYPE_NAMES.get(record.Type(), "")
    dtype = _DTYPES.get(type_name, OPAQUE)
    check_limits(Tensor(shape, dtype))
    quantization = _quantization(record.Quantization(), shape) if dtype.kind in "iu" else None
    require(record.Buffer() < max(1, len(buffers)), f"the buffer of {name!r} does not exist")
    raw = buffers[record.Buffer()] if buffers else vector(0)
    if dtype == OPAQUE or (not raw.size and all(shape)):
        return Tensor(shape, dtype, quantization, name=name)
    if record.Sparsity():
        values = densify(record.Sparsity(), raw.view(dtype), shape)
        return constant(values, dtype, quantization, name)
    count = math.prod(shape)
    needed = (count + 1) // 2 if type_name == "INT4" else count * dtype.itemsize
    require(raw.size >= needed, f"tensor {name!r} needs {needed} bytes and has {raw.size}")
    values = _nibbles(raw)[:count] if type_name == "INT4" else raw[:needed].view(dtype)
    return constant(values.reshape(shape), dtype, quantization, name)


def _nibbles(raw: Array) -> Array:
    return (np.stack([raw << 4, raw], axis=1).view(np.int8) >> 4).ravel()


def _quantization(record: Any, shape: Shape) -> Quantization | None:
    if record is None or not record.ScaleLength():
        return None
    scales, zero_points = record.ScaleAsNumpy(), vector(record.ZeroPointAsNumpy())
    require(np.all(np.isfinite(scales) & (scales >= 0)), "a scale is negative or not finite")
    if len(scales) == 1:
        return Quantization.per_tensor(scales[0], zero_points[0] if zero_points.size else 0)
    # Old converters gave a bias the axis of its weights.
    axis = 0 if len(shape) == 1 else record.QuantizedDimension()
    fits = 0 <= axis < len(shape) and shape[axis] == len(scales)
    require(fits, f"{len(scales)} scales do not fit axis {axis} of {shape}")
    require(len(zero_points) in (0, 1, len(scales)), "the zero points do not match the scales")
    zero_points = np.resize(zero_points, len(scales))
    return Quantization(tuple(scales.tolist()), tuple(zero_points.tolist()), axis)
