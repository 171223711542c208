"""The LSTM over a sequence, which keeps its state in variable tensors."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tflite

from runner.frontend.compose import activations, linear, shapes
from runner.frontend.compose.recurrent import Cell, Lstm, recur
from runner.frontend.errors import UnsupportedError, require
from runner.frontend.graph.ops.windows import Clamp, Conv, Rescale, Rounding
from runner.frontend.graph.tensor import Tensor
from runner.frontend.graph.terms import clip
from runner.frontend.quantized.dynamic import round_to_8_bits
from runner.frontend.quantized.encoding import Encoding, scale_of
from runner.frontend.quantized.recurrent import GATE, IntegerLstm, LiteRtLstm
from runner.frontend.readers.tflite.layer import FLOAT, TfliteLayer, fused_activation, reads
from runner.frontend.readers.tflite.weights import as_float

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
def sequence_lstm(layer: TfliteLayer, x: Tensor, *others: Tensor | None) -> Tensor:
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
    outputs, (hidden, memory) = recur(build, cell, gates, state, time_axis=time_axis)
    layer.update_variable(_HIDDEN, hidden)
    layer.update_variable(_MEMORY, memory)
    return outputs


def _limit(value: float) -> float:
    return value if value > 0 else math.inf


def _float_lstm(
    layer: TfliteLayer, options: Any, x: Tensor, hidden: Tensor, weights: _LstmWeights
) -> tuple[Tensor, Cell]:
    build = layer.build
    inputs, recurrent, biases = (
        shapes.concat(build, [as_float(layer, gate) for gate in gates], 0) for gates in weights[:3]
    )
    activation = _float_activation(options)
    cell = Lstm(
        build,
        recurrent,
        order="ifco" if len(weights.inputs) == 4 else "fco",
        candidate=activation,
        output=activation,
        peepholes={gate: as_float(layer, each) for gate, each in weights.peepholes.items()},
        memory_limit=_limit(options.CellClip()),
    )
    projection = weights.projection and as_float(layer, weights.projection)
    limit = _limit(options.ProjClip())

    def operand(y: Tensor) -> Tensor:
        """A hybrid layer rounds whatever it multiplies by its weights."""
        if weights.inputs[0].is_float:
            return y
        return round_to_8_bits(build, y, [-1], symmetric=not options.AsymmetricQuantizeInputs())

    def advance(step: Tensor, state: Sequence[Tensor]) -> Sequence[Tensor]:
        shown, memory = cell(step, [operand(state[0]), state[1]])
        if projection:
            op = Conv(clamp=Clamp(-limit, limit))
            shown = linear.dense(build, op, operand(shown), projection, weights.projection_bias)
        return shown, memory

    return linear.dense(build, Conv(), operand(x), inputs, biases), advance


def _float_activation(options: Any) -> activations.Activation:
    if options.FusedActivationFunction() == tflite.ActivationFunctionType.TANH:
        return activations.tanh
    clamp = fused_activation(options)
    return lambda x: clip(x, *clamp)


def _integer_lstm(
    layer: TfliteLayer, options: Any, x: Tensor, hidden: Tensor, weights: _LstmWeights
) -> tuple[Tensor, Cell]:
    if len(weights.inputs) < 4 or weights.peepholes or weights.projection:
        raise UnsupportedError("an integer LSTM needs four gates, and no peephole or projection")
    if options.FusedActivationFunction() != tflite.ActivationFunctionType.TANH:
        raise UnsupportedError("an integer LSTM's activation must be tanh")
    build = layer.build

    def to_gates(source: Tensor, gates: Sequence[Tensor]) -> Conv:
        scales = np.repeat([scale_of(gate) for gate in gates], gates[0].shape[0])
        factors = scales * scale_of(source)
        factors = factors.astype(np.float32 if layer.is_litert else np.float64) / GATE.scale
        rounding = Rounding.WIDE if source.dtype == np.int16 else Rounding.DOUBLE
        return Conv(rescale=Rescale(tuple(factors.tolist()), rounding))

    inputs, recurrent, biases = (shapes.concat(build, gates, 0) for gates in weights[:3])
    gates = linear.dense(build, to_gates(x, weights.inputs), x, inputs, biases, GATE.dtype)
    kind = LiteRtLstm if layer.is_litert else IntegerLstm
    # LiteRT stores the hidden values as the last intermediate tensor says, and not the state.
    intermediates = layer.operator.intermediates if layer.is_litert else ()
    output = Encoding.of(intermediates[-1] if intermediates else hidden)
    limit = _limit(options.CellClip())
    return gates, kind(build, to_gates(hidden, weights.recurrent), recurrent, limit, output)
