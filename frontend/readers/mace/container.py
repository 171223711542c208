"""Opens any generation of MACE file as a MultiNetDef and its weights."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from runner.frontend import limits
from runner.frontend.errors import UnsupportedError, require
from runner.frontend.graph.tensor import Array
from runner.frontend.readers.mace import legacy, weights
from runner.frontend.readers.mace.schema import FORMAT_VERSION, decode_arguments
from runner.frontend.readers.wire import is_delimited, top_level_fields
from runner.proto import mace_legacy_pb2
from runner.proto.mace_pb2 import MultiNetDef, NetDef


@dataclass(frozen=True)
class MaceFile:
    """The sub-nets of `model` are in running order."""

    model: MultiNetDef
    blob: Array
    files: tuple[Path, ...] = ()
    own_arena_bytes: int | None = None


def open_file(path: Path) -> MaceFile:
    model, own_arena_bytes = _parse(path.read_bytes())
    nets = model.net_def
    require(nets and all(net.op for net in nets), f"{path} holds no ops")
    require(sum(len(net.op) for net in nets) <= limits.MAX_OPS, f"{path} has too many ops")
    nets.sort(key=lambda net: net.infer_order)
    version = decode_arguments(nets[0].arg).get("runner_format_version", 0)
    if version > FORMAT_VERSION:
        raise UnsupportedError(f"{path} is of format version {version}: upgrade Runner to read it")
    if not weights.needs_blob(nets):
        return MaceFile(model, np.empty(0, np.uint8), (path,), own_arena_bytes)
    data = weights.weights_path(path)
    return MaceFile(model, weights.map_blob(data, nets), (path, data), own_arena_bytes)


def as_model(net: NetDef) -> MultiNetDef:
    return MultiNetDef(
        net_def=[net],
        input_tensor=[port.name for port in net.input_info],
        output_tensor=[port.name for port in net.output_info],
    )


def _parse(message: bytes) -> tuple[MultiNetDef, int | None]:
    """Each generation parses as the others without an error, so the wire types must decide."""
    fields = top_level_fields(message)
    if is_delimited(fields, 4) or 10 in fields:
        net, own_arena_bytes = legacy.upgrade(mace_legacy_pb2.NetDef.FromString(message))
        return as_model(net), own_arena_bytes
    if is_delimited(fields, 1):
        return as_model(NetDef.FromString(message)), None
    return MultiNetDef.FromString(message), None
