"""From chosen segments to a plan: buffers, their offsets, and steps."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from runner.frontend.graph.tensor import Tensor
from runner.kernels.slide import WORD, slide
from runner.kernels.targets import Target
from runner.planner.allocation import (
    QUICK,
    THOROUGH,
    Buffer,
    Overlap,
    allocate,
    live_bytes,
    round_up,
)
from runner.planner.in_place import homes_in_inputs, moved_views
from runner.planner.lifetimes import Lifetimes
from runner.planner.plan import Kind, Placement, Plan, Step
from runner.planner.search import Choice
from runner.planner.threads import allocate_centred


def lay_out(
    lives: Lifetimes, target: Target, choices: Sequence[Choice] = (), threads: int = 1
) -> Plan:
    """Without choices, each layer runs whole and in its fastest way."""
    layout = _Layout(lives, choices)
    owned, overlaps = layout.buffers()
    layers = layout.lives.layers
    buffers = [*owned.values(), *map(layout.scratch, range(len(layers)))]
    if threads > 1:
        starts = allocate_centred(buffers, target.alignment)
    else:
        starts = allocate(
            buffers, target.alignment, overlaps, THOROUGH if target.is_device else QUICK
        )

    offsets = dict(zip(owned, starts, strict=False))
    for x, view in layout.lives.views.items():
        offsets[x] = offsets[view.base] + view.offset * x.dtype.itemsize
    offsets |= {layout.stand_ins[x]: offsets[x] for x in layout.windows}
    labels = list(map(layout.labels().__getitem__, owned))
    labels += [(layer.node.name, "scratch") for layer in layers]
    placements = [
        Placement(name, kind, start, *buffer)
        for (name, kind), start, buffer in zip(labels, starts, buffers, strict=True)
        if buffer.size
    ]
    return Plan(
        lives.graph,
        target,
        tuple(layers),
        tuple(layout.steps(offsets)),
        layout.lives.views,
        offsets,
        tuple(starts[len(owned) :]),
        tuple(placements),
        tuple(live_bytes(buffers, overlaps)[: len(layers)]),
        max((p.offset + p.size for p in placements), default=0),
        tuple(choice.segment.span for choice in choices if choice.segment.calls),
        threads,
    )


class _Layout:
    def __init__(self, lives: Lifetimes, choices: Sequence[Choice]) -> None:
        self._choices = choices
        self._cascade_of = {
            n: c.segment.span for c in choices if c.segment.calls for n in c.segment.span
        }
        layers = [layer for choice in choices for layer in choice.layers] or lives.layers
        views = moved_views(lives.views, homes_in_inputs(lives, self._cascade_of))
        self.lives = Lifetimes(lives.graph, layers, views)
        self.windows = {x: w.buffer for c in choices for x, w in c.segment.windows.items()}
        lifted = [self.lives.base(c.chase.input) for c in choices if c.chase and c.lifts]
        # For each base that moves, a tensor whose address is where it slides to.
        self.stand_ins = {x: replace(x) for x in (*self.windows, *lifted)}
        self._families = {x: [x] for x in self.stand_ins}
        for x, view in views.items():
            self._families.get(view.base, []).append(x)

    def _throughout_cascades(self, buffer: Buffer) -> Buffer:
        size, first, last = buffer
        spans = self._cascade_of
        return Buffer(size, spans.get(first, [first])[0], spans.get(last, [last])[-1])

    def scratch(self, number: int) -> Buffer:
        layer = self.lives.layers[number]
        buffer = Buffer(layer.scratch_bytes, number, number)
        lasts = any(launch.accumulates for launch in layer.launches)
        return self._throughout_cascades(buffer) if lasts else buffer

    def buffers(self) -> tuple[dict[Tensor, Buffer], list[Overlap]]:
        lives = self.lives
        owned = {x: self._throughout_cascades(lives.buffer(x)) for x in lives.born} | self.windows
        chases = []
        for choice in self._choices:
            segment, chase, lifts = choice.segment, choice.chase, choice.lifts
            if chase:
                x = lives.base(chase.input)
                if lifts:
                    size, (_, first, last) = round_up(x.nbytes, WORD), owned[x]
                    owned[x] = Buffer(size, first, segment.start - 1)
                    owned[self.stand_ins[x]] = Buffer(size, segment.start, last)
                chases.append((chase.output, self.stand_ins[x] if lifts else x, chase.distance))
        index = {x: number for number, x in enumerate(owned)}
        return owned, [Overlap(index[y], index[x], distance) for y, x, distance in chases]

    def labels(self) -> dict[Tensor, tuple[str, Kind]]:
        """A tensor goes by the name of the layer that makes it."""
        lives, graph = self.lives, self.lives.graph
        labels: dict[Tensor, tuple[str, Kind]] = {
            y: (y.name or node.name, "window" if y in self.windows else "activation")
            for node in graph.nodes
            for y in node.outputs
        }
        labels |= {lives.base(y): (name, "output") for name, y in graph.outputs.items()}
        labels |= {x: (name, "input") for name, x in graph.inputs.items()}
        labels |= {x: (x.name or "state", "state") for x in lives.states}
        return labels | {stand_in: labels[x] for x, stand_in in self.stand_ins.items()}

    def steps(self, offsets: Mapping[Tensor, int]) -> list[Step]:
        steps: list[Step] = []
        starting = {choice.segment.start: choice for choice in self._choices}
        for number, layer in enumerate(self.lives.layers):
            choice, origins = starting.get(number), {}
            if choice and choice.chase and choice.lifts:
                x = self.lives.base(choice.chase.input)
                if rise := offsets[self.stand_ins[x]] - offsets[x]:
                    launch = slide(choice.chase.input, self.stand_ins[x], is_upward=rise > 0)
                    steps.append(Step(steps[-1].layer, launch, 0, launch.rows))
                    origins = dict.fromkeys(self._families[x], -rise)
            if number not in self._cascade_of:
                steps += [Step(number, each, 0, each.rows, origins) for each in layer.launches]
            elif choice:
                steps += self._cascade_steps(choice, origins)
        return steps

    def _cascade_steps(self, choice: Choice, origins: dict[Tensor, int]) -> Iterator[Step]:
        segment = choice.segment
        sliders = {x: slide(x, self.stand_ins[x]) for x in segment.windows}
        due = {s.before: s.kept for window in segment.windows.values() for s in window.slides}
        for position, call in enumerate(segment.calls):
            if (kept := due.get(position)) is not None:
                if kept:
                    words = kept.start // WORD, -(-kept.stop // WORD)
                    yield Step(call.layer, sliders[call.output], *words, origins)
                origins = origins | dict.fromkeys(self._families[call.output], kept.start)
            (launch,) = self.lives.layers[call.layer].launches
            yield Step(call.layer, launch, call.first, call.last, origins)
