"""Pads and slices move down to their readers: a convolution pads for free, and most kernels read a
slice where it lies, but neither works through a reshape or a transpose."""

from runner.frontend.graph.ops.moves import Pad, Reshape, Slice, Transpose, all_of
from runner.frontend.graph.tensor import Tensor
from runner.frontend.rewrites.axes import matching_axes, permuted
from runner.frontend.rewrites.rule import Site, rewrite


@rewrite(Transpose)
def transpose_before_pad(transpose: Site[Transpose]) -> Tensor | None:
    pad = transpose.sole_producer(transpose.input, Pad)
    if pad is None:
        return None
    amounts = permuted(pad.op.amounts, transpose.op.order)
    return transpose.add(Pad(amounts, pad.op.fill), transpose.add(transpose.op, pad.input))


@rewrite(Reshape)
def reshape_before_pad(reshape: Site[Reshape]) -> Tensor | None:
    pad = reshape.sole_producer(reshape.input, Pad)
    if pad is None:
        return None
    padded = [axis for axis, pair in enumerate(pad.op.amounts) if any(pair)]
    axes = matching_axes(reshape.input.shape, padded, reshape.output.shape)
    if axes is None:
        return None
    amounts = (pad.op.amounts[axes[n]] if n in axes else (0, 0) for n in range(reshape.output.rank))
    return reshape.add(Pad(tuple(amounts), pad.op.fill), _reshaped(reshape, pad.input, axes))


@rewrite(Reshape)
def reshape_before_slice(reshape: Site[Reshape]) -> Tensor | None:
    piece = reshape.sole_producer(reshape.input, Slice)
    if piece is None:
        return None
    ranges, shape = piece.op.ranges, reshape.output.shape
    axes = matching_axes(reshape.input.shape, piece.op.cut_axes(piece.input.shape), shape)
    if axes is None:
        return None
    kept = (ranges[axes[n]] if n in axes else whole for n, whole in enumerate(all_of(shape)))
    return reshape.add(Slice(tuple(kept)), _reshaped(reshape, piece.input, axes))


def _reshaped(reshape: Site[Reshape], x: Tensor, axes: dict[int, int]) -> Tensor:
    """x in the site's shape, but for these axes, which keep their extents."""
    shape = (x.shape[axes[n]] if n in axes else old for n, old in enumerate(reshape.output.shape))
    return reshape.add(Reshape(tuple(shape)), x)
