"""Copies of nodes and graphs that read other tensors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from runner.frontend.graph.graph import Graph, Node
from runner.frontend.graph.tensor import Tensor


def reading(node: Node[Any], replacements: Mapping[Tensor, Tensor]) -> Node[Any]:
    if replacements.keys().isdisjoint(node.inputs):
        return node
    inputs = tuple(replacements.get(x, x) for x in node.inputs)
    return Node(node.op, inputs, node.outputs, node.layers)


def rebuilt(graph: Graph, nodes: Sequence[Node[Any]], result: Callable[[Tensor], Tensor]) -> Graph:
    """The graph with other nodes. `result` gives the tensor that now holds each of its results."""
    return replace(
        graph,
        nodes=tuple(nodes),
        outputs={name: result(x) for name, x in graph.outputs.items()},
        states=tuple(replace(state, updated=result(state.updated)) for state in graph.states),
    )
