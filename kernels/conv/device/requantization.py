"""Integer rescaling as one multiply-add and a shift: `(high_product(total, m) + addend) >> shift`.

Any fixed-point rounding takes that form if the total is first shifted left, and each channel has
its own shift. An 8-bit output allows better. It changes at no more than 255 totals, so other
constants can be *fitted* that change at the very same ones: with no shift left, and one shift right
for the whole layer, which Arm does for free as it clamps.
"""

from typing import NamedTuple

import numpy as np

from runner.frontend.fixed_point import FixedPoint, fixed_point_form
from runner.frontend.graph.ops.windows import Rescale, Rounding
from runner.frontend.graph.tensor import Array
from runner.frontend.integers import ceil_div

# A fitted total stays within this, and so may also be scaled with 8 more bits at its bottom.
FITTED_BITS = 23
_USUAL_SHIFT = 6  # is tried first, since layers that agree on it can share their code
_WORD = 2**32


class Requantization(NamedTuple):
    """The arrays are by channel."""

    bias: Array  # shifted left by the headroom, as the sums must be
    multipliers: Array
    addends: Array
    shifts: Array
    ties: Array  # what a negative total takes off the addend
    headroom: int = 0
    rounds: bool = False  # whether the product's high word is rounded
    is_fitted: bool = False


def requantize(
    rescale: Rescale, bias: Array, reach: Array, zero_point: int, clamp: tuple[int, int]
) -> Requantization | None:
    """`reach` bounds each channel's sum without its bias. None if some step could pass 32 bits."""
    form, bias = fixed_point_form(rescale), bias.astype(np.int64)
    if ((reach + abs(bias)) << form.left)[form.left > 0].max(initial=0) >= 2**31:
        return None  # the engines let that wrap
    # Under a clamp at the zero point, every negative result is cut off, however it was rounded.
    ties_matter = bool(form.ties.any()) and clamp[0] < zero_point
    if not ties_matter and 0 < clamp[1] - clamp[0] < 256:
        steps = np.arange(clamp[0] + 1, clamp[1] + 1)
        if fitted := _fitted(form, bias, reach, steps, zero_point):
            return fitted
    widening = 16 if rescale.rounding is Rounding.WIDE else 0
    return _derived(form, widening, bias, reach, zero_point, ties_matter)


def _derived(
    form: FixedPoint, widening: int, bias: Array, reach: Array, zero_point: int, ties_matter: bool
) -> Requantization | None:
    # The filters that training has killed have tiny scales and huge biases, and give one value.
    lowest, highest = (form.apply(bias + end) for end in (-reach, reach))
    is_alive = lowest != highest
    shifts, has_ties = form.shifts - form.left + widening, (form.ties > 0) & is_alive
    # The headroom leaves the product's low word no say. Where all channels round twice, one bit
    # will do, since Arm's multiplication can do the first rounding.
    rounds = bool(has_ties.any() and has_ties[is_alive].all())
    headroom = max(2 * has_ties.any(), 33 - shifts[is_alive].min(initial=33))
    headroom = 1 if rounds else int(headroom)
    shifts = np.where(is_alive, shifts, shifts[is_alive].max(initial=34)) + headroom - 32
    offsets = zero_point + np.where(is_alive, 0, lowest)
    largest = int(((reach + abs(bias)) * is_alive).max()) << headroom
    if largest >= 2**31 or ((2 * abs(offsets) + 1) * 2.0 ** (shifts - 1)).max() >= 2**30:
        return None
    first_unit = (has_ties | rounds) * (1 << headroom >> 1)  # of the first rounding
    return Requantization(
        (bias * is_alive) << headroom,
        (form.multipliers << widening) * is_alive,
        ((2 * offsets + 1) << (shifts - 1)) + first_unit // 2,  # the offset, and both halves
        shifts,
        first_unit * ties_matter,
        headroom,
        rounds,
    )


