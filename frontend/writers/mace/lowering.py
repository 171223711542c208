"""Turns each node of a graph into the MACE ops that say the same."""

from collections.abc import Mapping

from runner.frontend.errors import UnsupportedError
from runner.frontend.graph.graph import Graph, listing
from runner.frontend.graph.tensor import Tensor
from runner.frontend.readers.mace.schema import BFLOAT16
from runner.frontend.writers.mace import axes, moves, pointwise, windows  # noqa: F401  they register
from runner.frontend.writers.mace.layers import LOWERINGS, Emitter, Layers, Lowering
from runner.frontend.writers.patterns import nodes_with_state


def lower(graph: Graph, names: Mapping[Tensor, str], emit: Lowering | None = None) -> Layers:
    """`emit` takes the place of each op's own lowering."""
    refuse_what_mace_lacks(graph)
    out = Emitter("")
    for node in graph.nodes:
        out.name = node.name
        (emit or LOWERINGS[type(node.op)])(out, node)
    # In a file, each output is a tensor of its own that some op writes.
    outputs: dict[str, Tensor] = {}
    for name, x in graph.outputs.items():
        is_own = x in graph.producers and x not in outputs.values()
        if not (is_own or graph.inputs.get(name) is x):
            out.name = name
            x = out.copied(x)
        outputs[name] = x
    return Layers(graph.inputs, outputs, out.layers, names)


def refuse_what_mace_lacks(graph: Graph) -> None:
    if stateful := nodes_with_state(graph):
        raise UnsupportedError(f"MACE has no state between calls, needed by {listing(stateful)}")
    if unknown := [node for node in graph.nodes if type(node.op) not in LOWERINGS]:
        raise UnsupportedError(f"MACE has no op for {listing(unknown)}")
    for name, x in (*graph.inputs.items(), *graph.outputs.items()):
        if x.dtype.name == BFLOAT16 or (x.quantization and x.quantization.axis is not None):
            raise UnsupportedError(f"a MACE input or output cannot be of the type of {name!r}")
