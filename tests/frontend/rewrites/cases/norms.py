from runner.frontend.compose import linear
from runner.frontend.compose.normalization import inverse_rms, standardize
from runner.frontend.graph.ops.windows import Conv
from runner.frontend.graph.tensor import constant
from runner.frontend.graph.terms import term
from tests.frontend.rewrites.cases.shared import case


@case("fuse_norm", "Standardize", for_host=True)
def layer_norm(build):
    normed = standardize(build, build.input(2, 5, 19), [2], 1e-5)
    return build.elementwise(normed * build.random(19) + build.random(19))


@case("fuse_norm", "Standardize", for_host=True)
def rms_norm(build):
    x = term(build.input(5, 19))
    return build.elementwise(x * inverse_rms(build, x, [1], 1e-5))


@case("fuse_norm", "Conv Standardize Conv", for_host=True)
def layer_norm_between_dense_layers(build):
    def dense(x):
        return linear.dense(build, Conv(), x, constant(build.random(19, 19)))

    normed = standardize(build, dense(build.input(1, 5, 19)), [2], 1e-5)
    return dense(build.elementwise(normed * build.random(19) + build.random(19)))
