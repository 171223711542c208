"""The LSTM over a sequence, which keeps its state in variable tensors."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tflite

from runner.frontend.compose import activations, linear, shapes
from runner.frontend.compose.recurrent import Cell, Lstm, unroll
from runner.frontend.errors import UnsupportedError, require
from runner.frontend.graph.ops.windows import Clamp, Conv, Rescale, Rounding
from runner.frontend.graph.tensor import Tensor
from runner.frontend.graph.terms import clip
from runner.frontend.quantized.encoding import scale_of
from runner.frontend.quantized.recurrent import GATE, IntegerLstm, LiteRtLstm
from runner.frontend.readers.tflite.layer import FLOAT, Layer, fused_activation, reads
from runner.frontend.readers.tflite.weights import as_float, filter_scales

_HIDDEN, _MEMORY = 18, 19  # the inputs that are variables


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
    state = [build.reshape(v, (batch, -1)) for v in (operands[_HIDDEN], operands[_MEMORY]) if v]
    require(len(state) == 2, "its state is missing")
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
