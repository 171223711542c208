import numpy as np

from runner.frontend.compose import activations, pooling, reductions, shapes
from runner.frontend.graph.ops.windows import Conv, Pool, Rescale, Rounding, Sweep
from runner.frontend.graph.tensor import constant
from runner.frontend.graph.terms import term
from runner.frontend.quantized.encoding import Encoding, dequantize, quantize
from tests.frontend.rewrites.cases.shared import (
    BORDER,
    IMAGE,
    case,
    layer_of_sixteenths,
    sixteenths,
    to_even,
)


@case("fuse_quantization", "Conv")
def batch_norm_between_quantized_layers(build):
    """Every value is a small multiple of 1/1024, so no order of operations rounds."""
    op = Conv(rescale=Rescale((1 / 512,) * 4, Rounding.FLOAT))
    weights, bias = constant(build.rng.integers(-127, 128, (4, 1, 1, 4)), np.int8), [9, -70, 0, 5]
    x = build.quantized_input(*IMAGE)
    y = build.add(op, x, weights, constant(bias, np.int32), dtype=np.float32)
    real = activations.relu(term(y) * np.float32([2, -1, 0.5, -4]) + np.float32([1, 2, -3, 0]))
    return to_even(build, build.elementwise(real), 0.5, -100, high=90)


@case("multiply_integers", "Conv")
def layer_on_dequantized_operands(build):
    return layer_of_sixteenths(build, sixteenths(build, *IMAGE))


@case("multiply_wide_integers", "Conv", for_host=True)
def layer_on_16_bits(build):
    return layer_of_sixteenths(build, sixteenths(build, *IMAGE, dtype=np.int16))


@case("dequantize_later", "Pad Pool Conv")
def moves_before_a_quantized_layer(build):
    padded = shapes.pad(build, sixteenths(build, *IMAGE), BORDER)
    return layer_of_sixteenths(build, build.add(Pool("max", Sweep(2), Sweep(2)), padded))


@case("quantize_earlier", "Conv Transpose Pad")
def moves_and_a_relu_after_a_quantized_layer(build):
    y = build.channels_first(layer_of_sixteenths(build, sixteenths(build, *IMAGE)))
    padded = shapes.pad(build, build.elementwise(activations.relu(y)), BORDER, fill=1.5)
    return to_even(build, padded, 0.25, -7)


@case("cancel_conversions", "")
def round_trip_of_16_bits(build):
    x = build.quantized_input(300, dtype=np.int16)
    return quantize(build, dequantize(build, x), Encoding.of(x))


@case("average_integers", "Conv")
def average_that_counts_its_padding(build):
    sweep = Sweep(2, before=1)
    x = sixteenths(build, *IMAGE)
    return to_even(build, pooling.pool(build, "average", x, sweep, sweep, False, True), 0.125, 9)


@case("average_integers", "Reduce Elementwise")
def mean_of_dequantized_rows(build):
    return reductions.reduce(build, "mean", sixteenths(build, 8, 5), [0])
