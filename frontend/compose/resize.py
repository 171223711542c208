"""Resizing, one axis at a time: `source_positions` says where each output lies in the input, and
`nearest` or `interpolate` samples there."""

import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from runner.frontend import limits
from runner.frontend.compose import shapes
from runner.frontend.errors import require
from runner.frontend.graph.builder import Builder
from runner.frontend.graph.ops.axes import Interpolate
from runner.frontend.graph.recording import recordable
from runner.frontend.graph.tensor import Array, Tensor, constant
from runner.frontend.graph.terms import Term

DistanceT = TypeVar("DistanceT", Array, Term)

COORDINATE_RULES = (
    "asymmetric",  # i * step
    "align_corners",  # the same, with the step that joins the first and the last cells
    "half_pixel",  # (i + 0.5) * step - 0.5
    "pytorch_half_pixel",  # the same, but 0 for a single output
    "half_pixel_symmetric",  # the same, centred where extent * scale is not whole
    "tf_half_pixel_for_nn",  # (i + 0.5) * step
)

NEAREST_RULES: dict[str, Callable[[Array], Array]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda positions: np.ceil(positions - 0.5),
    "round_prefer_ceil": lambda positions: np.floor(positions + 0.5),
}


@recordable
def source_positions(extent: int, size: int, rule: str, scale: float | None = None) -> Array:
    """The input position of each of `size` outputs, unclamped.

    Ties depend on the last bit, so this works in float32 as the engines do: it divides by `scale`
    where there is one, and otherwise multiplies by the step, extent / size.
    """
    require(rule in COORDINATE_RULES, f"the coordinate rule {rule!r} is unknown")
    fits = extent > 0 and 0 < size <= limits.MAX_TABLE_ENTRIES
    require(fits, f"cannot resize an axis of {extent} to {size}")
    outputs = np.arange(size, dtype=np.float32)
    if rule == "align_corners":
        return outputs * np.float32((extent - 1) / max(size - 1, 1))
    if rule == "pytorch_half_pixel" and size == 1:
        return outputs
    centres = outputs if rule == "asymmetric" else outputs + 0.5
    positions = centres / np.float32(scale) if scale else centres * np.float32(extent / size)
    if rule == "half_pixel_symmetric" and scale:
        positions += (extent - size / scale) / 2
    return positions if rule in ("asymmetric", "tf_half_pixel_for_nn") else positions - 0.5


def nearest(build: Builder, x: Tensor, axis: int, positions: Array, rule: str = "floor") -> Tensor:
    require(rule in NEAREST_RULES, f"the rounding rule {rule!r} is unknown")
    sources = _nearest_cells(positions, x.shape[axis], rule)
    if _is_identity(sources, x.shape[axis]):
        return x
    return shapes.gather(build, x, constant(sources), axis)


@recordable
def _nearest_cells(positions: Array, extent: int, rule: str) -> Array:
    return np.clip(NEAREST_RULES[rule](positions), 0, extent - 1).astype(np.int32)


@recordable
def _is_identity(positions: Array, extent: int) -> bool:
    return np.array_equal(positions, np.arange(extent))


def interpolate(
    build: Builder,
    x: Tensor,
    axis: int,
    positions: Array,
    cubic: float | None = None,
    blur: float = 1,
    exclude_outside: bool = False,
) -> Tensor:
    """Of float x: linear, or by Keys' cubic filter with this coefficient. A `blur` over 1 widens
    the filter, against aliasing. Cells past the edge repeat the edge, unless they are excluded."""
    extent = x.shape[axis]
    if blur == 1 and _is_identity(positions, extent):
        return x
    indices, weights = _filter_taps(positions, extent, cubic, blur, exclude_outside)
    tables = constant(indices, np.int32), constant(weights, np.float32)
    return build.add(Interpolate(axis), x, *tables)


@recordable
def _filter_taps(
    positions: Array, extent: int, cubic: float | None, blur: float, exclude_outside: bool
) -> tuple[Array, Array]:
    """For each position, the cells that it reads and their weights."""
    radius = 1 if cubic is None else 2
    reach = math.ceil(radius * blur)
    require(reach * len(positions) <= limits.MAX_TABLE_ENTRIES, "the resize filter is too wide")
    centres = positions.astype(np.float64)[:, None]
    cells = np.floor(centres) + np.arange(1 - reach, reach + 1)
    distances = np.minimum(np.abs(cells - centres) / blur, radius)
    weights = 1 - distances
    if cubic is not None:
        weights = np.where(distances <= 1, *keys_filter(distances, cubic))
    indices = np.clip(cells, 0, extent - 1)
    if exclude_outside:
        weights *= indices == cells
    totals = weights.sum(axis=1, keepdims=True)
    return indices, weights / np.where(totals, totals, 1)


def keys_filter(d: DistanceT, a: float) -> tuple[DistanceT, DistanceT]:
    """The cubic weight at a distance of up to 1, and that at one from 1 to 2."""
    return ((a + 2) * d - a - 3) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a
