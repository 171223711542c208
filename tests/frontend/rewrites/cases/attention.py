from runner.frontend.compose import linear
from runner.frontend.graph.ops.axes import Softmax
from runner.frontend.graph.terms import term
from tests.frontend.rewrites.cases.shared import case


@case("fuse_attention", "Attention", for_host=True)
def attention_with_a_mask(build):
    q, k, v = build.input(2, 3, 5, 4), build.input(2, 3, 4, 7), build.input(2, 3, 7, 6)
    logits = term(linear.matmul(build, q, k)) / 3 + build.input(2, 1, 1, 7)
    return linear.matmul(build, build.add(Softmax(), build.elementwise(logits)), v)
