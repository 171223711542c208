"""Transposes sink toward the outputs, until they meet another and cancel.

Readers of channels-first formats put a pair around each windowed op. With these rules the ops in
between work on channels-last data too, and only the transposes at the model's ends remain.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from runner.frontend.compose import shapes
from runner.frontend.graph.op import Op
from runner.frontend.graph.ops.axes import ArgReduce, Gather, Interpolate, Reduce, Softmax
from runner.frontend.graph.ops.elementwise import Elementwise
from runner.frontend.graph.ops.moves import Broadcast, Concat, Pad, Reshape, Slice, Transpose
from runner.frontend.graph.tensor import Tensor
from runner.frontend.rewrites.axes import Shuffle, inverse, moves_nothing, permuted, with_rank
from runner.frontend.rewrites.rule import Site, rewrite

Order = tuple[int, ...]


def _ahead_of(op: Op, order: Order) -> Op | None:
    """The op that does, ahead of a transpose, what `op` does after it."""
    match op:
        case Slice(ranges):
            return Slice(permuted(ranges, inverse(order)))
        case Pad(amounts, fill):
            return Pad(permuted(amounts, inverse(order)), fill)
        case Broadcast(shape):
            return Broadcast(permuted(shape, inverse(order)))
        case Softmax():
            return op if order[-1] == len(order) - 1 else None
        case ArgReduce() | Gather() | Interpolate() | Reduce():
            return replace(op, axis=order[op.axis])
    return None


@rewrite(ArgReduce, Broadcast, Gather, Interpolate, Pad, Reduce, Slice, Softmax)
def sink_transpose(site: Site[Op]) -> Tensor | None:
    transpose = site.producer(site.input, Transpose)
    if transpose is None or site.output.rank != site.input.rank:
        return None
    op = _ahead_of(site.op, transpose.op.order)
    if op is None:
        return None
    return site.add(Transpose(transpose.op.order), site.add(op, transpose.input, *site.inputs[1:]))


def _copied(site: Site[Any], x: Tensor, order: Sequence[int]) -> int:
    """The elements that transposes must copy to give x in this order."""
    if x.is_constant:
        return 0
    transpose = site.producer(x, Transpose)
    if transpose and x.rank == len(order):
        x, order = transpose.input, permuted(transpose.op.order, order)
    return 0 if moves_nothing(with_rank(x.shape, len(order)), order) else x.size


def _order_to_sink(site: Site[Any], operands: Sequence[Tensor]) -> Order | None:
    """The order of the largest transposed operand, if the operands copy less without it."""
    transposes = [node for x in operands if (node := site.producer(x, Transpose))]
    transposes = [node for node in transposes if node.output.rank == site.output.rank]
    if not transposes:
        return None
    order = max(transposes, key=lambda node: node.output.size).op.order
    undone = inverse(order)
    now = sum(_copied(site, x, range(len(order))) for x in operands)
    then = sum(_copied(site, x, undone) for x in operands)
    # Of an order and its inverse just one may win a tie: the one that leaves channels last.
    return order if then < now or (then == now and order > undone) else None


def _untransposed(site: Site[Any], x: Tensor, order: Order) -> Tensor:
    if x.size == 1 and isinstance(site.op, Elementwise):
        return site.build.reshape(x, ())
    full_rank = site.build.reshape(x, with_rank(x.shape, len(order)))
    return shapes.transpose(site.build, full_rank, inverse(order))


@rewrite(Elementwise)
def sink_transpose_through_elementwise(site: Site[Elementwise]) -> Tensor | None:
    # An operand that is broadcast is cheaper to transpose than the result would be.
    order = _order_to_sink(site, [x for x in site.inputs if x.size == site.output.size])
    if order is None:
        return None
    tables = site.op.tables
    inputs = [
        x if n in tables else _untransposed(site, x, order) for n, x in enumerate(site.inputs)
    ]
    return site.add(Transpose(order), site.add(site.op, *inputs))


@rewrite(Concat)
def sink_transpose_through_concat(concat: Site[Concat]) -> Tensor | None:
    order = _order_to_sink(concat, concat.inputs)
    if order is None:
        return None
    parts = [_untransposed(concat, part, order) for part in concat.inputs]
    return concat.add(Transpose(order), concat.add(Concat(order[concat.op.axis]), *parts))


@rewrite(Reshape)
def sink_transpose_through_reshape(reshape: Site[Reshape]) -> Tensor | None:
    """The part that reorders whole axes of the result sinks. What a channel shuffle or a depth to
    space does within those axes stays behind."""
    transpose = reshape.producer(reshape.input, Transpose)
    shape = reshape.output.shape
    shuffle = Shuffle.of(transpose, shape) if transpose else None
    if shuffle is None:
        return None
    axes = _stored_order(shuffle)
    if moves_nothing(shape, axes):
        return None
    stored = reshape.add(Reshape(permuted(shape, axes)), shuffle.arranged(reshape.build, axes))
    return reshape.add(Transpose(inverse(axes)), stored)


def _stored_order(shuffle: Shuffle) -> list[int]:
    """The result's axes in the source's order. One of extent 1 stays first, or before its next."""
    places = [len(shuffle.stored)]
    for factors in reversed(shuffle.axes):
        places.insert(0, shuffle.stored.index(factors[0]) if factors else places[0])
    return sorted(range(len(shuffle.axes)), key=lambda n: places[n] if n or shuffle.axes[0] else -1)


@rewrite(Reduce)
def reduce_before_merging_axes(reduce: Site[Reduce]) -> Tensor | None:
    """Merging axes that a reduction keeps, such as batch and channels, would stop a transpose."""
    reshape = reduce.producer(reduce.input, Reshape)
    transpose = reduce.producer(reshape.input, Transpose) if reshape else None
    shuffle = Shuffle.of(transpose, reduce.input.shape) if transpose else None
    if shuffle is None or not (reduced := shuffle.axes[reduce.op.axis]):
        return None
    before, after = shuffle.extents[: reduced.start], shuffle.extents[reduced.stop :]
    if all(len(factors) < 2 for factors in shuffle.axes if factors != reduced):
        return None
    apart = (*before, math.prod(permuted(shuffle.extents, reduced)), *after)
    return reduce.add(
        Reduce(reduce.op.kind, len(before)), reduce.build.reshape(reduce.input, apart)
    )
