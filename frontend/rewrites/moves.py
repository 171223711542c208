"""Moves that do nothing, or that are one move together."""

from itertools import accumulate

from runner.frontend.compose import shapes
from runner.frontend.graph.op import Op
from runner.frontend.graph.ops.axes import Gather, Reduce, as_range
from runner.frontend.graph.ops.moves import (
    Broadcast,
    Concat,
    Pad,
    Reshape,
    Slice,
    Transpose,
    all_of,
)
from runner.frontend.graph.recording import recordable
from runner.frontend.graph.tensor import Tensor
from runner.frontend.rewrites.axes import moves_nothing, permuted
from runner.frontend.rewrites.rule import Site, rewrite

# Looking through longer concatenations would take quadratic time.
MAX_PARTS = 64


@rewrite(Reshape)
def remove_idle_reshape(reshape: Site[Reshape]) -> Tensor | None:
    x, y = reshape.input, reshape.output
    return x if (x.shape, x.quantization) == (y.shape, y.quantization) else None


@rewrite(Broadcast, Concat, Pad, Reduce, Slice)
def remove_identity(site: Site[Op]) -> Tensor | None:
    """These ops keep the shape only if they have nothing to do, unless they reverse or widen."""
    x, y = site.input, site.output
    reverses = isinstance(site.op, Slice) and any(r.step < 0 and len(r) > 1 for r in site.op.ranges)
    return x if (x.shape, x.dtype) == (y.shape, y.dtype) and not reverses else None


@rewrite(Reshape)
def merge_reshapes(reshape: Site[Reshape]) -> Tensor | None:
    inner = reshape.producer(reshape.input, Reshape)
    return inner.input if inner else None


@rewrite(Transpose)
def merge_transposes(transpose: Site[Transpose]) -> Tensor | None:
    inner = transpose.producer(transpose.input, Transpose)
    if inner is None:
        return None
    order = permuted(inner.op.order, transpose.op.order)
    return shapes.transpose(transpose.build, inner.input, order)


@rewrite(Transpose)
def transpose_to_reshape(transpose: Site[Transpose]) -> Tensor | None:
    return transpose.input if moves_nothing(transpose.input.shape, transpose.op.order) else None


@rewrite(Slice)
def merge_slices(outer: Site[Slice]) -> Tensor | None:
    inner = outer.producer(outer.input, Slice)
    if inner is None:
        return None
    return outer.add(Slice(tuple(map(_composed, inner.op.ranges, outer.op.ranges))), inner.input)


@recordable
def _composed(first: range, second: range) -> range:
    start, step = first[second.start], first.step * second.step
    return range(start, start + step * len(second), step)


@rewrite(Slice)
def slice_one_part(piece: Site[Slice]) -> Tensor | None:
    """A slice that lies within one part of a concatenation reads that part."""
    concat = piece.producer(piece.input, Concat)
    if concat is None or len(concat.inputs) > MAX_PARTS:
        return None
    axis, ranges = concat.op.axis, list(piece.op.ranges)
    kept = ranges[axis]
    starts = accumulate((part.shape[axis] for part in concat.inputs), initial=0)
    for part, start in zip(concat.inputs, starts, strict=False):
        if all(0 <= end - start < part.shape[axis] for end in (kept[0], kept[-1])):
            ranges[axis] = range(kept.start - start, kept.stop - start, kept.step)
            return piece.add(Slice(tuple(ranges)), part)
    return None


@rewrite(Concat)
def merge_concats(concat: Site[Concat]) -> Tensor | None:
    parts: list[Tensor] = []
    for part in concat.inputs:
        inner = concat.sole_producer(part, Concat)
        parts.extend(inner.inputs if inner and inner.op == concat.op else [part])
    return concat.add(concat.op, *parts) if len(concat.inputs) < len(parts) <= MAX_PARTS else None


@rewrite(Pad)
def merge_pads(outer: Site[Pad]) -> Tensor | None:
    inner = outer.sole_producer(outer.input, Pad)
    if inner is None or inner.op.fill != outer.op.fill:
        return None
    pairs = zip(inner.op.amounts, outer.op.amounts, strict=True)
    amounts = tuple((a[0] + b[0], a[1] + b[1]) for a, b in pairs)
    return outer.add(Pad(amounts, outer.op.fill), inner.input)


@rewrite(Gather)
def gather_to_slice(gather: Site[Gather]) -> Tensor | None:
    """Evenly spaced constant indices need no table."""
    x, indices = gather.inputs
    kept = as_range(indices.values, x.shape[gather.op.axis]) if indices.is_constant else None
    if kept is None:
        return None
    ranges = all_of(x.shape)
    ranges[gather.op.axis] = kept
    return gather.add(Slice(tuple(ranges)), x)
