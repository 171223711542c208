"""Replaces each layer that reuses rows by nodes for its head, its new rows and its tail."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from runner.frontend.graph.builder import check_limits
from runner.frontend.graph.graph import Evaluate, Graph, Node, SourceLayer, State
from runner.frontend.graph.op import Op
from runner.frontend.graph.ops.axes import resized
from runner.frontend.graph.ops.moves import Concat, Pad, Slice
from runner.frontend.graph.ops.sliding import SlidingWindow
from runner.frontend.graph.ops.windows import Sweep
from runner.frontend.graph.tensor import Array, Tensor, constant
from runner.frontend.rewrites.editing import reading, rebuilt
from runner.frontend.rewrites.sliding.demand import (
    Demand,
    entries_under,
    find_demands,
    overlap,
    rows_under,
)
from runner.frontend.rewrites.sliding.locality import SAME_ROW, Local, op_for_part
from runner.frontend.rewrites.sliding.timelines import Timelines


class Piece(NamedTuple):
    """Some rows of a tensor, along time."""

    tensor: Tensor
    rows: range

    def part(self, places: range) -> "Piece":
        """`places` count from the piece's first row."""
        return Piece(self.tensor, self.rows[places.start : places.stop : places.step])


@dataclass
class Pieces:
    """Where this call has the rows of a sliding tensor that are in demand."""

    demand: Demand
    head: Piece
    new: Piece
    tail: Piece
    series: Piece  # the kept entries and then the new ones

    def entries(self, ages: range) -> Piece:
        piece = self.new if ages[0] < len(self.new.rows) else self.series
        last = len(piece.rows) - 1
        return piece.part(range(last - ages[0], last - ages[-1] + 1, -ages.step))

    def rows(self, wanted: range) -> list[Piece]:
        demand, timeline, pieces = self.demand, self.demand.timeline, []
        if rows := overlap(wanted, demand.head):
            pieces.append(self.head.part(_shifted(rows, -demand.head.start)))
        if rows := overlap(wanted, timeline.steady):
            oldest, newest = timeline.age(rows[0]), timeline.age(rows[-1])
            pieces.append(self.entries(range(oldest, newest - 1, -timeline.spacing)))
        if rows := overlap(wanted, demand.tail):
            pieces.append(self.tail.part(_shifted(rows, -demand.tail.start)))
        return pieces


def _shifted(rows: range, by: int) -> range:
    return range(rows.start + by, rows.stop + by)


class OutputRows(NamedTuple):
    """Some of a node's output rows: how many, what each input gives them, and by which sweep."""

    length: int
    inputs: dict[int, list[Piece]]  # by position, for the inputs that slide
    sweep: Sweep


def lowered(graph: Graph, found: Timelines, evaluate: Evaluate) -> Graph:
    demands = find_demands(graph, found)
    lowering = _Lowering(demands, _first_rows(graph, found, demands, evaluate))
    for node in graph.nodes:
        lowering.add(node, found.local.get(node))
    result = rebuilt(graph, (), lowering.whole)
    states = (*result.states, *lowering.states)
    return replace(result, nodes=tuple(lowering.nodes), states=states).without_dead_nodes()


def _first_rows(
    graph: Graph, found: Timelines, demands: dict[Tensor, Demand], evaluate: Evaluate
) -> dict[Tensor, Array]:
    """What a series holds before the first call: in a window of zeros, steady rows are equal."""
    windows = [node.output for node in graph.nodes if isinstance(node.op, SlidingWindow)]
    values = {x: np.full(x.shape, x.zero_point, x.dtype) for x in windows}
    kept = [x for x, demand in demands.items() if demand.entries > demand.new_entries]
    if outputs := {str(n): x for n, x in enumerate(kept) if x not in values}:
        inputs = {f"window {n}": x for n, x in enumerate(windows)}
        feeds = {name: values[x] for name, x in inputs.items()}
        results = evaluate(Graph(inputs, outputs, tuple(found.local)), feeds)
        values |= {x: results[name] for name, x in outputs.items()}
    return {x: values[x].take([found.of[x].steady.start], found.of[x].axis) for x in kept}


