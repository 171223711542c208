import numpy as np

from runner.frontend.compose import activations, linear, shapes
from runner.frontend.graph.ops.windows import Conv
from runner.frontend.graph.tensor import constant
from runner.frontend.graph.terms import apply, term
from tests.frontend.rewrites.cases.shared import case


@case("one_hot_product_to_gather", "Elementwise Gather")
def one_hot_embedding(build):
    indices = build.elementwise(term(build.input(40, 1, dtype=np.int32)) >> 28)  # -8 to 7
    one_hot = build.elementwise(apply("equal", indices, np.arange(5, dtype=np.int32)), np.float32)
    weights, bias = constant(build.random(3, 5)), constant(build.random(3))
    return linear.dense(build, Conv(), one_hot, weights, bias)


@case("move_into_gathered_table", "Elementwise Gather")
def activation_of_embedding(build):
    indices = build.elementwise(term(build.input(40, dtype=np.int32)) & 3)
    rows = shapes.gather(build, constant(build.random(4, 3)), indices, 0)
    return build.elementwise(activations.tanh(rows))
