import numpy as np

from runner.frontend.compose import activations
from runner.frontend.quantized.encoding import Encoding, dequantize, quantize, requantize
from tests.frontend.rewrites.cases.shared import IMAGE, case


@case("tabulate", "Elementwise")
def chain_of_quantized_activations(build):
    x = build.quantized_input(2000)
    real = build.elementwise(activations.tanh(dequantize(build, x)))
    y = quantize(build, real, Encoding(x.dtype, 1 / 128))
    return requantize(build, y, Encoding(np.dtype(np.uint8), 0.011, 100))


@case("tabulate", "Conv")
def relu_between_conversions(build):
    y = build.conv(build.quantized_input(*IMAGE))
    return quantize(
        build, build.elementwise(activations.relu(dequantize(build, y))), Encoding.of(y)
    )


@case("tabulate", "Elementwise")
def change_of_signedness(build):
    return requantize(build, build.quantized_input(2000), Encoding(np.dtype(np.uint8), 0.05, 131))
