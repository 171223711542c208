import numpy as np

from runner.frontend.compose import reductions, resize, shapes
from runner.frontend.graph.tensor import constant
from runner.frontend.graph.terms import term
from tests.frontend.rewrites.cases.shared import case, channels_first_image


@case("sink_transpose", "Slice Pad Interpolate Gather")
def moves_between_transposes(build):
    x = shapes.index_axis(build, channels_first_image(build), 1, slice(1, 4))
    x = shapes.pad(build, x, [(0, 0), (0, 0), (1, 0), (0, 2)])
    x = resize.interpolate(build, x, 2, resize.source_positions(5, 7, "half_pixel"))
    return build.channels_last(shapes.gather(build, x, constant([0, 0, 3], np.int32), 3))


@case("sink_transpose_through_elementwise", "Elementwise")
def product_between_transposes(build):
    total = term(channels_first_image(build)) + channels_first_image(build)
    return build.channels_last(build.elementwise(total * build.random(4, 1, 1)))


@case("sink_transpose_through_elementwise", "Transpose Elementwise")
def sum_with_channels_first_input(build):
    total = term(build.input(1, 4, 4, 5)) + channels_first_image(build)
    return build.channels_last(build.elementwise(total))


@case("sink_transpose_through_concat", "Concat")
def concat_between_transposes(build):
    parts = [channels_first_image(build), channels_first_image(build)]
    return build.channels_last(shapes.concat(build, parts, 1))


@case("sink_transpose_through_reshape", "Reduce")
def global_average(build):
    return reductions.reduce(build, "mean", channels_first_image(build), [2, 3])


@case("sink_transpose_through_reshape", "Transpose Slice")
def channel_shuffle_then_split(build):
    halves = build.reshape(channels_first_image(build), (1, 2, 2, 4, 5))
    shuffled = build.reshape(build.transpose(halves, 0, 2, 1, 3, 4), (1, 4, 4, 5))
    return build.channels_last(shapes.index_axis(build, shuffled, 1, slice(3)))


@case("reduce_before_merging_axes", "Reduce")
def global_average_of_a_batch(build):
    return reductions.reduce(build, "mean", build.channels_first(build.input(2, 4, 5, 3)), [2, 3])
