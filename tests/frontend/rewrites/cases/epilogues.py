from runner.frontend.compose import activations, normalization, shapes
from runner.frontend.graph.ops.windows import Clamp, Pool, Sweep
from runner.frontend.graph.tensor import constant
from runner.frontend.graph.terms import clip, term
from tests.frontend.rewrites.cases.shared import IMAGE, case


@case("fold_scale", "Conv")
def channels_first_batch_norm(build):
    y = build.channels_first(build.conv(build.input(*IMAGE)))
    statistics = [constant(abs(build.random(4))) for _ in range(4)]
    normalized = normalization.batch_norm(build, y, 1, *statistics, 1e-3)
    return build.channels_last(build.elementwise(normalized))


@case("fold_scale", "Conv")
def scale_after_relu6(build):
    return build.elementwise(term(build.conv(build.input(*IMAGE), clamp=Clamp(0, 0.6))) * 3)


@case("fold_bias", "Conv Transpose")
def bias_after_depth_to_space(build):
    y = shapes.depth_to_space(build, build.conv(build.input(*IMAGE), 12), 2, 2)
    return build.elementwise(activations.relu(term(y) + build.random(3)))


@case("fold_bias", "Conv")
def bias(build):
    return build.elementwise(term(build.conv(build.input(*IMAGE))) - build.random(4))


@case("fuse_residual", "Conv")
def residual_then_relu(build):
    x = build.input(*IMAGE)
    return build.elementwise(activations.relu(build.elementwise(term(x) + build.conv(x))))


@case("fuse_clamp", "Conv Elementwise")
def relu_then_residual(build):
    x = build.input(*IMAGE)
    return build.elementwise(activations.relu(build.conv(x)) + x)


@case("fuse_clamp", "Pool")
def clip_after_pool(build):
    pooled = build.add(Pool("max", Sweep(2), Sweep(2), Clamp(0.5, 2)), build.input(*IMAGE))
    return build.elementwise(clip(pooled, 0, 1))
