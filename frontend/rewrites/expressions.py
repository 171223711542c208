"""Reading and editing the expression of an Elementwise op."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from runner.frontend.compose import shapes
from runner.frontend.graph.graph import Node
from runner.frontend.graph.ops.elementwise import FUNCTIONS, Elementwise
from runner.frontend.graph.tensor import Array, Tensor, single_value
from runner.frontend.graph.terms import Operand, Term, flatten, term
from runner.frontend.rewrites.rule import Site

Expression = Site[Elementwise] | Node[Elementwise]


def is_clamp(op: Elementwise) -> bool:
    return op.functions <= {"minimum", "maximum"}


def is_byte(x: Tensor) -> bool:
    return x.dtype.kind in "iu" and x.dtype.itemsize == 1


def all_values(x: Tensor) -> Array:
    """Those of an 8-bit type, in the order of their bits."""
    return np.arange(256, dtype=np.uint8).view(x.dtype)


def varying_inputs(node: Expression) -> list[Tensor]:
    """The inputs that are neither constant scalars nor tables."""
    tables = node.op.tables
    return [
        x for n, x in enumerate(node.inputs) if not (x.is_constant and (x.size == 1 or n in tables))
    ]


def only_input(node: Expression) -> Tensor | None:
    """The tensor to whose elements the expression applies one and the same function, if any."""
    varying = set(varying_inputs(node))
    return varying.pop() if len(varying) == 1 else None


def scalar(x: Tensor | None) -> Any:
    """The value of a constant with one element, or None."""
    return single_value(x.values) if x and x.is_constant and x.size == 1 else None


def is_per_channel(x: Tensor, channels: int) -> bool:
    """Whether it is a constant that varies along the last axis at most."""
    return x.is_constant and (x.size == 1 or x.size == x.shape[-1] == channels)


def input_of_channelwise(node: Expression) -> Tensor | None:
    """The one computed input, if it has the output's shape and all others are per channel."""
    shape = node.output.shape
    others = [x for x in node.inputs if not is_per_channel(x, shape[-1] if shape else 1)]
    is_alone = len(others) == 1 and not others[0].is_constant
    return others[0] if is_alone and others[0].shape == shape else None


def per_channel(x: Tensor, channels: int) -> Array | None:
    """The values of a finite float constant that varies along the last axis only, or None."""
    if not (x.is_float and is_per_channel(x, channels)):
        return None
    values = x.values.astype(np.promote_types(x.dtype, np.float32)).ravel()
    return values.repeat(channels // x.size) if np.isfinite(values).all() else None


def operand_orders(step: Term) -> list[tuple[Term, ...]]:
    """The operands as they are, and swapped if that gives the same result."""
    commutes = FUNCTIONS[step.function].commutes
    return [step.operands, step.operands[::-1]] if commutes else [step.operands]


def edited(node: Expression, edit: Callable[[int, Term], Term]) -> Term:
    """The expression, after passing each of its values, with its number, through `edit`."""
    values = [edit(number, term(x)) for number, x in enumerate(node.inputs)]
    for step in node.op.steps:
        operands = tuple(values[number] for number in step.operands)
        values.append(edit(len(values), Term(step.dtype, None, step.function, operands)))
    return values[-1] if node.op.steps else values[0]


def substituted(node: Expression, values: Mapping[int, Operand]) -> Term:
    """The expression with some of its values, given by number, replaced."""
    return edited(node, lambda number, old: term(values.get(number, old)))


def computed(site: Site[Any], result: Term, like: Tensor | None = None) -> Tensor:
    """Adds an expression as a tensor such as `like`, by default the site's output."""
    like = like or site.output
    x = result.tensor
    if x is None or x.dtype != like.dtype:
        op, inputs = flatten(result)
        x = site.add(op, *inputs, like=like)
    return x if x.size == like.size else shapes.broadcast(site.build, x, like.shape)


def applied_to(site: Site[Elementwise], other: Tensor) -> Tensor:
    """Adds the site's expression, with another tensor as its only input."""
    x = only_input(site)
    result = site.add(site.op, *(other if y is x else y for y in site.inputs))
    return site.build.reshape(result, other.shape)
