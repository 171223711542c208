import numpy as np

from runner.frontend.graph.ops.windows import Clamp, Pool, Sweep
from runner.frontend.graph.terms import clip, term
from tests.frontend.rewrites.cases.shared import case

HALVING = Sweep(3, 2, before=1, after=1)


def scaled_then_pooled(build, gains=(3, 0, 1, 7), pool=Pool("max", HALVING, HALVING)):
    x = term(build.quantized_input(1, 6, 7, 4)).cast(np.int32)
    scaled = clip((x * np.array(gains, np.int32) >> 2) + 5, -128, 127).cast(np.int8)
    return build.add(pool, build.elementwise(scaled))


case("pool_first", "Pool Elementwise")(scaled_then_pooled)


@case("separate_max_pool", "Pool Pool", for_host=True)
def wide_windows(build):
    pool = Pool("max", Sweep(5, before=2, after=2), Sweep(7, before=3, after=3), Clamp(0, 2))
    return build.add(pool, build.input(1, 6, 9, 4))
