"""Fixed-point requantization in four float instructions, where that provably gives the same bits.

The result is floor((sum * multiplier + addend) / 2^shift). Most of the addend goes into the bias,
which leaves a small remainder, and the multiplier is split over two floats. Only the remainder and
one small product are then rounded. That can change a result only for a sum that lands right
by the step from one output value to the next, and every step in a channel's reach is checked.
"""

from typing import NamedTuple

import numpy as np

from runner.frontend.fixed_point import fixed_point_form
from runner.frontend.graph.ops.windows import Conv, Rounding, filter_gains
from runner.frontend.graph.tensor import Array
from runner.kernels.arguments import Address
from runner.kernels.conv.epilogue import Epilogue, per_channel, plan_epilogue
from runner.kernels.conv.operands import Operands
from runner.kernels.layer import Layer
from runner.kernels.simd.lanewise import cast, multiply_add, multiply_add_floor, select
from runner.kernels.simd.memory import load
from runner.kernels.simd.types import Pointer, Simd, Vector, kernel

FLOAT_BITS = 24
MAX_SUM, MARGIN = 2**31 - 2**10, 2**8
MAX_NEAR_SHIFT = 45  # up to here, the sums at all 255 steps are exact as floats


class Split(NamedTuple):
    high: Pointer
    low: Pointer
    remainders: Pointer
    ties_matter: int
    zeros: Pointer  # the moved sums that stand for 0. Those below take the next table.
    negative_remainders: Pointer
    has_offsets: int
    offsets: Pointer


@kernel
def scale_split(
    simd: Simd, tables: Split, sums: Vector, pixel: int, channel: int, count: int
) -> Vector:
    remainder = load(simd, tables.remainders + channel)
    if tables.ties_matter:
        is_negative = sums < load(simd, tables.zeros + channel)
        remainder = select(is_negative, load(simd, tables.negative_remainders + channel), remainder)
    x = cast(sums, "float32")
    small = multiply_add(x, load(simd, tables.low + channel), remainder)
    result = multiply_add_floor(x, load(simd, tables.high + channel), small)
    return result + load(simd, tables.offsets + channel) if tables.has_offsets else result


def biased_epilogue(layer: Layer[Conv], operands: Operands, fold: int) -> tuple[Address, Epilogue]:
    """What the accumulators start from, and the fastest epilogue that goes with it."""

    def plan() -> tuple[Address, Split | None]:
        moves, tables = _plan_split(layer, fold) or (0, None)
        return per_channel(layer, operands.bias + moves, operands.bias.dtype, fold), tables

    x, y = layer.input, layer.output
    # The operands' bias and its type follow from these too.
    encodings = (x.dtype, operands.fill, y.dtype, y.zero_point)
    key = (*layer.inputs[1:3], layer.op.rescale, layer.op.clamp, *encodings, fold)
    start, tables = layer.once(key, plan)
    epilogue = plan_epilogue(layer, fold)
    return start, epilogue._replace(scale=scale_split, constants=tables) if tables else epilogue


def _plan_split(layer: Layer[Conv], fold: int) -> tuple[Array, Split] | None:
    x, y, rescale = layer.input, layer.output, layer.op.rescale
    is_fixed_point = rescale and rescale.rounding in (Rounding.DOUBLE, Rounding.SINGLE)
    has_bytes = x.dtype.itemsize == y.dtype.itemsize == 1
    if not (rescale and is_fixed_point and has_bytes and layer.target.has("avx512f")):
        return None
    least, most = _reach(layer)
    if (np.maximum(-least, most) * np.maximum(2 * np.array(rescale.factors), 1) >= MAX_SUM).any():
        return None
    form = fixed_point_form(rescale)
    low, high = (int(bound) - y.zero_point for bound in layer.op.clamp.within(y.dtype))
    lowest, highest = (form.apply(sums).clip(low, high) for sums in (least, most))

    # Pruning leaves channels with one result, or with sums that lie far from zero. The first get
    # no multiplier. The others count from their highest result, so that their sums become small.
    varies, shifts = lowest < highest, form.shifts - form.left
    is_far = varies & (shifts > MAX_NEAR_SHIFT)
    origins = np.where(is_far, highest, -y.zero_point * varies)
    multipliers, ties = form.multipliers * varies, form.ties * varies * (low < 0)
    addends = ((form.addends >> form.left) - (origins << shifts)) * varies
    divisors = np.maximum(multipliers, 1)
    moves = (addends - ties // 2 + divisors // 2) // divisors
    remainders = addends - moves * multipliers
    lower = multipliers % 2 ** (31 - FLOAT_BITS)

    # At each step up to a result: how far the nearest whole sum misses it, against the most that
    # rounding the remainder and the small product can err by. Both are in units of 2^-shift.
    steps = np.clip(np.arange(low + 1, high + 1)[:, None], lowest + 1, highest)
    remainder_at = np.where(steps <= 0, remainders - ties, remainders)
    products = ((steps - origins) * varies << shifts) - remainder_at
    sums, misses = np.abs(products) // divisors + 2, products % divisors
    errors = ((2 * np.abs(remainder_at) + sums * lower) >> FLOAT_BITS) + 2
    is_close = np.minimum(misses, divisors - misses) <= errors
    overflows = np.maximum(np.abs(moves), np.maximum(-least - moves, most + moves)) >= MAX_SUM
    if (varies & (is_close | (sums > 2**FLOAT_BITS) | overflows)).any():
        return None

    def floats(values: Array, whole: Array | int = 0) -> Address:
        return per_channel(layer, np.ldexp(values, -shifts) + whole, np.float32, fold)

    def integers(values: Array) -> Address:
        return per_channel(layer, values, np.int32, fold)

    only_results = np.where(varies, 0, highest + y.zero_point)
    return moves, Split(
        floats(multipliers - lower),
        floats(lower),
        floats(remainders, only_results),
        bool(ties.any()),
        integers(moves),
        floats(remainders - ties, only_results),
        bool(is_far.any()),
        integers((origins + y.zero_point) * is_far),
    )


def _reach(layer: Layer[Conv]) -> tuple[Array, Array]:
    """Bounds on each channel's sums, with a margin that no rounding of a float can cross."""
    weights, bias = layer.inputs[1], layer.inputs[2].values.astype(np.int64)
    gains = filter_gains(weights.values, weights.zero_point)
    return bias - 255 * gains - MARGIN, bias + 255 * gains + MARGIN
