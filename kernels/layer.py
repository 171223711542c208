"""What a kernel is told about a layer, and what it answers: launches."""

import math
from collections.abc import Callable, Hashable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from runner.frontend.graph.contents import content_key
from runner.frontend.graph.graph import Node, OpT
from runner.frontend.graph.tensor import Array, Shape, Tensor, dense_strides, name_of
from runner.kernels.arguments import (
    TRUNCATED_BFLOAT16,
    Address,
    Block,
    Lanes,
    Scratch,
    element_bytes,
)
from runner.kernels.targets.target import Target

T = TypeVar("T")


class Band(NamedTuple):
    """Which part of a tensor a launch's rows touch, with the tensor cut into `rows` equal rows."""

    rows: int
    stride: int = 1
    before: int = 0
    reach: int = 1

    def touched(self, first: int, last: int) -> range:
        start = first * self.stride - self.before
        stop = (last - 1) * self.stride - self.before + self.reach
        if 0 <= start <= stop <= self.rows:
            return range(start, stop)
        return range(min(max(start, 0), self.rows), max(min(stop, self.rows), 0))


class Cost(NamedTuple):
    """Estimated cycles on a device. The planner weighs bytes against these."""

    per_row: float
    per_call: float = 100
    batch: float = 1  # a call pays for a multiple of this many rows: a tile's pixels / the width
    code_bytes: int = 300

    def of_call(self, rows: int) -> float:
        return self.per_call + self.per_row * self.batch * math.ceil(rows / self.batch - 1e-9)


@dataclass(eq=False, slots=True)  # never changed, but frozen ones are slower to make
class Launch:
    """A call `function(*arguments, first, last)`, which computes those of its `rows`.

    A function returns nothing, or else 0 for success and 1 for the `fault` that it found.

    A call must touch no byte of a tensor outside its band, not even to read it and drop the value:
    in a cascade the other rows do not exist, and the tensor's address is where row 0 would be.
    """

    function: Any
    arguments: tuple[Any, ...]
    rows: int = 1
    bands: Mapping[Tensor, Band] = field(default_factory=dict)  # others are touched throughout
    grain: int = 1  # the fewest rows that one call may be given
    # Inputs of the output's size and type whose bytes the output may take.
    in_place: tuple[Tensor, ...] = ()
    fault: str = ""
    # For a call that takes its rows in order: how many bytes each output row must start below the
    # first row of this input that it reads. Without a lead, a call's output is clear of its input.
    leads: Mapping[Tensor, int] = field(default_factory=dict)
    cost: Cost | None = None  # if None, the planner guesses from the layer's size
    # The rows are the input's and come in order. The scratch holds the sums from one call to the
    # next, and the call that takes the last row writes the whole output.
    accumulates: bool = False


class View(NamedTuple):
    """Where a tensor lies inside another's bytes. The offset and the strides count elements."""

    base: Tensor
    offset: int
    strides: Shape

    @classmethod
    def whole(cls, tensor: Tensor) -> "View":
        return cls(tensor, 0, dense_strides(tensor.shape))

    def at(self, corner: Shape) -> "View":
        moved = sum(index * stride for index, stride in zip(corner, self.strides, strict=False))
        return View(self.base, self.offset + moved, self.strides)

    def with_strides(self, strides: Shape) -> "View":
        return View(self.base, self.offset, strides)

    def coincides(self, other: "View", shape: Shape) -> bool:
        strides = zip(shape, self.strides, other.strides, strict=True)
        return self[:2] == other[:2] and all(n == 1 or a == b for n, a, b in strides)


@dataclass
class Shared:
    """What the layers of one plan have in common."""

    target: Target
    truncates_bfloat16: bool = False
    views: Mapping[Tensor, View] = field(default_factory=dict)  # other tensors own their bytes
    packed: MutableMapping[Hashable, Any] = field(default_factory=dict)


