"""Convolutions and matrix products."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from runner.frontend.compose import shapes
from runner.frontend.errors import ModelError, require
from runner.frontend.graph.builder import Builder
from runner.frontend.graph.ops.axes import MatMul
from runner.frontend.graph.ops.windows import Conv, Rescale, Sweep
from runner.frontend.graph.tensor import Quantization, Tensor, constant


def conv(
    build: Builder,
    op: Conv,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    dtype: DTypeLike | None = None,
    quantization: Quantization | None = None,
) -> Tensor:
    """x is NHWC and the weights are OHWI. The last two arguments describe the output."""
    require(weights.rank == 4, f"convolution weights cannot have the shape {weights.shape}")
    if bias is None:
        bias = constant(np.zeros(weights.shape[0], np.float32 if x.is_float else np.int32))
    bias = build.reshape(bias, (-1,))
    return build.add(op, x, weights, bias, dtype=dtype, quantization=quantization)


def dense(
    build: Builder,
    op: Conv,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    dtype: DTypeLike | None = None,
    quantization: Quantization | None = None,
) -> Tensor:
    """x [..., I] times weights [O, I] gives [..., O]. `op` brings the clamp and the rescale."""
    fits = x.rank and weights.rank == 2 and x.shape[-1] == weights.shape[1]
    require(fits, f"weights {weights.shape} do not fit the input {x.shape}")
    outputs, depth = weights.shape
    pixels = build.reshape(x, (1, math.prod(x.shape[:-1]), 1, depth))
    filters = build.reshape(weights, (outputs, 1, 1, depth))
    product = conv(build, op, pixels, filters, bias, dtype, quantization)
    return build.reshape(product, (*x.shape[:-1], outputs))


def matmul(build: Builder, a: Tensor, b: Tensor) -> Tensor:
    """NumPy's `matmul`. Integers give the sums of products of their stored values."""
    require(a.rank and b.rank, "a scalar has no matrix product")
    if a.rank == 1:
        product = matmul(build, shapes.unsqueeze(build, a, [0]), b)
        return shapes.squeeze(build, product, [-2 if b.rank > 1 else -1])
    if b.rank == 1:
        return shapes.squeeze(build, matmul(build, a, shapes.unsqueeze(build, b, [1])), [-1])
    if b.rank == 2 and b.is_constant and b.is_float and b.size:
        return dense(build, Conv(), a, shapes.transpose(build, b, (1, 0)))
    try:
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    except ValueError:
        raise ModelError(f"cannot multiply {a.shape} by {b.shape}") from None

    def stacked(x: Tensor) -> Tensor:
        if math.prod(x.shape[:-2]) != 1:
            x = shapes.broadcast(build, x, (*batch, *x.shape[-2:]))
        return build.reshape(x, (math.prod(x.shape[:-2]), *x.shape[-2:]))

    product = build.add(MatMul(), stacked(a), stacked(b))
    return build.reshape(product, (*batch, *product.shape[1:]))


def transposed_conv(
    build: Builder,
    op: Conv,
    size: Sequence[int],
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    dtype: DTypeLike | None = None,
    quantization: Quantization | None = None,
) -> Tensor:
    """Scatters each pixel of x through OHWI weights, giving an image of `size` (height, width).

    In `op`, each sweep's stride and dilation apply to the output, and `before` is cropped from it
    (or added, if negative). The outputs that share a position modulo the stride are an ordinary
    convolution, so this is one Conv with a set of filters per position, then depth to space.
    """
    require(x.rank == weights.rank == 4, f"cannot convolve {x.shape} with {weights.shape}")
    require(
        op.groups >= 1 and weights.shape[0] % op.groups == 0, "the groups do not fit the weights"
    )
    filters, depth = weights.shape[0], weights.shape[3]
    sweeps, crops = [], []
    for axis, sweep, wanted in ((1, op.rows, size[0]), (2, op.columns, size[1])):
        require(min(sweep.stride, sweep.dilation, wanted) >= 1, f"invalid window {sweep}")
        weights = _phased_taps(build, weights, axis, sweep)
        taps = weights.shape[axis] // sweep.stride
        first = min(0, sweep.before // sweep.stride)
        last = -(-(sweep.before + wanted) // sweep.stride)
        sweeps.append(Sweep(taps, before=taps - 1 - first, after=max(0, last - x.shape[axis])))
        start = sweep.before - first * sweep.stride
        crops.append(slice(start, start + wanted))
    rows, columns = sweeps
    strides = (op.rows.stride, op.columns.stride)
    phases = math.prod(strides)
    weights = build.reshape(
        weights, (filters, rows.size, strides[0], columns.size, strides[1], depth)
    )
    weights = shapes.index(build, weights, [slice(None), slice(None, None, -1)] * 2)
    # A group's filters must stay together; otherwise filters go last, where they copy as one run.
    grouped = op.groups > 1
    weights = shapes.transpose(
        build, weights, (0, 2, 4, 1, 3, 5) if grouped else (2, 4, 0, 1, 3, 5)
    )
    weights = build.reshape(weights, (-1, rows.size, columns.size, depth))
    source = (
        np.arange(filters * phases) // phases if grouped else np.tile(np.arange(filters), phases)
    )
    if bias is not None:
        require(bias.size == filters, f"a bias of {bias.shape} does not fit {filters} filters")
        bias = shapes.gather(build, build.reshape(bias, (-1,)), constant(source, np.int32), 0)
    if op.rescale:
        require(len(op.rescale.factors) == filters, f"the scales do not fit {filters} filters")
        factors = tuple(op.rescale.factors[channel] for channel in source)
        op = replace(op, rescale=Rescale(factors, op.rescale.rounding))
    y = conv(build, replace(op, rows=rows, columns=columns), x, weights, bias, dtype, quantization)
    if grouped:
        by_filter = build.reshape(y, (*y.shape[:3], filters, phases))
        y = build.reshape(shapes.move_axis(build, by_filter, 3, 4), y.shape)
    return shapes.index(build, shapes.depth_to_space(build, y, *strides), [slice(None), *crops])


def _phased_taps(build: Builder, weights: Tensor, axis: int, sweep: Sweep) -> Tensor:
    """The weights with zeros for the dilation's gaps, and more up to a multiple of the stride."""
    taps = weights.shape[axis]
    reach = (taps - 1) * sweep.dilation + 1
    require(taps and max(reach, sweep.stride) < 2**16, f"the window {sweep} is too large")
    sources = np.full(-(-reach // sweep.stride) * sweep.stride, taps, np.int32)
    sources[: reach : sweep.dilation] = np.arange(taps)
    with_zero = shapes.pad(build, weights, [(0, int(other == axis)) for other in range(4)])
    return shapes.gather(build, with_zero, constant(sources), axis)
