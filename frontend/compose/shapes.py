"""Rearranging tensors. Axes may be negative, as files write them."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Literal

import numpy as np

from runner.frontend import limits
from runner.frontend.compose import counted
from runner.frontend.errors import require
from runner.frontend.graph import counts
from runner.frontend.graph.builder import Builder
from runner.frontend.graph.op import normalize_axis
from runner.frontend.graph.ops.axes import Gather, resized
from runner.frontend.graph.ops.moves import Broadcast, Concat, Pad, Slice, Transpose, all_of
from runner.frontend.graph.recording import recordable
from runner.frontend.graph.tensor import Array, Shape, Tensor, as_shape, constant

NCHW_TO_NHWC = (0, 2, 3, 1)
NHWC_TO_NCHW = (0, 3, 1, 2)

PadMode = Literal["constant", "reflect", "symmetric", "edge", "wrap"]


def transpose(build: Builder, x: Tensor, order: Sequence[int]) -> Tensor:
    axes = tuple(normalize_axis(axis, x.rank) for axis in order)
    return x if axes == tuple(range(x.rank)) else build.add(Transpose(axes), x)


def move_axis(build: Builder, x: Tensor, source: int, destination: int) -> Tensor:
    order = list(range(x.rank))
    order.insert(normalize_axis(destination, x.rank), order.pop(normalize_axis(source, x.rank)))
    return transpose(build, x, order)


def reshape_keeping(build: Builder, x: Tensor, shape: Sequence[int]) -> Tensor:
    """An extent of 0 stands for the one that x has there."""
    require(0 not in shape[x.rank :], f"cannot reshape {x.shape} to {tuple(shape)}")
    return build.reshape(x, [extent or x.shape[axis] for axis, extent in enumerate(shape)])


def to_matrix(build: Builder, x: Tensor, axis: int) -> Tensor:
    """The axes before `axis` become the rows."""
    require(abs(axis) <= x.rank, f"axis {axis} is out of range for rank {x.rank}")
    return build.reshape(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


def squeeze(build: Builder, x: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    """Drops the given axes, or with None every axis of extent 1."""
    if axes is None and x in build.counts:  # data would decide the rank
        raise counts.refusal()
    ones = {axis for axis, extent in enumerate(x.shape) if extent == 1}
    dropped = ones if axes is None else {normalize_axis(axis, x.rank) for axis in axes}
    require(dropped <= ones, f"cannot squeeze axes {sorted(dropped)} of {x.shape}")
    return build.reshape(x, [n for axis, n in enumerate(x.shape) if axis not in dropped])


def unsqueeze(build: Builder, x: Tensor, axes: Sequence[int]) -> Tensor:
    shape = list(x.shape)
    for axis in sorted(normalize_axis(axis, x.rank + len(axes)) for axis in axes):
        shape.insert(axis, 1)
    return build.reshape(x, shape)


def index(build: Builder, x: Tensor, keys: Sequence[slice | int]) -> Tensor:
    """NumPy's basic indexing of the leading axes. An integer drops its axis."""
    require(len(keys) <= x.rank, f"too many indices for the shape {x.shape}")
    for axis, key in enumerate(keys):
        if counted.is_counted(build, x, axis) and not _is_prefix(key):
            raise counts.refusal()
    ranges = _indexed(x.shape, keys)
    if list(ranges) != all_of(x.shape):
        x = build.add(Slice(ranges), x)
    return squeeze(build, x, [axis for axis, key in enumerate(keys) if not isinstance(key, slice)])


@recordable
def _indexed(shape: Shape, keys: Sequence[slice | int]) -> tuple[range, ...]:
    ranges = all_of(shape)
    for axis, key in enumerate(keys):
        if isinstance(key, slice):
            require(key.step != 0, "a slice's step is 0")
            ranges[axis] = ranges[axis][key]
        else:
            require(-shape[axis] <= key < shape[axis], f"index {key} is outside {shape}")
            ranges[axis] = range(ranges[axis][key], ranges[axis][key] + 1)
    return tuple(ranges)


def _is_prefix(key: slice | int) -> bool:
    """Whether it takes the first elements, by a number that does not depend on the length."""
    return (
        isinstance(key, slice) and not key.start and (key.stop or 0) >= 0 and key.step in (None, 1)
    )


def index_axis(build: Builder, x: Tensor, axis: int, key: slice | int) -> Tensor:
    return index(build, x, [*[slice(None)] * normalize_axis(axis, x.rank), key])


def flip(build: Builder, x: Tensor, axes: Sequence[int]) -> Tensor:
    flipped = {normalize_axis(axis, x.rank) for axis in axes}
    keys = [slice(None, None, -1 if axis in flipped else 1) for axis in range(x.rank)]
    return index(build, x, keys)


def split(build: Builder, x: Tensor, axis: int, sizes: Sequence[int]) -> list[Tensor]:
    """One size may be -1, and takes the rest."""
    extent = x.shape[normalize_axis(axis, x.rank)]
    rest = extent - sum(sizes) - 1
    sizes = [rest if size == -1 else size for size in sizes]
    fits = sum(sizes) == extent and min(sizes, default=0) >= 0
    require(fits, f"cannot split an axis of {extent} into {list(sizes)}")
    bounds = pairwise(accumulate(sizes, initial=0))
    return [index_axis(build, x, axis, slice(start, stop)) for start, stop in bounds]


