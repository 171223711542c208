"""Ops that only move elements. One strided copy runs them all, unless a view will do."""

import math
from dataclasses import dataclass, replace

import numpy as np

from runner.frontend.errors import require
from runner.frontend.graph.op import Op, require_axis
from runner.frontend.graph.recording import recordable
from runner.frontend.graph.tensor import Array, Shape, Tensor, as_shape, value_range


def moved(source: Tensor, shape: Shape) -> Tensor:
    """A tensor of the same values in another shape. Per-channel scales do not follow them."""
    quantization = source.quantization
    if quantization and quantization.axis is not None:
        require(not any(quantization.zero_points), "per-channel zero points cannot be reshaped")
        quantization = None
    return Tensor(as_shape(shape), source.dtype, quantization)


@dataclass(frozen=True)
class Reshape(Op):
    """The same bytes under another shape, or another quantization."""

    shape: Shape

    def infer(self, x: Tensor) -> Tensor:
        require(math.prod(self.shape) == x.size, "cannot reshape {} to {}", x.shape, self.shape)
        return moved(x, self.shape)

    def fold(self, *arrays: Array) -> Array:
        return arrays[0].reshape(self.shape)


@dataclass(frozen=True)
class Transpose(Op):
    order: tuple[int, ...]

    def infer(self, x: Tensor) -> Tensor:
        is_permutation = sorted(self.order) == list(range(x.rank))
        require(is_permutation, "{} cannot permute {}", self.order, x.shape)
        quantization = x.quantization
        if quantization and quantization.axis is not None:
            quantization = replace(quantization, axis=self.order.index(quantization.axis))
        return Tensor(tuple(x.shape[axis] for axis in self.order), x.dtype, quantization)

    def fold(self, *arrays: Array) -> Array:
        return arrays[0].transpose(self.order)


@recordable
def all_of(shape: Shape) -> list[range]:
    """The ranges of a slice that keeps everything."""
    return [range(extent) for extent in shape]


@dataclass(frozen=True)
class Slice(Op):
    """The indices that each axis keeps. Steps may be negative; no axis is dropped."""

    ranges: tuple[range, ...]

    def infer(self, x: Tensor) -> Tensor:
        return moved(x, self._kept_of(x.shape))

    def cut_axes(self, shape: Shape) -> list[int]:
        return [axis for axis, whole in enumerate(all_of(shape)) if self.ranges[axis] != whole]

    @recordable
    def _kept_of(self, shape: Shape) -> Shape:
        require(len(self.ranges) == len(shape), "the slice does not match the rank of {}", shape)
        for kept, extent in zip(self.ranges, shape, strict=True):
            inside = not kept or (0 <= kept[0] < extent and 0 <= kept[-1] < extent)
            require(inside, "the slice reaches outside {}", shape)
        return tuple(map(len, self.ranges))

    def fold(self, *arrays: Array) -> Array:
        slices = (slice(r.start, r.stop if r.stop >= 0 else None, r.step) for r in self.ranges)
        return arrays[0][tuple(slices)]


@dataclass(frozen=True)
class Broadcast(Op):
    """Repeats axes of extent 1. The rank stays."""

    shape: Shape

    def infer(self, x: Tensor) -> Tensor:
        fits = x.rank == len(self.shape) and all(
            old in (1, new) for old, new in zip(x.shape, self.shape, strict=True)
        )
        require(fits, f"cannot broadcast {x.shape} to {self.shape}")
        return moved(x, self.shape)

    def fold(self, *arrays: Array) -> Array:
        return np.broadcast_to(arrays[0], self.shape)


@dataclass(frozen=True)
class Concat(Op):
    """Joins stored values. Readers requantize first where the inputs' scales differ."""

    axis: int

    def infer(self, *parts: Tensor) -> Tensor:
        require(parts, "there is nothing to concatenate")
        for part in parts:
            require_axis(self.axis, part)
        others = [(part.shape[: self.axis], part.shape[self.axis + 1 :]) for part in parts]
        fits = all(other == others[0] for other in others)
        require(fits, "cannot concatenate {}", [part.shape for part in parts])
        require(len({part.dtype for part in parts}) == 1, "cannot concatenate different types")
        before, after = others[0]
        return moved(parts[0], (*before, sum(part.shape[self.axis] for part in parts), *after))

    def fold(self, *arrays: Array) -> Array:
        return np.concatenate(arrays, self.axis)


@dataclass(frozen=True)
class Pad(Op):
    """Adds (before, after) elements to each axis, holding the stored value `fill`."""

    amounts: tuple[tuple[int, int], ...]
    fill: float = 0

    def infer(self, x: Tensor) -> Tensor:
        require(len(self.amounts) == x.rank, f"the padding does not match the rank of {x.shape}")
        require(all(min(pair) >= 0 for pair in self.amounts), "the padding is negative")
        low, high = value_range(x.dtype)
        require(x.is_float or low <= self.fill <= high, f"{self.fill} is not a {x.dtype} value")
        return moved(x, tuple(n + sum(pair) for n, pair in zip(x.shape, self.amounts, strict=True)))

    def fold(self, *arrays: Array) -> Array:
        return np.pad(arrays[0], self.amounts, constant_values=self.fill)
