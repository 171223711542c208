"""A scale or a shift of a convolution's input goes into its weights or its bias.

Each rule takes the last step off the expression that the convolution reads.
"""

from typing import NamedTuple

from runner.frontend.graph.ops.elementwise import Elementwise
from runner.frontend.graph.ops.windows import Conv
from runner.frontend.graph.tensor import Array, Tensor, constant
from runner.frontend.graph.terms import Term, unflatten
from runner.frontend.rewrites.conv_traits import is_linear, is_padded
from runner.frontend.rewrites.expressions import computed, operand_orders, per_channel
from runner.frontend.rewrites.rule import Site, rewrite

# Past this, the products and the bias would cancel, and take float32's accuracy with them.
MAX_FOLDED_SHIFT = 64


class _LastStep(NamedTuple):
    """The input is `function(rest, a constant per channel)`."""

    function: str
    rest: Term
    values: Array  # the constants, each placed beside the weights that read its channel

    def absorbed(self, conv: Site[Conv], weights: Tensor, bias: Tensor) -> Tensor:
        x = conv.view(computed(conv, self.rest, conv.input), conv.input)
        return conv.add(conv.op, x, weights, bias, *conv.inputs[3:])


def _last_step(conv: Site[Conv], *functions: str) -> _LastStep | None:
    node = conv.sole_producer(conv.input, Elementwise)
    if node is None or not is_linear(conv) or conv.input in conv.inputs[1:]:
        return None
    if not node.op.steps or node.op.steps[-1].function not in functions:
        return None
    step, groups = unflatten(node.op, node.inputs), conv.op.groups
    for rest, operand in operand_orders(step):
        values = per_channel(operand.tensor, conv.input.shape[3]) if operand.tensor else None
        if values is not None:
            placed = values.reshape(groups, 1, 1, -1).repeat(conv.output.shape[3] // groups, axis=0)
            return _LastStep(step.function, rest, placed)
    return None


@rewrite(Conv)
def fold_input_scale(conv: Site[Conv]) -> Tensor | None:
    _, weights, bias = conv.inputs[:3]
    step = _last_step(conv, "multiply", "divide")
    if step is None or conv.is_shared(weights) or not step.values.all():
        return None
    scale = step.values if step.function == "multiply" else 1 / step.values
    return step.absorbed(conv, constant(weights.values * scale), bias)


@rewrite(Conv)
def fold_input_shift(conv: Site[Conv]) -> Tensor | None:
    """Padding would not be shifted, so there must be none."""
    _, weights, bias = conv.inputs[:3]
    step = None if is_padded(conv.op) else _last_step(conv, "add", "subtract")
    if step is None:
        return None
    added = weights.values * (step.values if step.function == "add" else -step.values)
    if abs(added).sum(axis=(1, 2, 3)).max() > MAX_FOLDED_SHIFT:
        return None
    return step.absorbed(conv, weights, constant(bias.values + added.sum(axis=(1, 2, 3))))
