"""The types that a convolution multiplies in, which follow the target's widest dot product.

Activations are staged: copied to scratch in that type, with their padding written out. The loops
then have no edge cases, and tensors in the arena stay dense.
"""

from typing import Any, NamedTuple

import numpy as np

from runner.frontend.graph.graph import Node
from runner.frontend.graph.ops.windows import Conv
from runner.frontend.graph.tensor import Array, name_of
from runner.kernels.arguments import Address
from runner.kernels.conv.epilogue import accumulator_of, bias_comes_last
from runner.kernels.images import Image, pixel_at
from runner.kernels.layer import Layer
from runner.kernels.simd.lanewise import cast, splat
from runner.kernels.simd.memory import load_stored, reinterpret, store, store_part
from runner.kernels.simd.types import Pointer, Simd, Vector, kernel
from runner.kernels.targets.target import Target


class Operands(NamedTuple):
    staged: np.dtype
    offset: int  # added to each activation as it is staged
    fill: int  # the staged value of padding
    weights: Array  # OHWI, less their zero point
    bias: Array  # in the accumulator's type, less the sum that the staged zero point adds
    weight_offset: int = 0  # has been taken from each weight too: see host/weight_offset.py

    @property
    def depth(self) -> int:
        return max(1, 4 // self.staged.itemsize)


def has_constant_weights(node: Node[Conv], target: Target) -> bool:
    x, weights, bias = node.inputs[:3]
    return weights.is_constant and bias.is_constant and x.dtype.itemsize <= 4


def has_bfloat16_dot(node: Node[Conv], target: Target) -> bool:
    x, weights = node.inputs[:2]
    return name_of(x.dtype) == name_of(weights.dtype) == "bfloat16" and target.has("avx512bf16")


def choose_operands(
    layer: Layer[Conv], pairs_bfloat16: bool = True, may_offset: bool = False
) -> Operands:
    x, weights, bias = layer.inputs[:3]
    if not x.is_float:
        key = (weights, bias, x.dtype, x.zero_point, accumulator_of(layer), may_offset)
        return layer.once(key, lambda: _integer_operands(layer, may_offset))
    staged = (
        x.dtype if pairs_bfloat16 and has_bfloat16_dot(layer.node, layer.target) else np.float32
    )
    stored = weights.dtype if name_of(weights.dtype) == "bfloat16" else np.float32
    values = weights.values.astype(stored, copy=False)
    return Operands(np.dtype(staged), 0, 0, values, bias.values.astype(np.float32))


def _integer_operands(layer: Layer[Conv], may_offset: bool) -> Operands:
    x, weights, bias = layer.inputs[:3]
    accumulator, byte_dot = accumulator_of(layer), layer.target.byte_dot
    centred = weights.values.astype(np.int32) - weights.zero_point
    extremes = (int(centred.min()), int(centred.max()))

    def holds(dtype: Any, low: int, high: int) -> bool:
        return np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max

    limits, offset, weight_offset = np.iinfo(x.dtype), 0, 0
    fits_bytes = holds(np.int8, *extremes)
    has_bytes = x.dtype.itemsize == 1 and (
        fits_bytes or (may_offset and weights.dtype.itemsize == 1)
    )
    totals = centred.sum((1, 2, 3), dtype=np.int64)
    if accumulator == np.int32 and byte_dot and has_bytes:
        weight_offset = 0 if fits_bytes else extremes[1] - 127
        staged, centred = np.dtype(byte_dot), (centred - weight_offset).astype(np.int8)
        offset = np.iinfo(staged).min - limits.min
    elif accumulator == np.int32 and x.dtype.itemsize <= 2 and holds(np.int16, *extremes):
        staged, centred = np.dtype(np.int16), centred.astype(np.int16)
        offset = -(2**15) if x.dtype == np.uint16 else 0
    else:
        staged = np.dtype(np.int32)
    fill = x.zero_point + offset
    start = 0 if bias_comes_last(layer) else bias.values.astype(np.int64)
    folded = (start - fill * totals).astype(accumulator)
    return Operands(staged, offset, fill, centred, folded, weight_offset)


def blank_row(layer: Layer[Conv]) -> Address:
    """An input row of padding. Reading it in place of a row outside the image needs no branch."""
    x = layer.input
    return layer.constant(np.full(x.shape[2] * layer.pitch(x), x.zero_point, x.dtype))


@kernel
def row_or_blank(x: Image, row: int, bottom: int, blank: Pointer) -> Pointer:
    if row >= 0 and row < bottom:
        return reinterpret(pixel_at(x, row, 0), blank)
    return reinterpret(blank, blank)


@kernel
def staged_vector(wide: Simd, source: Pointer, count: int, like: Pointer, offset: int) -> Vector:
    """Activations in the staged type. 16-bit floats that stay so are not widened on the way."""
    values = cast(load_stored(wide, source, count), like)
    return cast(cast(values, "int32") + offset, like) if offset else values


@kernel
def stage_span(wide: Simd, to: Pointer, source: Pointer, length: int, offset: int) -> None:
    whole = length - length % wide.lanes
    for start in range(0, whole, wide.lanes):
        store(to + start, staged_vector(wide, source + start, wide.lanes, to, offset))
    if whole < length:
        rest = staged_vector(wide, source + whole, length - whole, to, offset)
        store_part(to + whole, rest, length - whole)


@kernel
def fill_span(wide: Simd, destination: Pointer, length: int, value: int) -> None:
    filler = splat(wide, value, destination)
    for start in range(0, length, wide.lanes):
        store_part(destination + start, filler, length - start)
