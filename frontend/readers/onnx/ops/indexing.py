"""Ops that take or give indices, and the running sum."""

import math

import numpy as np

from runner.frontend.compose import shapes
from runner.frontend.errors import UnsupportedError, require
from runner.frontend.graph.builder import Builder
from runner.frontend.graph.op import normalize_axis
from runner.frontend.graph.ops.sequential import RunningSum, Scatter, ScatterKind, TopK
from runner.frontend.graph.tensor import Shape, Tensor, constant, dense_strides
from runner.frontend.graph.terms import Term, select, term
from runner.frontend.readers.onnx.ops.elementwise import modulo
from runner.frontend.readers.onnx.registry import Quantized, op
from runner.frontend.readers.onnx.tensors import converted

SCATTER_KINDS: dict[str, ScatterKind] = {
    "none": "replace",
    "add": "sum",
    "mean": "sum",
    "mul": "product",
    "max": "max",
    "min": "min",
}


def _flat_indices(
    build: Builder, shape: Shape, given: dict[int, Tensor], index_shape: Shape
) -> Tensor:
    """Row-major positions in `shape`. On an axis that is not `given`, an index stands at its own
    position in `index_shape`. One that is off its axis gives a position past the end, so that the
    kernel which uses it fails the run."""
    flat, inside = term(np.int64(0)), term(np.True_)
    for axis, (extent, stride) in enumerate(zip(shape, dense_strides(shape), strict=True)):
        if axis in given:
            require(given[axis].dtype.kind == "i", f"indices cannot be {given[axis].dtype}")
            index = term(given[axis]).cast(np.int64)
            inside = inside & (index >= -extent) & (index < extent)
            flat = flat + select(index < 0, index + extent, index) * stride
        else:
            require(index_shape[axis] <= extent, f"indices {index_shape} do not fit {shape}")
            own = np.arange(index_shape[axis], dtype=np.int64) * stride
            flat = flat + own.reshape(-1, *[1] * (len(index_shape) - 1 - axis))
    return build.elementwise(select(inside, flat, math.prod(shape)))


def _element_positions(build: Builder, x: Tensor, indices: Tensor, axis: int) -> Tensor:
    require(indices.rank == x.rank, f"indices {indices.shape} do not fit {x.shape}")
    return _flat_indices(build, x.shape, {normalize_axis(axis, x.rank): indices}, indices.shape)


def _rows(build: Builder, x: Tensor, indices: Tensor, batch_dims: int = 0) -> tuple[Tensor, Tensor]:
    """x with the axes that index tuples address merged into one, and each tuple's index there."""
    fits = 0 <= batch_dims < indices.rank and 0 < indices.shape[-1] <= x.rank - batch_dims
    require(fits, f"indices {indices.shape} do not fit {x.shape}")
    given = dict(enumerate(shapes.unstack(build, indices, -1), batch_dims))
    addressed, rest = x.shape[: max(given) + 1], x.shape[max(given) + 1 :]
    rows = build.reshape(x, (math.prod(addressed), *rest))
    return rows, _flat_indices(build, addressed, given, indices.shape[:-1])


@op("Gather", quantized=Quantized.MOVES)
def gather(build: Builder, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    if indices.is_constant and indices.rank == 0 and indices.dtype.kind == "i":
        return shapes.index_axis(build, x, axis, int(indices.values))
    return shapes.gather(build, x, indices, axis)


@op("GatherElements", quantized=Quantized.MOVES)
def gather_elements(build: Builder, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    positions = _element_positions(build, x, indices, axis)
    return shapes.gather(build, build.reshape(x, (-1,)), positions, 0)


@op("GatherND", quantized=Quantized.MOVES)
def gather_nd(build: Builder, x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    return shapes.gather(build, *_rows(build, x, indices, batch_dims), 0)


def _scatter(build: Builder, rows: Tensor, positions: Tensor, updates: Tensor, how: str) -> Tensor:
    require(how in SCATTER_KINDS, f"the reduction {how!r} is unknown")
    fits = updates.shape == positions.shape + rows.shape[1:]
    require(fits, f"updates {updates.shape} do not fit their indices")
    width = math.prod(rows.shape[1:])
    rows = build.reshape(rows, (rows.shape[0], width))
    updates = build.reshape(updates, (positions.size, width))
    positions = build.reshape(positions, (-1,))
    if how != "mean":
        return build.add(Scatter(SCATTER_KINDS[how]), rows, positions, updates)
    if not rows.is_float and rows.dtype.itemsize == 8:
        raise UnsupportedError(f"the mean of {rows.dtype} values could overflow")
    wide = np.dtype(np.float64 if rows.is_float else np.int64)
    ones = (constant(np.ones((x.shape[0], 1), wide)) for x in (rows, updates))
    widened = (converted(build, x, wide) for x in (rows, updates))
    sums, counts = (build.add(Scatter("sum"), x, positions, y) for x, y in (widened, ones))
    whole = term(sums) if rows.is_float else term(sums) - modulo(build, sums, counts)  # rounds down
    return build.elementwise(whole / counts, rows.dtype)


@op("ScatterND")
def scatter_nd(
    build: Builder, x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none"
) -> Tensor:
    return build.reshape(_scatter(build, *_rows(build, x, indices), updates, reduction), x.shape)


@op("ScatterElements", "Scatter")
def scatter_elements(
    build: Builder,
    x: Tensor,
    indices: Tensor,
    updates: Tensor,
    *,
    axis: int = 0,
    reduction: str = "none",
) -> Tensor:
    flat, positions = build.reshape(x, (-1,)), _element_positions(build, x, indices, axis)
    return build.reshape(_scatter(build, flat, positions, updates, reduction), x.shape)


@op("TopK")
def top_k(
    build: Builder, x: Tensor, k: Tensor, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Tensor, Term]:
    op = TopK(int(build.value(k).item()), bool(largest))
    indices = shapes.move_axis(build, build.add(op, shapes.move_axis(build, x, axis, -1)), -1, axis)
    return gather_elements(build, x, indices, axis=axis), term(indices).cast(np.int64)


@op("CumSum")
def cumulative_sum(
    build: Builder, x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0
) -> Tensor:
    along = normalize_axis(build.value(axis).item(), x.rank)
    order = slice(None, None, -1 if reverse else 1)
    x = shapes.index_axis(build, x, along, order)
    if exclusive and x.size:
        shift = [(1, -1) if other == along else (0, 0) for other in range(x.rank)]
        x = shapes.pad(build, x, shift, fill=0)
    return shapes.index_axis(build, build.add(RunningSum(along), x), along, order)
