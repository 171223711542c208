"""Max pools."""

from dataclasses import replace

import numpy as np

from runner.frontend.graph.graph import Node
from runner.frontend.graph.op import folded
from runner.frontend.graph.ops.elementwise import Elementwise
from runner.frontend.graph.ops.windows import Clamp, Pool, Sweep
from runner.frontend.graph.tensor import Tensor
from runner.frontend.rewrites.expressions import all_values, input_of_channelwise, is_byte
from runner.frontend.rewrites.rule import Site, rewrite

# Of the comparisons in a window to those of its row and its column, from which two passes pay.
LEAST_SAVING = 2.5


@rewrite(Pool)
def separate_max_pool(site: Site[Pool]) -> Tensor | None:
    """Large windows that overlap, as in YOLO's pyramid, are pooled down and then across."""
    rows, columns = site.op.rows, site.op.columns
    saves = rows.size * columns.size >= LEAST_SAVING * (rows.size + columns.size)
    if site.op.kind != "max" or not saves or max(rows.stride, columns.stride) > 1:
        return None
    if not columns.is_padded:  # such as a global pool, which has no overlap to gain from
        return None
    down = site.add(Pool("max", rows, Sweep()), site.input, like=site.input)
    return site.add(replace(site.op, rows=Sweep()), down)


@rewrite(Pool)
def pool_first(site: Site[Pool]) -> Tensor | None:
    """It goes ahead of an 8-bit expression that keeps the order of values, such as a batch norm
    or a leaky ReLU. The expression then has far fewer elements to work on."""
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
