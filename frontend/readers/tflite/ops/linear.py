"""Convolutions and matrix products."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import tflite

from runner.frontend.compose import linear, shapes
from runner.frontend.errors import require
from runner.frontend.graph.ops.windows import Conv, Rescale, Rounding, Sweep
from runner.frontend.graph.tensor import Tensor
from runner.frontend.quantized.encoding import scale_of
from runner.frontend.readers.tflite.layer import FLOAT, QUANTIZED, Layer, reads


def sweeps(options: Any, x: Tensor, size: tuple[int, ...], dilations=(1, 1)) -> tuple[Sweep, Sweep]:
    require(x.rank == 4 and len(size) == 2, f"cannot slide a window over the shape {x.shape}")
    rows = Sweep(size[0], options.StrideH(), dilations[0])
    columns = Sweep(size[1], options.StrideW(), dilations[1])
    if options.Padding() == tflite.Padding.SAME:
        return rows.padded_same(x.shape[1]), columns.padded_same(x.shape[2])
    return rows, columns


def _weighted(layer, compose, op, x, weights, scales, bias, narrow=False):
    if x.is_float:
        return compose(op, x, weights, bias)
    products = np.resize(scales, weights.shape[0]) * scale_of(x)
    if narrow:
        products = products.astype(np.float32).astype(np.float64)
    rounding = Rounding.WIDE if x.dtype == np.int16 else Rounding.DOUBLE
    op = replace(op, rescale=Rescale(tuple((products / layer.encoding.scale).tolist()), rounding))
    return compose(op, x, weights, bias, layer.output.dtype, layer.output.quantization)


def _convolve(
    layer: Layer, options: Any, x: Tensor, weights: Tensor, bias: Tensor | None
) -> Tensor:
    dilations = (options.DilationHFactor(), options.DilationWFactor())
    rows, columns = sweeps(options, x, weights.shape[1:3], dilations)
    op = Conv(rows, columns, x.shape[3] // max(1, weights.shape[3]), layer.clamp(options))
    scales = weights.quantization and weights.quantization.scales
    return _weighted(
        layer, partial(linear.conv, layer.build), op, x, weights, scales, bias, x.dtype == np.uint8
    )


@reads("CONV_2D", FLOAT + QUANTIZED)
def conv(layer: Layer, x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    return _convolve(layer, layer.options(tflite.Conv2DOptions), x, weights, bias)


@reads("DEPTHWISE_CONV_2D", FLOAT + QUANTIZED)
def depthwise(layer: Layer, x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    filters = shapes.transpose(layer.build, weights, (3, 1, 2, 0))
    return _convolve(layer, layer.options(tflite.DepthwiseConv2DOptions), x, filters, bias)


@reads("FULLY_CONNECTED", FLOAT + QUANTIZED)
def fully_connected(layer: Layer, x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    options = layer.options(tflite.FullyConnectedOptions)
    if not options.KeepNumDims():
        x = layer.build.reshape(x, (-1, weights.shape[1]))
    scales = weights.quantization and weights.quantization.scales
    op = Conv(clamp=layer.clamp(options))
    return _weighted(
        layer,
        partial(linear.dense, layer.build),
        op,
        x,
        weights,
        scales,
        bias,
        bool(scales) and len(scales) == 1,
    )
