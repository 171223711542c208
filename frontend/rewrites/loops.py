"""Work that moves into or out of a loop whose count of turns is known."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from runner.frontend.graph.bodies import Carried, OpenLoop
from runner.frontend.graph.builder import Builder
from runner.frontend.graph.graph import Evaluate, Graph, Node
from runner.frontend.graph.ops.axes import Gather
from runner.frontend.graph.ops.control import TURN, Loop, like
from runner.frontend.graph.ops.elementwise import Elementwise
from runner.frontend.graph.ops.moves import Reshape, Slice, Transpose
from runner.frontend.graph.ops.windows import Conv
from runner.frontend.graph.tensor import Tensor, constant, dense_strides
from runner.frontend.rewrites.axes import moves_nothing
from runner.frontend.rewrites.conv_traits import has_constant_filters, is_pointwise
from runner.frontend.rewrites.editing import reading
from runner.frontend.rewrites.expressions import scalar

# With fewer channels, a dense layer gains about a tenth at most from taking all turns at once, and
# its results take many times the memory of the sequence.
FEWEST_HOISTED_CHANNELS = 32


def _with_loops(graph: Graph, edit: Callable[[OpenLoop], list[Node[Any]]]) -> Graph:
    """`edit` changes a counted loop, and gives any nodes that must now come before it."""
    if not any(isinstance(node.op, Loop) for node in graph.nodes):
        return graph
    nodes: list[Node[Any]] = []
    for node in graph.nodes:
        if isinstance(node.op, Loop) and node.op.is_counted:
            nodes += edit(loop := OpenLoop.of(node))
            node = loop.closed()
        nodes.append(node)
    return replace(graph, nodes=tuple(nodes))


def replace_counters(graph: Graph, evaluate: Evaluate, fired: Counter[str]) -> Graph:
    """A carried value that counts from 0 is the turn's number."""

    def edit(loop: OpenLoop) -> list[Node[Any]]:
        producers = {node.output: node for node in loop.nodes}
        for each in loop.carried:
            if not loop.node.op.counts_down and _counts_turns(each, producers.get(each.updated)):
                fired["replace_counters"] += 1
                loop.nodes = [reading(node, {each.current: loop.turn}) for node in loop.nodes]
        return []

    return _with_loops(graph, edit)


def _counts_turns(value: Carried, update: Node[Any] | None) -> bool:
    if (
        update is None
        or not isinstance(update.op, Elementwise)
        or update.input is not value.current
    ):
        return False
    adds = [(step.function, step.operands) for step in update.op.steps] == [("add", (0, 1))]
    is_like_turn = (value.current.shape, value.current.dtype) == ((), TURN)
    return adds and is_like_turn and scalar(value.initial) == 0 and scalar(update.inputs[1]) == 1


def keep_last_rows(graph: Graph, evaluate: Evaluate, fired: Counter[str]) -> Graph:
    """Where only the last turn's row of a stack is read, it is carried out, and not stacked."""
    slices: dict[Tensor, list[Node[Slice]]] = defaultdict(list)
    for node in graph.nodes:
        if isinstance(node.op, Slice):
            slices[_behind_reshapes(node.input, graph.producers)].append(node)
    finals: dict[Node[Any], Tensor] = {}

    def edit(loop: OpenLoop) -> list[Node[Any]]:
        if loop.node.op.counts_down:
            return []
        for stack, row in loop.rows.items():
            for node in (node for node in slices[stack] if _takes_the_end(node, row.size)):
                fired["keep_last_rows"] += 1
                value = next((each for each in loop.carried if each.updated is row), None)
                if value is None:
                    unread = constant(np.zeros(row.shape, row.dtype), None, row.quantization)
                    loop.carried.append(value := Carried(unread, like(row), row, like(row)))
                finals[node] = value.final
        return []

    def reading_final(node: Node[Any]) -> Node[Any]:
        if node not in finals:
            return node
        return Node(Reshape(node.output.shape), (finals[node],), node.outputs, node.layers)

    edited = _with_loops(graph, edit)
    return replace(edited, nodes=tuple(map(reading_final, edited.nodes)))


