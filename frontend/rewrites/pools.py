"""A max pool goes ahead of an 8-bit expression that keeps the order of values, such as a batch norm
or a leaky ReLU. The expression then has far fewer elements to work on."""

import numpy as np

from runner.frontend.graph.graph import Node
from runner.frontend.graph.op import folded
from runner.frontend.graph.ops.elementwise import Elementwise
from runner.frontend.graph.ops.windows import Clamp, Pool
from runner.frontend.graph.tensor import Tensor
from runner.frontend.rewrites.expressions import all_values, input_of_channelwise, is_byte
from runner.frontend.rewrites.rule import Site, rewrite


@rewrite(Pool)
def pool_first(site: Site[Pool]) -> Tensor | None:
    pool, y = site.op, site.output
    node = site.sole_producer(site.input, Elementwise)
    if node is None or not is_byte(y) or not _only_picks(pool, y) or y.size >= site.input.size:
        return None
    x = input_of_channelwise(node)
    if x is None or not is_byte(x) or not _keeps_order(node, x):
        return None
    pooled = site.add(Pool("max", pool.rows, pool.columns), x, like=x)
    return site.add(node.op, *(pooled if each is x else each for each in node.inputs))


def _only_picks(pool: Pool, y: Tensor) -> bool:
    """Whether each result is one of the inputs: none is clamped, and no window is all padding."""
    has_inputs = all(
        sweep.dilation == 1 and max(sweep.before, sweep.after) < sweep.size
        for sweep in (pool.rows, pool.columns)
    )
    is_open = pool.clamp.within(y.dtype) == Clamp().within(y.dtype)
    return pool.kind == "max" and has_inputs and is_open


def _keeps_order(node: Node[Elementwise], x: Tensor) -> bool:
    """Whether no channel's result ever falls as x rises."""
    rising = np.sort(all_values(x))[:, None]
    table = folded(node.op, *(rising if each is x else each.values.ravel() for each in node.inputs))
    return table is not None and bool((table[1:] >= table[:-1]).all())
