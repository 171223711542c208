"""A segment is one layer or one cascade. This works out what each would need, and cost.

A segment's output may overlap an input that dies in it, since both are gone through from the top
row down: the output starts far enough below that it only ever lands on rows already consumed.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from runner.frontend.graph.tensor import Tensor
from runner.kernels.layer import Band, Cost, Launch
from runner.kernels.slide import SLIDE_COST, WORD
from runner.planner.allocation import bytes_saved
from runner.planner.binding import Alternatives
from runner.planner.cascade import (
    Call,
    Use,
    Window,
    calls_of,
    can_cascade,
    interleave,
    unreshaped,
    uses_of,
    window_for,
)
from runner.planner.in_place import dying_input
from runner.planner.lifetimes import Lifetimes
from runner.planner.plan import BoundLayer


class Chase(NamedTuple):
    """The output may start anywhere from `distance` bytes below the input downwards."""

    output: Tensor
    input: Tensor
    distance: int

    @property
    def saved(self) -> int:
        return bytes_saved(self.output.nbytes, self.input.nbytes, self.distance)


class Way(NamedTuple):
    """A way to run a layer, with the instructions that it takes beyond the fastest."""

    layer: BoundLayer
    extra: float


@dataclass(frozen=True, eq=False)
class Segment:
    start: int
    ways: Sequence[Sequence[Way]]  # by layer, from the fastest down
    held: Sequence[int]  # by layer: the bytes in use, without scratch or the chase
    chase: Chase | None = None
    calls: Sequence[Call] = ()  # none if the layer runs in one go
    windows: Mapping[Tensor, Window] = field(default_factory=dict)
    sliding: float = 0  # instructions


def instructions(layer: BoundLayer, calls: Sequence[Call] = ()) -> float:
    """An estimate, for the layer's rows taken in these calls, or else all at once."""
    guess = 3 * layer.node.macs + 10 * max(x.size for x in (layer.node.input, layer.node.output))
    total = 0.0
    for launch in layer.launches:
        cost = launch.cost or Cost(guess / len(layer.launches) / max(launch.rows, 1))
        total += sum(map(cost.of_call, [call.last - call.first for call in calls] or [launch.rows]))
    return total


