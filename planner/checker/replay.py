"""Plays a plan's steps on the model of the arena."""

from collections.abc import Sequence
from itertools import groupby, zip_longest
from typing import Any

from runner.frontend.graph.graph import Node
from runner.frontend.graph.ops.jumps import EndTurn, StartLoop, StoreRow
from runner.frontend.graph.ops.moves import Concat, Reshape
from runner.frontend.graph.tensor import Tensor
from runner.kernels.layer import Launch
from runner.kernels.slide import WORD
from runner.planner.checker.addresses import is_true_view, lies_on, places_of_parts, region_of
from runner.planner.checker.contents import Contents, Region
from runner.planner.checker.failures import Failure, PlanError
from runner.planner.checker.loops import loop_nodes, sequences_ahead
from runner.planner.plan import BoundLayer, Plan, Step


def check_plan(plan: Plan) -> None:
    replay = _Replay(plan)
    for (number, is_slide), steps in groupby(plan.steps, _kind):
        replay.make_views_before(number)
        layer = plan.layers[number]
        if is_slide:
            for step in steps:
                replay.slide(step)
        elif len(layer.launches) > 1:
            replay.run(layer, list(steps))
        else:
            for step in steps:
                replay.run(layer, [step])
    replay.make_views_before(len(plan.layers))
    replay.finish()


def _kind(step: Step) -> tuple[int, bool]:
    return step.layer, step.is_slide


def _span(layer: BoundLayer, step: Step, tensor: Tensor) -> range:
    """The bytes that a step touches, counted as if the tensor were dense."""
    band = step.launch.bands.get(tensor)
    if band is None or len(layer.launches) > 1:
        return range(tensor.nbytes)
    rows, size = band.touched(step.first, step.last), tensor.nbytes // max(band.rows, 1)
    return range(rows.start * size, rows.stop * size)


def _name(layer: BoundLayer) -> str:
    return f"layer {layer.node.name!r}"


