"""Changes a .tflite file without rewriting any of it.

A flatbuffer's offsets point forwards. So new tables go in front of the old file, whole, and point
into it. Fields that this version of the schema does not know come along unharmed.
"""

from collections.abc import Mapping
from typing import Any

import tflite

from runner.frontend.errors import UnsupportedError
from runner.frontend.readers.tflite.model_file import items_of
from runner.frontend.readers.tflite.schema import op_name, present_fields
from runner.frontend.writers.tflite.serialize import TableBuilder

OFFLINE_PLAN = "OfflineMemoryAllocation"  # the metadata from which TFLite Micro takes offsets

# The numbers of some fields.
_VERSION, _SUBGRAPHS, _BUFFERS, _METADATA, _SIGNATURES = 0, 2, 4, 6, 7  # of the Model
_TYPE, _BUFFER, _NAME, _IS_VARIABLE, _HAS_RANK = 1, 2, 3, 5, 8  # of a Tensor


class _Editor(TableBuilder):
    def __init__(self, content: bytes) -> None:
        super().__init__(len(content) + 1024)
        self.model = tflite.Model.GetRootAs(content)
        if any(buffer.Offset() > 1 for buffer in items_of(self.model, "Buffers")):
            raise UnsupportedError(
                "the weights lie outside the flatbuffer, so it cannot be extended"
            )
        # The builder counts from the end, and a vector's bytes follow its four-byte length.
        self._start = self.aligned_bytes(content) - 4

    def old(self, record: Any) -> int:
        return self._start - record._tab.Pos

    def copy(self, record: Any, changed: Mapping[int, int], numbers: Mapping[int, int]) -> int:
        """A table like the record. Its fields hold offsets, except for those in `numbers`."""
        table = record._tab
        fields = {
            slot: self._start - table.Indirect(position)
            for slot, position in present_fields(table).items()
            if slot not in numbers
        } | dict(changed)
        self.StartObject(max(*fields, *numbers) + 1)
        for slot, number in numbers.items():
            self.PrependInt32Slot(slot, number, 0)
        for slot, target in fields.items():
            self.PrependUOffsetTRelativeSlot(slot, target, 0)
        return self.EndObject()

    def metadata_except(self, name: str) -> list[int]:
        entries = items_of(self.model, "Metadata")
        return [self.old(entry) for entry in entries if entry.Name() != name.encode()]

    def model_with(self, changed: Mapping[int, int]) -> bytes:
        return self.as_file(self.copy(self.model, changed, {_VERSION: self.model.Version()}))


def with_metadata(content: bytes, name: str, data: bytes) -> bytes:
    """An entry of the same name is replaced."""
    out = _Editor(content)
    buffers = [
        *map(out.old, items_of(out.model, "Buffers")),
        out.table("Buffer", Data=out.aligned_bytes(data)),
    ]
    entries = out.metadata_except(name)
    entries.append(out.table("Metadata", Name=out.CreateString(name), Buffer=len(buffers) - 1))
    return out.model_with({_BUFFERS: out.tables(buffers), _METADATA: out.tables(entries)})


def _outer_conversions(model: Any) -> dict[int, tuple[int, int]]:
    """By the op's number: a float input that it alone reads and quantizes, or an output that it
    dequantizes, and the tensor of the integers."""
    main = model.Subgraphs(0)
    ops = items_of(main, "Operators")
    inputs = items_of(main, "Inputs")
    outputs = items_of(main, "Outputs")
    reads = [index for op in ops for index in items_of(op, "Inputs")] + outputs
    taken, found = {*inputs, *outputs}, {}
    for number, op in enumerate(ops):
        name = op_name(model.OperatorCodes(op.OpcodeIndex()))
        if name == "QUANTIZE" and op.Inputs(0) in inputs:
            port, stored = op.Inputs(0), op.Outputs(0)
        elif name == "DEQUANTIZE" and op.Outputs(0) in outputs:
            port, stored = op.Outputs(0), op.Inputs(0)
        else:
            continue
        is_float = main.Tensors(port).Type() == tflite.TensorType.FLOAT32
        is_integer = main.Tensors(stored).Type() != tflite.TensorType.FLOAT16
        if is_float and is_integer and reads.count(port) == 1 and stored not in taken:
            found[number] = port, stored
            taken.add(stored)
    return found


def without_outer_conversions(content: bytes) -> bytes:
    """The float of each gives its place and its name to the integers. Those then live longer than
    an offline plan allowed for, so that is dropped."""
    out = _Editor(content)
    if not (conversions := _outer_conversions(out.model)):
        return content
    main, *others = items_of(out.model, "Subgraphs")
    tensors, moved = items_of(main, "Tensors"), dict(conversions.values())
    kept = [out.old(op) for n, op in enumerate(items_of(main, "Operators")) if n not in conversions]
    records = list(map(out.old, tensors))
    for port, stored in moved.items():
        record = tensors[stored]
        numbers = {
            _TYPE: record.Type(),
            _BUFFER: record.Buffer(),
            _IS_VARIABLE: 0,
            _HAS_RANK: record.HasRank(),
        }
        records[stored] = out.copy(
            record, {_NAME: out.CreateString(tensors[port].Name() or b"")}, numbers
        )
        records[port] = out.table("Tensor", Shape=out.numbers([1]))

    def renumbered(entry: Any, field: str) -> int:
        ports = ((each.Name(), each.TensorIndex()) for each in items_of(entry, field))
        return out.tensor_maps((name, moved.get(index, index)) for name, index in ports)

    signatures = [
        out.old(entry)
        if entry.SubgraphIndex()
        else out.table(
            "SignatureDef",
            Inputs=renumbered(entry, "Inputs"),
            Outputs=renumbered(entry, "Outputs"),
            SignatureKey=out.CreateString(entry.SignatureKey() or b""),
        )
        for entry in items_of(out.model, "SignatureDefs")
    ]
    subgraph = out.table(
        "SubGraph",
        Tensors=out.tables(records),
        Inputs=out.numbers([moved.get(n, n) for n in items_of(main, "Inputs")]),
        Outputs=out.numbers([moved.get(n, n) for n in items_of(main, "Outputs")]),
        Operators=out.tables(kept),
        Name=out.CreateString(main.Name() or b""),
    )
    changed = {
        _SUBGRAPHS: out.tables([subgraph, *map(out.old, others)]),
        _SIGNATURES: out.tables(signatures),
        _METADATA: out.tables(out.metadata_except(OFFLINE_PLAN)),
    }
    return out.model_with(changed)