class Segments:
    """The segments of one order of layers. Each is worked out when first asked for."""

    def __init__(self, lives: Lifetimes, alternatives: Sequence[Alternatives]) -> None:
        self.lives = lives
        self.originals = unreshaped(lives.layers)
        self.cascades = [can_cascade(lives, layer) for layer in lives.layers]
        self._alternatives = alternatives
        self.alone = cache(self._alone)
        self.cascade = cache(self._cascade)
        self.in_rows = cache(self._in_rows)

    def can_accumulate(self, number: int) -> bool:
        layer = self._alternatives[number].accumulating
        return layer is not None and can_cascade(self.lives, layer)

    def _ways(
        self, number: int, calls: Sequence[Call] = (), accumulates: bool = False
    ) -> list[Way]:
        fast, (frugal, by_rows, accumulating) = (
            self.lives.layers[number],
            self._alternatives[number],
        )
        layers = [accumulating] if accumulates else [fast, by_rows if calls else None, frugal]
        least = instructions(fast)
        ways = (Way(x, max(0, instructions(x, calls) - least)) for x in layers if x)
        return sorted(ways, key=lambda way: way.extra)

    def _in_rows(self, number: int, stripe: int, accumulates: bool) -> tuple[list[Call], list[Way]]:
        layer = self._alternatives[number].accumulating if accumulates else None
        calls = list(calls_of(number, layer or self.lives.layers[number], self.originals, stripe))
        return calls, self._ways(number, calls, accumulates)

    def _born(self, start: int, stop: int) -> list[Tensor]:
        lives = self.lives
        made = (lives.base(y) for layer in lives.layers[start:stop] for y in layer.node.outputs)
        return [base for base in dict.fromkeys(made) if lives.born[base] >= start]

    def _alone(self, number: int) -> Segment:
        born, ways = self._born(number, number + 1), [self._ways(number)]
        held = self.lives.carried[number] + sum(x.nbytes for x in born)
        if taken := dying_input(self.lives, number):
            return Segment(number, ways, [held - taken.nbytes])
        chase = None
        if self.cascades[number]:
            calls = list(calls_of(number, self.lives.layers[number], self.originals))
            chase = self._best_chase(number, ways, born, uses_of(calls))
        return Segment(number, ways, [held], chase)

    def _cascade(self, start: int, stop: int, stripe: int, accumulates: bool) -> Segment:
        parts = [self.in_rows(n, stripe, accumulates and n == stop - 1) for n in range(start, stop)]
        calls, ways = interleave([calls for calls, _ in parts]), [ways for _, ways in parts]
        uses, layer_at = uses_of(calls), [call.layer for call in calls]
        born = self._born(start, stop)
        rolling = [x for x in born if self.lives.dies[x] < stop]
        windows = {x: window_for(x, uses[x], layer_at) for x in rolling}
        whole = [x for x in born if x not in windows]

        held = [self.lives.carried[start] + sum(x.nbytes for x in whole)] * (stop - start)
        for (size, first, last), _ in windows.values():
            for number in range(first, last + 1):
                held[number - start] += size
        if accumulates:  # its sums stay while the other layers run
            held[:-1] = [size + ways[-1][0].layer.scratch_bytes for size in held[:-1]]
        moves = [len(s.kept) for window in windows.values() for s in window.slides if s.kept]
        sliding = SLIDE_COST.per_row * sum(moves) / WORD + SLIDE_COST.per_call * len(moves)
        chase = self._best_chase(start, ways, whole, uses)
        return Segment(start, ways, held, chase, calls, windows, sliding)

    def _best_chase(
        self,
        start: int,
        ways: Sequence[Sequence[Way]],
        outputs: Sequence[Tensor],
        uses: Mapping[Tensor, Sequence[Use]],
    ) -> Chase | None:
        lives, stop = self.lives, start + len(ways)
        seen_in_part = {lives.base(x) for x in uses if lives.base(x) is not x}
        chases = [
            Chase(y, x, max(self._distances(y, x, uses, ways, start), default=0))
            for x in uses
            if x not in seen_in_part and lives.born.get(x, stop) < start and lives.dies[x] < stop
            for y in outputs
            if y in uses and y not in seen_in_part
        ]
        return max((c for c in chases if c.saved), key=lambda chase: chase.saved, default=None)

    def _distances(
        self,
        output: Tensor,
        source: Tensor,
        uses: Mapping[Tensor, Sequence[Use]],
        ways: Sequence[Sequence[Way]],
        start: int,
    ) -> Iterator[int]:
        """How far below the source each write needs the output to start."""
        reads = iter(uses[source])
        upcoming, needed = next(reads, None), 0
        for position, call, _ in uses[output]:
            while upcoming and upcoming.position <= position:
                needed, upcoming = upcoming.needed_after, next(reads, None)
            if call.output is not output or not call.writes:
                continue
            if upcoming:
                yield call.writes.stop - needed
            if source in call.reads:
                for way in ways[call.layer - start]:
                    yield self._distance_within(call, way.layer, source)

    def _distance_within(self, call: Call, layer: BoundLayer, source: Tensor) -> int:
        launch = layer.launches[0]
        x, *others = {x for x in layer.node.inputs if self.originals.get(x, x) is source}
        if others or x not in launch.leads or x not in launch.bands:
            return call.writes.stop - call.reads[source].start
        return _distance_for_lead(call, launch, x, launch.bands[x])


def _distance_for_lead(call: Call, launch: Launch, x: Tensor, band: Band) -> int:
    def distance(row: int) -> int:
        row = min(max(row, call.first), call.last - 1)
        read = band.touched(row, row + 1).start * (x.nbytes // band.rows)
        return row * (call.output.nbytes // launch.rows) + launch.leads[x] - read

    # It changes evenly with the row, but for a bend where the window leaves the top padding.
    bend = band.before // band.stride
    return max(map(distance, (call.first, bend, bend + 1, call.last - 1)))