class _Replay:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._contents = Contents(plan.arena_bytes)
        self._regions = {x: region_of(plan, x) for x in plan.offsets}
        self._values: dict[Tensor, Tensor] = {}  # a reshaped tensor is the same value as its input
        self._rows_done: dict[Launch, int] = {}
        self._strided_done: dict[Tensor, int] = {}  # such tensors are held whole, or not at all
        self._viewed = 0
        self._sequences: list[list[Tensor]] = []  # of the loops that are open: `sequences_ahead`
        graph = plan.graph
        given = (*graph.inputs.values(), *(state.current for state in graph.states))
        for x in given:
            self._contents.spoil(self._aligned(x, self._regions[x], "an input"), "another input")
            self._contents.hold(x, self._regions[x])
        for x in given:
            self._require(x, self._regions[x], "an input or state")

    def _require(self, tensor: Tensor, region: Region, reader: str) -> None:
        self._contents.require(self._values.get(tensor, tensor), region, reader)

    def _aligned(self, tensor: Tensor, region: Region, user: str) -> Region:
        if region.address % min(tensor.dtype.itemsize, self._plan.target.alignment):
            raise PlanError(Failure.MISALIGNED, user)
        return region

    def make_views_before(self, stop: int) -> None:
        for layer in self._plan.layers[self._viewed : stop]:
            node = layer.node
            if layer.launches:
                continue
            if not is_true_view(self._plan, node):
                raise PlanError(Failure.WRONG_VIEW, _name(layer))
            if isinstance(node.op, Reshape):
                self._values[node.output] = self._values.get(node.input, node.input)
                continue
            for x in (x for x in node.inputs if not x.is_constant):
                self._require(x, self._regions[x], _name(layer))
            self._contents.hold(node.output, self._regions[node.output])
        self._viewed = max(self._viewed, stop)

    def _touched(self, step: Step, tensor: Tensor, span: range) -> Region:
        address, whole = self._plan.tensor_offset(step, tensor), self._regions[tensor]
        if whole.shape:
            return whole._replace(address=address)
        return Region(address, span.start, span.stop)

    def run(self, layer: BoundLayer, steps: Sequence[Step]) -> None:
        """One step, or all those of a layer that has several launches."""
        step, node, name = steps[0], layer.node, _name(layer)
        for each in steps:
            if each.first != self._rows_done.get(each.launch, 0) or each.last < each.first:
                raise PlanError(Failure.MISSING_ROWS, name)
            self._rows_done[each.launch] = each.last

        reads = {}
        for x in (x for x in node.inputs if not x.is_constant):
            span = _span(layer, step, x)
            reads[x] = self._touched(step, x, span)
            self._require(x, reads[x], name)
            if span and span.stop > self._strided_done.get(x, x.nbytes):
                raise PlanError(Failure.UNWRITTEN, name)
        writes = {}
        for y in () if step.launch.accumulates and step.last < step.launch.rows else node.outputs:
            span = _span(layer, step, y)
            writes[y] = self._aligned(y, self._touched(step, y, span), name)
            if writes[y].shape:
                self._strided_done[y] = span.stop
                if span.start:
                    self._require(y, writes[y], name)

        stores = self._parts_to_copy(node) or list(writes.values())
        for stored in stores:
            self._contents.require_inside(stored, name)
            for x, read in reads.items():
                meets = self._contents.meet(read, stored)
                if meets and not _is_declared(layer, step, x, read, stored):
                    raise PlanError(Failure.UNSAFE_OVERLAP, name)
        self._use_scratch(layer, step, [*reads.values(), *stores])
        if isinstance(node.op, StartLoop):
            ahead = (self._values.get(x, x) for x in sequences_ahead(self._plan, step.layer))
            self._sequences.append(list(ahead))
        for y, stored in zip_longest(writes, stores):
            is_stack = isinstance(node.op, StoreRow | StartLoop) and y.rank
            self._contents.spoil(stored, name, self._sequences[-1] if is_stack else ())
        for y, region in writes.items():
            self._contents.extend(y, region)
        if isinstance(node.op, EndTurn):
            self._end_turn(loop_nodes(self._plan, step.layer + node.op.distance)[1:])

    def _end_turn(self, body: list[Node[Any]]) -> None:
        """What a loop's body reads from before it must be intact, or have been renewed."""
        made = {y for node in body for y in node.outputs}
        renewed = {self._regions[x]: x for x in (*body[-1].inputs, body[-1].output) if x in made}
        for x in {x for node in body for x in node.inputs if not x.is_constant} - made:
            region = self._regions[x]
            self._require(renewed.get(region, x), region, f"the next turn of {body[-1].name!r}")
        stacks = [self._regions[node.output] for node in body if isinstance(node.op, StoreRow)]
        for x in self._sequences.pop():
            if any(self._contents.meet(self._regions[x], stack) for stack in stacks):
                self._contents.hold(x, Region(0, 0, 0))  # its last row is gone too now

    def _parts_to_copy(self, node: Node[Any]) -> list[Region]:
        """Of a Concat that has some of its parts in place already, where the others go."""
        if not isinstance(node.op, Concat):
            return []
        parts = places_of_parts(self._plan, node)
        copied = [grid.region() for x, grid in parts if not lies_on(self._plan, x, grid)]
        return copied if len(copied) < len(node.inputs) else []

    def _use_scratch(self, layer: BoundLayer, step: Step, operands: Sequence[Region]) -> None:
        if not layer.scratch_bytes:
            return
        name = _name(layer)
        scratch = Region(self._plan.scratch_offsets[step.layer], 0, layer.scratch_bytes)
        self._contents.require_inside(scratch, name)
        if scratch.address % self._plan.target.alignment:
            raise PlanError(Failure.MISALIGNED, name)
        if any(self._contents.meet(scratch, operand) for operand in operands):
            raise PlanError(Failure.SCRATCH_CLASH, name)
        if step.launch.accumulates and step.first:
            self._contents.require(layer, scratch, name)
        self._contents.spoil(scratch, name)
        if step.launch.accumulates:
            self._contents.hold(layer, scratch)

    def slide(self, step: Step) -> None:
        name = f"a slide at {_name(self._plan.layers[step.layer])}"
        source, window, is_upward = step.launch.arguments[-1]
        assert isinstance(source.owner, Tensor)
        old, start = self._plan.arena_offset(step, source), step.first * WORD
        new = self._plan.arena_offset(step, window) - start
        if old % WORD or new % WORD:
            raise PlanError(Failure.MISALIGNED, name)
        if (new > old) != is_upward:
            raise PlanError(Failure.UNSAFE_OVERLAP, name)
        held = self._contents.held(source.owner)
        self._contents.require_inside(Region(old, start, step.last * WORD), name)
        self._contents.spoil(Region(new, start, step.last * WORD), name)
        if held and held.address == old:
            moved = Region(new, max(held.start, start), min(held.stop, step.last * WORD))
            self._contents.hold(source.owner, moved)

    def finish(self) -> None:
        plan = self._plan
        for layer in plan.layers:
            if any(self._rows_done.get(launch) != launch.rows for launch in layer.launches):
                raise PlanError(Failure.MISSING_ROWS, _name(layer))
        for name, y in plan.graph.outputs.items():
            self._require(y, Region(plan.offsets[y], 0, y.nbytes), f"output {name!r}")
            if self._regions[y].shape:
                raise PlanError(Failure.WRONG_VIEW, f"output {name!r}")
        for state in plan.graph.states:
            name = f"state {state.current.name!r}"
            if self._regions[state.updated] != self._regions[state.current]:
                raise PlanError(Failure.STATE_MISPLACED, name)
            self._require(state.updated, self._regions[state.updated], name)


def _is_declared(layer: BoundLayer, step: Step, x: Tensor, read: Region, stored: Region) -> bool:
    """Whether the kernel has said that its output may meet this input in this way."""
    launch, y = step.launch, layer.node.output
    if read.shape or stored.shape:
        return False
    if read == stored and all(x in each.in_place for each in layer.launches):
        return True
    if len(layer.launches) > 1 or x not in launch.leads or x not in launch.bands:
        return False
    band = launch.bands[x]
    # Both sides are straight lines in the row, but for a bend where the window leaves the padding.
    bend = band.before // max(band.stride, 1)
    return all(
        stored.address + row * y.nbytes // launch.rows + launch.leads[x]
        <= read.address + band.touched(row, row + 1).start * x.nbytes // band.rows
        for row in (step.first, bend, bend + 1, step.last - 1)
        if step.first <= row < step.last
    )
