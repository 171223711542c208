"""The convolution that takes anything: any target, weights computed at run time, no scratch."""

from typing import Any

from runner.frontend.graph.ops.windows import Conv
from runner.kernels.arguments import Lanes, Static
from runner.kernels.conv.epilogue import (
    Epilogue,
    accumulator_of,
    bias_comes_last,
    finish,
    plan_epilogue,
)
from runner.kernels.images import (
    Image,
    Window,
    image_of,
    pixel_at,
    taps_inside,
    window_leads,
    window_of,
    window_rows,
)
from runner.kernels.layer import Launch, Layer
from runner.kernels.registry import register
from runner.kernels.simd.lanewise import cast, multiply_add, splat
from runner.kernels.simd.memory import load
from runner.kernels.simd.types import Pointer, Simd, kernel


@kernel
def convolve_plainly(
    one: Simd,
    accumulator: Any,
    x: Image,
    weights: Image,
    zero_points: tuple[int, int],
    bias: Pointer,
    has_bias: int,
    window: Window,
    shape: tuple[int, int, int],
    epilogue: Epilogue,
    first: int,
    last: int,
) -> None:
    height, width, filters = shape
    filters_in_group = filters * weights.channels // x.channels
    for row in range(first, last):
        top, first_row, last_row = taps_inside(window.rows, row % height, x.height)
        top += row // height * x.height
        for column in range(width):
            left, first_column, last_column = taps_inside(window.columns, column, x.width)
            for channel in range(filters):
                total = splat(one, 0, accumulator)
                if has_bias:
                    total = cast(load(one, bias + channel), total)
                for i in range(first_row, last_row):
                    for j in range(first_column, last_column):
                        pixel = pixel_at(
                            x, top + i * window.rows.dilation, left + j * window.columns.dilation
                        )
                        pixel += channel // filters_in_group * weights.channels
                        taps = pixel_at(weights, channel * weights.height + i, j)
                        for k in range(weights.channels):
                            value = cast(load(one, pixel + k), total) - zero_points[0]
                            weight = cast(load(one, taps + k), total) - zero_points[1]
                            total = multiply_add(value, weight, total)
                finish(one, epilogue, total, row * width + column, channel, 1)


@register(Conv)
def conv_plain(layer: Layer[Conv]) -> Launch:
    x, weights, bias = layer.inputs[:3]
    arguments = (
        Lanes(1),
        Static(accumulator_of(layer).name),
        image_of(layer, x),
        image_of(layer, weights),
        (x.zero_point, weights.zero_point),
        layer.address(bias),
        not bias_comes_last(layer),
        window_of(layer.op),
        layer.output.shape[1:],
        plan_epilogue(layer),
    )
    return Launch(convolve_plainly, arguments, *window_rows(layer), leads=window_leads(layer))
