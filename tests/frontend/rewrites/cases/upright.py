from runner.frontend.graph.ops.windows import Conv, Pool, Sweep
from runner.frontend.graph.tensor import constant
from tests.frontend.rewrites.cases.shared import case


@case("turn_time_into_rows", "Conv Pool", for_cascades=True)
def one_dimensional_layers(build):
    weights, bias = constant(build.random(4, 1, 3, 4)), constant(build.random(4))
    x, taps = build.input(1, 1, 9, 4), Sweep(3, dilation=2, before=4)
    y = build.add(Conv(columns=taps), x, weights, bias, x)
    return build.add(Pool("max", Sweep(), Sweep(2, 2)), y)
