"""Ranges of numbers, and the masks that are made from them."""

import math

import numpy as np
from numpy.typing import DTypeLike

from runner.frontend import limits
from runner.frontend.compose import shapes
from runner.frontend.errors import require
from runner.frontend.graph.builder import Builder
from runner.frontend.graph.op import normalize_axis
from runner.frontend.graph.recording import recordable
from runner.frontend.graph.tensor import Array, Tensor, constant
from runner.frontend.graph.terms import Operand, Term, apply, select, term
from runner.frontend.integers import ceil_div


@recordable
def positions(count: int, dtype: DTypeLike = np.int64) -> Array:
    """0 to count - 1."""
    require(0 <= count <= limits.MAX_TABLE_ENTRIES, f"cannot make a range of {count:,} values")
    return np.arange(count).astype(dtype)


def arange(first: float, stop: float, step: float, dtype: DTypeLike) -> Tensor:
    return constant(_stepped(first, stop, step), dtype)


@recordable
def _stepped(first: float, stop: float, step: float) -> Array:
    require(step and math.isfinite((stop - first) / step), f"a step of {step} never reaches {stop}")
    is_whole = isinstance(stop - first + step, int)
    count = ceil_div(int(stop - first), int(step)) if is_whole else math.ceil((stop - first) / step)
    return first + positions(max(count, 0)) * step


def one_hot(build: Builder, indices: Tensor, depth: int, axis: int = -1) -> Term:
    """True at each index, along a new axis."""
    spread = shapes.unsqueeze(build, indices, [axis])
    ones = (1,) * (indices.rank - normalize_axis(axis, spread.rank))
    return apply("equal", spread, positions(depth, indices.dtype).reshape(depth, *ones))


def triangle(x: Tensor, diagonal: Operand, upper: bool) -> Term:
    """Each matrix with zeros below the diagonal, or else above it."""
    require(x.rank >= 2, f"{x.shape} holds no matrices")
    rows, columns = map(positions, x.shape[-2:])
    offsets = term(columns) - rows[:, None]
    return select(offsets >= diagonal if upper else offsets <= diagonal, x, 0)
