"""Loops and branches, from functions that add a body's ops."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from runner.frontend import limits
from runner.frontend.compose import shapes
from runner.frontend.errors import ModelError, UnsupportedError, require
from runner.frontend.graph.bodies import OpenLoop, by_position, close_bodies
from runner.frontend.graph.builder import Builder
from runner.frontend.graph.graph import Graph, Node
from runner.frontend.graph.op import normalize_axis
from runner.frontend.graph.ops.axes import Gather
from runner.frontend.graph.ops.control import TURN, Branch, Loop, like
from runner.frontend.graph.tensor import Tensor, constant, single_value
from runner.frontend.graph.terms import clip, term

ALWAYS = constant(True)
NO_LIMIT = np.iinfo(TURN).max
# A loop whose condition only counts is followed this far, to find how many turns it takes.
MAX_COUNTED_TURNS = 2**20


class Turn(NamedTuple):
    """What a loop's body gives."""

    carried: Sequence[Tensor]
    rows: Sequence[Tensor] = ()
    proceed: Tensor = ALWAYS


class Looped(NamedTuple):
    carried: Sequence[Tensor]
    stacks: Sequence[Tensor]
    turns: Tensor  # how many were taken. Unless that is a constant, the stacks are longer.


LoopBody = Callable[[Tensor, Sequence[Tensor]], Turn]  # takes the turn's number and what is carried


def row_of(build: Builder, x: Tensor, turn: Tensor, axis: int = 0) -> Tensor:
    """One index of an axis, which the caller knows to be inside it."""
    if turn.is_constant:
        return shapes.index_axis(build, x, axis, int(turn.values))
    return build.add(Gather(normalize_axis(axis, x.rank), is_inside=True), x, turn)


def repeat(
    build: Builder, body: LoopBody, carried: Sequence[Tensor], turns: int, counts_down: bool = False
) -> Looped:
    """A loop of a known count of turns."""
    if turns == 1:
        return _unrolled(build, body, carried, constant(1, TURN), ALWAYS)
    return _rolled(build, body, carried, constant(turns, TURN), ALWAYS, counts_down)


def loop(
    build: Builder,
    body: LoopBody,
    carried: Sequence[Tensor],
    limit: Tensor | None = None,
    proceed: Tensor = ALWAYS,
) -> Looped:
    """A body whose shapes differ from turn to turn is unrolled, if the count of turns allows."""
    given = constant(NO_LIMIT, TURN) if limit is None else _scalar(build, limit)
    most = build.elementwise(clip(given, 0, int(NO_LIMIT)), TURN)
    proceed = _condition(build, proceed)
    try:
        return _rolled(build, body, carried, most, proceed)
    except ModelError as error:
        try:
            return _unrolled(build, body, carried, most, proceed)
        except UnsupportedError as reason:
            raise UnsupportedError(f"{error}, and {reason}") from error


def _scalar(build: Builder, x: Tensor) -> Tensor:
    require(x.size == 1, f"a loop's limit or a condition cannot have the shape {x.shape}")
    return build.reshape(x, ())


def _condition(build: Builder, x: Tensor) -> Tensor:
    x = _scalar(build, x)
    return x if x.dtype == bool else build.elementwise(term(x), bool)


def _rolled(
    build: Builder,
    body: LoopBody,
    carried: Sequence[Tensor],
    limit: Tensor,
    proceed: Tensor,
    counts_down: bool = False,
) -> Looped:
    parameters = [Tensor((), TURN), *map(like, carried)]
    with build.nested() as nodes:
        turn = body(parameters[0], parameters[1:])
        results = (_condition(build, turn.proceed), *turn.carried, *turn.rows)
    bodies, captured = close_bodies(parameters, (nodes, results))
    bound = single_value(limit.values) if limit.is_constant else NO_LIMIT
    op = Loop(bodies, len(captured), bound, False, counts_down)
    inputs = (limit, proceed, *carried, *captured)
    if (turns := _count_turns(build, Node(op, inputs, op.infer(*inputs)))) is not None:
        always = replace(bodies[0], outputs=by_position((ALWAYS, *results[1:])))
        op = replace(op, bodies=(always.without_dead_nodes(),), bound=turns, is_counted=True)
        inputs = (constant(turns, TURN), ALWAYS, *inputs[2:])
    elif turn.rows and bound == NO_LIMIT:
        if limit.is_constant:
            raise UnsupportedError("nothing bounds the length of what it stacks")
        return _rolled(build, body, carried, constant(build.value(limit)), proceed)
    taken, *outputs = build.add_several(op, *inputs)
    finals, stacks = outputs[: len(carried)], outputs[len(carried) :]
    return Looped(finals, stacks, inputs[0] if op.is_counted else taken)


def _count_turns(build: Builder, node: Node[Loop]) -> int | None:
    """None if that depends on data. Otherwise it is found by running what the condition needs."""
    counting = OpenLoop.of(node)
    limit, proceed = node.inputs[:2]
    if limit.is_constant and all(x.is_constant and x.values for x in (proceed, counting.proceed)):
        return None if node.op.bound == NO_LIMIT else node.op.bound
    counting.keep_only(())
    closed = counting.closed()
    is_small = all(y.size <= limits.MAX_RANK for y in closed.op.body.producers)
    has_inner_loop = any(isinstance(each.op, Loop | Branch) for each in closed.op.body.nodes)
    if has_inner_loop or not (is_small and all(x.is_constant for x in closed.inputs)):
        return None
    most = min(node.op.bound, MAX_COUNTED_TURNS)
    trial = replace(closed, inputs=(constant(most, TURN), *closed.inputs[1:]))
    turns = int(build.evaluate(Graph({}, {"turns": trial.output}, (trial,)), {})["turns"])
    return turns if turns < most or most == node.op.bound else None


def _unrolled(
    build: Builder, body: LoopBody, carried: Sequence[Tensor], limit: Tensor, proceed: Tensor
) -> Looped:
    rows, most = [], int(build.value(limit))
    for number in count():
        if number == most or not build.value(proceed):
            break
        build.count_work(1)
        carried, own, proceed = body(constant(number, TURN), carried)
        if proceed is ALWAYS:  # then every turn will be taken, and each counts as work
            build.require_room(most - number - 1)
        rows.append(own)
    stacks = [shapes.stack(build, column, 0) for column in zip(*rows, strict=True)]
    return Looped(carried, stacks, constant(number, TURN))


BranchBody = Callable[[], Sequence[Tensor]]


def branch(
    build: Builder, condition: Tensor, if_true: BranchBody, if_false: BranchBody
) -> Sequence[Tensor]:
    """Where the bodies do not both suit these shapes, the condition joins the signature."""
    condition = _condition(build, condition)
    if condition.is_constant:
        return (if_true if condition.values else if_false)()
    try:
        parts = []
        for body in (if_true, if_false):
            with build.nested() as nodes:
                parts.append((nodes, body()))
        bodies, captured = close_bodies((), *parts)
        return build.add_several(Branch(bodies, len(captured)), condition, *captured)
    except ModelError as error:
        try:
            holds = build.value(condition)
        except UnsupportedError as reason:
            raise UnsupportedError(f"{error}, and {reason}") from error
    return (if_true if holds else if_false)()
