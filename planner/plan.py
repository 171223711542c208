"""A plan: what runs in which order, and where every tensor lies in the arena."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from runner.frontend.graph.graph import Graph, Node
from runner.frontend.graph.tensor import Tensor
from runner.kernels.arguments import Address, Scratch
from runner.kernels.layer import Launch, View
from runner.kernels.targets import Target


@dataclass(frozen=True, eq=False)
class BoundLayer:
    """A node with its kernel. A node that only makes a view has no launches."""

    node: Node[Any]
    kernel: str
    launches: tuple[Launch, ...]
    scratch_bytes: int


class Step(NamedTuple):
    """Rows `first` to `last` of one launch of the plan's layer number `layer`."""

    layer: int
    launch: Launch
    first: int
    last: int
    # For each tensor that rolls through a window: how many of its bytes have left the window.
    origins: Mapping[Tensor, int] = {}


class Placement(NamedTuple):
    """Bytes of the arena, held from layer `first` to layer `last`, both included."""

    tensor: Tensor | None  # None for scratch
    offset: int
    size: int
    first: int
    last: int


@dataclass(frozen=True, eq=False)
class Plan:
    graph: Graph
    target: Target
    layers: tuple[BoundLayer, ...]
    steps: tuple[Step, ...]
    views: Mapping[Tensor, View]
    offsets: Mapping[Tensor, int]  # of each tensor's first element, in bytes
    scratch_offsets: tuple[int, ...]  # by layer
    placements: tuple[Placement, ...]
    live_bytes: tuple[int, ...]  # by layer
    arena_bytes: int

    @property
    def lower_bound_bytes(self) -> int:
        return max(self.live_bytes, default=self.arena_bytes)

    def arena_offset(self, step: Step, address: Address) -> int:
        """Where an address that is not a constant's points during a step.

        For a rolling tensor this is where its row 0 would be, which may be below the arena.
        """
        if isinstance(address.owner, Scratch):
            return self.scratch_offsets[step.layer] + address.offset
        assert isinstance(address.owner, Tensor)
        return self.offsets[address.owner] - step.origins.get(address.owner, 0) + address.offset
