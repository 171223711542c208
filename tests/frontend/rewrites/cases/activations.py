from runner.frontend.graph.terms import clip, term
from tests.frontend.rewrites.cases.shared import IMAGE, case


@case("fuse_activation", "Conv", for_host=True)
def hard_swish_after_a_convolution(build):
    x = term(build.conv(build.input(*IMAGE)))
    return build.elementwise(x * clip(x / 6 + 0.5, 0, 1))