def _takes_the_end(node: Node[Slice], size: int) -> bool:
    """Whether it takes just the last `size` elements of its input, in their order."""
    ranges, x = node.op.ranges, node.input
    first = sum(
        kept.start * step for kept, step in zip(ranges, dense_strides(x.shape), strict=True)
    )
    goes_forward = all(kept.step > 0 for kept in ranges)
    return goes_forward and node.output.size == size and first == x.size - size


def _behind_reshapes(x: Tensor, producers: Mapping[Tensor, Node[Any]]) -> Tensor:
    while (node := producers.get(x)) and _only_reshapes(node):
        x = node.input
    return x


def _only_reshapes(node: Node[Any]) -> bool:
    if isinstance(node.op, Transpose):
        return moves_nothing(node.input.shape, node.op.order)
    return isinstance(node.op, Reshape)


def _is_dense(node: Node[Any] | None) -> bool:
    return bool(
        node and has_constant_filters(node) and is_pointwise(node.op) and len(node.inputs) == 3
    )


def _dense_like(build: Builder, dense: Node[Conv], x: Tensor) -> Tensor:
    """The layer, on another tensor whose last axis is its channels."""
    _, weights, bias = dense.inputs
    x = build.reshape(x, x.shape, dense.input.quantization)
    pixels = build.reshape(x, (1, -1, 1, x.shape[-1]))
    y = build.add(
        dense.op,
        pixels,
        weights,
        bias,
        dtype=dense.output.dtype,
        quantization=dense.output.quantization,
    )
    return build.reshape(y, (*x.shape[:-1], -1))


def _picks_turn(node: Node[Any] | None, loop: OpenLoop) -> bool:
    """Whether it takes each turn's part of a sequence from outside, and leaves channels whole."""
    if node is None or not isinstance(node.op, Gather) or node.inputs[1] is not loop.turn:
        return False
    x, inner = node.input, {y for each in loop.nodes for y in each.outputs}
    is_outer = x not in inner and all(x is not each.current for each in loop.carried)
    return is_outer and node.op.axis < x.rank - 1 and x.shape[node.op.axis] == loop.node.op.bound


def hoist_projections(graph: Graph, evaluate: Evaluate, fired: Counter[str]) -> Graph:
    """A dense layer on each turn's part of a sequence is faster on the whole sequence at once."""

    def edit(loop: OpenLoop) -> list[Node[Any]]:
        producers, before = {node.output: node for node in loop.nodes}, Builder({}, evaluate)
        nodes = []
        for node in loop.nodes:
            pick = producers.get(_behind_reshapes(node.input, producers))
            if (
                pick
                and _is_dense(node)
                and _picks_turn(pick, loop)
                and pick.input.shape[-1] == node.input.shape[3] >= FEWEST_HOISTED_CHANNELS
            ):
                fired["hoist_projections"] += 1
                before.layers = node.layers
                whole = _dense_like(before, node, pick.input)
                op = replace(pick.op, is_inside=True)
                part = op.infer(whole, loop.turn)
                nodes.append(Node(op, (whole, loop.turn), (part,), pick.layers))
                node = Node(Reshape(node.output.shape), (part,), node.outputs, node.layers)
            nodes.append(node)
        loop.nodes = nodes
        return before.nodes

    return _with_loops(graph, edit)


def sink_projections(graph: Graph, evaluate: Evaluate, fired: Counter[str]) -> Graph:
    """The reverse, for the least memory: the widened sequence then never exists whole."""

    def edit(loop: OpenLoop) -> list[Node[Any]]:
        before, inside = Builder({}, evaluate), Builder({}, evaluate)
        for node in loop.nodes:
            dense = graph.producers.get(_behind_reshapes(node.input, graph.producers))
            if not (
                dense
                and _is_dense(dense)
                and _picks_turn(node, loop)
                and dense.output.shape[3] == node.input.shape[-1]
            ):
                inside.nodes.append(node)
                continue
            fired["sink_projections"] += 1
            before.layers = inside.layers = dense.layers
            narrow = before.reshape(dense.input, (*node.input.shape[:-1], -1))
            part = _dense_like(inside, dense, inside.add(node.op, narrow, loop.turn))
            inside.nodes.append(Node(Reshape(part.shape), (part,), node.outputs, node.layers))
        loop.nodes = inside.nodes
        return before.nodes

    return _with_loops(graph, edit)
