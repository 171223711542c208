"""Attention, a band of queries at a time, so that the scores stay in the cache."""

import math
from typing import NamedTuple

import numpy as np

from runner.frontend.graph.ops.transformers import Attention
from runner.frontend.graph.tensor import Tensor
from runner.kernels.arguments import Address, Extent, FloatExtent, Lanes
from runner.kernels.conv.epilogue import Epilogue, unchanged_into
from runner.kernels.conv.host.product import Bands, next_band
from runner.kernels.elementwise.transcendental import polynomial
from runner.kernels.layer import Band, Launch, Layer
from runner.kernels.lines import whole_then_rest
from runner.kernels.matmul import Matrices, multiply_band, plan_matrices
from runner.kernels.reduce import Fold, across_lanes, add, fold_line
from runner.kernels.registry import Place, register
from runner.kernels.simd.lanewise import (
    cast,
    first_lane,
    lane_numbers,
    maximum,
    round_to_int,
    scale_by_power,
    select,
    splat,
)
from runner.kernels.simd.loops import keep_loops_apart, unrolled
from runner.kernels.simd.memory import load_part, load_repeated, store_part
from runner.kernels.simd.types import Pointer, Simd, Vector, kernel
from runner.kernels.softmax import LARGEST

QUERIES_TOGETHER = 64
LOG2_E = math.log2(math.e)
# A minimax fit of 2^x from -1/2 to 1/2, with a relative error under 1e-7.
_EXP2 = (1.326472721e-03, 9.671512812e-03, 5.550733745e-02, 2.402224208e-01, 6.931469776e-01, 1.0)


class Keys(NamedTuple):
    number: int
    # _EXP2, scaled down to keep a row's powers under 1 in all, so that no sum overflows.
    coefficients: tuple[np.float32, ...]
    largest: Fold


class Mask(NamedTuple):
    scale: np.float32
    is_added: int
    data: Pointer
    pitch: int  # 0 if one row serves all queries
    step: int  # from one mask to the next
    heads: int  # that share a mask


@kernel
def _scale_and_mask(
    simd: Simd, mask: Mask, sums: Vector, query: int, key: int, count: int
) -> Vector:
    if not mask.is_added:
        return sums * mask.scale
    added = cast(load_part(simd, mask.data + (query * mask.pitch + key), count), sums)
    return sums * mask.scale + added


@kernel
def _from_query(epilogue: Epilogue, head: int, query: int) -> Epilogue:
    scale, mask, low, high, output, pitch = epilogue
    start = mask.data + (head // mask.heads * mask.step + query * mask.pitch)
    moved = Mask(mask.scale, mask.is_added, start, mask.pitch, mask.step, mask.heads)
    return Epilogue(scale, moved, low, high, output, pitch)


@kernel
def _further(epilogue: Epilogue, elements: int) -> Epilogue:
    scale, constants, low, high, output, pitch = epilogue
    return Epilogue(scale, constants, low, high, output + elements, pitch)


@kernel
def _powers(simd: Simd, keys: Keys, logits: Pointer, peak: Vector, count: int) -> Vector:
    """exp(logits - peak), scaled down. A logit has already been rounded as much as this rounds."""
    exponent = maximum((load_part(simd, logits, count) - peak) * LOG2_E, -160.0)
    whole = round_to_int(exponent)
    powers = scale_by_power(polynomial(exponent - cast(whole, peak), keys.coefficients), whole)
    return select(lane_numbers(simd) < count, powers, 0)


@kernel
def _to_powers(simd: Simd, keys: Keys, scores: Pointer, factors: Pointer, rows: int) -> None:
    """The softmax of each row but for its factor, which is left for the far fewer outputs."""
    for row in range(rows):
        line = scores + row * keys.number
        factors[row] = first_lane(fold_line(simd, keys.largest, line, keys.number))
    for row in range(rows):
        line, peak = scores + row * keys.number, load_repeated(simd, factors + row)
        total = splat(simd, 0, peak)
        for part in unrolled(2):
            begin, end, count = whole_then_rest(simd, keys.number, part)
            for start in range(begin, end, simd.lanes):
                powers = _powers(simd, keys, line + start, peak, count)
                store_part(line + start, powers, count)
                total += powers
            keep_loops_apart()
        factors[row] = first_lane(1 / across_lanes(simd, add, total))


@kernel
def _normalize(
    simd: Simd, factors: Pointer, sums: Vector, query: int, channel: int, count: int
) -> Vector:
    return sums * load_repeated(simd, factors + query)


@kernel
def attend(
    simd: Simd,
    scoring: Matrices,
    into_scores: Epilogue,
    wide: Simd,
    keys: Keys,
    mixing: Matrices,
    into_output: Epilogue,
    output_step: int,
    bands: Bands,
    first: int,
    last: int,
) -> None:
    q, scores, factors = scoring.a, into_scores.output, into_output.constants
    row = first * bands.unit
    while row < last * bands.unit:
        head, top, count = next_band(bands, row, last)
        source = q.data + (head * q.step + top * q.pitch)
        epilogue = _from_query(into_scores, head, top)
        multiply_band(simd, scoring, source, head, top == 0, epilogue, 0, count)
        _to_powers(wide, keys, scores, factors, count)
        start = head * output_step + top * into_output.pitch
        multiply_band(simd, mixing, scores, head, top == 0, _further(into_output, start), 0, count)
        row += count


def _mask(layer: Layer[Attention], unused: Address) -> Mask:
    scale, heads = np.float32(layer.op.scale), layer.output.shape[0]
    if len(layer.inputs) == 3:
        return Mask(scale, False, unused, 0, 0, 1)
    (masks, rows, _), (step, pitch, _) = layer.inputs[3].shape, layer.strides(layer.inputs[3])
    sizes = (pitch if rows > 1 else 0, step, heads // masks)
    return Mask(scale, True, layer.address(layer.inputs[3]), *map(Extent, sizes))


@register(Attention, Place("host", layout="runs"))
def attention(layer: Layer[Attention]) -> Launch:
    (q, k, v), y = layer.inputs[:3], layer.output
    (heads, queries, _), keys = q.shape, k.shape[2]
    most = min(queries, QUERIES_TOGETHER)
    scores = layer.scratch("float32", most * keys)
    has_bands = queries > most and not layer.resizable
    scoring = plan_matrices(layer, q, layer.address(q), k, most, has_bands)
    shares = Tensor((1, most, keys), np.dtype(np.float32))
    mixing = plan_matrices(layer, shares, scores, v, most, has_bands)
    tiled = math.lcm(scoring.product.tile.pixels, mixing.product.tile.pixels)
    into_scores = unchanged_into(scores, Extent(keys))
    into_output = unchanged_into(layer.address(y), Extent(layer.strides(y)[1]))
    arguments = (
        layer.simd,
        scoring,
        into_scores._replace(scale=_scale_and_mask, constants=_mask(layer, scores)),
        Lanes(2 * layer.target.lanes),  # two vectors hide one another's latency
        Keys(Extent(keys), tuple(FloatExtent(x / 2 ** keys.bit_length()) for x in _EXP2), LARGEST),
        mixing,
        into_output._replace(scale=_normalize, constants=layer.scratch("float32", most)),
        Extent(layer.strides(y)[0]),
        Bands(Extent(queries), scoring.band, tiled, Extent(queries)),
    )
    by_head = {q, k, v, y}.difference(layer.inputs[3:])
    return Launch(attend, arguments, heads, dict.fromkeys(by_head, Band(heads)))
