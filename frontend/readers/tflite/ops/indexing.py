"""Slices, gathers and scatters."""

import numpy as np
import tflite

from runner.frontend import limits
from runner.frontend.compose import indexing, shapes
from runner.frontend.compose.normalization import along
from runner.frontend.errors import require
from runner.frontend.graph.op import normalize_axis
from runner.frontend.graph.ops.axes import resized
from runner.frontend.graph.tensor import Tensor, constant
from runner.frontend.graph.terms import apply, clip, select, term
from runner.frontend.quantized.encoding import dequantize
from runner.frontend.readers.tflite.layer import ANY, FLOAT, INTEGERS, NUMBERS, Layer, reads


@reads("SLICE", ANY)
def slice_by_size(layer: Layer, x: Tensor, begin: Tensor, size: Tensor) -> Tensor:
    starts, sizes = layer.build.integers(begin), layer.build.integers(size)
    require(len(starts) == len(sizes) == x.rank, f"the slice does not match the rank of {x.shape}")
    keys = []
    for start, count, extent in zip(starts, sizes, x.shape, strict=True):
        stop = extent if count == -1 else start + count
        require(0 <= start <= stop <= extent, f"the slice reaches outside {x.shape}")
        keys.append(slice(start, stop))
    return shapes.index(layer.build, x, keys)


@reads("STRIDED_SLICE", ANY)
def strided_slice(layer: Layer, x: Tensor, begin: Tensor, end: Tensor, strides: Tensor) -> Tensor:
    """NumPy's basic indexing, with one bit of each mask for each key."""
    build, options = layer.build, layer.options(tflite.StridedSliceOptions)
    require(begin.shape == end.shape == strides.shape, "begin, end and strides differ in length")
    new_axes = options.NewAxisMask() & ~options.EllipsisMask() & (2**begin.size - 1)
    rank = x.rank + new_axes.bit_count()
    keys: list[slice | int] = []
    bounds = zip(*map(build.integers, (begin, end, strides)), strict=True)
    for position, (start, stop, step) in enumerate(bounds):
        bit = 1 << position
        if options.EllipsisMask() & bit:
            keys += [slice(None)] * (rank - begin.size + 1)
        elif new_axes & bit:
            x = shapes.unsqueeze(build, x, [len(keys)])
            keys.append(slice(None))
        elif options.ShrinkAxisMask() & bit:
            keys.append(0 if options.BeginMask() & bit else start)
        else:
            stop += start if options.Offset() else 0
            first = None if options.BeginMask() & bit else start
            keys.append(slice(first, None if options.EndMask() & bit else stop, step))
    return shapes.index(build, x, keys)


@reads("REVERSE_V2", ANY)
def reverse(layer: Layer, x: Tensor, axes: Tensor) -> Tensor:
    flipped = {normalize_axis(axis, x.rank) for axis in layer.build.integers(axes)}
    keys = [slice(None, None, -1 if axis in flipped else 1) for axis in range(x.rank)]
    return shapes.index(layer.build, x, keys)


@reads("GATHER", ANY)
def gather(layer: Layer, x: Tensor, indices: Tensor) -> Tensor:
    build, options = layer.build, layer.options(tflite.GatherOptions)
    axis = normalize_axis(options.Axis(), x.rank)
    shared = options.BatchDims() + (indices.rank if options.BatchDims() < 0 else 0)
    if not shared:
        return shapes.gather(build, x, indices, axis)
    batch, picks = x.shape[:shared], indices.shape[shared:]
    require(0 < shared <= axis and indices.shape[:shared] == batch, "its batch axes do not match")
    choices = build.reshape(indices, (*batch, -1, 1))
    taken = indexing.gather_nd(build, shapes.move_axis(build, x, axis, shared), choices, shared)
    in_place = shapes.move_axis(build, taken, shared, axis)
    return build.reshape(in_place, resized(x.shape, axis, *picks))


@reads("GATHER_ND", ANY)
def gather_nd(layer: Layer, x: Tensor, indices: Tensor) -> Tensor:
    return indexing.gather_nd(layer.build, x, indices)


@reads("SCATTER_ND", FLOAT + INTEGERS, data_input=1)
def scatter_nd(layer: Layer, indices: Tensor, updates: Tensor, shape: Tensor) -> Tensor:
    zeros = shapes.broadcast(layer.build, constant(0, updates.dtype), layer.build.integers(shape))
    return indexing.scatter_nd(layer.build, "sum", zeros, indices, updates)


@reads("ONE_HOT", INTEGERS)
def one_hot(layer: Layer, indices: Tensor, depth: Tensor, on: Tensor, off: Tensor) -> Tensor:
    build, count = layer.build, layer.integer(depth)
    require(0 <= count <= limits.MAX_TABLE_ENTRIES, f"its depth is {count}")
    axis = layer.options(tflite.OneHotOptions).Axis()
    spread = shapes.unsqueeze(build, indices, [axis])
    ones = (1,) * (indices.rank - normalize_axis(axis, spread.rank))
    positions = np.arange(count, dtype=indices.dtype).reshape(count, *ones)
    return build.elementwise(select(apply("equal", spread, positions), on, off), on.dtype)


@reads("TOPK_V2", NUMBERS)
def top_k(layer: Layer, x: Tensor, count: Tensor) -> tuple[Tensor, Tensor]:
    return indexing.top_k(layer.build, x, layer.integer(count))


@reads("EMBEDDING_LOOKUP", ANY, data_input=1)
def embedding_lookup(layer: Layer, indices: Tensor, table: Tensor) -> Tensor:
    if layer.output.is_float and not table.is_float:
        table = dequantize(layer.build, table)
    return shapes.gather(layer.build, table, indices, 0)


@reads("DYNAMIC_UPDATE_SLICE", ANY)
def update_slice(layer: Layer, x: Tensor, update: Tensor, begin: Tensor) -> Tensor:
    """Each element picks from the update, or stays. A start is moved so that the update fits."""
    build, inside = layer.build, term(np.True_)
    require(update.rank == begin.size == x.rank, f"cannot put {update.shape} in {x.shape}")
    for axis, (extent, count) in enumerate(zip(x.shape, update.shape, strict=True)):
        require(0 < count <= extent, f"cannot put {update.shape} in {x.shape}")
        if count < extent:
            start = clip(shapes.index(build, begin, [axis]), 0, extent - count)
            offsets = build.elementwise(-start + np.arange(extent, dtype=begin.dtype))
            sources = build.elementwise(clip(offsets, 0, count - 1))
            update = shapes.gather(build, update, sources, axis)
            along_axis = term(along(build, offsets, x, axis))
            inside = inside & (along_axis >= 0) & (along_axis < count)
    return build.elementwise(select(inside, update, x), x.dtype, x.quantization)
