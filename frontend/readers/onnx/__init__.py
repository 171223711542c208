"""The ONNX reader. `program` parses the file once; `translate` runs `ops/` for each signature."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from runner.frontend.errors import require
from runner.frontend.readers.c_array import model_bytes
from runner.frontend.readers.onnx import ops  # noqa: F401  (fills the registry)
from runner.frontend.readers.onnx.functions import inlined, nested_nodes
from runner.frontend.readers.onnx.program import GraphParser, op_type_of
from runner.frontend.readers.onnx.registry import DEFINITIONS
from runner.frontend.readers.onnx.tensors import TensorLoader, any_port, port
from runner.frontend.readers.onnx.translate import translate
from runner.frontend.readers.selection import Wiring, needed_ops, unsupported_among
from runner.frontend.source import Request, Source
from runner.proto.onnx_pb2 import GraphProto, ModelProto, NodeProto

SUPPORTED_OPS = tuple(sorted(DEFINITIONS))


def read(path: Path, request: Request) -> Source:
    model = ModelProto.FromString(bytes(model_bytes(path)))
    require(model.graph.output, "the ONNX graph has no outputs")
    if model.functions:
        model = inlined(model)
    graph = model.graph
    # Older files list their weights among the inputs too.
    stored = {tensor.name for tensor in graph.initializer}
    fed = [value for value in graph.input if value.name not in stored]
    if request.outputs:
        _cut_to_outputs(graph, request.outputs)
    loader = TensorLoader(path)
    parser = GraphParser(model, loader)
    body = parser.body(graph)
    unsupported = None
    if parser.unsupported:
        unsupported = unsupported_among((_wiring(n), parser.problems_in(n)) for n in graph.node)
    inputs, outputs = (
        tuple(map(any_port if unsupported else port, values)) for values in (fed, graph.output)
    )
    return Source(
        format="onnx",
        arithmetic="onnx",
        files=(path, *loader.files),
        inputs=inputs,
        outputs=outputs,
        translate=partial(translate, body, outputs),
        op_counts=Counter(map(op_type_of, graph.node)),
        unsupported=unsupported,
    )


def _wiring(node: NodeProto) -> Wiring:
    """Its subgraphs may name any tensor around them."""
    reads = [name for inner in nested_nodes([node]) for name in inner.input]
    reads += (y.name for inner in nested_nodes([node]) for a in inner.attribute for y in a.g.output)
    return Wiring(reads, node.output)


def _cut_to_outputs(graph: GraphProto, outputs: Sequence[str]) -> None:
    """Weights go too, since those of an unsupported op may be of an unsupported type."""
    wirings = list(map(_wiring, graph.node))
    needed = set(needed_ops(range(len(wirings)), wirings, outputs, [y.name for y in graph.output]))
    read = set(outputs).union(*(wirings[number].reads for number in needed))
    for items, kept in (
        (graph.node, [number in needed for number in range(len(wirings))]),
        (graph.initializer, [tensor.name in read for tensor in graph.initializer]),
        (graph.output, [value.name in outputs for value in graph.output]),
    ):
        for number in reversed(range(len(kept))):
            if not kept[number]:
                del items[number]
