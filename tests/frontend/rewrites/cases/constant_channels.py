from tests.frontend.rewrites.cases.shared import IMAGE, case, pruned


@case("fold_constant_channels", "Conv Conv Conv")
def pruned_integer_filters(build):
    return pruned(build, build.quantized_input(*IMAGE), depthwise_pad=0)
