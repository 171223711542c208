"""What `Model.profile` and `Model.plan` return."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from runner.planner.summary import LayerSummary

if TYPE_CHECKING:
    from runner.planner.plan import Plan

# The parts that RAM is split into, by the kind of a planned tensor.
PARTS = {
    "input": "inputs_and_outputs",
    "output": "inputs_and_outputs",
    "activation": "activations",
    "window": "activations",
    "state": "state",
    "scratch": "scratch",
}


class PrintsAsTable:
    """As the command line shows it. That code loads rich, so it is imported only when needed."""

    def __repr__(self) -> str:
        from runner.display.views import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from runner.display.views import as_html

        return as_html(self)


class Event(NamedTuple):
    """One task of a run. Times are in seconds from the run's start."""

    layer: str
    thread: int
    start: float
    end: float


@dataclass(frozen=True)
class LayerProfile(LayerSummary):
    seconds: float


@dataclass(frozen=True, repr=False)
class Profile(PrintsAsTable):
    layers: tuple[LayerProfile, ...]
    arena_bytes: int

    @property
    def seconds(self) -> float:
        return sum(layer.seconds for layer in self.layers)


@dataclass(frozen=True)
class PlannedTensor:
    """Bytes of the arena, held from layer `first` to layer `last`, both included."""

    name: str
    kind: str  # input, output, state, activation, window (a cascade's rolling rows) or scratch
    offset: int
    bytes: int
    first: int
    last: int


@dataclass(frozen=True)
class PlannedLayer(LayerSummary):
    cascade: int | None  # layers with the same number take turns, a few rows at a time


@dataclass(frozen=True, repr=False)
class MemoryPlan(PrintsAsTable):
    target: str
    arena_bytes: int  # all RAM but the stack
    stack_bytes: int | None  # of the firmware, if the plan comes near enough to a budget to matter
    bank_starts: tuple[int, ...]  # offsets count through the banks of RAM, laid end to end
    bank_bytes: tuple[int, ...]  # what is used of each
    lower_bound_bytes: int  # the live bytes of the peak layer: no offsets could do better
    file_arena_bytes: int | None  # of the plan that the model file carries, if it has one
    extra_instructions: float  # the estimated cycles that saving memory costs, as a share
    peak_layer: int | None
    bytes_at_peak: dict[str, int]  # by part; bytes that two tensors share count twice
    layers: tuple[PlannedLayer, ...]
    tensors: tuple[PlannedTensor, ...]

    @classmethod
    def of(cls, plan: "Plan", file_arena_bytes: int | None = None) -> "MemoryPlan":
        cascades = {layer: n for n, span in enumerate(plan.cascades) for layer in span}
        layers = tuple(
            PlannedLayer(**vars(layer), cascade=cascades.get(number))
            for number, layer in enumerate(plan.summaries())
        )
        at_peak = dict.fromkeys(PARTS.values(), 0)
        for placement in plan.live_at_peak:
            at_peak[PARTS[placement.kind]] += placement.size
        return cls(
            plan.target.name if plan.target.is_foreign else "host",
            plan.arena_bytes,
            plan.stack_bytes,
            plan.bank_starts,
            plan.bank_bytes,
            plan.lower_bound_bytes,
            file_arena_bytes,
            plan.extra_work,
            plan.peak_layer,
            at_peak,
            layers,
            tuple(PlannedTensor(*placement) for placement in plan.placements),
        )
