"""Convolutions and matrix products."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from runner.frontend.compose import shapes
from runner.frontend.errors import ModelError, require, require_within_limit
from runner.frontend.graph.builder import Builder
from runner.frontend.graph.ops.axes import MatMul
from runner.frontend.graph.ops.windows import Conv, Sweep
from runner.frontend.graph.tensor import Array, Quantization, Tensor, broadcast_shape, constant
from runner.frontend.integers import ceil_div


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
    if x.rank == 4 and x.shape[3] == weights.shape[3] == 0:  # an empty sum is a sum of zeros
        x, weights = (
            constant(np.full((*t.shape[:3], depth), t.zero_point, t.dtype), None, t.quantization)
            for t, depth in ((x, op.groups), (weights, 1))
        )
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
    if b.rank == 2 and build.is_fixed(b) and b.is_float and b.size:
        return dense(build, Conv(), a, shapes.transpose(build, b, (1, 0)))
    if (batch := broadcast_shape(a.shape[:-2], b.shape[:-2])) is None:
        raise ModelError(f"cannot multiply {a.shape} by {b.shape}")

    def stacked(x: Tensor) -> Tensor:
        if math.prod(x.shape[:-2]) != 1:
            x = shapes.broadcast(build, x, (*batch, *x.shape[-2:]))
        return build.reshape(x, (math.prod(x.shape[:-2]), *x.shape[-2:]))

    product = build.add(MatMul(), stacked(a), stacked(b))
    return build.reshape(product, (*batch, *product.shape[1:]))


def filters_first(build: Builder, weights: Tensor, groups: int) -> Tensor:
    """A transposed convolution's [I, O / groups, ...] as [O, I / groups, ...]."""
    require(weights.rank > 2 and groups > 0, f"weights {weights.shape} do not fit {groups} groups")
    grouped = build.reshape(weights, (groups, -1, *weights.shape[1:]))
    by_filter = shapes.move_axis(build, grouped, 2, 1)
    return build.reshape(by_filter, (-1, *by_filter.shape[2:]))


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
    (or added, if negative). The outputs that share a position modulo the stride, a *phase*, are an
    ordinary convolution. So this is a Conv for each set of phases that have one window, with a set
    of filters for each phase, and then depth to space.
    """
    require(x.rank == weights.rank == 4, f"cannot convolve {x.shape} with {weights.shape}")
    filters = weights.shape[0]
    require(op.groups >= 1 and filters % op.groups == 0, "the groups do not fit the weights")
    require(bias is None or bias.size == filters, f"the bias does not fit {filters} filters")
    fits = op.rescale is None or len(op.rescale.factors) == filters
    require(fits, f"the scales do not fit {filters} filters")
    (row_phases, row_crop), (column_phases, column_crop) = (
        _phases(replace(sweep, size=weights.shape[axis]), size[axis - 1])
        for axis, sweep in ((1, op.rows), (2, op.columns))
    )
    build.require_room(len(row_phases) * len(column_phases))

    def convolve(rows: _Phases, columns: _Phases) -> Tensor:
        """[N, H, W, row phase, column phase, filter]"""
        counts = len(rows.taps), len(columns.taps)
        own = shapes.gather(build, weights, constant(columns.taps), 2)
        own = shapes.gather(build, own, constant(rows.taps), 1)
        # A group's filters must stay together; otherwise they go last, and copy as one run.
        grouped = op.groups > 1
        own = shapes.transpose(build, own, (0, 1, 3, 2, 4, 5) if grouped else (1, 3, 0, 2, 4, 5))
        own = build.reshape(own, (-1, *own.shape[3:]))
        source = (np.repeat if grouped else np.tile)(np.arange(filters), math.prod(counts))
        biases = bias and shapes.gather(build, build.reshape(bias, (-1,)), constant(source), 0)
        rescale = op.rescale and replace(
            op.rescale, factors=tuple(op.rescale.factors[channel] for channel in source)
        )
        windows = [phases.over(x.shape[axis]) for axis, phases in ((1, rows), (2, columns))]
        part = shapes.index(build, x, [slice(None), *(kept for _, kept in windows)])
        sweeps = Conv(windows[0][0], windows[1][0], op.groups, op.clamp, rescale)
        if not part.size:  # no tap reaches these outputs, so their sums are of zeros
            zeros = np.full((1, *own.shape[1:3], x.shape[3]), x.zero_point, x.dtype)
            part = constant(zeros, None, x.quantization)
            sweeps = replace(sweeps, rows=Sweep(own.shape[1]), columns=Sweep(own.shape[2]))
        y = conv(build, sweeps, part, own, biases, dtype, quantization)
        image = (x.shape[0], rows.length, columns.length)
        y = shapes.broadcast(build, y, (*image, y.shape[3]))
        if grouped:
            return shapes.move_axis(build, build.reshape(y, (*image, filters, *counts)), 3, 5)
        return build.reshape(y, (*image, *counts, filters))

    by_rows = [
        shapes.concat(build, [convolve(rows, columns) for columns in column_phases], 4)
        for rows in row_phases
    ]
    y = shapes.concat(build, by_rows, 3)
    y = build.reshape(y, (*y.shape[:3], math.prod(y.shape[3:])))
    y = shapes.depth_to_space(build, y, op.rows.stride, op.columns.stride)
    return shapes.index(build, y, [slice(None), row_crop, column_crop])


class _Phases(NamedTuple):
    """Neighbouring phases, along one axis, whose taps read the same inputs."""

    taps: Array  # [phase, tap]: where the weights are in the whole window
    delays: range  # output q of a phase reads input q - delay, for each tap. Empty if none does.
    outputs: slice  # the values of q

    @property
    def length(self) -> int:
        return self.outputs.stop - self.outputs.start

    def over(self, extent: int) -> tuple[Sweep, slice]:
        """The ordinary window, and the part of the input that it moves over."""
        if not self.delays:
            return Sweep(), slice(0)
        start, stop = self.outputs.start - self.delays[0], self.outputs.stop - self.delays[-1]
        sweep = Sweep(len(self.delays), 1, -self.delays.step, max(-start, 0), max(stop - extent, 0))
        return sweep, slice(max(start, 0), max(stop, 0))


def _phases(sweep: Sweep, wanted: int) -> tuple[list[_Phases], slice]:
    """All the phases of one axis, and the part of their merged outputs that is wanted.

    No window is filled up with zeros, which would carry a NaN to outputs that do not read it.
    """
    stride, dilation = sweep.stride, sweep.dilation
    require(min(sweep.size, stride, dilation, wanted) >= 1, f"invalid window {sweep}")
    require_within_limit(max(sweep.reach, stride) < 2**16, f"the window {sweep} is too large")
    outputs = slice(sweep.before // stride, ceil_div(sweep.before + wanted, stride))
    taps: list[list[int]] = [[] for _ in range(stride)]
    for tap in reversed(range(sweep.size)):
        taps[tap * dilation % stride].append(tap)

    def delays(own: list[int]) -> range:
        if not own:
            return range(0)
        first, last = own[0] * dilation // stride, own[-1] * dilation // stride
        return range(first, last - 1, -dilation // math.gcd(stride, dilation))

    phases = [
        _Phases(np.array([own or [0] for own in alike], np.int32), shared, outputs)
        for shared, alike in groupby(taps, delays)
    ]
    start = sweep.before % stride
    return phases, slice(start, start + wanted)
