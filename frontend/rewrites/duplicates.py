"""Common subexpressions: nodes that apply one op to the same inputs become one node."""

from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np

from runner.frontend.graph.graph import Evaluate, Graph, Node
from runner.frontend.graph.recording import key_of, recordable
from runner.frontend.graph.tensor import Tensor
from runner.frontend.rewrites.editing import reading, rebuilt

# Larger constants are told apart by identity, so that no weights are read.
MAX_COMPARED_ELEMENTS = 256
_bytes_of = recordable(np.ndarray.tobytes)


def merge_duplicates(graph: Graph, evaluate: Evaluate, fired: Counter[str]) -> Graph:
    replacements: dict[Tensor, Tensor] = {}
    distinct: dict[Hashable, Node[Any]] = {}
    for original in graph.nodes:
        node = reading(original, replacements)
        types = tuple((x.dtype, x.quantization) for x in node.outputs)
        first = distinct.setdefault((key_of(node.op), *map(_identity, node.inputs), types), node)
        if first is not node:
            fired["merge_duplicates"] += 1
            replacements.update(zip(node.outputs, first.outputs, strict=True))
    return rebuilt(graph, list(distinct.values()), lambda x: replacements.get(x, x))


def _identity(x: Tensor) -> Hashable:
    if x.data is None or x.data.size > MAX_COMPARED_ELEMENTS:
        return x
    return key_of(x.shape), x.dtype, x.quantization, key_of(_bytes_of(x.data))