def _fitted(
    form: FixedPoint, bias: Array, reach: Array, steps: Array, zero_point: int
) -> Requantization | None:
    """`steps` are the outputs above the lowest."""
    count, kept, whole_reach = len(bias), np.zeros_like(bias), reach
    if not np.ptp(np.array(form), axis=1).any():  # one fit then serves all the channels
        form, kept = FixedPoint(*(x[:1] for x in form)), bias
        bias, reach = np.zeros(1, np.int64), (reach + abs(bias)).max(keepdims=True)
    if reach.max() >= 2**FITTED_BITS:
        return None
    thresholds = _thresholds(form, bias, reach, steps - zero_point)
    changes = ((-reach < thresholds) & (thresholds <= reach)).any(0)
    factors = form.multipliers * 2.0 ** (form.left - form.shifts) * changes
    most = min(-1 - int(np.frexp(factors.max() or 2.0**-8)[1]), FITTED_BITS - 9)
    for shift in sorted({min(most, _USUAL_SHIFT), most}) if most > 0 else ():
        multipliers, lows, highs = _widest_intervals(thresholds, reach, steps, factors, shift)
        if (highs <= lows).any():
            continue
        # The offset is split into what the sum starts from, and whole words after the product.
        starts = np.array(
            list(map(_start_within, *(x.tolist() for x in (multipliers, lows, highs))))
        )
        if (abs(starts + kept) + whole_reach).max() >= 2**FITTED_BITS:
            continue
        addends = -((starts * multipliers - lows) // _WORD)
        if abs(addends).max() < 2 ** (FITTED_BITS - 1):
            multipliers, addends = (np.broadcast_to(x, count) for x in (multipliers, addends))
            shifts = np.full(count, shift)
            return Requantization(
                starts + kept, multipliers, addends, shifts, 0 * shifts, is_fitted=True
            )
    return None


def _thresholds(form: FixedPoint, bias: Array, reach: Array, results: Array) -> Array:
    """[result, channel]: the least sum that gives it or more, or else one past the reach."""
    low, high = (np.tile(end, (len(results), 1)) for end in (-reach, reach + 1))
    while (is_open := low < high).any():
        middle = (low + high) >> 1
        is_enough = form.apply(bias + middle) >= results[:, None]
        low = np.where(is_open & ~is_enough, middle + 1, low)
        high = np.where(is_enough, middle, high)
    return low


def _widest_intervals(
    thresholds: Array, reach: Array, steps: Array, factors: Array, shift: int
) -> tuple[Array, Array, Array]:
    """For each channel a multiplier, and the offsets from `lows` up to `highs` with which
    (sum * multiplier + offset) >> (32 + shift) reaches each step just at its threshold."""
    unit, unbounded = _WORD << shift, 2**61
    nearest = np.rint(factors * unit).astype(np.int64)
    candidates = (nearest + np.c_[[0, -1, 1]] * (nearest > 0)).clip(0, 2**31 - 1)
    needed = steps[:, None] * unit - thresholds * candidates[:, None]
    lows = np.where(thresholds <= reach, needed, -unbounded).max(1)
    highs = np.where(thresholds > -reach, needed + candidates[:, None], unbounded).min(1)
    lows = np.maximum(lows, np.where(lows == -unbounded, highs - unit, lows))
    highs = np.minimum(highs, lows + unit)
    best = (highs - lows).argmax(0), np.arange(len(factors))
    return candidates[best], lows[best], highs[best]


def _start_within(multiplier: int, low: int, high: int) -> int:
    """The least n for which n * multiplier and some whole words lie from `low` up to `high`."""
    if -low % _WORD < high - low:
        return 0
    found = _least_multiple(multiplier, _WORD, low % _WORD, (high - 1) % _WORD)
    return _WORD if found is None else found


def _least_multiple(step: int, modulus: int, low: int, high: int) -> int | None:
    """The least n with low <= n * step % modulus <= high, where low > 0. It is Euclid's descent: if
    no multiple lands there before wrapping, the same is asked about the count of wraps."""
    if not step:
        return None
    if -low % step <= high - low:
        return ceil_div(low, step)
    wraps = _least_multiple(modulus % step, step, -high % step, -low % step)
    return None if wraps is None else ceil_div(low + wraps * modulus, step)
