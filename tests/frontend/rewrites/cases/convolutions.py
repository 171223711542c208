import numpy as np

from runner.frontend.compose import linear, resize, shapes
from runner.frontend.graph.ops.axes import MatMul
from runner.frontend.graph.ops.windows import Clamp, Conv
from runner.frontend.graph.tensor import constant
from tests.frontend.rewrites.cases.shared import BORDER, IMAGE, case, channels_first_image


@case("matmul_to_conv", "Conv")
def product_with_constant(build):
    return build.add(MatMul(), build.input(2, 3, 4), constant(build.random(1, 4, 5)))


@case("absorb_pad", "Conv")
def pad_with_the_zero_point(build):
    return build.conv(shapes.pad(build, build.quantized_input(*IMAGE), BORDER), size=3)


@case("convolve_before_upsampling", "Conv Interpolate Elementwise Gather")
def projection_of_an_enlarged_image(build):
    x = resize.interpolate(
        build, build.input(*IMAGE), 1, resize.source_positions(4, 8, "half_pixel")
    )
    return build.conv(resize.nearest(build, x, 2, np.arange(10) / 2), 3)


@case("absorb_channel_order", "Conv")
def dense_layer_on_channels_first_image(build):
    flat = build.reshape(channels_first_image(build), (1, -1))
    return linear.dense(build, Conv(), flat, constant(build.random(3, 80)))


@case("drop_taps_on_padding", "Conv")
def window_taller_than_the_image(build):
    return build.conv(build.quantized_input(1, 1, 2, 4), size=5, pad=2)


@case("merge_linear_convolutions", "Conv")
def projection_after_convolution(build):
    return build.conv(build.conv(build.input(*IMAGE), 8, 3, 1), clamp=Clamp(0))
