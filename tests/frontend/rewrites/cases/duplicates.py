from runner.frontend.graph.terms import term
from tests.frontend.rewrites.cases.shared import case


@case("merge_duplicates", "Elementwise")
def same_sum_twice(build):
    x = build.input(6)
    return build.elementwise(term(x) + 2), build.elementwise(term(x) + 2)
