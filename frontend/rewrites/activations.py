"""A short expression of the results of a convolution or a norm is applied before they are stored.

Long ones, and tables, stay layers of their own. There they work on many vectors at once, and within
a tile's epilogue they have been measured to take up to twice as long.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from runner.frontend.graph.graph import Node
from runner.frontend.graph.ops.elementwise import TRANSCENDENTAL_COST, Activation, Elementwise
from runner.frontend.graph.ops.transformers import Standardize
from runner.frontend.graph.ops.windows import Conv
from runner.frontend.graph.tensor import Tensor
from runner.frontend.rewrites.expressions import input_of_channelwise
from runner.frontend.rewrites.rule import Site, rewrite

# Each gives NaN for a NaN, which is how the guard of a folded convolution finds its pixels.
_FUNCTIONS = {"add", "subtract", "multiply", "divide", "minimum", "maximum", "leaky_relu"}


@rewrite(Elementwise)
def fuse_activation(site: Site[Elementwise]) -> Tensor | None:
    op, y = site.op, site.output
    if (x := input_of_channelwise(site)) is None:
        return None
    node: Node[Any] | None = site.sole_producer(x, Conv)
    node = node or site.sole_producer(x, Standardize)
    if node is None or node.op.activation:
        return None
    is_short = op.functions <= _FUNCTIONS and op.cost < TRANSCENDENTAL_COST
    if not is_short or any(each.dtype != np.float32 for each in (*site.inputs, y)):
        return None
    # One pixel saves next to nothing, and each new expression means typing the kernel again.
    if isinstance(node.op, Conv) and y.size == y.shape[-1]:
        return None
    inputs = tuple(x if x.is_constant else Tensor((), x.dtype) for x in site.inputs)
    return site.add(replace(node.op, activation=Activation(op, inputs)), *node.inputs)