class _Lowering:
    def __init__(self, demands: dict[Tensor, Demand], first_rows: dict[Tensor, Array]) -> None:
        self.nodes: list[Node[Any]] = []
        self.states: list[State] = []
        self._demands, self._first_rows = demands, first_rows
        self._pieces: dict[Tensor, Pieces] = {}
        self._wholes: dict[Tensor, Tensor] = {}
        self._layers: tuple[SourceLayer, ...] = ()

    def whole(self, x: Tensor) -> Tensor:
        if x in self._pieces and x not in self._wholes:
            pieces = self._pieces[x]
            rows = pieces.rows(range(pieces.demand.rows))
            self._wholes[x] = self._joined(rows, pieces.demand.timeline.axis)
        return self._wholes.get(x, x)

    def add(self, node: Node[Any], local: Local | None) -> None:
        self._layers = node.layers
        if isinstance(node.op, SlidingWindow):
            frames, count = self.whole(node.input), self._demands[node.output].new_entries
            rows = range(frames.shape[node.op.axis])
            none = Piece(frames, range(0))
            self._keep(node.output, none, Piece(frames, rows[len(rows) - count :]), none)
        elif local:
            self._keep(node.output, *self._computed(node, local))
        else:
            self.nodes.append(reading(node, {x: self.whole(x) for x in node.inputs}))

    def _computed(self, node: Node[Any], local: Local) -> list[Piece]:
        """The head, the new entries and the tail. One node computes several where it can."""
        demand = self._demands[node.output]
        steady, count = demand.timeline.steady, demand.new_entries
        head, tail = (self._edge(node, local, rows) for rows in (demand.head, demand.tail))
        new = self._new_entries(node, local, count)
        counts = [head.length, new.length, tail.length]
        if local.sweep.is_identity:
            inputs = {n: head.inputs[n] + new.inputs[n] + tail.inputs[n] for n in new.inputs}
            all_three = OutputRows(sum(counts), inputs, SAME_ROW)
            return _split(self._node(node, local, all_three), counts)
        if demand.timeline.spacing == 1 and demand.tail and demand.tail.start == steady.stop:
            both = self._edge(node, local, range(steady.stop - count, demand.tail.stop))
            ends = _split(self._node(node, local, both), counts[1:])
            return [self._node(node, local, head), *ends]
        return [self._node(node, local, part) for part in (head, new, tail)]

    def _edge(self, node: Node[Any], local: Local, rows: range) -> OutputRows:
        if not rows:
            return self._part(node, 0, SAME_ROW, lambda position, pieces: [])
        under = rows_under(local.sweep, rows)
        extent = under.stop if local.sweep.is_identity else self._demands[node.input].rows
        before, after = len(range(under.start, 0)), len(range(extent, under.stop))
        return self._part(
            node,
            len(rows),
            replace(local.sweep, before=before, after=after),
            lambda position, pieces: pieces.rows(rows_under(local.sweep_of(position), rows)),
        )

    def _new_entries(self, node: Node[Any], local: Local, count: int) -> OutputRows:
        if not count:
            return self._edge(node, local, range(0))
        result = self._demands[node.output].timeline

        def under(position: int, pieces: Pieces) -> tuple[range, Sweep]:
            return entries_under(local.sweep_of(position), pieces.demand.timeline, result, count)

        first = self._pieces.get(node.input)
        sweep = under(0, first)[1] if first else SAME_ROW
        return self._part(node, count, sweep, lambda n, x: [x.entries(under(n, x)[0])])

    def _part(
        self, node: Node[Any], count: int, sweep: Sweep, read: Callable[[int, Pieces], list[Piece]]
    ) -> OutputRows:
        sliding = {n: self._pieces[x] for n, x in enumerate(node.inputs) if x in self._pieces}
        return OutputRows(count, {n: read(n, pieces) for n, pieces in sliding.items()}, sweep)

    def _node(self, node: Node[Any], local: Local, part: OutputRows) -> Piece:
        y = replace(node.output, shape=resized(node.output.shape, local.axis, part.length))
        if not part.length:
            return Piece(y, range(0))
        if isinstance(node.op, Pad) and not part.inputs[0]:
            y = constant(np.full(y.shape, node.op.fill), y.dtype, y.quantization)
            return Piece(y, range(part.length))
        axes = {n: self._demands[node.inputs[n]].timeline.axis for n in part.inputs}
        inputs = [
            self._joined(part.inputs[n], axes[n]) if n in axes else x
            for n, x in enumerate(node.inputs)
        ]
        op = op_for_part(node.op, axes.get(0, local.axis), part.sweep, y.shape)
        return Piece(self._emit(op, inputs, y), range(part.length))

    def _keep(self, x: Tensor, head: Piece, new: Piece, tail: Piece) -> None:
        demand, series = self._demands[x], new
        axis = demand.timeline.axis
        if count := demand.entries - len(new.rows):
            name = self._layers[0].name if self._layers else x.name
            kept = replace(x, shape=resized(x.shape, axis, count), name=name)
            old = Piece(kept, range(count))
            if demand.is_kept_whole:
                whole = Piece(self._joined([head, old, new, tail], axis), range(demand.rows))
                head, series, tail = _split(whole, [len(head.rows), demand.entries, len(tail.rows)])
            else:
                series = Piece(self._joined([old, new], axis), range(demand.entries))
            updated = self._joined([series.part(range(len(new.rows), demand.entries))], axis)
            self.states.append(State(kept, updated, self._first_rows[x].repeat(count, axis)))
        self._pieces[x] = Pieces(demand, head, new, tail, series)

    def _joined(self, pieces: Sequence[Piece], axis: int) -> Tensor:
        parts = []
        for x, rows in _merged(pieces):
            if rows != range(x.shape[axis]):
                ranges = tuple(rows if n == axis else range(e) for n, e in enumerate(x.shape))
                part = replace(x, shape=resized(x.shape, axis, len(rows)), data=None)
                x = self._emit(Slice(ranges), [x], part)
            parts.append(x)
        if len(parts) == 1:
            return parts[0]
        shape = resized(parts[0].shape, axis, sum(x.shape[axis] for x in parts))
        return self._emit(Concat(axis), parts, replace(parts[0], shape=shape, data=None))

    def _emit(self, op: Op, inputs: Sequence[Tensor], y: Tensor) -> Tensor:
        inferred = op.infer(*inputs)
        assert isinstance(inferred, Tensor) and inferred.shape == y.shape
        self.nodes.append(Node(op, tuple(inputs), (check_limits(y),), self._layers))
        return y


def _split(piece: Piece, counts: Sequence[int]) -> list[Piece]:
    return [piece.part(range(sum(counts[:n]), sum(counts[: n + 1]))) for n in range(len(counts))]


def _merged(pieces: Sequence[Piece]) -> list[Piece]:
    """Neighbours in one tensor become one piece, which needs no copy."""
    merged: list[Piece] = []
    for piece in (piece for piece in pieces if piece.rows):
        last = merged[-1] if merged else None
        if last and last.tensor is piece.tensor:
            both = range(last.rows[0], piece.rows[-1] + 1)
            if list(both) == [*last.rows, *piece.rows]:
                piece = Piece(merged.pop().tensor, both)
        merged.append(piece)
    return merged
