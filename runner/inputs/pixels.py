"""The values that a model takes for pixels of 0 to 255: the keyword `pixels`."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from runner.frontend.errors import InputError, OptionError
from runner.frontend.graph.tensor import Array
from runner.frontend.source import Port
from runner.inputs.feeds import converted, real_range

_CHOICES = "-1:1, 0:1, 0:255 or imagenet"
_NUMBER = r"[-+]?(?:\d{1,9}\.?\d*|\.\d+)"
_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_USUAL_RANGES = ((0.0, 1.0), (-1.0, 1.0), (0.0, 255.0))
# Calibration leaves the ends of a range a few steps off. This is a share of the range's width.
_RANGE_TOLERANCE = 0.02


class Pixels(NamedTuple):
    """With neither a range nor `is_imagenet`, the input's own scale has to tell."""

    range: tuple[float, float] | None = None  # the values of black and of white
    is_imagenet: bool = False
    is_bgr: bool = False


def parse_pixels(text: str) -> Pixels:
    scaling = text.lower().replace(" ", "")
    is_bgr = scaling.endswith("bgr")
    scaling = scaling.removesuffix("bgr").removesuffix(",")
    if scaling == "imagenet" or (is_bgr and not scaling):
        return Pixels(None, bool(scaling), is_bgr)
    ends = re.fullmatch(f"({_NUMBER}):({_NUMBER})", scaling)
    if not ends or float(ends[1]) == float(ends[2]):
        raise OptionError(f"pixels cannot be {text!r}; use a range or a name: {_CHOICES}")
    return Pixels((float(ends[1]), float(ends[2])), False, is_bgr)


@lru_cache(maxsize=16)
def pixel_values(port: Port, pixels: Pixels, channels: int) -> tuple[Array, str]:
    """A table of the input's value for each pixel value, and a description of it.

    It has a row for each of red, green and blue, or one row for all channels.
    """
    levels = np.arange(256)[None]
    if pixels.is_imagenet:
        if channels != 3:
            raise InputError(f"imagenet scales red, green and blue, but {port.name!r} takes grey")
        reals = ((levels.T / 255 - _IMAGENET_MEAN) / _IMAGENET_DEVIATION).T
        return converted(port, reals), "pixels scaled by ImageNet's mean and deviation"
    for low, high in [pixels.range] if pixels.range else _USUAL_RANGES:
        if _has_a_step_for_each_level(port, low, high):
            steps = (levels + np.iinfo(port.dtype).min).astype(port.dtype)
            return steps, f"pixels one to one onto the {port.dtype} steps of {low:g} to {high:g}"
    if pixels.range is None:
        takes = f"{port.dtype}"
        if port.quantization:
            takes += " for {:.4g} to {:.4g}".format(*real_range(port))
        raise InputError(
            f"input {port.name!r} takes {takes}, which does not tell how pixels were scaled in "
            f"training: give --pixels (in Python, pixels=) as {_CHOICES}"
        )
    low, high = pixels.range
    return converted(port, low + levels * (high - low) / 255), f"pixels as {low:g} to {high:g}"


def _has_a_step_for_each_level(port: Port, low: float, high: float) -> bool:
    if port.dtype.name not in ("int8", "uint8"):
        return False
    return np.allclose(real_range(port), (low, high), 0, _RANGE_TOLERANCE * abs(high - low))
