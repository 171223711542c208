"""Layers that keep their state in variable tensors."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import tflite

from runner.frontend.compose import activations, linear, shapes
from runner.frontend.compose.recurrent import Cell, Lstm, unroll
from runner.frontend.errors import UnsupportedError, require
from runner.frontend.graph.ops.windows import Clamp, Conv, Rescale, Rounding, Sweep
from runner.frontend.graph.tensor import Quantization, Tensor
from runner.frontend.graph.terms import clip, term
from runner.frontend.quantized.encoding import scale_of
from runner.frontend.quantized.recurrent import GATE, IntegerLstm, LiteRtLstm
from runner.frontend.readers.tflite.layer import FLOAT, Layer, fused_activation, reads
from runner.frontend.readers.tflite.weights import as_float, filter_scales

_HIDDEN, _MEMORY = 18, 19  # an LSTM's variable inputs
_SVDF_HISTORY = 4


class _LstmWeights(NamedTuple):
    """The lists hold the gates that the file has, of input, forget, candidate and output."""

    inputs: list[Tensor]
    recurrent: list[Tensor]
    biases: list[Tensor]
    peepholes: dict[str, Tensor]
    projection: Tensor | None
    projection_bias: Tensor | None

    @classmethod
    def among(cls, operands: Sequence[Tensor | None]) -> "_LstmWeights":
        inputs, recurrent, biases = ([x for x in operands[i : i + 4] if x] for i in (1, 5, 12))
        require(3 <= len(inputs) == len(recurrent) == len(biases), "some gate has no weights")
        peepholes = {gate: x for gate, x in zip("ifo", operands[9:12], strict=True) if x}
        return cls(inputs, recurrent, biases, peepholes, operands[16], operands[17])


@reads("UNIDIRECTIONAL_SEQUENCE_LSTM", (*FLOAT, "int8", "int16"))
def sequence_lstm(layer: Layer, x: Tensor, *others: Tensor | None) -> Tensor:
    build, options = layer.build, layer.options(tflite.UnidirectionalSequenceLSTMOptions)
    operands = (x, *others)
    require(len(operands) in (20, 24), f"it cannot have {len(operands)} inputs")
    if any(operands[20:]) or options.DiagonalRecurrentTensors():
        raise UnsupportedError("layer normalization and diagonal weights are not supported")
    require(x.rank == 3, f"its input has the shape {x.shape}")
    time_axis = 0 if options.TimeMajor() else 1
    batch = x.shape[1 - time_axis]
    state = [build.reshape(layer.variable(index), (batch, -1)) for index in (_HIDDEN, _MEMORY)]
    prepare = _float_lstm if x.is_float else _integer_lstm
    gates, cell = prepare(layer, options, x, state[0], _LstmWeights.among(operands))
    outputs, (hidden, memory) = unroll(build, cell, gates, state, time_axis=time_axis)
    layer.update_variable(_HIDDEN, hidden)
    layer.update_variable(_MEMORY, memory)
    return outputs


def _limit(value: float) -> float:
    return value if value > 0 else math.inf


def _float_lstm(
    layer: Layer, options: Any, x: Tensor, hidden: Tensor, weights: _LstmWeights
) -> tuple[Tensor, Cell]:
    build = layer.build
    inputs, recurrent, biases = (
        shapes.concat(build, [as_float(layer, gate) for gate in gates], 0) for gates in weights[:3]
    )
    activation = _float_activation(options)
    cell = Lstm(
        build,
        recurrent,
        order="ifco"[-len(weights.inputs) :],
        candidate=activation,
        output=activation,
        peepholes={gate: as_float(layer, each) for gate, each in weights.peepholes.items()},
        memory_limit=_limit(options.CellClip()),
    )
    gates = linear.dense(build, Conv(), x, inputs, biases)
    if weights.projection is None:
        return gates, cell
    projection, limit = as_float(layer, weights.projection), _limit(options.ProjClip())

    def projected(step: Tensor, state: Sequence[Tensor]) -> Sequence[Tensor]:
        wide, memory = cell(step, state)
        op = Conv(clamp=Clamp(-limit, limit))
        return linear.dense(build, op, wide, projection, weights.projection_bias), memory

    return gates, projected


def _float_activation(options: Any) -> activations.Activation:
    if options.FusedActivationFunction() == tflite.ActivationFunctionType.TANH:
        return activations.tanh
    clamp = fused_activation(options)
    return lambda x: clip(x, *clamp)


def _integer_lstm(
    layer: Layer, options: Any, x: Tensor, hidden: Tensor, weights: _LstmWeights
) -> tuple[Tensor, Cell]:
    if len(weights.inputs) < 4 or weights.peepholes or weights.projection:
        raise UnsupportedError("an integer LSTM needs four gates, and no peephole or projection")
    build = layer.build

    def to_gates(source: Tensor, gates: Sequence[Tensor]) -> Conv:
        factors = np.concatenate([filter_scales(gate) for gate in gates]) * scale_of(source)
        factors = factors.astype(np.float32 if layer.is_litert else np.float64) / GATE.scale
        rounding = Rounding.WIDE if source.dtype == np.int16 else Rounding.DOUBLE
        return Conv(rescale=Rescale(tuple(factors.tolist()), rounding))

    inputs, recurrent, biases = (shapes.concat(build, gates, 0) for gates in weights[:3])
    gates = linear.dense(build, to_gates(x, weights.inputs), x, inputs, biases, GATE.dtype)
    kind = LiteRtLstm if layer.is_litert else IntegerLstm
    limit = _limit(options.CellClip())
    return gates, kind(build, to_gates(hidden, weights.recurrent), recurrent, limit)


@reads("SVDF", (*FLOAT, "int8"))
def svdf(
    layer: Layer,
    x: Tensor,
    feature_weights: Tensor,
    time_weights: Tensor,
    bias: Tensor | None,
    history: Tensor,
) -> Tensor:
    """A dense layer feeds a queue of features, which a grouped convolution over time sums up."""
    build, options = layer.build, layer.options(tflite.SVDFOptions)
    rank = options.Rank()
    require(x.rank == time_weights.rank == 2 and rank >= 1, "its shapes or its rank are invalid")
    batch, (filters, length) = x.shape[0], time_weights.shape
    units = filters // rank
    to_features, over_time = Conv(), Conv(Sweep(length), groups=units)
    symmetric = history.quantization and Quantization.per_tensor(scale_of(history))
    if x.is_float:
        feature_weights, time_weights = (
            as_float(layer, w) for w in (feature_weights, time_weights)
        )
        over_time = replace(over_time, clamp=fused_activation(options))
    else:  # The engines apply no activation here.
        to_features = _rescaled(to_features, filters, x, feature_weights, history)
        over_time = _rescaled(over_time, units, history, time_weights, layer.output)
    newest = linear.dense(build, to_features, x, feature_weights, None, history.dtype, symmetric)
    if history.zero_point:  # TFLite Micro adds it after saturating, and lets the sum wrap.
        newest = build.elementwise(term(newest) + history.zero_point, None, history.quantization)
    older = shapes.index_axis(build, build.reshape(history, (batch, length, -1)), 1, slice(1, None))
    queue = shapes.concat(build, [older, shapes.unsqueeze(build, newest, [1])], 1)
    layer.update_variable(_SVDF_HISTORY, queue)
    taps = shapes.transpose(
        build, build.reshape(time_weights, (units, rank, 1, length)), (0, 3, 2, 1)
    )
    image, output = shapes.unsqueeze(build, queue, [2]), layer.output
    y = linear.conv(build, over_time, image, taps, bias, output.dtype, output.quantization)
    return build.reshape(y, (batch, units))


def _rescaled(op: Conv, filters: int, x: Tensor, weights: Tensor, output: Tensor) -> Conv:
    factor = scale_of(x) * scale_of(weights) / scale_of(output)
    return replace(op, rescale=Rescale((factor,) * filters, Rounding.DOUBLE))
