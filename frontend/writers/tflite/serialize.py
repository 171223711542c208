"""Names a model's tensors, and packs it as a flatbuffer."""

from collections.abc import Iterable, Sequence
from typing import Any

import flatbuffers
import numpy as np
import tflite

from runner.frontend.errors import UnsupportedError
from runner.frontend.graph.tensor import Tensor
from runner.frontend.writers.naming import TensorNames
from runner.frontend.writers.tflite.lowering import REDUCTIONS, Lowered
from runner.frontend.writers.tflite.operators import BuiltinOp

_ALIGNMENT = 16
_LAST_SMALL_CODE = 127  # the older field for an op's code is one byte
# The ops whose table of options does not have their name.
_OPTIONS = {
    **dict.fromkeys(("AVERAGE_POOL_2D", "MAX_POOL_2D"), "Pool2D"),
    **dict.fromkeys(REDUCTIONS.values(), "Reducer"),
    "BATCH_MATMUL": "BatchMatMul",
}


class TableBuilder(flatbuffers.Builder):
    def table(self, kind: str, **fields: Any) -> int:
        """The fields have their names in the `tflite` package."""
        getattr(tflite, f"{kind}Start")(self)
        for name, value in fields.items():
            getattr(tflite, f"{kind}Add{name}")(self, value)
        return self.EndObject()

    def tables(self, offsets: Sequence[int]) -> int:
        self.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self.PrependUOffsetTRelative(offset)
        return self.EndVector()

    def tensor_maps(self, ports: Iterable[tuple[str | bytes, int]]) -> int:
        """A signature's inputs or outputs, from each one's name and its tensor's index."""
        pairs = [(self.CreateString(name), index) for name, index in ports]
        return self.tables([self.table("TensorMap", Name=name, TensorIndex=n) for name, n in pairs])

    def numbers(self, values: Any, dtype: type = np.int32) -> int:
        return self.CreateNumpyVector(np.array(values, dtype))

    def aligned_bytes(self, raw: bytes) -> int:
        self.Prep(_ALIGNMENT, len(raw))
        return self.CreateByteVector(raw)

    def as_file(self, model: int) -> bytes:
        self.Finish(model, b"TFL3")
        return bytes(self.Output())


def serialize(model: Lowered) -> bytes:
    """Equal constants are stored once."""
    names = TensorNames(model.inputs, model.outputs, model.names)
    out, codes = TableBuilder(), list(dict.fromkeys(op.name for op in model.ops))
    numbers: dict[object, int] = {}
    tensors: list[int] = []
    buffers = {b"": 0}

    def number(x: Tensor, wanted_name: str = "") -> int:
        raw = x.values.tobytes() if x.is_constant else b""
        key = (raw, x.shape, x.dtype, x.quantization) if x.is_constant else x
        if key not in numbers:
            numbers[key], buffer = len(tensors), buffers.setdefault(raw, len(buffers))
            tensors.append(_tensor(out, x, names.of(x, wanted_name), buffer))
        return numbers[key]

    def operator(op: BuiltinOp) -> int:
        inputs = [number(x, f"{op.layer}/{n}") for n, x in enumerate(op.inputs)]
        outputs = [number(y, f"{op.layer}:{op.name}") for y in op.outputs]
        lists = {"Inputs": out.numbers(inputs), "Outputs": out.numbers(outputs)}
        return out.table("Operator", OpcodeIndex=codes.index(op.name), **lists, **_options(out, op))

    inputs = {name: number(x) for name, x in model.inputs.items()}
    operators = [operator(op) for op in model.ops]
    outputs = {name: number(y) for name, y in model.outputs.items()}
    if (size := sum(map(len, buffers))) > out.MAX_BUFFER_SIZE // 2:
        raise UnsupportedError(f"the weights take {size:,} bytes, and at most 1 GiB can be written")
    subgraph = out.table(
        "SubGraph",
        Tensors=out.tables(tensors),
        Inputs=out.numbers(list(inputs.values())),
        Outputs=out.numbers(list(outputs.values())),
        Operators=out.tables(operators),
        Name=out.CreateString("main"),
    )
    entry = out.table(
        "SignatureDef",
        Inputs=out.tensor_maps(inputs.items()),
        Outputs=out.tensor_maps(outputs.items()),
        SignatureKey=out.CreateString("serving_default"),
    )
    stored = [out.table("Buffer", Data=out.aligned_bytes(raw) if raw else 0) for raw in buffers]
    root = out.table(
        "Model",
        Version=3,
        OperatorCodes=out.tables([_code(out, name) for name in codes]),
        Subgraphs=out.tables([subgraph]),
        Description=out.CreateString("Converted by Runner"),
        Buffers=out.tables(stored),
        SignatureDefs=out.tables([entry]),
    )
    return out.as_file(root)


def _tensor(out: TableBuilder, x: Tensor, name: str, buffer: int) -> int:
    quantization = x.quantization and out.table(
        "QuantizationParameters",
        Scale=out.numbers(x.quantization.scales, np.float32),
        ZeroPoint=out.numbers(x.quantization.zero_points, np.int64),
        QuantizedDimension=x.quantization.axis or 0,
    )
    return out.table(
        "Tensor",
        Shape=out.numbers(x.shape),
        Type=getattr(tflite.TensorType, x.dtype.name.upper()),
        Buffer=buffer,
        Name=out.CreateString(name),
        Quantization=quantization or 0,
    )


def _options(out: TableBuilder, op: BuiltinOp) -> dict[str, int]:
    kind = _OPTIONS.get(op.name, op.name.title().replace("_", "")) + "Options"
    if not hasattr(tflite.BuiltinOptions, kind):
        return {}
    fields = {k: out.numbers(v) if isinstance(v, tuple) else v for k, v in op.options.items()}
    table = out.table(kind, **fields)
    return {"BuiltinOptionsType": getattr(tflite.BuiltinOptions, kind), "BuiltinOptions": table}


def _code(out: TableBuilder, name: str) -> int:
    code = getattr(tflite.BuiltinOperator, name)
    version = 2 if name == "BROADCAST_TO" else 1  # which has no version 1
    small = min(code, _LAST_SMALL_CODE)
    return out.table("OperatorCode", DeprecatedBuiltinCode=small, BuiltinCode=code, Version=version)