class Layer(Generic[OpT]):
    """A device's kernel is bound again in other ways, and the planner picks one by its cost.

    It offers them through `choose`, and must keep the same rows, bands and grain in all. If
    `by_rows`, it will be called for a few rows at a time, and otherwise for all at once.
    """

    def __init__(
        self, node: Node[OpT], shared: Shared, choice: int = 0, by_rows: bool = False
    ) -> None:
        self.node = node
        self._choice, self.choices = choice, 0
        self.by_rows = by_rows
        self.resizable = shared.target.resizable
        self.op = node.op
        self.inputs = node.inputs
        self.input = node.input
        self.output = node.output
        self.target = shared.target
        self.simd = Lanes(shared.target.lanes)
        self.scratch_bytes = 0
        self._shared = shared

    def part(self, node: Node[Any]) -> "Layer[Any]":
        """For a node whose work is done within this layer's launches."""
        return Layer(node, self._shared)

    def choose(self, make: Callable[[], Sequence[T]]) -> T:
        """The way to bind this time. The first of them spends no memory on speed."""
        ways = self.once((self.node, self.by_rows), make)
        self.choices = len(ways)
        return ways[self._choice]

    def is_word_aligned(self, tensor: Tensor) -> bool:
        return self.view(tensor).offset * tensor.dtype.itemsize % 4 == 0

    def element(self, dtype: np.dtype) -> str:
        name = name_of(dtype)
        return (
            TRUNCATED_BFLOAT16 if self._shared.truncates_bfloat16 and name == "bfloat16" else name
        )

    def address(self, tensor: Tensor) -> Address:
        if not tensor.is_constant:
            return Address(tensor, self.element(tensor.dtype))
        if self.resizable and tensor.values.flags.c_contiguous:
            return self._shared_constant(tensor.values)
        return self.once((tensor,), lambda: self.constant(tensor.values))

    def _shared_constant(self, values: Array) -> Address:
        """Constants that start at the same byte share the longest copy made so far, so input sizes
        that take a table's first rows need no copy each."""
        content, packed = content_key(values), self._shared.packed
        key = content.digest, content.offset, content.dtype
        size, address = packed.get(key, (-1, None))
        if size < values.size:
            size, address = values.size, self.constant(values)
        packed[key] = size, address  # which also marks it as still in use
        return address

    def strides(self, tensor: Tensor) -> Shape:
        """In elements. They are dense unless the kernel's place allows another layout."""
        view = self._shared.views.get(tensor)
        return view.strides if view else dense_strides(tensor.shape)

    def view(self, tensor: Tensor) -> View:
        return self._shared.views.get(tensor) or View.whole(tensor)

    def lies_at(self, part: Tensor, whole: Tensor, corner: Shape) -> bool:
        """Whether the planner has already put `part` at that position in `whole`."""
        return self.view(part).coincides(self.view(whole).at(corner), part.shape)

    def pitch(self, tensor: Tensor) -> int:
        """The elements from one run of the last axis to the next."""
        outer = zip(tensor.shape[:-1], self.strides(tensor), strict=False)
        return min((stride for extent, stride in outer if extent > 1), default=tensor.shape[-1])

    def constant(self, values: ArrayLike, dtype: DTypeLike | None = None) -> Address:
        """Stores an array with the program."""
        data = np.ascontiguousarray(values, dtype)
        return Address(Block(data), self.element(data.dtype))

    def scratch(self, element: str, count: int) -> Address:
        """Reserves working memory. Only a launch that accumulates finds it as it left it."""
        start = self.scratch_bytes
        alignment = self.target.alignment
        self.scratch_bytes += -(-count * element_bytes(element) // alignment) * alignment
        return Address(Scratch(), element, start)

    def once(self, depends_on: tuple[Hashable, ...], make: Callable[[], T]) -> T:
        """Shares packed weights among the layers that use them, and among a model's plans."""
        key = tuple(map(self._identity, depends_on))
        packed = self._shared.packed
        # It is stored again if it was there, which marks it as still in use.
        packed[key] = made = packed[key] if key in packed else make()
        return made

    def _identity(self, item: Hashable) -> Hashable:
        """Each input size has a graph, and so constant tensors, of its own."""
        if self.resizable and isinstance(item, Tensor) and item.is_constant:
            return content_key(item.values), item.zero_point
        return item
