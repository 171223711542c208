"""Evens out the ranges of a tensor's channels, which have to share one scale.

A layer's filter is multiplied by a gain, and the weights that read its channel are divided by it.
The ops in between must pass a gain through, as ReLU, pooling and sums of such tensors do. A gain
never takes a channel past its tensor's range, so a bound such as ReLU6's clips nothing new.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from runner.frontend.graph.graph import Graph, Node
from runner.frontend.graph.ops.axes import Gather, Interpolate, Reduce
from runner.frontend.graph.ops.elementwise import Elementwise
from runner.frontend.graph.ops.moves import Pad, Reshape, Slice
from runner.frontend.graph.ops.windows import Clamp, Pool
from runner.frontend.graph.tensor import Array, Tensor, constant
from runner.frontend.graph.terms import Term, unflatten
from runner.frontend.quantizer.storage import has_filters
from runner.frontend.rewrites.expressions import operand_orders, scalar

# Ends the name of a tensor whose channels are no longer on the source's scale.
EQUALIZED = "/equalized"
# Part of the way, since new inputs go further, and the readers' weights grow uneven instead.
_STRENGTH = 0.5
_LARGEST_GAIN = 16

_STEADY_SHARE = 0.9  # of a tensor's channels

# [2, 2, channels]: in the even and in the odd samples, each channel's lowest and highest value.
Extremes = Mapping[Tensor, Array]


def equalized(graph: Graph, extremes: Extremes) -> tuple[Graph, Extremes]:
    """The same function from the same tensors, some of which now hold other values."""
    gains = {}
    for group in _groups(graph):
        used = np.max([_share_of_range(extremes[x]) for x in group], 0)
        gain = np.minimum(np.where(used > 0, used, 1) ** -_STRENGTH, _LARGEST_GAIN)
        gains.update(dict.fromkeys(group, gain.astype(np.float32)))

    def scaled(node: Node[Any]) -> Node[Any]:
        if not has_filters(node) or gains.keys().isdisjoint((node.input, node.output)):
            return node
        x, weights, bias = node.inputs
        read, written = (gains.get(t, np.ones(t.shape[3], np.float32)) for t in (x, node.output))
        by_filter = read.reshape(node.op.groups, -1).repeat(len(written) // node.op.groups, 0)
        factors = (written[:, None] / by_filter)[:, None, None]
        filters = constant(weights.values * factors), constant(bias.values * written)
        return replace(node, inputs=(x, *filters))

    names = {
        name + EQUALIZED if x in gains else name: x for name, x in graph.source_tensors.items()
    }
    result = replace(graph, nodes=tuple(map(scaled, graph.nodes)), source_tensors=names)
    return result, {x: ends * gains.get(x, 1) for x, ends in extremes.items()}


def _share_of_range(extremes: Array) -> Array:
    """How near each channel may come to either end of the tensor's range.

    Channels that seldom fire go much further on new inputs than on the samples. That shows in how
    far the two halves of the samples disagree, and such a tensor keeps that much room, squared.
    """
    reaches = np.abs(extremes).astype(float)
    shares = (reaches / np.maximum(reaches.max((0, 2), keepdims=True), 1e-30)).max(1)
    used = shares.max(0)
    ratios = used[used > 0] / np.maximum(shares.min(0)[used > 0], 1e-6)
    disagreement = np.quantile(ratios, _STEADY_SHARE) if ratios.size else 1
    return np.minimum(used * disagreement**2, 1)


def _groups(graph: Graph) -> list[list[Tensor]]:
    """Tensors that must share their gains, where only layers with filters make and take them."""
    groups: dict[Tensor, list[Tensor]] = {x: [x] for x in graph.inputs.values()}
    fixed = {*graph.inputs.values(), *graph.results}
    for node in graph.nodes:
        groups.update({y: [y] for y in node.outputs})
        is_own = has_filters(node) and len(graph.readers[node.inputs[1]]) == 1
        if is_own:
            fixed.update(() if _allows_gain(node.op.clamp) else node.outputs)
            continue
        passed = _passed_through(node)
        fixed.update(x for x in node.inputs if x not in passed)
        fixed.update(() if passed else node.outputs)
        for x in passed:
            if groups[x] is not groups[node.output]:
                groups[x] += groups[node.output]
                groups.update(dict.fromkeys(groups[node.output], groups[x]))
    return [group for x, group in groups.items() if group[0] is x and fixed.isdisjoint(group)]


def _allows_gain(clamp: Clamp) -> bool:
    return clamp.low <= 0 <= clamp.high


def _passed_through(node: Node[Any]) -> list[Tensor]:
    """The inputs on which a gain for each channel gives the same gain on the result."""
    op, x, y = node.op, node.input, node.output
    if isinstance(op, Elementwise):
        inputs = _linear_in(unflatten(op, node.inputs), y) or []
    elif isinstance(op, Reduce | Gather | Interpolate):
        is_product = isinstance(op, Reduce) and op.kind == "product"
        inputs = [x] if op.axis < x.rank - 1 and not is_product else []
    else:
        passes = (
            isinstance(op, Reshape)
            or (isinstance(op, Pool) and _allows_gain(op.clamp))
            or (isinstance(op, Pad) and not op.fill)
            or (isinstance(op, Slice) and op.ranges[-1].step > 0)
        )
        inputs = [x] if passes else []
    are_alike = all(t.rank and t.shape[-1:] == y.shape[-1:] and not t.is_constant for t in inputs)
    return inputs if are_alike and y.is_float else []


def _linear_in(step: Term, result: Tensor, is_last: bool = True) -> list[Tensor] | None:
    """A bound other than 0 must come last, so that the result shows which channels reach it."""
    if step.tensor:
        return [step.tensor]
    for x, other in operand_orders(step) if len(step.operands) == 2 else ():
        bound = scalar(other.tensor)
        is_gate = other.tensor and (other.tensor.is_constant or other.tensor.size < result.size)
        if step.function in ("multiply", "divide", "leaky_relu") and is_gate:
            passed = _linear_in(x, result, is_last=False)
            return None if passed is None or other.tensor in passed else passed
        if step.function in ("minimum", "maximum") and bound is not None:
            is_outside = bound >= 0 if step.function == "minimum" else bound <= 0
            return (
                _linear_in(x, result, is_last) if bound == 0 or (is_last and is_outside) else None
            )
    if step.function in ("add", "subtract") and all(x.tensor for x in step.operands):
        return [x.tensor for x in step.operands if x.tensor]
    return None
