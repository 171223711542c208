"""What the rules ask about a convolution."""

from typing import Any

from runner.frontend.graph.graph import Node
from runner.frontend.graph.ops.windows import Conv, Pool
from runner.frontend.rewrites.rule import Site


def has_constant_filters(node: Node[Any] | Site[Any]) -> bool:
    return isinstance(node.op, Conv) and node.inputs[1].is_constant and node.inputs[2].is_constant


def has_zero_filter(node: Node[Any]) -> bool:
    """A quick sign of pruning, which spares other layers the search."""
    if not has_constant_filters(node):
        return False
    weights = node.inputs[1]
    suspects = weights.values[weights.values[:, 0, 0, 0] == weights.zero_point]
    return bool((suspects == weights.zero_point).all(axis=(1, 2, 3)).any())


def is_linear(conv: Node[Conv] | Site[Conv]) -> bool:
    """Whether this is a float convolution whose weights and bias can be recomputed."""
    return conv.input.is_float and has_constant_filters(conv)


def dequantizes(conv: Node[Conv]) -> bool:
    """Whether this convolves integers and gives floats, by constant factors and a constant bias."""
    return conv.op.rescale is not None and conv.output.is_float and has_constant_filters(conv)


def is_pointwise(op: Conv) -> bool:
    return op.is_pointwise and op.groups == 1


def is_padded(op: Conv | Pool) -> bool:
    return op.rows.is_padded or op.columns.is_padded
