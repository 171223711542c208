"""SVDF: a dense layer feeds a queue of features, which a grouped convolution sums over time."""

from dataclasses import replace

import tflite

from runner.frontend.compose import linear, shapes
from runner.frontend.errors import require
from runner.frontend.graph.ops.windows import Conv, Rescale, Rounding, Sweep
from runner.frontend.graph.tensor import Quantization, Tensor
from runner.frontend.graph.terms import term
from runner.frontend.quantized.encoding import scale_of
from runner.frontend.readers.tflite.layer import FLOAT, TfliteLayer, fused_activation, reads
from runner.frontend.readers.tflite.weights import as_float, float_operands

_HISTORY = 4  # the input that is a variable


@reads("SVDF", (*FLOAT, "int8"))
def svdf(
    layer: TfliteLayer,
    x: Tensor,
    feature_weights: Tensor,
    time_weights: Tensor,
    bias: Tensor | None,
    history: Tensor,
) -> Tensor:
    build, options, output = layer.build, layer.options(tflite.SVDFOptions), layer.output
    rank = options.Rank()
    require(x.rank == time_weights.rank == 2 and rank >= 1, "its shapes or its rank are invalid")
    batch, (filters, length) = x.shape[0], time_weights.shape
    units = filters // rank

    queue = build.reshape(history, (batch, length, 1, filters))
    newest = build.reshape(_features(layer, x, feature_weights, history), (batch, 1, 1, filters))
    queue = shapes.concat(build, [shapes.index_axis(build, queue, 1, slice(1, None)), newest], 1)
    layer.update_variable(_HISTORY, queue)

    op = Conv(Sweep(length), groups=units)
    if x.is_float:
        op = replace(op, clamp=fused_activation(options))
        time_weights = as_float(layer, time_weights)
    else:  # The engines apply no activation to integers.
        op = replace(op, rescale=_rescale(history, time_weights, output, units))
    by_unit = build.reshape(time_weights, (units, rank, 1, length))
    taps = shapes.transpose(build, by_unit, (0, 3, 2, 1))
    y = linear.conv(build, op, queue, taps, bias, output.dtype, output.quantization)
    return build.reshape(y, (batch, units))


def _features(layer: TfliteLayer, x: Tensor, weights: Tensor, history: Tensor) -> Tensor:
    if x.is_float:
        is_symmetric = not layer.options(tflite.SVDFOptions).AsymmetricQuantizeInputs()
        operands = float_operands(layer, x, weights, symmetric=is_symmetric)
        return linear.dense(layer.build, Conv(), *operands)
    op = Conv(rescale=_rescale(x, weights, history, weights.shape[0]))
    symmetric = Quantization.per_tensor(scale_of(history))
    steps = linear.dense(layer.build, op, x, weights, None, history.dtype, symmetric)
    if not history.zero_point:
        return steps
    # TFLite Micro adds the zero point after saturating, and lets the sum wrap.
    return layer.build.elementwise(term(steps) + history.zero_point, None, history.quantization)


def _rescale(x: Tensor, weights: Tensor, output: Tensor, filters: int) -> Rescale:
    factor = scale_of(x) * scale_of(weights) / scale_of(output)
    return Rescale((factor,) * filters, Rounding.DOUBLE)
