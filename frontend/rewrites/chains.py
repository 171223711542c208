"""Elementwise ops join into one expression, and move up to the op that they can join."""

from typing import Any

from runner.frontend.graph.graph import Node
from runner.frontend.graph.ops.axes import Gather
from runner.frontend.graph.ops.elementwise import Elementwise
from runner.frontend.graph.ops.moves import Concat, Reshape, Slice, Transpose
from runner.frontend.graph.ops.transformers import Standardize
from runner.frontend.graph.ops.windows import Conv, Pool
from runner.frontend.graph.tensor import Tensor
from runner.frontend.graph.terms import MAX_STREAMS, unflatten
from runner.frontend.rewrites.axes import reshaped_operand
from runner.frontend.rewrites.expressions import (
    applied_to,
    computed,
    is_byte,
    is_clamp,
    only_input,
    substituted,
    varying_inputs,
)
from runner.frontend.rewrites.rule import Site, rewrite

# A larger expression runs out of registers, and takes long to compile.
MAX_STEPS = 96
MAX_TABULATED_STEPS = 512
MAX_MOVES_PASSED = 4


def fused(
    site: Site[Elementwise], producer: Node[Elementwise], max_steps: int = MAX_STEPS
) -> Tensor | None:
    """The site's output with the producer's expression inside, unless that would cost more."""
    x = producer.output
    if x.size != site.output.size or len(site.op.steps) + len(producer.op.steps) > max_steps:
        return None
    if len({*varying_inputs(site), *varying_inputs(producer)} - {x}) > MAX_STREAMS:
        return None
    inner = unflatten(producer.op, producer.inputs).cast(x.dtype)
    uses = {number: inner for number, operand in enumerate(site.inputs) if operand is x}
    return computed(site, substituted(site, uses))


@rewrite(Elementwise)
def fuse_elementwise(site: Site[Elementwise]) -> Tensor | None:
    """An 8-bit tensor stays for now, unless both sides of it can become one table."""
    for x in site.inputs:
        producer = site.sole_producer(x, Elementwise)
        if producer is None:
            continue
        sources = {*varying_inputs(site), *varying_inputs(producer)} - {x}
        is_table = len(sources) == 1 and all(map(is_byte, sources))
        if is_byte(x) and not is_table:
            continue
        if result := fused(site, producer, MAX_TABULATED_STEPS if is_table else MAX_STEPS):
            return result
    return None


@rewrite(Elementwise)
def move_ahead_of_reshape(site: Site[Elementwise]) -> Tensor | None:
    """An expression takes the shape of the op that it may fuse with, or move ahead of."""
    shape = site.output.shape
    sources = [site.behind_reshape(x) for x in site.inputs if x.shape == shape]
    if all(x in site.inputs for x in sources):
        return None
    kinds = (Conv, Pool, Standardize, Elementwise, Transpose)
    target = next((x for kind in kinds for x in sources if site.sole_producer(x, kind)), None)
    if target is None or target in site.inputs:
        return None
    tables, inputs = site.op.tables, []
    for number, x in enumerate(site.inputs):
        if number in tables or site.behind_reshape(x) is target:
            inputs.append(site.behind_reshape(x))
        elif operand := reshaped_operand(site.build, x, shape, target.shape):
            inputs.append(operand)
        else:
            return None
    return site.add(site.op, *inputs)


def _move_into(site: Site[Elementwise], x: Tensor) -> tuple[Node[Any], tuple[Tensor, ...]] | None:
    """The move that makes x for one reader alone, and the tensors whose elements it takes."""
    node = site.producers.get(x)
    if node is None or site.is_shared(x):
        return None
    if isinstance(node.op, Concat):
        return node, node.inputs
    return (node, node.inputs[:1]) if type(node.op) in (Gather, Reshape, Slice, Transpose) else None


def _vanishes_at(site: Site[Elementwise], x: Tensor, moves_left: int) -> bool:
    """Whether elements of x come, by moves alone, from an op that absorbs the expression."""
    if move := _move_into(site, x):
        return moves_left > 0 and any(_vanishes_at(site, y, moves_left - 1) for y in move[1])
    if producer := site.sole_producer(x, Elementwise):
        source = only_input(producer)
        return source is not None and is_byte(source) and is_byte(site.output)
    return is_clamp(site.op) and any(site.sole_producer(x, kind) for kind in (Conv, Pool))


@rewrite(Elementwise)
def move_ahead_of_copies(site: Site[Elementwise]) -> Tensor | None:
    """A clamp goes up to the convolutions before, a quantization up to a dequantization, and
    a change of 8-bit values ahead of a gather that repeats them."""
    x = only_input(site) if is_byte(site.output) or is_clamp(site.op) else None
    move = _move_into(site, x) if x else None
    if x is None or move is None:
        return None
    node, parts = move
    is_repeated = isinstance(node.op, Gather) and is_byte(x) and x.size > node.input.size
    if not ((is_repeated and not is_clamp(site.op)) or _vanishes_at(site, x, MAX_MOVES_PASSED)):
        return None
    return site.add(node.op, *(applied_to(site, y) for y in parts), *node.inputs[len(parts) :])
