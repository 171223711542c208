import numpy as np

from runner.frontend.graph.terms import apply, term
from tests.frontend.rewrites.cases.shared import case


@case("merge_equal_steps", "Elementwise", for_host=True)
def scaled_between_16_bit_grids(build):
    x = term(build.input(4096, dtype=np.int16))
    for scale, factor in ((0.01, 1.7), (0.017, 1.3), (0.022, 0.9)):
        real = x.cast(np.float32) * scale * factor
        x = apply("round_even", real / round(scale * factor, 3)).cast(np.int16)
    return build.elementwise(x)
