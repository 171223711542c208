"""Rules for the last sweep. Applied earlier, they would undo other rules or hide their patterns."""

import math

from runner.frontend.compose import shapes
from runner.frontend.graph.ops.axes import around, resized
from runner.frontend.graph.ops.elementwise import Elementwise
from runner.frontend.graph.ops.moves import Reshape, Slice, Transpose
from runner.frontend.graph.tensor import Tensor
from runner.frontend.graph.terms import Term, flatten
from runner.frontend.rewrites.axes import Shuffle
from runner.frontend.rewrites.chains import fused
from runner.frontend.rewrites.expressions import (
    computed,
    edited,
    only_input,
    substituted,
    varying_inputs,
)
from runner.frontend.rewrites.rule import Site, rewrite

# Up to this cost, computing a value again is faster than storing and loading it.
MAX_REPEATED_COST = 4


@rewrite(Transpose)
def merge_transposes_across_reshape(outer: Site[Transpose]) -> Tensor | None:
    reshape = outer.sole_producer(outer.input, Reshape)
    inner = outer.sole_producer(reshape.input, Transpose) if reshape else None
    shuffle = Shuffle.of(inner, outer.input.shape) if inner else None
    return shuffle.arranged(outer.build, outer.op.order) if shuffle else None


@rewrite(Reshape)
def reshape_before_slicing(reshape: Site[Reshape]) -> Tensor | None:
    """A reshape needs its input dense. The slice's next reader may take it where it lies."""
    piece, shape = reshape.sole_producer(reshape.input, Slice), reshape.output.shape
    if piece is None or piece.input.quantization != reshape.output.quantization:
        return None
    whole = piece.input.shape
    cut = piece.op.cut_axes(whole)
    if len(cut) != 1 or (kept := piece.op.ranges[cut[0]]).step != 1:
        return None
    outer, extent, inner = around(whole, cut[0])
    axes = [axis for axis in range(len(shape)) if math.prod(shape[:axis]) == outer]
    tail = math.prod(shape[axes[-1] + 1 :]) if axes else 0
    if outer == 1 or not tail or kept.start * inner % tail or extent * inner % tail:
        return None
    axis, start = axes[-1], kept.start * inner // tail
    wide = reshape.build.reshape(piece.input, resized(shape, axis, extent * inner // tail))
    return shapes.index_axis(reshape.build, wide, axis, slice(start, start + shape[axis]))


@rewrite(Elementwise)
def fuse_remaining_elementwise(site: Site[Elementwise]) -> Tensor | None:
    """Across 8-bit tensors too, now that the tables are made, and a dequantization into each of
    its readers."""
    for x in site.inputs:
        producer = site.producer(x, Elementwise)
        if producer is None:
            continue
        source = only_input(producer)
        widens = source is not None and source.nbytes < x.nbytes
        may_repeat = widens and producer.op.cost <= MAX_REPEATED_COST
        if (may_repeat or not site.is_shared(x)) and (result := fused(site, producer)):
            return result
    return None


@rewrite(Elementwise)
def split_off_broadcast_steps(site: Site[Elementwise]) -> Tensor | None:
    """Work on broadcast operands alone is done once for each of their elements."""
    if all(x.size == site.output.size for x in varying_inputs(site)):
        return None
    small: dict[Term, int] = {}
    tables = site.op.tables

    def note(number: int, value: Term) -> Term:
        x = value.tensor
        is_small = x is None or number in tables or x.size < site.output.size
        if is_small and all(operand in small for operand in value.operands):
            small[value] = number
        return value

    edited(site, note)
    for value, number in reversed(small.items()):
        op, inputs = flatten(value)
        if op.cost > MAX_REPEATED_COST and 1 < op.infer(*inputs).size < site.output.size:
            return computed(site, substituted(site, {number: site.build.add(op, *inputs)}))
    return None
