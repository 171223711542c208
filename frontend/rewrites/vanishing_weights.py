"""Weight decay leaves a float model's dead filters near 1e-30, where a quantized one has zeros.

Such a weight is 40 bits below the rounding error of its layer's other weights. Making it zero lets
its channel be dropped, and spares the kernels subnormal products.
"""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from runner.frontend.graph.graph import Evaluate, Graph, Node
from runner.frontend.graph.tensor import constant
from runner.frontend.rewrites.conv_traits import has_constant_filters

VANISHING_RATIO = 2.0**-64
# A model with a larger constant may be making up for a channel's tiny scale, so it is left alone.
MAX_CONSTANT = 2.0**24


def flush_vanishing_weights(graph: Graph, evaluate: Evaluate, fired: Counter[str]) -> Graph:
    suspects = set(filter(_has_tiny_weights, graph.nodes))
    constants = (x for node in graph.nodes for x in node.inputs if x.is_constant and x.is_float)
    if not suspects or any(abs(x.values).max(initial=0) > MAX_CONSTANT for x in constants):
        return graph
    fired["flush_vanishing_weights"] += len(suspects)
    return replace(graph, nodes=tuple(_flushed(n) if n in suspects else n for n in graph.nodes))


def _has_tiny_weights(node: Node[Any]) -> bool:
    """Goes by each filter's first weight and all of the first filter, to read little."""
    if not has_constant_filters(node) or node.inputs[1].dtype != np.float32:
        return False
    weights = node.inputs[1].values
    sample = abs(np.append(weights[:, 0, 0, 0], weights[0]))
    return bool(((sample > 0) & (sample < VANISHING_RATIO)).any())


def _flushed(conv: Node[Any]) -> Node[Any]:
    x, weights, *others = conv.inputs
    sizes = abs(weights.values)
    kept = np.where(sizes < sizes.max() * VANISHING_RATIO, 0, weights.values)
    return replace(conv, inputs=(x, constant(kept), *others))
