"""From chosen segments to a plan: steps, buffers and their offsets."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from runner.frontend.graph.tensor import Tensor
from runner.kernels.slide import WORD, slide
from runner.kernels.targets import Target
from runner.planner.allocation import QUICK, THOROUGH, Buffer, Overlap, allocate, live_bytes
from runner.planner.cascade import Slide
from runner.planner.in_place import homes_in_inputs, moved_views
from runner.planner.lifetimes import Lifetimes
from runner.planner.plan import BoundLayer, Kind, Placement, Plan, Step
from runner.planner.search import Choice


def lay_out(lives: Lifetimes, target: Target, choices: Sequence[Choice] = ()) -> Plan:
    """Layers that no choice covers run whole and in their fastest way."""
    layers = list(lives.layers)
    for choice in choices:
        layers[choice.segment.start : choice.segment.span.stop] = choice.layers
    cascades = {choice.segment.span: choice for choice in choices if choice.segment.calls}
    cascade_of = {number: span for span in cascades for number in span}
    homes = homes_in_inputs(lives, cascade_of)
    lives = Lifetimes(lives.graph, layers, moved_views(lives.views, homes))

    def throughout_cascades(buffer: Buffer) -> Buffer:
        size, first, last = buffer
        return Buffer(size, cascade_of.get(first, [first])[0], cascade_of.get(last, [last])[-1])

    def scratch_of(number: int, layer: BoundLayer) -> Buffer:
        buffer = Buffer(layer.scratch_bytes, number, number)
        lasts = any(launch.accumulates for launch in layer.launches)
        return throughout_cascades(buffer) if lasts else buffer

    windows = {x: w.buffer for choice in choices for x, w in choice.segment.windows.items()}
    owned = {x: windows.get(x) or throughout_cascades(lives.buffer(x)) for x in lives.born}
    buffers = [*owned.values(), *(scratch_of(*each) for each in enumerate(layers))]
    index = {x: number for number, x in enumerate(owned)}
    overlaps = [
        Overlap(index[chase.output], index[lives.base(chase.input)], chase.distance)
        for chase in filter(None, (choice.chase for choice in choices))
    ]
    starts = allocate(buffers, target.alignment, overlaps, THOROUGH if target.is_device else QUICK)

    offsets = dict(zip(owned, starts, strict=False))
    for x, view in lives.views.items():
        offsets[x] = offsets[view.base] + view.offset * x.dtype.itemsize
    rolling: dict[Tensor, list[Tensor]] = {x: [x] for x in windows}
    for x, view in lives.views.items():
        rolling.get(view.base, []).append(x)
    window_starts = {x: replace(x) for x in windows}  # stand-ins whose addresses never roll
    offsets |= {stand_in: offsets[x] for x, stand_in in window_starts.items()}

    steps: list[Step] = []
    for number, layer in enumerate(layers):
        if number not in cascade_of:
            steps += [Step(number, launch, 0, launch.rows) for launch in layer.launches]
        elif number == cascade_of[number].start:
            steps += _cascade_steps(cascades[cascade_of[number]], rolling, window_starts)

    labels = _labels(lives, windows)
    placements = [
        Placement(*label, start, *buffer)
        for label, start, buffer in zip(labels, starts, buffers, strict=True)
        if buffer.size
    ]
    return Plan(
        lives.graph,
        target,
        tuple(layers),
        tuple(steps),
        lives.views,
        offsets,
        tuple(starts[len(owned) :]),
        tuple(placements),
        tuple(live_bytes(buffers, overlaps)[: len(layers)]),
        max((p.offset + p.size for p in placements), default=0),
        tuple(cascades),
    )


def _cascade_steps(
    choice: Choice, rolling: Mapping[Tensor, list[Tensor]], window_starts: Mapping[Tensor, Tensor]
) -> Iterator[Step]:
    """`rolling` has each tensor that has a window, with its views."""
    segment = choice.segment
    sliders = {x: slide(x, window_starts[x]) for x in segment.windows}
    due: dict[int, Slide] = {s.before: s for w in segment.windows.values() for s in w.slides}
    origins: dict[Tensor, int] = {}
    for position, call in enumerate(segment.calls):
        if position in due:
            kept = due[position].kept
            if kept:
                words = kept.start // WORD, -(-kept.stop // WORD)
                yield Step(call.layer, sliders[call.output], *words, origins)
            origins = origins | dict.fromkeys(rolling[call.output], kept.start)
        (launch,) = choice.layers[call.layer - segment.start].launches
        yield Step(call.layer, launch, call.first, call.last, origins)


def _labels(lives: Lifetimes, windows: Mapping[Tensor, Buffer]) -> list[tuple[str, Kind]]:
    """For each base, then for each layer's scratch. A tensor goes by the layer that makes it."""
    graph = lives.graph
    labels: dict[Tensor, tuple[str, Kind]] = {}
    for layer in lives.layers:
        for y in layer.node.outputs:
            labels[y] = (y.name or layer.node.name, "window" if y in windows else "activation")
    labels |= {lives.base(y): (name, "output") for name, y in graph.outputs.items()}
    labels |= {x: (name, "input") for name, x in graph.inputs.items()}
    labels |= {x: (x.name or "state", "state") for x in lives.states}
    return [*map(labels.__getitem__, lives.born), *((x.node.name, "scratch") for x in lives.layers)]
