"""A model's constants: slices of its one mapped .data file."""

import math
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from runner.frontend import limits
from runner.frontend.errors import require
from runner.frontend.graph.tensor import Array, Quantization, Tensor, constant, is_float
from runner.frontend.readers import weight_files
from runner.frontend.readers.mace.schema import decode_arguments, dtype_of
from runner.proto.mace_pb2 import ConstTensor, NetDef


def weights_path(model: Path) -> Path:
    return model.with_suffix(".data")


def is_inline(tensor: ConstTensor) -> bool:
    return bool(tensor.float_data or tensor.int32_data)


def needs_blob(nets: Sequence[NetDef]) -> bool:
    return any(all(t.dims) and not is_inline(t) for net in nets for t in net.tensors)


def map_blob(path: Path, nets: Sequence[NetDef]) -> Array:
    blob = weight_files.mapped(path)
    checksum = decode_arguments(nets[0].arg).get("runner_data_crc32")
    matches = checksum is None or checksum == zlib.crc32(blob.data)
    require(matches, f"{path} is damaged, or holds the weights of another model")
    return blob


def read_constants(net: NetDef, blob: Array) -> dict[str, Tensor]:
    """As they are stored: half-precision and compressed ones are decoded where they are used."""
    end = net.data_offset + net.data_size
    inside = 0 <= net.data_offset <= end <= len(blob) or not needs_blob([net])
    require(inside, f"the .data file has {len(blob):,} bytes, but the model needs {end:,}")
    section = blob[net.data_offset : end if net.data_size else None]
    return {tensor.name: _read_constant(tensor, section) for tensor in net.tensors}


def _read_constant(tensor: ConstTensor, section: Array) -> Tensor:
    name, shape, dtype = tensor.name, tuple(tensor.dims), dtype_of(tensor.data_type)
    valid = len(shape) <= limits.MAX_RANK and min(shape, default=0) >= 0
    require(valid, f"the tensor {name!r} has the shape {shape}")
    count = math.prod(shape)
    stated = len(tensor.float_data or tensor.int32_data) or tensor.data_size or count
    require(stated == count, f"the tensor {name!r} of shape {shape} has {stated:,} elements")
    if is_inline(tensor) or not count:
        values = np.array(tensor.float_data or tensor.int32_data).astype(dtype)
    else:
        start, end = tensor.offset, tensor.offset + count * dtype.itemsize
        require(
            start >= 0 and end <= len(section),
            f"the tensor {name!r} lies at bytes {start:,} to {end:,}, "
            f"but the .data file has {len(section):,} bytes of weights",
        )
        values = section[start:end].view(dtype)
    scaled = (tensor.quantized or tensor.scale) and not is_float(dtype)
    quantization = Quantization.per_tensor(tensor.scale, tensor.zero_point) if scaled else None
    return constant(values.reshape(shape), None, quantization, name)
