"""Seeded random int8 graphs that TFLite Micro runs.

w = random_graph(seed); path = w.save(folder); feeds = w.feeds()
"""

import math

import numpy as np

from tests.support import tflite_layers as layers
from tests.support.tflite_writer import Writer, options


def random_graph(seed, steps=6, dtype=np.int8, largest=14):
    """A chain with branches over an image of up to `largest` pixels a side, and two outputs."""
    w = Writer.seeded(seed)
    images = [w.input((1, *_pair(w, 4, largest), _pick(w, [1, 2, 3, 5, 8])), dtype)]
    for _ in range(steps):
        images.append(_pick(w, _STEPS)(w, images[-1]))
    side = _pick(w, images[1:])  # an output that may be read again
    flat = layers.reshape(w, images[-1], (1, math.prod(images[-1].shape)))
    logits = layers.dense(w, flat, _pick(w, [2, 7, 10, 17]), per_channel=_pick(w, [False, True]))
    w.outputs = [layers.softmax(w, logits) if _pick(w, [False, True]) else logits, side]
    return w


def _pick(w, choices):
    return choices[w.rng.integers(len(choices))]


def _pair(w, low, high):
    return tuple(w.rng.integers(low, high, 2, endpoint=True).tolist())


def _activation(w):
    return _pick(w, [layers.NONE, layers.NONE, layers.RELU, layers.RELU6, layers.RELU_N1_TO_1])


def _window(w, x, dilated=True):
    size, dilations = _pair(w, 1, 4), _pair(w, 1, _pick(w, [1, 2]) if dilated else 1)
    fits = min(layers.window_outputs(x, size, (1, 1), layers.VALID, dilations)) >= 1
    return {
        "size": size,
        "strides": _pair(w, 1, _pick(w, [1, 2, 3]) if min(x.shape[1:3]) > 3 else 1),
        "padding": _pick(w, [layers.SAME, layers.VALID]) if fits else layers.SAME,
        "activation": _activation(w),
        **({"dilations": dilations} if dilated else {}),
    }


def _filters(w):
    return _pick(w, [1, 3, 4, 7, 8, 13, 16, 17, 33])


def _conv(w, x):
    return layers.conv(w, x, _filters(w), **_window(w, x))


def _pointwise(w, x):
    return layers.conv(w, x, _filters(w), (1, 1), activation=_activation(w))


def _depthwise(w, x):
    multiplier = _pick(w, [1, 1, 2, 3]) if x.shape[3] < 20 else 1
    return layers.conv(w, x, x.shape[3] * multiplier, depthwise=True, **_window(w, x))


def _pool(w, x):
    name = _pick(w, ["MAX_POOL_2D", "AVERAGE_POOL_2D"])
    return layers.pool(w, name, x, **_window(w, x, dilated=False))


def _padded_conv(w, x):
    amounts = [(0, 0), _pair(w, 0, 2), _pair(w, 0, 2), (0, 0)]
    return _conv(w, layers.pad(w, x, amounts, _pick(w, [None, None, 5])))


def _residual(w, x):
    branch = layers.conv(w, _pointwise(w, x), x.shape[3])
    return layers.binary(w, _pick(w, ["ADD", "ADD", "SUB"]), x, branch, _activation(w))


def _broadcast(w, x):
    shape = [_pick(w, [1, extent]) for extent in x.shape][_pick(w, [0, 1, 3]) :]
    other = w.constant(w.random(shape, x.dtype), x.dtype, w.quantization(x.dtype, 2))
    operands = _pick(w, [(x, other), (other, x)])
    return layers.binary(w, _pick(w, ["ADD", "SUB", "MUL"]), *operands, _activation(w))


def _squeeze_and_excite(w, x):
    mean = layers.reduce(w, "MEAN", x, [1, 2], True, w.quantization(x.dtype, 2))
    logits = layers.conv(w, mean, x.shape[3], (1, 1))
    gate = w.op("LOGISTIC", [logits], quantization=layers.unit_range(x.dtype))
    return layers.binary(w, "MUL", x, gate)


def _concat(w, x):
    branch = layers.conv(w, x, _filters(w), _pair(w, 1, 3), quantization=x.quantization)
    return layers.concat(w, _pick(w, [[x, branch], [branch, x]]), 3)


def _unary(w, x):
    name = _pick(w, ["RELU", "LEAKY_RELU", "QUANTIZE", "TANH"])
    table = options("LeakyRelu", alpha=0.2) if name == "LEAKY_RELU" else None
    signed_unit = layers.unit_range(x.dtype, signed=True)
    return w.op(
        name, [x], table, quantization=signed_unit if name == "TANH" else w.quantization(x.dtype)
    )


_STEPS = (
    *(_conv, _pointwise, _depthwise) * 2,
    *(_pool, _padded_conv, _residual, _broadcast, _squeeze_and_excite, _concat, _unary),
)
