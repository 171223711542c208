"""Ops that rearrange elements by their shapes alone."""

from typing import cast

from runner.frontend.compose import counting, shapes
from runner.frontend.errors import ModelError, UnsupportedError, require
from runner.frontend.graph.builder import Builder
from runner.frontend.graph.op import normalize_axis
from runner.frontend.graph.tensor import Tensor, broadcast_shape, constant
from runner.frontend.graph.terms import Term
from runner.frontend.integers import ceil_div
from runner.frontend.readers.onnx.registry import op
from runner.frontend.readers.onnx.tensors import scalar


def listed_axes(build: Builder, axes: Tensor | None, rank: int, count: int) -> list[int]:
    """The `count` axes that an op's other lists refer to: by default, the first ones."""
    given = build.integers(axes) if axes else range(count)
    listed = [normalize_axis(axis, rank) for axis in given]
    require(len(set(listed)) == len(listed) == count, f"{count} distinct axes are needed")
    return listed


@op("Identity")
def identity(build: Builder, x: Tensor) -> Tensor:
    return x


@op("Dropout")
def dropout_with_float_mask(build: Builder, x: Tensor, *, ratio: float = 0.5) -> list[Tensor]:
    return [x, shapes.broadcast(build, constant(1, x.dtype), x.shape)]


@op("Dropout", since=10)
def dropout(
    build: Builder,
    x: Tensor,
    ratio: Tensor | None = None,
    training_mode: Tensor | None = None,
    *,
    seed: int = 0,
) -> tuple[Tensor, Tensor]:
    if training_mode and build.value(training_mode).any():
        raise UnsupportedError("training mode is not supported")
    return x, shapes.broadcast(build, constant(True), x.shape)


@op("Reshape")
def reshape(build: Builder, x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    extents = build.integers(shape)
    return build.reshape(x, extents) if allowzero else shapes.reshape_keeping(build, x, extents)


@op("Flatten")
def flatten(build: Builder, x: Tensor, *, axis: int = 1) -> Tensor:
    return shapes.to_matrix(build, x, axis)


@op("Squeeze")
def squeeze(build: Builder, x: Tensor, axes: Tensor | None = None) -> Tensor:
    return shapes.squeeze(build, x, build.integers(axes) if axes and axes.size else None)


@op("Unsqueeze")
def unsqueeze(build: Builder, x: Tensor, axes: Tensor) -> Tensor:
    return shapes.unsqueeze(build, x, build.integers(axes))


@op("Transpose")
def transpose(build: Builder, x: Tensor, *, perm: tuple[int, ...] = ()) -> Tensor:
    return shapes.transpose(build, x, perm or range(x.rank)[::-1])


@op("Concat")
def concat(build: Builder, *parts: Tensor, axis: int) -> Tensor:
    return shapes.concat(build, parts, axis)


@op("Split")
def split_axis(
    build: Builder,
    x: Tensor,
    split: Tensor | None = None,
    *,
    axis: int = 0,
    num_outputs: int | None = None,
    output_count: int,
) -> list[Tensor]:
    if split and split.size:
        return shapes.split(build, x, axis, build.integers(split))
    if num_outputs is None:
        return shapes.split_evenly(build, x, axis, output_count)
    require(num_outputs == output_count > 0, f"{num_outputs} parts do not fit its outputs")
    extent = x.shape[normalize_axis(axis, x.rank)]
    size = ceil_div(extent, num_outputs)
    return shapes.split(
        build, x, axis, [*[size] * (num_outputs - 1), extent - size * (num_outputs - 1)]
    )


@op("Slice")
def strided_slice(
    build: Builder,
    x: Tensor,
    starts: Tensor,
    ends: Tensor,
    axes: Tensor | None = None,
    steps: Tensor | None = None,
) -> Tensor:
    require(starts.size == ends.size == (steps or ends).size, "its lists differ in length")
    strides = build.integers(steps) if steps else (1,) * starts.size
    bounds = zip(build.integers(starts), build.integers(ends), strides, strict=True)
    keys = [slice(None)] * x.rank
    for axis, (start, end, step) in zip(
        listed_axes(build, axes, x.rank, starts.size), bounds, strict=True
    ):
        # Unlike Python, a backward slice that starts before the first element still takes it.
        keys[axis] = slice(max(start, -x.shape[axis]), end, step)
    return shapes.index(build, x, keys)


@op("Expand")
def expand(build: Builder, x: Tensor, shape: Tensor) -> Tensor:
    extents = build.integers(shape)
    if (target := broadcast_shape(x.shape, extents)) is None:
        raise ModelError(f"cannot expand {x.shape} to {extents}")
    return shapes.broadcast(build, x, target)


@op("Tile")
def tile(build: Builder, x: Tensor, repeats: Tensor) -> Tensor:
    return shapes.tile(build, x, build.integers(repeats))


@op("Pad")
def pad(
    build: Builder,
    x: Tensor,
    pads: Tensor,
    value: Tensor | None = None,
    axes: Tensor | None = None,
    *,
    mode: str = "constant",
) -> Tensor:
    require(mode in ("constant", "reflect", "edge", "wrap"), f"the mode {mode!r} is unknown")
    widths, count = build.integers(pads), pads.size // 2
    require(pads.size == 2 * (axes.size if axes else x.rank), f"{widths} cannot pad {x.shape}")
    amounts = [(0, 0)] * x.rank
    for position, axis in enumerate(listed_axes(build, axes, x.rank, count)):
        amounts[axis] = (widths[position], widths[count + position])
    shape = [extent + sum(pair) for extent, pair in zip(x.shape, amounts, strict=True)]
    fill = scalar(build, value) if value and value.size else 0
    result = shapes.pad(build, x, amounts, cast(shapes.PadMode, mode), fill)
    if list(result.shape) == shape:
        return result
    # More was cropped than there is, which takes from the padding at the other end.
    require(mode == "constant", f"{widths} crops more than {x.shape} holds")
    return shapes.broadcast(build, constant(fill, x.dtype), shape)


@op("Trilu")
def triangle(build: Builder, x: Tensor, k: Tensor | None = None, *, upper: int = 1) -> Term:
    return counting.triangle(x, build.reshape(k, ()) if k else 0, bool(upper))


@op("DepthToSpace")
def depth_to_space(build: Builder, x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    require(mode in ("DCR", "CRD") and blocksize > 0, f"invalid blocks: {blocksize}, {mode!r}")
    x = shapes.transpose(build, x, shapes.NCHW_TO_NHWC)
    if mode == "CRD":
        x = shapes.interleave(build, x, x.shape[3] // blocksize**2)
    y = shapes.depth_to_space(build, x, blocksize, blocksize)
    return shapes.transpose(build, y, shapes.NHWC_TO_NCHW)


@op("SpaceToDepth")
def space_to_depth(build: Builder, x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    require(mode in ("DCR", "CRD"), f"the mode {mode!r} is unknown")
    x = shapes.transpose(build, x, shapes.NCHW_TO_NHWC)
    y = shapes.space_to_depth(build, x, blocksize, blocksize)
    if mode == "CRD":
        y = shapes.interleave(build, y, blocksize**2)
    return shapes.transpose(build, y, shapes.NHWC_TO_NCHW)
