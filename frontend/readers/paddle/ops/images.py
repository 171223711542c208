"""Pooling, resizing, padding and shuffling of images, and the layout helpers that they share."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from runner.frontend import limits
from runner.frontend.compose import pooling, resize, shapes
from runner.frontend.errors import UnsupportedError, require
from runner.frontend.graph.builder import Builder
from runner.frontend.graph.ops.windows import Sweep
from runner.frontend.graph.recording import recordable
from runner.frontend.graph.tensor import Array, Shape, Tensor
from runner.frontend.readers.paddle.registry import Floats, Ints, op

_RESIZE_METHODS = ("nearest", "bilinear", "bicubic")
_PAD_MODES: dict[str, shapes.PadMode] = {
    "constant": "constant",
    "reflect": "reflect",
    "replicate": "edge",
    "edge": "edge",
    "circular": "wrap",
}


def channel_axis(data_format: str) -> int:
    """Old files say "AnyLayout" for NCHW."""
    return -1 if data_format.endswith("C") else 1


def channels_last(build: Builder, x: Tensor, data_format: str) -> Tensor:
    require(x.rank == 4, f"{x.shape} is not the shape of a batch of images")
    return shapes.move_axis(build, x, channel_axis(data_format), -1)


def channels_back(build: Builder, y: Tensor, data_format: str) -> Tensor:
    return shapes.move_axis(build, y, -1, channel_axis(data_format))


def sweeps(
    extents: Sequence[int],
    sizes: Sequence[int],
    strides: Ints,
    paddings: Ints,
    algorithm: str,
    dilations: Ints = (1, 1),
) -> list[Sweep]:
    """For the rows and the columns. Paddings are one per axis, or a (before, after) for each."""
    fits = len(sizes) == len(strides) == len(dilations) == 2 and len(paddings) in (2, 4)
    require(fits, "the window is not two-dimensional")
    if algorithm == "SAME":  # which also drops the dilation
        return [Sweep(k, s).padded_same(n) for n, k, s in zip(extents, sizes, strides, strict=True)]
    amounts = (0, 0) if algorithm == "VALID" else paddings
    before, after = (amounts[::2], amounts[1::2]) if len(amounts) == 4 else (amounts, amounts)
    return list(map(Sweep, sizes, strides, dilations, before, after))


@op("pool2d max_pool2d_with_index")
def pool(
    build: Builder,
    x: Tensor,
    kernel_size: Ints = (1, 1),
    strides: Ints = (1, 1),
    paddings: Ints = (0, 0),
    padding_algorithm: str = "EXPLICIT",
    pooling_type: str = "max",
    global_pooling: bool = False,
    adaptive: bool = False,
    ceil_mode: bool = False,
    exclusive: bool = True,
    data_format: str = "NCHW",
) -> Tensor:
    require(pooling_type in ("max", "avg"), f"the pooling type {pooling_type!r} is unknown")
    kind: pooling.PoolKind = "max" if pooling_type == "max" else "average"
    x = channels_last(build, x, data_format)
    if global_pooling or adaptive:
        y = pooling.adaptive_pool(build, kind, x, (1, 1) if global_pooling else kernel_size)
        return channels_back(build, y, data_format)
    count_padding = kind == "average" and not exclusive
    window = sweeps(x.shape[1:3], kernel_size, strides, paddings, padding_algorithm)
    for axis, (sweep, extent) in enumerate(zip(window, x.shape[1:3], strict=True)):
        if count_padding and sweep.before != sweep.after:
            raise UnsupportedError("an average that counts uneven padding is not supported")
        if ceil_mode and pooling.ceiled(sweep, extent) != pooling.ceiled(sweep, extent, True):
            raise UnsupportedError("with ceil_mode, the last window holds nothing but padding")
        # Paddle counts outputs with a division toward zero, so a lone window may overhang.
        if not count_padding and sweep.before + extent + sweep.after < sweep.size:
            window[axis] = pooling.ceiled(sweep, extent)
    y = pooling.pool(build, kind, x, window[0], window[1], ceil_mode, count_padding)
    return channels_back(build, y, data_format)


def _interpolate(
    usual_method: str,
    steps_by_scale: bool,
    build: Builder,
    x: Tensor,
    out_size: Ints = (),
    size: Ints = (),
    scale: Floats = (),
    out_h: int = 0,
    out_w: int = 0,
    align_corners: bool = True,
    align_mode: int = 1,
    data_format: str = "NCHW",
    interp_method: str = "",
) -> Tensor:
    method = interp_method or usual_method
    if method not in _RESIZE_METHODS:
        raise UnsupportedError(f"the resizing method {method!r} is not supported")
    x = channels_last(build, x, data_format)
    extents = x.shape[1:3]
    scales = np.resize(np.array(scale if scale and not size else 0, np.float32), 2)
    by_scale = bool(np.all(scales > 0))
    scaled_size = _scaled(extents, scales) if by_scale else ()
    size = size or out_size or scaled_size or (out_h, out_w)
    fits = len(size) == 2 and 0 < min(size) <= max(size) <= limits.MAX_TABLE_ENTRIES
    require(fits, f"cannot resize {extents} to {size}")
    centred = not align_corners and (method == "bicubic" or (method, align_mode) == ("bilinear", 0))
    for axis, extent, count, factor in zip((1, 2), extents, size, scales, strict=True):
        if size == extents:
            step = 1.0
        elif count == 1:
            step = 0.0
        elif align_corners:
            step = (extent - 1) / (count - 1)
        else:
            step = float(1 / factor) if by_scale and steps_by_scale else extent / count
        positions = _source_positions(count, step, centred)
        if method == "nearest":
            x = resize.nearest(build, x, axis, positions + 0.5 if align_corners else positions)
        else:
            x = resize.interpolate(
                build, x, axis, positions, -0.75 if method == "bicubic" else None
            )
    return channels_back(build, x, data_format)


@recordable
def _scaled(extents: Shape, scales: Array) -> Shape:
    return tuple(map(int, np.array(extents, np.float32) * scales))


@recordable
def _source_positions(count: int, step: float, is_centred: bool) -> Array:
    """Ties depend on the last bit, and Paddle multiplies by a float32 step."""
    outputs, stride = np.arange(count, dtype=np.float32), np.float32(step)
    return (outputs + 0.5) * stride - 0.5 if is_centred else outputs * stride


for _method in _RESIZE_METHODS:
    op(f"{_method}_interp", json="")(partial(_interpolate, _method, False))
    op(f"{_method}_interp_v2", json=f"{_method}_interp")(partial(_interpolate, _method, True))


@op("pad2d", json="")
def pad_from_first(
    build: Builder,
    x: Tensor,
    paddings: Ints,
    mode: str = "constant",
    value: float = 0,
    data_format: str = "NCHW",
) -> Tensor:
    """`paddings` has a (before, after) for each spatial axis."""
    require(mode in _PAD_MODES, f"the padding mode {mode!r} is unknown")
    spatial = list(zip(paddings[::2], paddings[1::2], strict=True))
    amounts = [(0, 0), *spatial]
    amounts.insert(channel_axis(data_format) % x.rank, (0, 0))
    return shapes.pad(build, x, amounts, _PAD_MODES[mode], value)


@op("pad3d")
def pad_from_last(
    build: Builder,
    x: Tensor,
    paddings: Ints,
    mode: str = "constant",
    value: float = 0,
    data_format: str = "NCDHW",
) -> Tensor:
    ordered = paddings[4:] + paddings[2:4] + paddings[:2]
    return pad_from_first(build, x, ordered, mode, value, data_format)


@op("channel_shuffle shuffle_channel")
def channel_shuffle(
    build: Builder, x: Tensor, groups: int = 1, data_format: str = "NCHW"
) -> Tensor:
    y = shapes.interleave(build, channels_last(build, x, data_format), groups)
    return channels_back(build, y, data_format)


@op("pixel_shuffle")
def pixel_shuffle(
    build: Builder, x: Tensor, upscale_factor: int = 1, data_format: str = "NCHW"
) -> Tensor:
    x = channels_last(build, x, data_format)
    x = shapes.interleave(build, x, x.shape[3] // upscale_factor**2)
    y = shapes.depth_to_space(build, x, upscale_factor, upscale_factor)
    return channels_back(build, y, data_format)


@op("pixel_unshuffle")
def pixel_unshuffle(
    build: Builder, x: Tensor, downscale_factor: int = 1, data_format: str = "NCHW"
) -> Tensor:
    x = channels_last(build, x, data_format)
    y = shapes.space_to_depth(build, x, downscale_factor, downscale_factor)
    return channels_back(build, shapes.interleave(build, y, downscale_factor**2), data_format)
