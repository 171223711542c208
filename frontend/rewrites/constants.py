"""Computes, once, whatever does not depend on the inputs."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from runner.frontend import limits
from runner.frontend.errors import require_within_limit
from runner.frontend.graph.builder import Builder
from runner.frontend.graph.graph import Evaluate, Graph, Node
from runner.frontend.graph.op import folded
from runner.frontend.graph.ops.axes import Gather
from runner.frontend.graph.recording import recordable
from runner.frontend.graph.tensor import Array, Tensor, constant
from runner.frontend.rewrites.duplicates import merge_duplicates
from runner.frontend.rewrites.editing import reading, rebuilt


def evaluate_constants(
    nodes: Sequence[Node[Any]], wanted: Sequence[Tensor], evaluate: Evaluate
) -> list[Array]:
    """The values of tensors that `nodes` compute from constants. The kernels run once at most."""
    names = {x: str(number) for number, x in enumerate(wanted) if not x.is_constant}
    graph = Graph({}, {name: x for x, name in names.items()}, tuple(nodes)).without_dead_nodes()
    check_folded_indices(graph, evaluate)
    values = evaluate(merge_duplicates(graph, evaluate, Counter()), {}) if names else {}
    return [x.values if x.is_constant else values[names[x]] for x in wanted]


def fold_constants(graph: Graph, evaluate: Evaluate, fired: Counter[str]) -> Graph:
    known: dict[Tensor, Tensor] = {}
    for_kernels: list[Node[Any]] = []
    unknown: set[Tensor] = set()  # constant, but NumPy cannot give the value
    kept, folded_bytes = [], 0
    for node in graph.nodes:
        if not all(x.is_constant or x in known or x in unknown for x in node.inputs):
            kept.append(node)
            continue
        fired["fold_constants"] += 1
        node = reading(node, known)
        in_numpy = unknown.isdisjoint(node.inputs)
        values = folded(node.op, *(x.values for x in node.inputs)) if in_numpy else None
        if values is None:
            for_kernels.append(node)
            unknown.update(node.outputs)
        else:
            known[node.output] = _holding(node.output, values)
            folded_bytes += _own_bytes(values)
            fits = folded_bytes <= limits.MAX_FOLDED_BYTES
            require_within_limit(fits, "the constants that the model computes are over 2 GiB")
    if len(kept) == len(graph.nodes):
        return graph
    read = (*(x for node in kept for x in node.inputs), *graph.results)
    wanted = [x for x in dict.fromkeys(read) if x in unknown]
    for x, array in zip(wanted, evaluate_constants(for_kernels, wanted, evaluate), strict=True):
        known[x] = _holding(x, array)
    return rebuilt(graph, [reading(node, known) for node in kept], lambda x: known.get(x, x))


@recordable
def _own_bytes(values: Array) -> int:
    return values.nbytes if values.flags.owndata else 0


def _holding(tensor: Tensor, values: Array) -> Tensor:
    return constant(values, tensor.dtype, tensor.quantization, tensor.name)


def check_folded_indices(graph: Graph, evaluate: Evaluate) -> None:
    """Kernels and writers trust constant indices, and some become constant only by folding."""
    build = Builder({}, evaluate)
    for node in graph.nodes:
        if isinstance(node.op, Gather) and node.inputs[1].is_constant:
            with build.layer(node.name, "Gather"):
                node.op.infer(*node.inputs)
