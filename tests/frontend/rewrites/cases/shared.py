"""How a case is declared, and the parts that several cases are built from."""

from typing import NamedTuple

import numpy as np

from runner.frontend.compose import linear
from runner.frontend.graph.ops.windows import Clamp, Conv
from runner.frontend.graph.tensor import Quantization, constant
from runner.frontend.graph.terms import apply, clip, term
from runner.frontend.quantized.encoding import Encoding, dequantize, quantize
from tests.support.sketch import Sketch

IMAGE = (1, 4, 5, 4)
BORDER = ((0, 0), (1, 1), (1, 1), (0, 0))


class Case(NamedTuple):
    rewrite: str
    ops: str
    write: object
    options: dict

    def graph(self):
        build = Sketch()
        outputs = self.write(build)
        return build.graph(*outputs) if isinstance(outputs, tuple) else build.graph(outputs)


CASES = {}


def case(rewrite, ops, **options):
    return lambda write: CASES.setdefault(write.__name__, Case(rewrite, ops, write, options))


def channels_first_image(build):
    return build.channels_first(build.input(*IMAGE))


def to_even(build, x, scale, zero_point, high=127):
    stored = clip(apply("round_even", term(x) / scale) + zero_point, -128, high)
    return quantize(build, x, Encoding(np.dtype(np.int8), scale, zero_point), stored)


def sixteenths(build, *shape, dtype=np.int8):
    """Floats from integers. Their sums and products are exact, in any order."""
    quantization = Quantization.per_tensor(1 / 16, 3)
    return dequantize(build, build.input(*shape, dtype=dtype, quantization=quantization))


def layer_of_sixteenths(build, x):
    """With its weights stored channels first, and a scale for each filter."""
    scales = Quantization(tuple(2.0 ** -np.arange(6, 10)), (0,) * 4, 0)
    stored = constant(build.random(4, 4, 1, 1, dtype=np.int8), None, scales)
    weights = build.channels_last(dequantize(build, stored, fold=False))
    return linear.conv(build, Conv(), x, weights, constant([1, -2, 0.5, 0], np.float32))


def pruned(build, x, depthwise_pad):
    """Of 32 channels, 20 are constant. Half of those lie below the ReLU's floor."""
    weights = build.rng.integers(-127, 128, (32, 1, 1, 4)) * (1 / 127 if x.is_float else 1)
    weights[6:26] = 0
    bias = np.resize([-900, 2000], 32) * (1e-3 if x.is_float else 1)
    relu = Clamp(0 if x.is_float else 5)
    y = build.conv(x, 32, weights=weights, bias=bias, clamp=relu)
    return build.conv(build.conv(y, 32, 3, depthwise_pad, groups=32, clamp=relu))
