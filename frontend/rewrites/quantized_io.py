"""Makes a quantized model take and give its integers, so that it holds no float copy of them."""

import math
from dataclasses import replace
from typing import Any

from runner.frontend.graph.graph import Graph, Node
from runner.frontend.graph.ops.elementwise import Elementwise
from runner.frontend.graph.ops.moves import Reshape, Transpose
from runner.frontend.graph.tensor import Tensor
from runner.frontend.rewrites.expressions import only_input, scalar

_SCALING = {"multiply", "divide"}
_CONVERTING = {"cast", "add", "subtract", "round_even", "round_away", "minimum", "maximum"}


def drop_outer_conversions(graph: Graph) -> Graph:
    """A float input or output that is more than a quantized tensor's conversion stays."""
    graph = replace(graph.without_dead_nodes(), source_tensors={})
    for name in graph.outputs:
        graph = _with_quantized_output(graph, name)
    for name in graph.inputs:
        graph = _with_quantized_input(graph, name)
    return graph


def _with_quantized_output(graph: Graph, name: str) -> Graph:
    moves = []
    node = graph.producers.get(graph.outputs[name])
    while node and isinstance(node.op, Reshape | Transpose):
        moves.append(node)
        node = graph.producers.get(node.input)
    x = only_input(node) if node and isinstance(node.op, Elementwise) else None
    if node is None or x is None or not _converts(node, x, node.output):
        return graph
    added = _moving(x, moves[::-1])
    outputs = {**graph.outputs, name: added[-1].output if added else x}
    return replace(graph, nodes=(*graph.nodes, *added), outputs=outputs).without_dead_nodes()


def _with_quantized_input(graph: Graph, name: str) -> Graph:
    path: list[Node[Any]] = []
    x = graph.inputs[name]
    while not path or isinstance(path[-1].op, Reshape | Transpose):
        if len(graph.readers[x]) != 1 or x in graph.results:
            return graph
        path += graph.readers[x]
        x = path[-1].output
    *moves, node = path
    source = only_input(node) if isinstance(node.op, Elementwise) else None
    if source is None or not _converts(node, x, source):
        return graph
    quantized = replace(graph.inputs[name], dtype=x.dtype, quantization=x.quantization)
    added = _moving(quantized, moves)
    added.append(Node(Reshape(x.shape), (added[-1].output if added else quantized,), (x,)))
    nodes = (*added, *(other for other in graph.nodes if other not in path))
    return replace(graph, inputs={**graph.inputs, name: quantized}, nodes=nodes)


def _converts(node: Node[Elementwise], stored: Tensor, real: Tensor) -> bool:
    """Whether the expression goes between these two by the stored tensor's own scale."""
    quantization = stored.quantization
    if quantization is None or quantization.axis is not None or stored.is_float:
        return False
    scalings = [step for step in node.op.steps if step.function not in _CONVERTING]
    if len(scalings) != 1 or scalings[0].function not in _SCALING:
        return False
    scale = quantization.scale
    factors = (scalar(node.inputs[n]) or 0 for n in scalings[0].operands if n < len(node.inputs))
    by_scale = any(math.isclose(f, s, rel_tol=1e-6) for f in factors for s in (scale, 1 / scale))
    return by_scale and real.is_float and real.shape == stored.shape


def _moving(x: Tensor, moves: list[Node[Any]]) -> list[Node[Any]]:
    """The same moves, made on a tensor of another type."""
    nodes = []
    for move in moves:
        nodes.append(replace(move, inputs=(x,), outputs=(move.op.infer(x),)))
        x = nodes[-1].output
    return nodes
