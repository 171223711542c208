import numpy as np

from runner.frontend.compose import reductions, shapes
from runner.frontend.graph.ops.moves import Pad, Reshape
from runner.frontend.graph.tensor import constant
from tests.frontend.rewrites.cases.shared import case, channels_first_image


@case("remove_idle_reshape", "")
def reshape_to_same_shape(build):
    return build.add(Reshape((6,)), build.input(6))


@case("remove_identity", "")
def pad_by_nothing(build):
    return build.add(Pad(((0, 0),)), build.input(6))


@case("merge_reshapes", "")
def two_reshapes(build):
    return build.reshape(build.reshape(build.input(6), (2, 3)), (3, 2))


@case("merge_transposes", "Transpose")
def two_transposes(build):
    return build.transpose(build.transpose(build.input(2, 3, 4), 1, 0, 2), 0, 2, 1)


@case("transpose_to_reshape", "")
def transpose_of_unit_axes(build):
    return build.channels_first(build.input(2, 1, 1, 3))


@case("merge_slices", "Slice")
def slice_of_reversed_slice(build):
    backwards = shapes.index(build, build.input(20), [slice(17, None, -2)])
    return shapes.index(build, backwards, [slice(2, None, 3)])


@case("slice_one_part", "Slice")
def slice_of_concat(build):
    joined = shapes.concat(build, [build.input(3), build.input(4)], 0)
    return shapes.index(build, joined, [slice(5, 2, -1)])


@case("merge_concats", "Concat")
def nested_concats(build):
    inner = shapes.concat(build, [build.input(3), build.input(4)], 0)
    return shapes.concat(build, [build.input(3), inner], 0)


@case("merge_pads", "Pad")
def two_pads(build):
    return shapes.pad(build, shapes.pad(build, build.input(6), [(1, 0)]), [(2, 1)])


@case("gather_to_slice", "Slice")
def gather_of_even_steps(build):
    return shapes.gather(build, build.input(2, 8), constant([[-1, 5], [3, 1]], np.int32), 1)


@case("merge_transposes", "Softmax")
def softmax_over_channels(build):
    return build.channels_last(reductions.softmax(build, channels_first_image(build), 1))
