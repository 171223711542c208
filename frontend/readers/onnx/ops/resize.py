"""Resize, and the Upsample that came before it."""

from collections.abc import Sequence

import numpy as np

from runner.frontend.compose import resize
from runner.frontend.errors import ModelError, require
from runner.frontend.graph.builder import Builder
from runner.frontend.graph.op import normalize_axis
from runner.frontend.graph.recording import recordable
from runner.frontend.graph.tensor import Array, Tensor
from runner.frontend.graph.terms import apply, select, term
from runner.frontend.readers.onnx.registry import op
from runner.frontend.readers.onnx.tensors import converted


@op("Upsample", "Resize")
def upsample(build: Builder, x: Tensor, scales: Tensor, *, mode: str = "nearest") -> Tensor:
    return resize_axes(
        build,
        x,
        None,
        scales,
        mode=mode,
        coordinate_transformation_mode="asymmetric",
        nearest_mode="",
    )


@op("Resize", since=11)
def resize_axes(
    build: Builder,
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] = (),
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Tensor:
    require(mode in ("nearest", "linear", "cubic"), f"the mode {mode!r} is unknown")
    listed = [normalize_axis(axis, x.rank) for axis in axes or range(x.rank)]
    given = sizes if sizes and sizes.size else scales
    if given is None or given.size != len(listed):
        raise ModelError(f"it needs scales or sizes for {len(listed)} axes")
    extents = [x.shape[axis] for axis in listed]
    factors, counts = _target(extents, build.value(given), given is sizes, keep_aspect_ratio_policy)
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    y = x if mode == "nearest" or x.is_float else converted(build, x, np.dtype(np.float32))
    outside = np.zeros((1,) * x.rank, bool)
    for position, (axis, scale, count) in enumerate(zip(listed, factors, counts, strict=True)):
        extent = x.shape[axis]
        if crops:
            require(roi and roi.size == 2 * len(listed), "the region does not fit the axes")
            assert roi
            start, end = build.value(roi).astype(np.float32)[position :: len(listed)] * (extent - 1)
            steps = resize.source_positions(2, count, "align_corners") if count > 1 else [0.5]
            positions = start + (end - start) * np.array(steps)
            beyond = (positions < 0) | (positions > extent - 1)
            outside = outside | beyond.reshape(-1, *[1] * (x.rank - 1 - axis))
        elif (scale, count) == (1, extent):
            continue
        else:
            positions = resize.source_positions(
                extent, count, coordinate_transformation_mode, scale
            )
        blur = max(1, 1 / scale) if antialias else 1
        if mode == "nearest":
            # Before opset 11 there is no rule to choose.
            rule = nearest_mode or ("ceil" if scale < 1 else "floor")
            y = resize.nearest(build, y, axis, positions, rule)
        else:
            cubic = cubic_coeff_a if mode == "cubic" else None
            y = resize.interpolate(build, y, axis, positions, cubic, blur, bool(exclude_outside))
    result = term(y) if y.is_float == x.is_float else apply("round_even", y)
    result = select(outside, extrapolation_value, result) if outside.any() else result
    return converted(build, result, x.dtype)


@recordable
def _target(
    shape: Sequence[int], given: Array, are_sizes: bool, policy: str
) -> tuple[list[float], list[int]]:
    """Each axis's scale and new extent, from the given sizes or scales."""
    extents, values = np.array(shape, np.float32), given.ravel()
    is_valid = (values > 0) & (values < 2**31)
    if are_sizes:
        is_valid = np.where(extents > 0, is_valid, values == 0)
    require(is_valid.all(), f"cannot resize by {values}")
    if not are_sizes:
        return values.tolist(), [int(count) for count in values.astype(np.float32) * extents]
    factors = np.where(extents > 0, values.astype(np.float32) / np.maximum(extents, 1), 1)
    if policy == "stretch":
        return factors.tolist(), values.tolist()
    require(policy in ("not_larger", "not_smaller"), f"the policy {policy!r} is unknown")
    factor = float(factors.min() if policy == "not_larger" else factors.max())
    return [factor] * extents.size, [int(factor * extent + 0.5) for extent in extents]
