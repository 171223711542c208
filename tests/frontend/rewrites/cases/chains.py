import numpy as np

from runner.frontend.compose import activations, shapes
from runner.frontend.graph.tensor import Quantization, constant
from runner.frontend.graph.terms import maximum, term
from runner.frontend.quantized.encoding import Encoding, dequantize, quantize
from tests.frontend.rewrites.cases.shared import IMAGE, case, sixteenths, to_even


@case("move_ahead_of_copies", "Elementwise Gather")
def new_scale_after_upsampling(build):
    rows = constant(np.arange(8) // 2)
    return to_even(build, shapes.gather(build, sixteenths(build, *IMAGE), rows, 1), 0.25, -7)


@case("fuse_elementwise", "Elementwise")
def swish_in_parts(build):
    x = build.elementwise(term(build.input(6)) + 1)
    return build.elementwise(term(x) * build.elementwise(activations.sigmoid(x)))


@case("move_ahead_of_reshape", "Conv")
def bias_and_relu_after_reshape(build):
    rows = build.reshape(build.conv(build.input(*IMAGE)), (20, 4))
    return build.elementwise(activations.relu(term(rows) + build.random(4)))


@case("move_ahead_of_reshape", "Conv")
def relu_after_a_change_of_scale(build):
    y, scale = build.conv(build.quantized_input(*IMAGE)), Quantization.per_tensor(0.3, -7)
    return build.elementwise(maximum(build.reshape(y, y.shape, scale), -7), None, scale)


@case("move_ahead_of_copies", "Conv Conv Concat")
def relu_after_concat(build):
    x = build.input(*IMAGE)
    joined = shapes.concat(build, [build.conv(x), build.conv(x)], 3)
    return build.elementwise(activations.relu(joined))


@case("move_ahead_of_copies", "Slice")
def move_between_conversions(build):
    x = build.quantized_input(2, 150)
    doubled = build.elementwise(term(dequantize(build, x)) * 2)
    moved = shapes.index(build, build.reshape(doubled, (-1,)), [slice(1, None)])
    return quantize(build, moved, Encoding(x.dtype, 0.1, x.zero_point))
