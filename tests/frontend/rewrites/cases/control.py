import numpy as np

from runner.frontend.compose import control
from runner.frontend.graph.tensor import Quantization
from runner.frontend.graph.terms import term
from runner.frontend.quantized.encoding import dequantize
from tests.frontend.rewrites.cases.shared import (
    IMAGE,
    case,
    layer_of_sixteenths,
    sixteenths,
    to_even,
)


@case("dequantize_in_bodies", "Elementwise Branch")
def quantized_layer_in_a_branch(build):
    x, condition = sixteenths(build, *IMAGE), build.elementwise(term(build.input(1)) < 100)
    return control.branch(build, condition, lambda: [layer_of_sixteenths(build, x)], lambda: [x])[0]


@case("dequantize_in_bodies", "Loop")
def quantized_layer_in_a_loop(build):
    shift = sixteenths(build, 4)

    def turn(number, carried):
        y = layer_of_sixteenths(build, dequantize(build, carried[0]))
        return control.Turn([to_even(build, build.elementwise(term(y) + shift), 0.25, -7)])

    start = build.input(*IMAGE, dtype=np.int8, quantization=Quantization.per_tensor(0.25, -7))
    return control.repeat(build, turn, [start], 3).carried[0]
