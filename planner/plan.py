"""A plan: what runs in which order, and where every tensor lies in the arena."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from runner.frontend.graph.graph import Graph, Node
from runner.frontend.graph.ops.axes import Gather
from runner.frontend.graph.ops.jumps import Jump, StoreRow
from runner.frontend.graph.tensor import Tensor
from runner.kernels.arguments import Address, Block, Scratch, leaves
from runner.kernels.layer import Launch, View
from runner.kernels.slide import slide_words
from runner.kernels.targets.target import Target
from runner.planner.allocation import bank_at
from runner.planner.summary import LayerSummary


@dataclass(eq=False)  # never changed, but frozen ones are slower to make
class BoundLayer:
    """A node with its kernel. A node that only makes a view has no launches."""

    node: Node[Any]
    kernel: str
    launches: tuple[Launch, ...]
    scratch_bytes: int
    turns: int | None = 1  # how often the loops around it run it. None if that depends on data.
    choices: int = 0  # the ways that its kernel offered, if it did: see Layer

    @property
    def handled(self) -> tuple[Tensor, ...]:
        """The tensors whose sizes tell how much work it is."""
        node = self.node
        if isinstance(node.op, Gather | Jump):
            return node.outputs[:1]
        return node.inputs[-1:] if isinstance(node.op, StoreRow) else (*node.inputs, *node.outputs)

    @cached_property
    def constants(self) -> set[Block]:
        addresses = (x for launch in self.launches for x in leaves(launch.arguments))
        owners = (x.owner for x in addresses if isinstance(x, Address))
        return {owner for owner in owners if isinstance(owner, Block)}

    @property
    def may_not_finish(self) -> bool:
        return self.turns is None or any(launch.fault for launch in self.launches)

    def summary(self, live_bytes: int) -> LayerSummary:
        node, macs = self.node, self.node.macs * (self.turns or 1)
        return LayerSummary(
            node.name, self.ops, self.kernel, node.output.shape, macs, live_bytes, self.turns
        )

    @property
    def ops(self) -> str:
        """The source ops that it does the work of."""
        names = dict.fromkeys(source.op for source in self.node.layers)
        return "+".join(names) or type(self.node.op).__name__


def constant_bytes(layers: Iterable[BoundLayer]) -> list[int]:
    """For each layer, those of the constants that no earlier one has."""
    seen: set[str] = set()
    sizes = []
    for layer in layers:
        new = {x.digest: x.data.nbytes for x in layer.constants if x.digest not in seen}
        seen.update(new)
        sizes.append(sum(new.values()))
    return sizes


class Step(NamedTuple):
    """Rows `first` to `last` of one launch of the plan's layer number `layer`."""

    layer: int
    launch: Launch
    first: int
    last: int
    # For each tensor that has moved: how far below its offset its first byte now is, or would be.
    origins: Mapping[Tensor, int] = {}

    @property
    def is_slide(self) -> bool:
        """Whether it only moves a tensor, and is not one of its layer's own launches."""
        return self.launch.function is slide_words


Kind = Literal["input", "output", "state", "activation", "window", "scratch"]


class Placement(NamedTuple):
    """Bytes of the arena, held from layer `first` to layer `last`, both included."""

    name: str
    kind: Kind
    offset: int
    size: int  # for a tensor that rolls through a cascade, that of its window
    first: int
    last: int


@dataclass(frozen=True, eq=False)
class Plan:
    graph: Graph  # with its nodes in running order. Each state's `updated` lies on its `current`.
    target: Target
    layers: tuple[BoundLayer, ...]
    steps: tuple[Step, ...]
    views: Mapping[Tensor, View]
    offsets: Mapping[Tensor, int]  # of each tensor's first element, in bytes
    scratch_offsets: tuple[int, ...]  # by layer
    placements: tuple[Placement, ...]
    live_bytes: tuple[int, ...]  # by layer
    arena_bytes: int
    cascades: tuple[range, ...] = ()  # the stretches of layers that run a few rows at a time
    threads: int = 1
    extra_work: float = 0  # estimated, as a share of the cycles of the plan for speed
    stack_bytes: int | None = None  # of its firmware, if it came close enough to a budget to matter
    bank_starts: tuple[int, ...] = (0,)  # in the arena: see banks.py
    rolling: frozenset[Tensor] = frozenset()  # those of which a cascade holds only some rows

    @property
    def bank_bytes(self) -> tuple[int, ...]:
        """What is used of each."""
        used = [0] * len(self.bank_starts)
        for each in self.placements:
            bank = bank_at(self.bank_starts, each.offset)
            used[bank] = max(used[bank], each.offset + each.size - self.bank_starts[bank])
        return tuple(used) if len(used) > 1 else (self.arena_bytes,)

    @property
    def ram_bytes(self) -> int:
        return self.arena_bytes + (self.stack_bytes or 0)

    @cached_property
    def state_bytes(self) -> int:
        """State lies first in the arena, where the plan for any other input shape finds it too."""
        ends = (self.offsets[state.current] + state.current.nbytes for state in self.graph.states)
        return max(ends, default=0)

    def summaries(self) -> list[LayerSummary]:
        return list(map(BoundLayer.summary, self.layers, self.live_bytes))

    @property
    def lower_bound_bytes(self) -> int:
        """No choice of offsets could do better for these steps."""
        return max(self.live_bytes, default=self.arena_bytes)

    @property
    def peak_layer(self) -> int | None:
        return self.live_bytes.index(self.lower_bound_bytes) if self.layers else None

    @property
    def live_at_peak(self) -> list[Placement]:
        """From the largest down."""
        peak = self.peak_layer or 0
        live = (each for each in self.placements if each.first <= peak <= each.last)
        return sorted(live, key=lambda each: -each.size)

    def place_in_bank(self, step: Step, address: Address) -> tuple[int, int]:
        """`arena_offset`, as a bank and an offset in it."""
        offset = self.arena_offset(step, address)
        if len(self.bank_starts) == 1:
            return 0, offset
        start = offset - address.offset
        if isinstance(address.owner, Tensor) and address.owner in self.rolling:
            start = self.offsets[address.owner]  # its row 0 may be below its window's bank
        bank = bank_at(self.bank_starts, start)
        return bank, offset - self.bank_starts[bank]

    def arena_offset(self, step: Step, address: Address) -> int:
        """Where an address that is not a constant's points during a step."""
        if isinstance(address.owner, Scratch):
            return self.scratch_offsets[step.layer] + address.offset
        assert isinstance(address.owner, Tensor)
        return self.tensor_offset(step, address.owner) + address.offset

    def tensor_offset(self, step: Step, tensor: Tensor) -> int:
        """For a rolling tensor this is where its row 0 would be, which may be below the arena."""
        return self.offsets[tensor] - step.origins.get(tensor, 0)
