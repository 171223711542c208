from runner.frontend.graph.terms import term
from tests.frontend.rewrites.cases.shared import IMAGE, case


@case("fold_input_scale", "Elementwise Conv")
def shift_stays_before_padding(build):
    x = (term(build.input(*IMAGE)) + 1) * build.random(4)
    return build.conv(build.elementwise(x), size=3, pad=1)
