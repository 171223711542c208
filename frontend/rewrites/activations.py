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
from runner.frontend.rewrites.rule import Site, rewrite

# Each gives NaN for a NaN, which is how the guard of a folded convolution finds its pixels.
_FUNCTIONS = {"add", "subtract", "multiply", "divide", "minimum", "maximum", "leaky_relu"}


@rewrite(Elementwise)
def fuse_activation(site: Site[Elementwise]) -> Tensor | None:
    op, computed = site.op, [x for x in site.inputs if not x.is_constant]
    if len(computed) != 1 or (x := computed[0]).shape != site.output.shape:
        return None
    node: Node[Any] | None = site.sole_producer(x, Conv)
    node = node or site.sole_producer(x, Standardize)
    if node is None or node.op.activation:
        return None
    is_short = op.functions <= _FUNCTIONS and op.cost < TRANSCENDENTAL_COST
    if not is_short or any(x.dtype != np.float32 for x in (*site.inputs, site.output)):
        return None
    channels, constants = site.output.shape[-1], [x for x in site.inputs if x.is_constant]
    is_per_channel = all(x.size == 1 or x.size == x.shape[-1] == channels for x in constants)
    # One pixel saves next to nothing, and each new expression means typing the kernel again.
    if not is_per_channel or (isinstance(node.op, Conv) and site.output.size == channels):
        return None
    inputs = tuple(x if x.is_constant else Tensor((), x.dtype) for x in site.inputs)
    return site.add(replace(node.op, activation=Activation(op, inputs)), *node.inputs)
