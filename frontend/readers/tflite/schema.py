"""The schema's names, and the fields that the `tflite` package misreads or is too old to know.

A flatbuffer table numbers its fields from 0, and leaves out those that have their default.
"""

from typing import Any

import numpy as np
import tflite
from flatbuffers import number_types
from flatbuffers.table import Table

from runner.frontend.graph.tensor import Array


def _names_of(enum: type) -> dict[int, str]:
    return {value: name for name, value in vars(enum).items() if not name.startswith("_")}


_OP_NAMES = _names_of(tflite.BuiltinOperator)
OPTIONS_NAMES = _names_of(tflite.BuiltinOptions)
OPTIONS_2_NAMES = _names_of(tflite.BuiltinOptions2)
TYPE_NAMES = _names_of(tflite.TensorType) | {19: "INT2", 20: "UINT4"}

_BUILTIN_CODE = 3  # of an OperatorCode
_EXTERNAL_BUFFER = 10  # of a Tensor

# How many of each options table's fields the reader knows. A later field, such as
# FullyConnected's quant_spec, changes what the op computes. The tables not listed have none.
_TABLES_BY_FIELD_COUNT = {
    1: """ArgMax ArgMin CallOnce DepthToSpace Div Gelu L2Norm LeakyRelu MirrorPad Mul OneHot Reducer
        Reshape Shape Softmax SpaceToDepth Split SplitV Squeeze""",
    2: """Add Cast Concatenation Cumsum Gather If Pack ResizeNearestNeighbor Sub Unpack VarHandle
        While""",
    3: "BatchMatMul SVDF",
    4: "LocalResponseNormalization ResizeBilinear",
    5: "FullyConnected TransposeConv",
    6: "Pool2D StridedSlice UnidirectionalSequenceLSTM",
    7: "Conv2D DepthwiseConv2D",
}
KNOWN_FIELDS = {
    f"{name}Options": count
    for count, names in _TABLES_BY_FIELD_COUNT.items()
    for name in names.split()
}


def vector(field: Array | int) -> Array:
    """The generated accessors give 0 for a vector that is absent."""
    return np.empty(0, np.uint8) if isinstance(field, int) else field


def text(field: bytes | None) -> str:
    return (field or b"").decode(errors="replace")


def _place(field: int) -> int:
    """Where a vtable lists a field: after its own size and the table's."""
    return 4 + 2 * field


def scalar_field(table: Table, field: int, kind: type = number_types.Int32Flags) -> int:
    """An integer whose default is 0."""
    return table.GetSlot(_place(field), 0, kind)


def tables_field(table: Table, field: int) -> list[Table]:
    offset = table.Offset(_place(field))
    count, start = (table.VectorLen(offset), table.Vector(offset)) if offset else (0, 0)
    return [Table(table.Bytes, table.Indirect(start + 4 * index)) for index in range(count)]


def present_fields(table: Table) -> dict[int, int]:
    """The position in the file of each field that the table has."""
    vtable = table.Pos - table.Get(number_types.SOffsetTFlags, table.Pos)
    places = range(_place(0), table.Get(number_types.VOffsetTFlags, vtable), 2)
    return {field: table.Pos + at for field, at in enumerate(map(table.Offset, places)) if at}


def has_unknown_options(operator: Any) -> bool:
    table = operator.BuiltinOptions()
    if table is None:
        return False
    known = KNOWN_FIELDS.get(OPTIONS_NAMES.get(operator.BuiltinOptionsType(), ""), 0)
    return any(field >= known for field in present_fields(table))


def op_name(code: Any) -> str:
    """A file may fill either field. The package's BuiltinCode() drops a small code in the new."""
    number = max(scalar_field(code._tab, _BUILTIN_CODE), code.DeprecatedBuiltinCode())
    if number == tflite.BuiltinOperator.CUSTOM:
        return text(code.CustomCode())
    return _OP_NAMES.get(number, f"builtin op {number}")


def is_external(tensor: Any) -> bool:
    """Whether a tensor's values lie in another file."""
    return bool(scalar_field(tensor._tab, _EXTERNAL_BUFFER))
