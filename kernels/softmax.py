"""Float softmax."""

import math
from typing import NamedTuple

import numpy as np

from runner.frontend.graph.graph import Node
from runner.frontend.graph.ops.axes import Softmax
from runner.kernels.arguments import Extent
from runner.kernels.elementwise.compute import is_ragged
from runner.kernels.elementwise.transcendental import exp_of_negative, log
from runner.kernels.layer import Band, Launch, Layer
from runner.kernels.lines import whole_then_rest
from runner.kernels.reduce import (
    Fold,
    across_groups,
    across_lanes,
    add,
    fold_line,
    fold_of,
    larger,
    several_vectors,
)
from runner.kernels.registry import Place, register
from runner.kernels.simd.lanewise import cast, first_lane, lane_numbers, select, splat
from runner.kernels.simd.loops import keep_loops_apart, unrolled
from runner.kernels.simd.memory import load_part, registers, store_part
from runner.kernels.simd.types import Pointer, Simd, Vector, kernel
from runner.kernels.targets.target import Target

ROWS_TOGETHER = 8
LARGEST = Fold(larger, np.float32(-np.inf))  # a NaN reaches the whole row through the total


class Rows(NamedTuple):
    length: int
    together: int
    is_log: int
    keeps_powers: int


@kernel
def _powers(simd: Simd, source: Pointer, peak: Vector, count: int) -> Vector:
    powers = exp_of_negative(cast(load_part(simd, source, count), peak) - peak)
    return select(lane_numbers(simd) < count, powers, 0)


@kernel
def _factor(simd: Simd, rows: Rows, source: Pointer, destination: Pointer, peak: Vector) -> Vector:
    """What a row's powers are multiplied by, or its logarithms are lessened by."""
    total = others = splat(simd, 0, peak)
    for part in unrolled(2):
        begin, end, count = whole_then_rest(simd, rows.length, part)
        for start in range(begin, end, simd.lanes):
            power = _powers(simd, source + start, peak, count)
            total += power
            others += select(power < 1, power, 0)
            if rows.keeps_powers:
                store_part(destination + start, power, count)
        keep_loops_apart()
    total = across_lanes(simd, add, total)
    if not rows.is_log:
        return 1 / total
    # This restores what the peak's own 1 rounded away, which may be all of its result.
    lost = across_lanes(simd, add, others) - (total - 1)
    return log(total) + select(total < 1.5, lost / total, 0)


@kernel
def _finish_row(
    simd: Simd, rows: Rows, source: Pointer, destination: Pointer, peak: Vector, factor: Vector
) -> None:
    for part in unrolled(2):
        begin, end, count = whole_then_rest(simd, rows.length, part)
        for start in range(begin, end, simd.lanes):
            if rows.keeps_powers:
                result = cast(load_part(simd, destination + start, count), peak) * factor
            else:
                shifted = cast(load_part(simd, source + start, count), peak) - peak
                result = shifted - factor if rows.is_log else exp_of_negative(shifted) * factor
            store_part(destination + start, result, count)
        keep_loops_apart()


@kernel
def softmax_rows(
    simd: Simd, largest: Fold, x: Pointer, y: Pointer, rows: Rows, first: int, last: int
) -> None:
    """Each pass waits for the end of the one before, so several rows take each pass in turn."""
    peaks, factors = registers(largest.identity), registers(largest.identity)
    for top in range(first, last, rows.together):
        count = min(rows.together, last - top) if rows.together > 1 else 1
        for row in range(count):
            source = x + (top + row) * rows.length
            peaks[row] = first_lane(fold_line(simd, largest, source, rows.length))
        for row in range(count):
            start, peak = (top + row) * rows.length, splat(simd, peaks[row], largest.identity)
            factors[row] = first_lane(_factor(simd, rows, x + start, y + start, peak))
        for row in range(count):
            start, peak = (top + row) * rows.length, splat(simd, peaks[row], largest.identity)
            _finish_row(simd, rows, x + start, y + start, peak, splat(simd, factors[row], peak))


@register(Softmax)
def softmax(layer: Layer[Softmax]) -> Launch:
    x, y, is_log = layer.input, layer.output, layer.op.log
    rows = math.prod(x.shape[:-1])
    keeps_powers = y.dtype == np.float32 and not is_log  # 16 bits would round them twice
    together = 1 if layer.target.is_device else ROWS_TOGETHER
    arguments = (
        layer.simd if layer.target.is_device else several_vectors(layer, x.shape[-1]),
        LARGEST,
        layer.address(x),
        layer.address(y),
        Rows(Extent(x.shape[-1]), together, is_log, keeps_powers),
    )
    in_place = (x,) if x.dtype == y.dtype and not is_ragged(x.shape[-1], layer.simd) else ()
    return Launch(softmax_rows, arguments, rows, {x: Band(rows), y: Band(rows)}, in_place=in_place)


@kernel
def softmax_groups(
    simd: Simd, largest: Fold, x: Pointer, y: Pointer, length: int, first: int, last: int
) -> None:
    for start in range(first * length, last * length, simd.lanes):
        values = load_part(simd, x + start, last * length - start)
        powers = exp_of_negative(values - across_groups(largest.combine, values, length))
        store_part(y + start, powers / across_groups(add, powers, length), last * length - start)


def _rows_share_a_vector(node: Node[Softmax], target: Target) -> bool:
    return (
        not node.op.log
        and node.input.dtype.itemsize <= 4
        and target.lanes % node.input.shape[-1] == 0
    )


@register(Softmax, Place("host"), _rows_share_a_vector)
def softmax_short(layer: Layer[Softmax]) -> Launch:
    x, y, rows = layer.input, layer.output, math.prod(layer.input.shape[:-1])
    arguments = (
        layer.simd,
        fold_of("max", x.dtype),
        layer.address(x),
        layer.address(y),
        x.shape[-1],
    )
    return Launch(softmax_groups, arguments, rows, {x: Band(rows), y: Band(rows)})
