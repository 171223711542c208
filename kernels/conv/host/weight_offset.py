"""Weights with a zero point, as uint8 models have, through the dot product of bytes.

Less their zero point they need nine bits, so they are all lowered until they fit eight. What that
takes from a sum is the offset times the sum of its window, which is the same for every filter.
"""

import math
from typing import Any, NamedTuple

from runner.frontend.graph.ops.windows import Conv
from runner.frontend.integers import ceil_div
from runner.kernels.arguments import Extent
from runner.kernels.conv.epilogue import Epilogue
from runner.kernels.conv.host.product import Product
from runner.kernels.layer import Layer
from runner.kernels.lines import whole_then_rest
from runner.kernels.reduce import across_lanes, add
from runner.kernels.simd.lanewise import dot, first_lane, splat
from runner.kernels.simd.loops import keep_loops_apart, unrolled
from runner.kernels.simd.memory import in_groups, load_part, load_repeated
from runner.kernels.simd.types import Function, Pointer, Simd, Vector, kernel

# Of weights under a window times vectors of filters. With less, summing costs more than it saves.
LEAST_WORK = 128


class Corrections(NamedTuple):
    """What each pixel's sums lack, in a ring that holds a band."""

    data: Pointer
    mask: int
    weight_offset: int
    run: int  # neighbouring elements under a window
    scale: Function  # the epilogue's own, with its constants
    constants: Any


@kernel
def _window_sum(simd: Simd, product: Product, corner: Pointer, length: int) -> int:
    wide, reduction, total = in_groups(simd, corner), product.reduction, splat(simd, 0, "int32")
    ones = splat(wide, 1, "int8")
    for row in range(reduction.rows):
        for run in range(reduction.runs):
            values = corner + (row * reduction.row_step + run * reduction.run_step)
            for part in unrolled(2):
                begin, end, count = whole_then_rest(wide, length, part)
                for start in range(begin, end, wide.lanes):
                    total = dot(total, load_part(wide, values + start, count), ones)
                keep_loops_apart()
    return first_lane(across_lanes(simd, add, total))


@kernel
def find_corrections(
    simd: Simd, product: Product, source: Pointer, epilogue: Epilogue, row: int, rows: int
) -> None:
    corrections = epilogue.constants
    for line in range(rows):
        for column in range(product.width):
            corner = source + (line * product.row_step + column * product.pixel_step)
            place = ((row + line) * product.width + column) & corrections.mask
            total = _window_sum(simd, product, corner, corrections.run)
            corrections.data[place] = corrections.weight_offset * total


@kernel
def _correct_and_scale(
    simd: Simd, corrections: Corrections, sums: Vector, pixel: int, channel: int, count: int
) -> Vector:
    whole = sums + load_repeated(simd, corrections.data + (pixel & corrections.mask))
    return corrections.scale(simd, corrections.constants, whole, pixel, channel, count)


def offset_pays(layer: Layer[Conv]) -> bool:
    filters, *window = layer.inputs[1].shape
    in_group, lanes = filters // layer.op.groups, layer.target.lanes
    # Fewer filters than lanes gain more from folding pixels, which these sums do not allow.
    return in_group >= lanes and ceil_div(in_group, lanes) * math.prod(window) >= LEAST_WORK


def with_corrections(
    layer: Layer[Conv], epilogue: Epilogue, offset: int, run: int, pixels: int
) -> Epilogue:
    """For bands of at most so many pixels."""
    size = 1 << (pixels - 1).bit_length()
    corrections = Corrections(
        layer.scratch("int32", size),
        Extent(size - 1),
        offset,
        run,
        epilogue.scale,
        epilogue.constants,
    )
    return epilogue._replace(scale=_correct_and_scale, constants=corrections)
