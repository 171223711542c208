"""Steps that a Conv or a Pool does as it stores its result, so that no second pass is needed.

Each rule takes the first step off an expression that reads such a result. Batch norm is a scale and
a shift, so it goes in two firings.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from runner.frontend.graph.graph import Node
from runner.frontend.graph.op import Op
from runner.frontend.graph.ops.elementwise import Elementwise
from runner.frontend.graph.ops.windows import Clamp, Conv, Pool
from runner.frontend.graph.tensor import Array, Tensor, constant
from runner.frontend.rewrites.expressions import computed, per_channel, scalar, substituted
from runner.frontend.rewrites.rule import Site, rewrite


class _FirstStep(NamedTuple):
    """The only step that reads a producer's result: `function(result, operand)`."""

    producer: Node[Any]
    function: str
    operand: Tensor
    number: int

    def absorbed(self, site: Site[Elementwise], op: Op, *inputs: Tensor) -> Tensor:
        """The site's output, given a new producer that does this step too."""
        result = site.add(op, *inputs, like=self.producer.output)
        return computed(site, substituted(site, {self.number: result}))


def _first_steps(site: Site[Elementwise], kind: type[Op], *functions: str) -> Iterator[_FirstStep]:
    count = len(site.inputs)
    for index, x in enumerate(site.inputs):
        producer = site.sole_producer(x, kind)
        if producer is None or x.size != site.output.size or site.inputs.count(x) > 1:
            continue
        readers = [(n, step) for n, step in enumerate(site.op.steps) if index in step.operands]
        if len(readers) != 1 or readers[0][1].function not in functions:
            continue
        number, (function, (left, right), _) = readers[0]
        other = right if left == index else left
        commutes = function not in ("subtract", "divide")
        if index != other < count and (left == index or commutes):
            yield _FirstStep(producer, function, site.inputs[other], count + number)


def is_linear(conv: Node[Conv] | Site[Conv]) -> bool:
    """Whether this is a float convolution whose weights and bias can be recomputed."""
    x, weights, bias = conv.inputs[:3]
    return x.is_float and weights.is_constant and bias.is_constant


def _linear_steps(site: Site[Elementwise], *functions: str) -> Iterator[tuple[_FirstStep, Array]]:
    for step in _first_steps(site, Conv, *functions):
        if is_linear(step.producer) and step.producer.op.clamp == Clamp():
            values = per_channel(step.operand, step.producer.output.shape[3])
            if values is not None:
                yield step, values


@rewrite(Elementwise)
def fold_scale(site: Site[Elementwise]) -> Tensor | None:
    """Shared weights, such as those of a recurrent layer's steps, are not copied for this."""
    for step, values in _linear_steps(site, "multiply", "divide"):
        x, weights, bias, *residual = step.producer.inputs
        if residual or site.is_shared(weights) or (step.function == "divide" and not values.all()):
            continue
        scale = values if step.function == "multiply" else 1 / values
        scaled = constant(weights.values * scale[:, None, None, None])
        return step.absorbed(site, step.producer.op, x, scaled, constant(bias.values * scale))
    return None


@rewrite(Elementwise)
def fold_bias(site: Site[Elementwise]) -> Tensor | None:
    for step, values in _linear_steps(site, "add", "subtract"):
        x, weights, bias, *residual = step.producer.inputs
        shifted = constant(bias.values + (values if step.function == "add" else -values))
        return step.absorbed(site, step.producer.op, x, weights, shifted, *residual)
    return None


@rewrite(Elementwise)
def fuse_residual(site: Site[Elementwise]) -> Tensor | None:
    for step in _first_steps(site, Conv, "add"):
        conv, residual = step.producer, step.operand
        is_open = len(conv.inputs) == 3 and conv.op.groups == 1 and conv.op.clamp == Clamp()
        fits = (residual.size, residual.dtype) == (conv.output.size, conv.output.dtype)
        if is_open and fits and conv.input.is_float:
            shaped = site.build.reshape(residual, conv.output.shape)
            return step.absorbed(site, conv.op, *conv.inputs, shaped)
    return None


@rewrite(Elementwise)
def fuse_clamp(site: Site[Elementwise]) -> Tensor | None:
    for kind in (Conv, Pool):
        for step in _first_steps(site, kind, "minimum", "maximum"):
            node, bound = step.producer, scalar(step.operand)
            is_raw_sum = kind is Conv and not (node.input.is_float or node.op.rescale)
            if bound is None or math.isnan(bound) or is_raw_sum:
                continue
            limit = min if step.function == "minimum" else max
            clamp = Clamp(*(limit(old, bound) for old in node.op.clamp))
            return step.absorbed(site, replace(node.op, clamp=clamp), *node.inputs)
    return None
