"""Ops that combine the elements along an axis."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from runner.frontend.errors import require
from runner.frontend.graph.op import Op, require_axis
from runner.frontend.graph.ops.moves import moved
from runner.frontend.graph.recording import recordable
from runner.frontend.graph.tensor import Array, Shape, Tensor

ReduceKind = Literal["sum", "mean", "product", "max", "min"]


def around(shape: Shape, axis: int) -> tuple[int, int, int]:
    """The shape as (everything before the axis, the axis, everything after it)."""
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def resized(shape: Shape, axis: int, *extents: int) -> Shape:
    return (*shape[:axis], *extents, *shape[axis + 1 :])


@recordable
def as_range(indices: Array, extent: int) -> range | None:
    """The indices, if they are evenly spaced within an axis of this extent."""
    if not indices.size or not _are_inside(indices, extent):
        return None
    positions = indices.ravel().astype(np.int64) % extent
    start = int(positions[0])
    step = int(positions[1]) - start if positions.size > 1 else 1
    is_even = step and (np.diff(positions) == step).all()
    return range(start, start + step * positions.size, step) if is_even else None


@dataclass(frozen=True)
class MatMul(Op):
    """a [B, M, K] times b [B, K, N], where either B may be 1. Integers give a wrapping int32 or
    int64 sum of the stored values. A product with constant weights is a Conv instead."""

    def infer(self, a: Tensor, b: Tensor) -> Tensor:
        fits = a.rank == b.rank == 3 and a.shape[2] == b.shape[1] and a.is_float == b.is_float
        fits = fits and (a.shape[0] == b.shape[0] or 1 in (a.shape[0], b.shape[0]))
        require(fits, f"cannot multiply {a.dtype} {a.shape} by {b.dtype} {b.shape}")
        batch = b.shape[0] if a.shape[0] == 1 else a.shape[0]
        dtype = a.dtype if a.is_float or a.dtype.itemsize >= 4 else np.dtype(np.int32)
        return Tensor((batch, a.shape[1], b.shape[2]), dtype)

    def macs(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int:
        return outputs[0].size * inputs[0].shape[2]


@dataclass(frozen=True)
class Reduce(Op):
    """Reduces one axis to extent 1. Stored values accumulate in the output's type."""

    kind: ReduceKind
    axis: int

    def infer(self, x: Tensor) -> Tensor:
        require_axis(self.axis, x)
        return moved(x, resized(x.shape, self.axis, 1))

    def fold(self, *arrays: Array) -> Array | None:
        (x,) = arrays
        if x.dtype.kind != "i" or x.itemsize < 4 or self.kind == "mean" or not x.size:
            return None
        method = "prod" if self.kind == "product" else self.kind
        return getattr(x, method)(self.axis, keepdims=True)


@dataclass(frozen=True)
class ArgReduce(Op):
    """The index of the largest or smallest element along an axis, which stays with extent 1."""

    kind: Literal["max", "min"]
    axis: int
    last_on_ties: bool = False

    def infer(self, x: Tensor) -> Tensor:
        require_axis(self.axis, x)
        require(x.shape[self.axis], "an empty axis has no largest or smallest element")
        return Tensor(resized(x.shape, self.axis, 1), np.dtype(np.int32))


@dataclass(frozen=True)
class Softmax(Op):
    """Float softmax, or its logarithm, over the last axis."""

    log: bool = False

    def infer(self, x: Tensor) -> Tensor:
        require(x.rank and x.is_float, f"cannot take the softmax of {x.dtype} {x.shape}")
        return Tensor(x.shape, x.dtype)


@recordable
def _lie_in(indices: Array, start: int, stop: int) -> bool:
    return not indices.size or (start <= int(indices.min()) and int(indices.max()) < stop)


def _are_inside(indices: Array, extent: int) -> bool:
    return _lie_in(indices, -extent, extent)


@dataclass(frozen=True)
class Gather(Op):
    """NumPy's `take`. Negative indices count from the end; one out of range fails the run."""

    axis: int
    is_inside: bool = False  # the indices are known to lie in the axis, so the run cannot fail

    def infer(self, x: Tensor, indices: Tensor) -> Tensor:
        require_axis(self.axis, x)
        require(indices.dtype.kind in "iu", f"indices cannot be {indices.dtype}")
        if indices.is_constant:
            extent = x.shape[self.axis]
            inside = _are_inside(indices.values, extent)
            require(inside, f"an index is outside an axis of extent {extent}")
        return moved(x, resized(x.shape, self.axis, *indices.shape))

    def fold(self, *arrays: Array) -> Array | None:
        """Consecutive rows are given as a view, so that input sizes share the table's bytes."""
        x, indices = arrays
        rows = None if self.axis else as_range(indices, len(x))
        if rows and rows.step == 1:
            return x[rows.start : rows.stop].reshape(resized(x.shape, 0, *indices.shape))
        if not _are_inside(indices, x.shape[self.axis]):
            return None  # `check_folded_indices` names the layer
        return np.take(x, indices, self.axis)


@dataclass(frozen=True)
class Interpolate(Op):
    """Resizes one axis: out[i] = the sum over t of weights[i, t] * x[indices[i, t]].

    Indices (int32) and weights (float32, or int32 for an int32 output) are constants.
    """

    axis: int

    def infer(self, x: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
        require_axis(self.axis, x)
        require(indices.rank == 2 and indices.shape == weights.shape, "bad interpolation tables")
        inside = _lie_in(indices.values, 0, x.shape[self.axis])
        require(inside, "interpolation reaches outside its input")
        dtype = x.dtype if x.is_float else weights.dtype
        return Tensor(resized(x.shape, self.axis, indices.shape[0]), dtype)
