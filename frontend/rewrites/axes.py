"""How axes correspond across a transpose or a reshape."""

import math
from collections.abc import Sequence
from itertools import accumulate, groupby, pairwise
from operator import mul
from typing import NamedTuple, TypeVar

from runner.frontend.compose import shapes
from runner.frontend.graph.builder import Builder
from runner.frontend.graph.graph import Node
from runner.frontend.graph.ops.moves import Transpose
from runner.frontend.graph.recording import recordable
from runner.frontend.graph.tensor import Shape, Tensor

Item = TypeVar("Item")

MAX_REPEATED_ELEMENTS = 2048


def permuted(items: Sequence[Item], order: Sequence[int]) -> tuple[Item, ...]:
    return tuple(items[axis] for axis in order)


def inverse(order: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


def with_rank(shape: Shape, rank: int) -> Shape:
    """The shape as broadcasting sees it."""
    return (1,) * (rank - len(shape)) + shape


def moves_nothing(shape: Shape, order: Sequence[int]) -> bool:
    """Whether transposing this shape leaves every element where it is."""
    long_axes = [axis for axis in order if shape[axis] != 1]
    return long_axes == sorted(long_axes)


@recordable
def matching_axes(before: Shape, axes: Sequence[int], after: Shape) -> dict[int, int] | None:
    """{new axis: old axis} for these axes, if a reshape keeps each of them whole and apart."""
    places = {(math.prod(after[:axis]), extent): axis for axis, extent in enumerate(after)}
    found = {places.get((math.prod(before[:axis]), before[axis]), -1): axis for axis in axes}
    return found if len(found) == len(axes) and -1 not in found else None


class Factors(NamedTuple):
    """A reshape, as cutting the axes into factors and grouping those differently."""

    extents: Shape
    before: list[range]  # the factors of each axis, by number; an axis of extent 1 has none
    after: list[range]


def common_factors(before: Shape, after: Shape) -> Factors | None:
    """None if the reshape cuts across axes, as (2, 3) to (3, 2) does."""
    old, new = (list(accumulate(shape, mul, initial=1)) for shape in (before, after))
    cuts = [cut for cut, _ in groupby(sorted(old + new))]
    if not cuts[0] or any(end % start for start, end in pairwise(cuts)):
        return None

    def grouped(bounds: list[int]) -> list[range]:
        return [range(cuts.index(start), cuts.index(end)) for start, end in pairwise(bounds)]

    return Factors(tuple(end // start for start, end in pairwise(cuts)), grouped(old), grouped(new))


def reshaped_operand(build: Builder, x: Tensor, before: Shape, after: Shape) -> Tensor | None:
    """What broadcasts against `after` as x does against `before`. A constant may repeat for it."""
    if x.size in (1, math.prod(before)):
        return build.reshape(x, after if x.size == math.prod(before) else ())
    factors = common_factors(before, after)
    if factors is None:
        return None
    extents = with_rank(x.shape, len(before))
    varying = {n for axis, group in enumerate(factors.before) if extents[axis] > 1 for n in group}
    spanned = {n for group in factors.after if not varying.isdisjoint(group) for n in group}

    def keeping(numbers: set[int]) -> list[int]:
        return [extent if n in numbers else 1 for n, extent in enumerate(factors.extents)]

    if spanned != varying:
        if not x.is_constant or math.prod(keeping(spanned)) > MAX_REPEATED_ELEMENTS:
            return None
        x = shapes.broadcast(build, build.reshape(x, keeping(varying)), keeping(spanned))
    return build.reshape(x, [math.prod(permuted(keeping(spanned), g)) for g in factors.after])


class Shuffle(NamedTuple):
    """A transpose and then a reshape, as one arrangement of the factors of the source's axes."""

    source: Tensor
    extents: Shape
    stored: list[int]  # the factors, in the order in which the source holds them
    axes: list[range]  # the factors of each axis of the result

    @classmethod
    def of(cls, transpose: Node[Transpose], shape: Shape) -> "Shuffle | None":
        factors = common_factors(transpose.output.shape, shape)
        if factors is None:
            return None
        stored = [
            n for group in permuted(factors.before, inverse(transpose.op.order)) for n in group
        ]
        return cls(transpose.input, factors.extents, stored, factors.after)

    def factors_in(self, axes: Sequence[int]) -> list[int]:
        return [n for axis in axes for n in self.axes[axis]]

    def arranged(self, build: Builder, axes: Sequence[int]) -> Tensor:
        """The result's elements with its axes in this order, straight from the source."""
        wanted = self.factors_in(axes)
        if wanted == self.stored:
            return self.source
        cut = build.reshape(self.source, permuted(self.extents, self.stored))
        return shapes.transpose(build, cut, [self.stored.index(n) for n in wanted])
