"""Where a plan says that a tensor's elements are, and whether that suits the op that views them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from runner.frontend.graph.graph import Node
from runner.frontend.graph.ops.moves import Broadcast, Concat, Reshape, Slice, Transpose
from runner.frontend.graph.tensor import Shape, Tensor, dense_strides
from runner.planner.checker.contents import Region
from runner.planner.plan import Plan


class Grid(NamedTuple):
    """The address of element 0, and the bytes between neighbours: 0 along an axis of extent 1."""

    address: int
    shape: Shape
    strides: Shape
    width: int

    @classmethod
    def of(cls, plan: Plan, tensor: Tensor) -> "Grid":
        width, view = tensor.dtype.itemsize, plan.views.get(tensor)
        strides = view.strides if view else dense_strides(tensor.shape)
        in_bytes = [s * width if n > 1 else 0 for n, s in zip(tensor.shape, strides, strict=True)]
        return cls(plan.offsets[tensor], tensor.shape, tuple(in_bytes), width)

    def part(self, offset: int, shape: Shape, strides: Shape) -> "Grid":
        strides = tuple(s if n > 1 else 0 for n, s in zip(shape, strides, strict=True))
        return Grid(self.address + offset, shape, strides, self.width)

    def region(self) -> Region:
        size, dense, low, high = self.width, True, 0, self.width
        for extent, stride in zip(self.shape[::-1], self.strides[::-1], strict=True):
            dense = dense and (extent == 1 or stride == size)
            size, reach = size * extent, (extent - 1) * stride
            low, high = (low + reach, high) if reach < 0 else (low, high + reach)
        if dense or not size:
            return Region(self.address, 0, size)
        return Region(self.address, low, high, (*self.shape, self.width), (*self.strides, 1))


def region_of(plan: Plan, tensor: Tensor) -> Region:
    view = plan.views.get(tensor)
    if view is None or view.strides == dense_strides(tensor.shape):
        return Region(plan.offsets[tensor], 0, tensor.nbytes)
    return Grid.of(plan, tensor).region()


def places_of_parts(plan: Plan, node: Node[Concat]) -> Iterator[tuple[Tensor, Grid]]:
    whole, start = Grid.of(plan, node.output), 0
    for part in node.inputs:
        yield part, whole.part(start * whole.strides[node.op.axis], part.shape, whole.strides)
        start += part.shape[node.op.axis]


def lies_on(plan: Plan, tensor: Tensor, grid: Grid) -> bool:
    return not tensor.size or (not tensor.is_constant and Grid.of(plan, tensor) == grid)


def is_true_view(plan: Plan, node: Node[Any]) -> bool:
    """Whether each element of the output has the address of the one that the op would put there."""
    y = node.output
    if isinstance(node.op, Concat):
        return all(lies_on(plan, *placed) for placed in places_of_parts(plan, node))
    if not y.size or node.input.is_constant:
        return not y.size
    if isinstance(node.op, Reshape):
        region = region_of(plan, node.input)
        return region == region_of(plan, y) and not region.shape
    x = Grid.of(plan, node.input)
    match node.op:
        case Slice(ranges):
            pairs = list(zip(ranges, x.strides, strict=True))
            start = sum(kept.start * stride for kept, stride in pairs)
            return lies_on(plan, y, x.part(start, y.shape, tuple(k.step * s for k, s in pairs)))
        case Transpose(order):
            return lies_on(plan, y, x.part(0, y.shape, tuple(x.strides[axis] for axis in order)))
        case Broadcast():
            return lies_on(plan, y, x.part(0, y.shape, x.strides))
    return False
