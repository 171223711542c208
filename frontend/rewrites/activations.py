"""A short expression of a convolution's results is applied before they are stored.

Long ones, and tables, stay layers of their own. There they work on many vectors at once, and within
a tile's epilogue they have been measured to take up to twice as long.
"""

from dataclasses import replace

import numpy as np

from runner.frontend.graph.ops.elementwise import TRANSCENDENTAL_COST, Elementwise
from runner.frontend.graph.ops.windows import Activation, Conv
from runner.frontend.graph.tensor import Tensor
from runner.frontend.rewrites.rule import Site, rewrite

# Each gives NaN for a NaN, which is how the guard of a folded convolution finds its pixels.
_FUNCTIONS = {"add", "subtract", "multiply", "divide", "minimum", "maximum", "leaky_relu"}


@rewrite(Elementwise)
def fuse_activation(site: Site[Elementwise]) -> Tensor | None:
    op, computed = site.op, [x for x in site.inputs if not x.is_constant]
    conv = site.sole_producer(computed[0], Conv) if len(computed) == 1 else None
    if conv is None or conv.op.activation or conv.output.shape != site.output.shape:
        return None
    is_short = op.functions <= _FUNCTIONS and op.cost < TRANSCENDENTAL_COST
    if not is_short or any(x.dtype != np.float32 for x in (*site.inputs, site.output)):
        return None
    channels, constants = site.output.shape[3], [x for x in site.inputs if x.is_constant]
    is_per_channel = all(x.size == 1 or x.size == x.shape[-1] == channels for x in constants)
    # One pixel saves next to nothing, and each new expression means typing the kernel again.
    if not is_per_channel or site.output.size == channels:
        return None
    inputs = tuple(x if x.is_constant else Tensor((), x.dtype) for x in site.inputs)
    return site.add(replace(conv.op, activation=Activation(op, inputs)), *conv.inputs)
