"""The lookup tables that the engines themselves build."""

from collections.abc import Callable

import numpy as np

from runner.frontend.graph.tensor import Array
from runner.frontend.graph.terms import Term, lookup
from runner.frontend.quantized.encoding import round_away

RealFunction = Callable[[Array], Array]


def in_float32(function: RealFunction, x: Array) -> Array:
    """Rounded from float64, so that tables do not depend on the host's vector library."""
    with np.errstate(all="ignore"):
        return function(x.astype(np.float64)).astype(np.float32)


def interpolation_table(
    function: RealFunction, scale: float, zero_point: int, output_scale: float
) -> Array:
    """513 int16 samples over the int16 range, each biased to halve the error at the midpoint."""
    low, high = (np.float32(scale) * np.float32(end - zero_point) for end in (-32768, 32767))
    step = (high - low) / np.float32(512)
    points = low + np.arange(513, dtype=np.float32) * step
    gain = np.float32(65536) / (np.float32(output_scale) * np.float32(65535))
    exact = in_float32(function, np.append(points[:-1], high)) * gain
    samples = round_away(exact).astype(np.float32)
    between = round_away((in_float32(function, points[1:]) * gain + samples[:-1]) / 2)
    middles = round_away(in_float32(function, points[:-1] + step / 2) * gain)
    with np.errstate(invalid="ignore"):
        samples[:-1] -= np.nan_to_num(round_away((between - middles) / 2))
    return np.clip(np.nan_to_num(samples), -32768, 32767).astype(np.int16)


def interpolate(table: Array, x: Term) -> Term:
    """An `interpolation_table` at int16 values. Both x and the result are int32."""
    index = (x >> 7) + 256
    base = lookup(table, index).cast(np.int32)
    slope = lookup(np.diff(table), index).cast(np.int32)
    return base + (slope * (x & 127) + 64 >> 7)
