"""Stores a graph's float32 activations and weights as bfloat16. Callers still see float32."""

from dataclasses import replace
from typing import Any

import numpy as np

from runner.frontend.graph.bodies import every_node
from runner.frontend.graph.graph import Graph, Node, State
from runner.frontend.graph.ops.axes import Interpolate
from runner.frontend.graph.ops.control import Control
from runner.frontend.graph.ops.elementwise import Elementwise
from runner.frontend.graph.ops.transformers import Attention
from runner.frontend.graph.ops.windows import Conv
from runner.frontend.graph.tensor import Array, Tensor, named_dtype

BFLOAT16 = named_dtype("bfloat16")


def to_bfloat16(values: Array, truncate: bool) -> Array:
    """Drops the low bits of float32 values, or else rounds them to nearest even."""
    if not truncate:
        return values.astype(BFLOAT16)
    return np.asarray(values.view(np.uint32) >> 16).astype(np.uint16).view(BFLOAT16)


def store_as_bfloat16(graph: Graph, truncate: bool) -> Graph:
    products = [node for node in every_node(graph) if node.macs]
    if products and not any(node.input.is_float for node in products):
        return graph  # an integer model has no floats but its ends, and rounding those only harms
    narrowed: dict[Tensor, Tensor] = {}

    def narrow(x: Tensor) -> Tensor:
        if x.dtype == np.float32 and x not in narrowed:
            data = to_bfloat16(x.values, truncate) if x.is_constant else None
            narrowed[x] = replace(x, dtype=BFLOAT16, data=data)
        return narrowed.get(x, x)

    def narrow_node(node: Node[Any]) -> Node[Any]:
        inputs = tuple(
            x if x.is_constant and not _is_stored_narrow(node, index) else narrow(x)
            for index, x in enumerate(node.inputs)
        )
        op = node.op
        if isinstance(op, Control):
            op = replace(op, bodies=tuple(map(narrow_body, op.bodies)))
        return Node(op, inputs, tuple(map(narrow, node.outputs)), node.layers)

    def narrow_body(body: Graph) -> Graph:
        inputs, outputs = (
            {n: narrow(x) for n, x in side.items()} for side in (body.inputs, body.outputs)
        )
        return Graph(inputs, outputs, tuple(map(narrow_node, body.nodes)))

    nodes = [_cast(x, narrow(x)) for x in graph.inputs.values() if x.dtype == np.float32]
    nodes += map(narrow_node, graph.nodes)
    states = tuple(
        State(narrow(s.current), narrow(s.updated), to_bfloat16(s.initial, truncate))
        if s.current.dtype == np.float32
        else s
        for s in graph.states
    )
    widened = {x: replace(x) for x in graph.outputs.values() if x in narrowed and not x.is_constant}
    nodes += [_cast(narrow(x), wide) for x, wide in widened.items()]
    outputs = {name: widened.get(x, x) for name, x in graph.outputs.items()}
    stored = Graph(graph.inputs, outputs, tuple(nodes), states, truncates_bfloat16=truncate)
    return stored.without_dead_nodes()


def _is_stored_narrow(node: Node[Any], index: int) -> bool:
    """Weights are, and so are constants that an op copies. Biases, masks and factors are not."""
    if isinstance(node.op, Conv):
        return index != 2
    if isinstance(node.op, Attention):
        return index != 3
    return index == 0 if isinstance(node.op, Interpolate) else not isinstance(node.op, Elementwise)


def _cast(source: Tensor, result: Tensor) -> Node[Elementwise]:
    return Node(Elementwise(()), (source,), (result,))
