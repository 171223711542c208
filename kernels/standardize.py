"""Layer norm and RMS norm."""

import math
from typing import NamedTuple

import numpy as np

from runner.frontend.graph.ops.transformers import Standardize
from runner.kernels.arguments import Extent, Lanes
from runner.kernels.conv.epilogue import Epilogue, activated, finish, unchanged_into
from runner.kernels.layer import Band, Launch, Layer
from runner.kernels.lines import whole_then_rest
from runner.kernels.reduce import Fold, across_lanes, add, fold_line, fold_of
from runner.kernels.registry import Place, register
from runner.kernels.simd.lanewise import (
    first_lane,
    lane_numbers,
    multiply_add,
    select,
    splat,
    square_root,
)
from runner.kernels.simd.loops import keep_loops_apart, unrolled
from runner.kernels.simd.memory import load_part, registers
from runner.kernels.simd.types import Pointer, Simd, Vector, kernel
from runner.kernels.softmax import ROWS_TOGETHER


class Norm(NamedTuple):
    length: int
    centres: int
    epsilon: np.float32
    total: Fold


@kernel
def _inverse_deviation(simd: Simd, norm: Norm, line: Pointer, mean: Vector) -> Vector:
    squares = splat(simd, 0, mean)
    for part in unrolled(2):
        begin, end, count = whole_then_rest(simd, norm.length, part)
        for start in range(begin, end, simd.lanes):
            values = load_part(simd, line + start, count) - mean
            values = select(lane_numbers(simd) < count, values, 0)
            squares = multiply_add(values, values, squares)
        keep_loops_apart()
    return 1 / square_root(across_lanes(simd, add, squares) / norm.length + norm.epsilon)


@kernel
def standardize_rows(
    simd: Simd, wide: Simd, norm: Norm, x: Pointer, epilogue: Epilogue, first: int, last: int
) -> None:
    """Each pass waits for the end of the one before, so several rows take each pass in turn."""
    means, factors = registers(norm.epsilon), registers(norm.epsilon)
    for top in range(first, last, ROWS_TOGETHER):
        rows, lines = min(ROWS_TOGETHER, last - top), x + top * norm.length
        for row in range(rows):
            means[row] = norm.total.identity
            if norm.centres:
                total = fold_line(wide, norm.total, lines + row * norm.length, norm.length)
                means[row] = first_lane(total / norm.length)
        for row in range(rows):
            mean = splat(wide, means[row], norm.epsilon)
            factors[row] = first_lane(
                _inverse_deviation(wide, norm, lines + row * norm.length, mean)
            )
        for row in range(rows):
            for part in unrolled(2):
                begin, end, count = whole_then_rest(simd, norm.length, part)
                for start in range(begin, end, simd.lanes):
                    values = load_part(simd, lines + (row * norm.length + start), count)
                    result = (values - means[row]) * factors[row]
                    finish(simd, epilogue, result, top + row, start, count)
                keep_loops_apart()


@register(Standardize, Place("host"))
def standardize(layer: Layer[Standardize]) -> Launch:
    op, x, y = layer.op, layer.input, layer.output
    rows, length = math.prod(x.shape[:-1]), Extent(x.shape[-1])
    arguments = (
        layer.simd,
        Lanes(2 * layer.target.lanes),  # two vectors hide one another's latency
        Norm(length, op.centres, np.float32(op.epsilon), fold_of("sum", x.dtype)),
        layer.address(x),
        activated(layer, unchanged_into(layer.address(y), length), op.activation),
    )
    in_place = (x,) if x.dtype == y.dtype else ()
    return Launch(
        standardize_rows, arguments, rows, {x: Band(rows), y: Band(rows)}, in_place=in_place
    )
