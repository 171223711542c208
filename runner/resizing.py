"""Rewritten graphs for a model's later input sizes, without reading and rewriting it again."""

from collections.abc import Mapping
from itertools import islice

from runner.frontend.graph.graph import Graph
from runner.frontend.graph.recording import Recording, record
from runner.frontend.graph.tensor import Shape
from runner.frontend.source import Source
from runner.options import Options
from runner.pipeline import graph_to_plan, translate

MAX_RECORDINGS = 8
# A recording takes about as long as this many replays save, and may come to nothing. So after the
# first few, another is made only once replays have paid for it.
RECORDING_COST, FREE_RECORDINGS = 3, 4


class Resizer:
    def __init__(self, source: Source, options: Options, first: Mapping[str, Shape]) -> None:
        self._source, self._options, self._first = source, options, first
        self._recordings: list[Recording[Graph]] = []  # the last used first
        self._credit = FREE_RECORDINGS * RECORDING_COST

    def graph(self, shapes: Mapping[str, Shape]) -> Graph | None:
        """What reading and rewriting would give, or None if no recording fits these shapes."""
        if shapes == self._first or any(len(x) != len(self._first[n]) for n, x in shapes.items()):
            return None
        extents = self._extents(shapes)
        for number, recording in enumerate(self._recordings):
            if graph := recording.replay(extents):
                self._recordings.insert(0, self._recordings.pop(number))
                self._credit += 1
                return graph
        if self._credit < RECORDING_COST:
            return None
        self._credit -= RECORDING_COST
        if (new := record(self._rewritten, extents, probe=self._extents(self._first))) is None:
            return None
        self._recordings = [new, *self._recordings[: MAX_RECORDINGS - 1]]
        return new.replay(extents)

    def _extents(self, shapes: Mapping[str, Shape]) -> list[int]:
        return [extent for name in self._first for extent in shapes[name]]

    def _rewritten(self, extents: list[int]) -> Graph:
        """Inputs' values are withheld, so a model whose shapes depend on them is not recorded."""
        rest = iter(extents)
        shapes = {name: tuple(islice(rest, len(shape))) for name, shape in self._first.items()}
        graph = translate(self._source, self._options, shapes, {}).graph
        return graph_to_plan(graph, self._source, self._options)
