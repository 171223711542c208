"""A tensor as the file declares it. A plain constant is a slice of the mapped file."""

import math
from typing import Any

import numpy as np

from runner.frontend import limits
from runner.frontend.errors import require
from runner.frontend.graph.builder import check_limits
from runner.frontend.graph.tensor import Array, Quantization, Shape, Tensor, constant, named_dtype
from runner.frontend.readers.packed_types import INT2, INT4, UINT4, PackedType
from runner.frontend.readers.tflite.compression import Palette
from runner.frontend.readers.tflite.schema import TYPE_NAMES, is_external, text, vector
from runner.frontend.readers.tflite.sparse import densify

_PACKED_TYPES = {"INT2": INT2, "INT4": INT4, "UINT4": UINT4}
_DTYPE_NAMES = {
    **{n: n.lower() for n in TYPE_NAMES.values() if n.lower() in np.sctypeDict},
    **{name: packed.dtype.name for name, packed in _PACKED_TYPES.items()},
    "BFLOAT16": "bfloat16",
}
# Strings, variable handles and the like. No op computes on this type.
OPAQUE = np.dtype(object)

_UNSUPPORTED_TYPES = {5: "strings", 14: "variants", 21: "8-bit floats", 22: "8-bit floats"}
_QUANTIZATION_DETAILS = {1: "custom quantization", 2: "blockwise scales", 3: "multi-axis scales"}


def packed_type(record: Any) -> PackedType | None:
    return _PACKED_TYPES.get(TYPE_NAMES.get(record.Type(), ""))


def unsupported_feature(record: Any) -> str | None:
    """What keeps any op from using a tensor, if anything does."""
    if record.Type() in _UNSUPPORTED_TYPES or record.Type() not in TYPE_NAMES:
        return _UNSUPPORTED_TYPES.get(record.Type(), f"element type {record.Type()}")
    if is_external(record):
        return "weights in another file"
    quantization = record.Quantization()
    if details := quantization and quantization.DetailsType():
        return _QUANTIZATION_DETAILS.get(details, f"quantization of kind {details}")
    if quantization and np.any(vector(quantization.ScaleAsNumpy()) < 0):
        return "negative scales"
    if record.Sparsity() and (packed := packed_type(record)):
        return f"sparse {packed.name} weights"
    return None


def read_shape(field: Array | int) -> Shape:
    extents = vector(field)
    require(len(extents) <= limits.MAX_RANK, f"rank {len(extents)} is over {limits.MAX_RANK}")
    return tuple(extents.tolist())


def read_tensor(record: Any, buffers: list[Array], palette: Palette | None) -> Tensor:
    name, shape = text(record.Name()), read_shape(record.ShapeAsNumpy())
    dtype = named_dtype(_DTYPE_NAMES.get(TYPE_NAMES.get(record.Type(), ""), OPAQUE.name))
    if dtype == OPAQUE or unsupported_feature(record):
        return check_limits(Tensor(shape, dtype, name=name))
    quantization = _quantization(record.Quantization(), shape) if dtype.kind in "iu" else None
    declared = check_limits(Tensor(shape, dtype, quantization, name=name))
    require(record.Buffer() < max(1, len(buffers)), f"the buffer of {name!r} does not exist")
    raw = buffers[record.Buffer()] if buffers else vector(0)
    if not raw.size and declared.size:
        return declared
    if palette:
        values = palette.expand(raw, declared)
    elif record.Sparsity():
        values = densify(record.Sparsity(), raw.view(dtype), shape)
    else:
        values = _dense_values(raw, declared, packed_type(record))
    return constant(values, dtype, quantization, name)


def _dense_values(raw: Array, declared: Tensor, packed: PackedType | None) -> Array:
    needed = math.ceil(declared.size * packed.bits / 8) if packed else declared.nbytes
    require(raw.size >= needed, f"tensor {declared.name!r} needs {needed} bytes and has {raw.size}")
    values = packed.unpack(raw[:needed]) if packed else raw[:needed].view(declared.dtype)
    return values[: declared.size].reshape(declared.shape)


def _quantization(record: Any, shape: Shape) -> Quantization | None:
    if record is None or not record.ScaleLength():
        return None
    scales, zero_points = record.ScaleAsNumpy(), vector(record.ZeroPointAsNumpy())
    require(np.all(np.isfinite(scales)), "a scale is not finite")
    if len(scales) == 1:
        return Quantization.per_tensor(scales[0], zero_points[0] if zero_points.size else 0)
    # Old converters gave a bias the axis of its weights.
    axis = 0 if len(shape) == 1 else record.QuantizedDimension()
    fits = 0 <= axis < len(shape) and shape[axis] == len(scales)
    require(fits, f"{len(scales)} scales do not fit axis {axis} of {shape}")
    require(len(zero_points) in (0, 1, len(scales)), "the zero points do not match the scales")
    zero_points = np.resize(zero_points, len(scales))
    return Quantization(tuple(scales.tolist()), tuple(zero_points.tolist()), axis)
