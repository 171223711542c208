"""What the rules ask about a convolution."""

from collections.abc import Hashable
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from runner.frontend.graph.contents import content_key
from runner.frontend.graph.graph import Node
from runner.frontend.graph.ops.windows import Conv, Pool, has_exact_filter
from runner.frontend.graph.tensor import Array, Tensor, constant
from runner.frontend.rewrites.rule import Site

# So that the graphs of a model's input sizes hold one copy between them.
_SCALED: WeakValueDictionary[Hashable, Array] = WeakValueDictionary()


def has_constant_filters(node: Node[Any] | Site[Any]) -> bool:
    return isinstance(node.op, Conv) and node.inputs[1].is_constant and node.inputs[2].is_constant


def has_zero_filter(node: Node[Any]) -> bool:
    """A quick sign of pruning, which spares other layers the search. Floats do not count: a zero
    times a NaN or an infinity is not zero."""
    if not has_constant_filters(node) or node.input.is_float:
        return False
    weights = node.inputs[1]
    suspects = weights.values[weights.values[:, 0, 0, 0] == weights.zero_point]
    return bool((suspects == weights.zero_point).all(axis=(1, 2, 3)).any())


def is_linear(conv: Node[Conv] | Site[Conv]) -> bool:
    """Whether this is a float convolution whose weights and bias can be recomputed."""
    return conv.input.is_float and has_constant_filters(conv)


def scaled_float_weights(weights: Tensor, function: str, factors: Array) -> Tensor | None:
    """The weights multiplied or divided, unless a product would overflow or underflow, or would
    round the weights of a filter whose sums are exact."""
    try:
        with np.errstate(all="raise"):
            scaled = _scaled(weights.values, function, factors)
    except FloatingPointError:
        return None
    only_shifts = (np.abs(np.frexp(factors)[0]) == 0.5).all()
    return constant(scaled) if only_shifts or not has_exact_filter(weights.values) else None


def _scaled(weights: Array, function: str, factors: Array) -> Array:
    key = (content_key(weights), function, content_key(factors))
    if (scaled := _SCALED.get(key)) is None:
        scaled = _SCALED[key] = getattr(np, function)(weights, factors)
    return scaled


def dequantizes(conv: Node[Conv]) -> bool:
    """Whether this convolves integers and gives floats, by constant factors and a constant bias."""
    return conv.op.rescale is not None and conv.output.is_float and has_constant_filters(conv)


def is_pointwise(op: Conv) -> bool:
    return op.is_pointwise and op.groups == 1


def is_padded(op: Conv | Pool) -> bool:
    return op.rows.is_padded or op.columns.is_padded
