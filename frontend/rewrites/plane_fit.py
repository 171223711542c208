"""Finds integers that give a table over two 8-bit values exactly, as one multiply-add and a shift.

The entry t at (a, b) needs t << shift <= a * first + b * second + offset < (t + 1) << shift, or one
side of that if it is clamped. For given multipliers this leaves an interval of offsets. Its width
is concave in the multipliers, so a grid that shrinks around a least-squares fit finds the widest.
"""

from typing import NamedTuple

import numpy as np

from runner.frontend.graph.tensor import Array

_GRID = np.mgrid[-4:5, -4:5].reshape(2, -1).T
_FIRST_STEP_BITS = 14  # the first grid's step is 2^-14: least squares is closer than four of those
_MIN_SHIFT = 16


class Plane(NamedTuple):
    """clip((a * first + b * second + offset) >> shift, low, high), whose sum fits int32."""

    first: int
    second: int
    offset: int
    shift: int
    low: int
    high: int


def fit_plane(a: Array, b: Array, table: Array) -> Plane | None:
    """The three arrays broadcast together. None if no plane was found that gives every entry."""
    *pairs, results = (x.ravel().astype(np.int64) for x in np.broadcast_arrays(a, b, table))
    points, low, high = np.array(pairs), int(results.min()), int(results.max())
    inside = (low < results) & (results < high)
    design = np.vstack([points, np.ones_like(results)])
    known = design[:, inside]
    estimate = np.linalg.lstsq(known @ known.T, known @ results[inside])[0]
    shift = 31 - int(abs(estimate @ design).max() + 2).bit_length()
    if shift < _MIN_SHIFT or not inside.any():
        return None
    multipliers = np.rint(estimate[:2] * 2**shift).astype(np.int64)
    # Both are lower bounds: on the offset, and on its negative.
    floors = _Limits.of(-points, results << shift, results > low)
    ceilings = _Limits.of(points, 1 - ((results + 1) << shift), results < high)
    for bits in range(shift - _FIRST_STEP_BITS, -1, -1):
        floors, ceilings = (limits.near(multipliers, 1 << bits) for limits in (floors, ceilings))
        candidates = multipliers + (_GRID << bits)
        multipliers = candidates[np.argmin(floors.bound(candidates) + ceilings.bound(candidates))]
    offset = int(floors.bound(multipliers))
    sums = multipliers @ points + offset
    is_exact = abs(sums).max() < 2**31 and np.array_equal((sums >> shift).clip(low, high), results)
    first, second = multipliers.tolist()
    return Plane(first, second, offset, shift, low, high) if is_exact else None


class _Limits(NamedTuple):
    """A column (p, q, r) stands for the limit `first * p + second * q + r` on the offset.
    Doubles hold these integers exactly, and NumPy multiplies them many times faster."""

    columns: Array

    @classmethod
    def of(cls, factors: Array, constants: Array, wanted: Array) -> "_Limits":
        return cls(np.vstack([factors, constants], dtype=np.float64).compress(wanted, axis=1))

    def values(self, multipliers: Array) -> Array:
        return np.insert(multipliers, 2, 1, axis=-1).astype(np.float64) @ self.columns

    def bound(self, multipliers: Array) -> Array:
        return self.values(multipliers).max(axis=-1)

    def near(self, multipliers: Array, step: int) -> "_Limits":
        """Without the limits that are too slack to matter on a grid of this step."""
        values = self.values(multipliers)
        return _Limits(self.columns.compress(values >= values.max() - 4096 * step, axis=1))
