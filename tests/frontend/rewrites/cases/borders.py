from runner.frontend.compose import shapes
from tests.frontend.rewrites.cases.shared import BORDER, case


@case("transpose_before_pad", "Transpose Conv")
def pad_of_channels_first_input(build):
    padded = shapes.pad(build, build.input(1, 4, 4, 5), [(0, 0), (0, 0), (1, 1), (1, 1)])
    return build.conv(build.channels_last(padded), size=3)


@case("reshape_before_pad", "Conv")
def pad_of_a_sequence(build):
    padded = shapes.pad(build, build.input(4, 5, 4), BORDER[1:])
    return build.conv(shapes.unsqueeze(build, padded, [0]), size=3)


@case("reshape_before_slice", "Slice")
def slices_across_a_reshape(build):
    columns = shapes.index_axis(build, build.input(6, 8), 1, slice(2, 7))
    return shapes.index_axis(build, build.reshape(columns, (2, 3, 5)), 1, slice(2))
