"""A .tflite flatbuffer as checked records. Constants are slices of the mapped file."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tflite

from runner.frontend import limits
from runner.frontend.errors import require
from runner.frontend.graph.tensor import Array, Shape, Tensor
from runner.frontend.readers.c_array import Content, model_bytes
from runner.frontend.readers.packed_types import PackedType
from runner.frontend.readers.tflite.compression import METADATA_NAME, Palette, read_palettes
from runner.frontend.readers.tflite.schema import (
    OPTIONS_2_NAMES,
    OPTIONS_NAMES,
    op_name,
    text,
    vector,
)
from runner.frontend.readers.tflite.tensors import (
    packed_type,
    read_shape,
    read_tensor,
    unsupported_feature,
)

ABSENT = -1  # the index of an optional operand that was left out

# A table whose every field has its default: a four-byte vtable, then the offset back to it.
_EMPTY_TABLE = (b"\4\0\4\0\4\0\0\0", 4)


@dataclass(frozen=True)
class Operator:
    """Its tensors are as the file declares them: only constants have values."""

    name: str
    inputs: tuple[Tensor | None, ...]
    outputs: tuple[Tensor, ...]
    intermediates: tuple[Tensor, ...]  # which only bring their scales
    record: Any
    custom_options: Array  # bytes
    packed: Mapping[Tensor, PackedType]  # its subgraph's

    def _table(self, kind: type) -> Any:
        """The schema has two unions of options, since the first ran out of numbers."""
        record = self.record
        if OPTIONS_NAMES.get(record.BuiltinOptionsType()) == kind.__name__:
            return record.BuiltinOptions()
        if OPTIONS_2_NAMES.get(record.BuiltinOptions2Type()) == kind.__name__:
            return record.BuiltinOptions2()
        return None

    def has_options(self, kind: type) -> bool:
        return self._table(kind) is not None

    def options(self, kind: type) -> Any:
        """The builtin options, through one of the `tflite` package's classes."""
        options, table = kind(), self._table(kind)
        options.Init(*((table.Bytes, table.Pos) if table else _EMPTY_TABLE))
        return options


@dataclass(frozen=True)
class Subgraph:
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    operators: tuple[Operator, ...]
    variables: frozenset[Tensor]  # the tensors that keep their values between calls
    signatures: dict[Tensor, Shape]  # shapes with -1 for the extents that may change
    names: dict[Tensor, str]  # unique and never empty, unlike the file's own
    packed: dict[Tensor, PackedType]  # the tensors of under 8 bits
    unsupported: dict[Tensor, str]  # the tensors that Runner cannot use, and why

    def name_of(self, operator: Operator) -> str:
        return self.names[operator.outputs[0]] if operator.outputs else operator.name


def read_subgraphs(path: Path) -> tuple[Subgraph, ...]:
    """The first subgraph is the model."""
    content = model_bytes(path)
    model = tflite.Model.GetRootAs(content)
    require(model.Version() == 3, f"TFLite schema version {model.Version()} is not 3")
    op_names = [op_name(code) for code in items_of(model, "OperatorCodes")]
    buffers = [
        _stored(each.DataAsNumpy(), each.Offset(), each.Size(), content)
        for each in items_of(model, "Buffers")
    ]
    records = items_of(model, "Subgraphs")
    require(records, "the model has no subgraph")
    _require_count(sum(record.TensorsLength() + record.OperatorsLength() for record in records))
    palettes = _palettes(model, buffers)
    return tuple(
        _subgraph(record, content, op_names, buffers, palettes.get(index, {}))
        for index, record in enumerate(records)
    )


def read_signatures(path: Path) -> dict[str, int]:
    """The subgraph of each named entry."""
    model = tflite.Model.GetRootAs(model_bytes(path))
    entries = items_of(model, "SignatureDefs")
    fits = all(entry.SubgraphIndex() < model.SubgraphsLength() for entry in entries)
    require(fits, "a signature's subgraph does not exist")
    return {text(entry.SignatureKey()): entry.SubgraphIndex() for entry in entries}


def _require_count(count: int) -> None:
    require(count <= 4 * limits.MAX_OPS, f"the file claims {count:,} ops, tensors or buffers")


def items_of(record: Any, field: str) -> list[Any]:
    """Those of a vector, for which the `tflite` package has only an index and a length."""
    _require_count(count := getattr(record, f"{field}Length")())
    return list(map(getattr(record, field), range(count)))


def _stored(inline: Array | int, offset: int, size: int, content: Content) -> Array:
    """Bytes that lie in the flatbuffer or, as in a large model, after it."""
    if offset <= 1:
        return vector(inline)
    require(offset + size <= len(content), "weights lie past the end of the file")
    return np.frombuffer(content, np.uint8, size, offset)


def _palettes(model: Any, buffers: list[Array]) -> dict[int, dict[int, Palette]]:
    for entry in items_of(model, "Metadata"):
        if entry.Name() == METADATA_NAME:
            return read_palettes(buffers[entry.Buffer()], buffers)
    return {}


def _subgraph(
    record: Any,
    content: Content,
    op_names: list[str],
    buffers: list[Array],
    palettes: Mapping[int, Palette],
) -> Subgraph:
    records = items_of(record, "Tensors")
    tensors = [read_tensor(each, buffers, palettes.get(n)) for n, each in enumerate(records)]
    pairs = list(zip(tensors, records, strict=True))
    packed = {tensor: kind for tensor, each in pairs if (kind := packed_type(each))}

    def at(index: int) -> Tensor:
        require(0 <= index < len(tensors), f"tensor {index} is used but does not exist")
        return tensors[index]

    def listed(indices: Array | int) -> tuple[Tensor, ...]:
        return tuple(map(at, vector(indices)))

    def operator(op: Any) -> Operator:
        require(op.OpcodeIndex() < len(op_names), f"op code {op.OpcodeIndex()} does not exist")
        inputs = tuple(None if i == ABSENT else at(i) for i in vector(op.InputsAsNumpy()))
        name, outputs = op_names[op.OpcodeIndex()], listed(op.OutputsAsNumpy())
        place = op.LargeCustomOptionsOffset(), op.LargeCustomOptionsSize()
        custom_options = _stored(op.CustomOptionsAsNumpy(), *place, content)
        intermediates = listed(op.IntermediatesAsNumpy())
        return Operator(name, inputs, outputs, intermediates, op, custom_options, packed)

    return Subgraph(
        inputs=listed(record.InputsAsNumpy()),
        outputs=listed(record.OutputsAsNumpy()),
        operators=tuple(map(operator, items_of(record, "Operators"))),
        variables=frozenset(tensor for tensor, each in pairs if each.IsVariable()),
        signatures={tensor: read_shape(each.ShapeSignatureAsNumpy()) for tensor, each in pairs},
        names=_unique_names(tensors),
        packed=packed,
        unsupported={tensor: why for tensor, each in pairs if (why := unsupported_feature(each))},
    )


def _unique_names(tensors: list[Tensor]) -> dict[Tensor, str]:
    owners: dict[str, Tensor] = {}
    for index, tensor in enumerate(tensors):
        name = tensor.name or f"tensor_{index}"
        while name in owners:
            name = f"{name}_{index}"
        owners[name] = tensor
    return {tensor: name for name, tensor in owners.items()}
