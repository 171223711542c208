"""What `Model.profile` and `Model.plan` return."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from runner.frontend.graph.tensor import Shape

if TYPE_CHECKING:
    from runner.planner.plan import Plan


class Event(NamedTuple):
    """One task of a run. Times are in seconds from the run's start."""

    layer: str
    thread: int
    start: float
    end: float


@dataclass(frozen=True)
class LayerProfile:
    name: str
    ops: str
    kernel: str
    shape: Shape
    macs: int
    live_bytes: int
    seconds: float


@dataclass(frozen=True)
class Profile:
    layers: tuple[LayerProfile, ...]
    arena_bytes: int

    @property
    def seconds(self) -> float:
        return sum(layer.seconds for layer in self.layers)


@dataclass(frozen=True)
class PlannedTensor:
    """Bytes of the arena, held from layer `first` to layer `last`, both included."""

    name: str
    offset: int
    bytes: int
    first: int
    last: int


@dataclass(frozen=True)
class MemoryPlan:
    target: str
    arena_bytes: int
    lower_bound_bytes: int
    tensors: tuple[PlannedTensor, ...]

    @classmethod
    def of(cls, plan: "Plan") -> "MemoryPlan":
        tensors = tuple(
            PlannedTensor(
                "scratch" if p.tensor is None else p.tensor.name or plan.layers[p.first].node.name,
                p.offset, p.size, p.first, p.last,
            )
            for p in plan.placements
        )  # fmt: skip
        return cls(plan.target.name, plan.arena_bytes, plan.lower_bound_bytes, tensors)