def split_evenly(build: Builder, x: Tensor, axis: int, count: int) -> list[Tensor]:
    extent = x.shape[normalize_axis(axis, x.rank)]
    require(0 < count <= max(extent, 1), f"cannot split an axis of {extent} into {count} parts")
    build.require_room(count)
    return split(build, x, axis, [extent // count] * count)


def unstack(build: Builder, x: Tensor, axis: int) -> list[Tensor]:
    extent = x.shape[normalize_axis(axis, x.rank)]
    build.require_room(extent)
    return [index_axis(build, x, axis, position) for position in range(extent)]


def concat(build: Builder, parts: Sequence[Tensor], axis: int) -> Tensor:
    require(parts, "there is nothing to concatenate")
    filled = [part for part in parts if part.size] or parts
    if len(filled) == 1:
        return filled[0]
    return build.add(Concat(normalize_axis(axis, filled[0].rank)), *filled)


def stack(build: Builder, parts: Sequence[Tensor], axis: int) -> Tensor:
    return concat(build, [unsqueeze(build, part, [axis]) for part in parts], axis)


def broadcast(build: Builder, x: Tensor, shape: Sequence[int]) -> Tensor:
    target = as_shape(shape)
    x = build.reshape(x, (1,) * (len(target) - x.rank) + x.shape)
    return x if x.shape == target else build.add(Broadcast(target), x)


def tile(build: Builder, x: Tensor, repeats: Sequence[int]) -> Tensor:
    require(len(repeats) == x.rank, f"{len(repeats)} repeats do not fit the shape {x.shape}")
    # Axes of extent 1 repeat in one step, and at any rank.
    pairs = list(zip(x.shape, repeats, strict=True))
    x = broadcast(build, x, [count if extent == 1 else extent for extent, count in pairs])
    for axis, (extent, count) in enumerate(pairs):
        if 1 not in (extent, count):
            copies = broadcast(
                build, unsqueeze(build, x, [axis]), resized(x.shape, axis, count, extent)
            )
            x = build.reshape(copies, resized(x.shape, axis, count * extent))
    return x


def gather(build: Builder, x: Tensor, indices: Tensor, axis: int) -> Tensor:
    axis = normalize_axis(axis, x.rank)
    return build.add(Gather(axis), *counted.gather_operands(build, x, indices, axis))


def pad(
    build: Builder,
    x: Tensor,
    amounts: Sequence[Sequence[int]],
    mode: PadMode = "constant",
    fill: float | None = None,
) -> Tensor:
    """Adds (before, after) to each axis; a negative amount crops. The default fill is a real 0."""
    require(len(amounts) == x.rank, f"the padding does not match the rank of {x.shape}")
    x = index(build, x, [slice(max(0, -a), b if b < 0 else None) for a, b in amounts])
    added = tuple((max(0, before), max(0, after)) for before, after in map(as_shape, amounts))
    if not any(map(any, added)):
        return x
    if mode == "constant":
        return build.add(Pad(added, x.zero_point if fill is None else fill), x)
    for axis, pair in enumerate(added):
        if any(pair):
            fits = x.shape[axis] and x.shape[axis] + sum(pair) <= limits.MAX_TABLE_ENTRIES
            require(fits, f"cannot pad {x.shape} by {pair}")
            x = gather(build, x, constant(_padded_indices(x.shape[axis], pair, mode)), axis)
    return x


@recordable
def _padded_indices(extent: int, amounts: tuple[int, int], mode: PadMode) -> Array:
    return np.pad(np.arange(extent, dtype=np.int32), amounts, mode)


def interleave(build: Builder, x: Tensor, runs: int) -> Tensor:
    """Takes the last axis as this many runs, and deals from each in turn."""
    apart = build.reshape(x, (*x.shape[:-1], runs, -1))
    return build.reshape(move_axis(build, apart, -1, -2), x.shape)


def depth_to_space(build: Builder, x: Tensor, rows: int, columns: int) -> Tensor:
    """NHWC, with the channels ordered (block row, block column, output channel)."""
    require(x.rank == 4 and min(rows, columns) >= 1, f"cannot move the depth of {x.shape} to space")
    batch, height, width, _ = x.shape
    blocks = build.reshape(x, (batch, height, width, rows, columns, -1))
    spread = transpose(build, blocks, (0, 1, 3, 2, 4, 5))
    return build.reshape(spread, (batch, height * rows, width * columns, -1))


def space_to_depth(build: Builder, x: Tensor, rows: int, columns: int) -> Tensor:
    """The inverse of `depth_to_space`."""
    require(x.rank == 4 and min(rows, columns) >= 1, f"cannot move the space of {x.shape} to depth")
    batch, height, width, channels = x.shape
    blocks = build.reshape(x, (batch, height // rows, rows, width // columns, columns, channels))
    gathered = transpose(build, blocks, (0, 1, 3, 2, 4, 5))
    return build.reshape(gathered, (batch, height // rows, width // columns, -1))
