from runner.frontend.compose import activations, shapes
from runner.frontend.graph.ops.moves import Slice
from runner.frontend.graph.terms import term
from runner.frontend.quantized.encoding import dequantize
from tests.frontend.rewrites.cases.shared import IMAGE, case


@case("merge_transposes_across_reshape", "Transpose")
def channels_first_depth_to_space(build):
    blocks = build.reshape(build.input(1, 8, 3, 2), (1, 2, 2, 2, 3, 2))
    spread = build.reshape(build.transpose(blocks, 0, 1, 4, 2, 5, 3), (1, 2, 6, 4))
    return build.channels_last(spread)


@case("reshape_before_slicing", "Slice Transpose", for_host=True)
def one_of_three_projections(build):
    part = build.add(Slice((range(5), range(1, 2), range(2), range(4))), build.input(5, 3, 2, 4))
    return shapes.transpose(build, build.reshape(part, (5, 2, 4)), (1, 0, 2))


@case("fuse_remaining_elementwise", "Elementwise Elementwise")
def dequantized_for_two_readers(build):
    x, other = dequantize(build, build.quantized_input(6)), build.input(6)
    return build.elementwise(term(x) + other), build.elementwise(term(x) * other)


@case("split_off_broadcast_steps", "Elementwise Elementwise")
def gate_per_channel(build):
    return build.elementwise(activations.sigmoid(build.input(4)) * build.input(*IMAGE))
