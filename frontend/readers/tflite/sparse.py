"""Weights that a file stores sparse, as the dense arrays that they stand for."""

from typing import Any

import numpy as np
import tflite

from runner.frontend import limits
from runner.frontend.errors import require
from runner.frontend.graph.tensor import Array, Shape, dense_strides

_INDEX_VECTORS = {
    tflite.SparseIndexVector.Int32Vector: tflite.Int32Vector,
    tflite.SparseIndexVector.Uint16Vector: tflite.Uint16Vector,
    tflite.SparseIndexVector.Uint8Vector: tflite.Uint8Vector,
}


def densify(sparsity: Any, values: Array, shape: Shape) -> Array:
    """The file walks a tree with a level for each axis, and then one for each axis of a block.

    A level lists all of its indices, or else those under each parent that hold anything.
    """
    order, blocked = sparsity.TraversalOrderAsNumpy().tolist(), range(sparsity.BlockMapLength())
    require(len(order) == len(shape) + len(blocked) <= 2 * limits.MAX_RANK, "bad sparse axes")
    levels = [sparsity.DimMetadata(level) for level in range(len(order))]
    strides, block_strides = list(dense_strides(shape)), []
    for block in blocked:
        axis = sparsity.BlockMap(block)
        block_strides.append(strides[axis])
        strides[axis] *= levels[order.index(len(shape) + block)].DenseSize()
    dense, offsets = np.zeros(shape, values.dtype), np.zeros(1, np.int64)
    for axis, level in zip(order, levels, strict=True):
        stride = (strides + block_strides)[axis]
        if level.Format() == tflite.DimensionType.DENSE:
            most = max(len(values), limits.MAX_TABLE_ENTRIES)
            require(
                len(offsets) * level.DenseSize() <= min(most, dense.size),
                "a sparse axis is too long",
            )
            offsets = (offsets[:, None] + np.arange(level.DenseSize()) * stride).ravel()
        else:
            counts = np.diff(_indices(level.ArraySegmentsType(), level.ArraySegments()))
            indices = _indices(level.ArrayIndicesType(), level.ArrayIndices())
            require(np.all(counts >= 0) and counts.sum() == len(indices), "bad sparse indices")
            offsets = np.repeat(offsets, counts) + indices * stride
    require(len(offsets) == len(values), "the sparse values do not match their indices")
    dense.put(offsets, values)
    return dense


def _indices(kind: int, table: Any) -> Array:
    vector = _INDEX_VECTORS[kind]()
    vector.Init(table.Bytes, table.Pos)
    return vector.ValuesAsNumpy().astype(np.int64)
