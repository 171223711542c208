"""JPEG, PNG and BMP files: upright, and in an input's colours, size and layout."""

import io
import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps
from PIL.BmpImagePlugin import BmpImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile

from runner.display.text import shape_text
from runner.frontend.errors import InputError
from runner.frontend.graph.tensor import Array
from runner.frontend.integers import ceil_div
from runner.frontend.source import Port
from runner.inputs.decoding import Decoded, InputFile, blaming, call_extents, with_batch_axis
from runner.inputs.pixels import Pixels, pixel_values

MAX_PIXELS = 2**27

# `Image.open` would try other formats too, and warn of large images before they can be refused.
_OPENERS: dict[str, Callable[[io.BytesIO], Image.Image]] = {
    "JPEG": JpegImageFile,
    "PNG": PngImageFile,
    "BMP": BmpImageFile,
}
_CHANNEL_COUNTS = (1, 3)
_TURNED = range(2, 9)  # the EXIF orientations other than upright


class _ImageLayout(NamedTuple):
    height: int | None
    width: int | None
    channels: int = 1
    has_channels_first: bool = False


def read_image(file: InputFile, port: Port, pixels: Pixels) -> Decoded:
    path, steps = file.path, [file.kind]
    with blaming(path):
        image = _OPENERS[file.kind](io.BytesIO(file.content()))
        _require_within_limit(path, *image.size)
        layout = _layout(path, port, image.width * image.height)
        table, scaling = pixel_values(port, pixels, layout.channels)
        if image.getexif().get(ExifTags.Base.Orientation) in _TURNED:
            image = ImageOps.exif_transpose(image)
            steps.append("turned upright")
        image = _in_colours(image, layout.channels, steps)
        image = _resized(path, image, layout, steps)
        levels = np.asarray(image).reshape(image.height, image.width, layout.channels)
    x = _looked_up(table, levels)
    x = x[..., ::-1] if pixels.is_bgr else x
    x = x.transpose(2, 0, 1) if layout.has_channels_first else x
    order = "first" if layout.has_channels_first else "last"
    colours = f"{'BGR' if pixels.is_bgr else 'RGB'} with channels {order}"
    steps += ["grey" if layout.channels == 1 else colours, scaling]
    extents = call_extents(port)
    x = x.reshape([extent or own for extent, own in zip(extents, x.shape, strict=False)])
    return Decoded(with_batch_axis(port, x), tuple(steps))


def _require_within_limit(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(
            f"{path} takes {width:,}x{height:,} pixels, over the limit of {MAX_PIXELS:,}"
        )


def _layout(path: Path, port: Port, pixel_count: int) -> _ImageLayout:
    extents = call_extents(port)
    problem = "which is not the shape of an image with 1 or 3 channels"
    if len(extents) == 1:
        if extents[0] == pixel_count:
            return _ImageLayout(None, None)
        problem = f"and a flat input needs one value for each of the {pixel_count:,} pixels"
    elif len(extents) == 2 and extents[0] is None and extents[1] in _CHANNEL_COUNTS:
        problem = "whose first axis could be a batch or the image's height"
    elif len(extents) == 2:
        return _ImageLayout(extents[0], extents[1])
    elif len(extents) == 3:
        first, middle, last = extents
        if first in _CHANNEL_COUNTS and last in _CHANNEL_COUNTS:
            problem = "whose channels could be first or last"
        elif last in _CHANNEL_COUNTS:
            return _ImageLayout(first, middle, last)
        elif first in _CHANNEL_COUNTS:
            return _ImageLayout(middle, last, first, has_channels_first=True)
    raise InputError(
        f"{path} is an image, but input {port.name!r} takes {shape_text(port.shape)}, {problem}"
    )


def _in_colours(image: Image.Image, channels: int, steps: list[str]) -> Image.Image:
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip at 255
        image = Image.fromarray(np.rint(np.asarray(image) / 257).astype(np.uint8))
        steps.append("16 bits to 8")
    if image.has_transparency_data:
        image = image.convert("RGBA")
        if image.getchannel("A").getextrema() != (255, 255):
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
            steps.append("on white where transparent")
    mode = "L" if channels == 1 else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _resized(path: Path, image: Image.Image, layout: _ImageLayout, steps: list[str]) -> Image.Image:
    """An extent that the model leaves open keeps the image's proportions."""
    aspect = image.width / image.height
    height = layout.height or (math.ceil(layout.width / aspect) if layout.width else image.height)
    width = layout.width or ceil_div(image.width * height, image.height)
    if (width, height) == image.size:
        return image
    _require_within_limit(path, width, height)
    keeps_proportions = abs(width - height * aspect) <= max(1, aspect)
    steps.append(f"{'resized' if keeps_proportions else 'stretched'} to {width}x{height}")
    return image.resize((width, height), Image.Resampling.BILINEAR)


def _looked_up(table: Array, levels: Array) -> Array:
    if len(table) == 1:
        return table[0].take(levels)
    return np.stack([row.take(levels[..., channel]) for channel, row in enumerate(table)], -1)
