"""Viterbi decoding. Among equal scores the lowest tag wins."""

import numpy as np

from runner.frontend.graph.ops.crf import CrfDecode
from runner.kernels.arguments import Lanes, Varying
from runner.kernels.layer import Launch, Layer
from runner.kernels.registry import register
from runner.kernels.simd.lanewise import first_lane
from runner.kernels.simd.memory import load
from runner.kernels.simd.types import Pointer, Simd, kernel


@kernel
def _best_step(
    one: Simd, totals: Pointer, transitions: Pointer, stride: int, tags: int
) -> tuple[int, np.float32]:
    """The tag whose total plus transition is largest, and that sum."""
    choice, best = 0, totals[0] + first_lane(load(one, transitions))
    for tag in range(1, tags):
        score = totals[tag] + first_lane(load(one, transitions + tag * stride))
        if score > best:
            choice, best = tag, score
    return choice, best


@kernel
def decode_sequences(
    one: Simd,
    operands: tuple[Pointer, Pointer, Pointer, Pointer],
    scratch: tuple[Pointer, Pointer],
    extents: tuple[int, int, int],
    first: int,
    last: int,
) -> int:
    """`totals` has the best score of a path to each tag, for two rows that take turns, and
    `origins` has the tag that each such path came from."""
    scores, transitions, bounds, path = operands
    totals, origins = scratch
    rows, tags, sequences = extents
    for row in range(rows):
        path[row] = 0
    for sequence in range(sequences):
        start, stop = bounds[2 * sequence], bounds[2 * sequence + 1]
        if not 0 <= start <= stop <= rows:
            return 1
        for row in range(start, stop):
            before, now = totals + (~row & 1) * tags, totals + (row & 1) * tags
            for tag in range(tags):
                origin, total = 0, first_lane(load(one, transitions + tag))
                if row > start:
                    origin, total = _best_step(
                        one, before, transitions + (2 * tags + tag), tags, tags
                    )
                now[tag] = total + first_lane(load(one, scores + (row * tags + tag)))
                origins[row * tags + tag] = origin
        if start < stop:
            tag, _ = _best_step(one, totals + (~stop & 1) * tags, transitions + tags, 1, tags)
            for row in range(stop - 1, start - 1, -1):
                path[row] = tag
                tag = origins[row * tags + tag]
    return 0


@register(CrfDecode)
def crf_decode(layer: Layer[CrfDecode]) -> Launch:
    scores, _, bounds = layer.inputs
    rows, tags = scores.shape
    operands = tuple(map(layer.address, (*layer.inputs, layer.output)))
    scratch = layer.scratch("float32", 2 * tags), layer.scratch("int32", rows * tags)
    extents = Varying(rows), tags, Varying(bounds.shape[0])
    arguments = (Lanes(1), operands, scratch, extents)
    return Launch(decode_sequences, arguments, fault="a sequence's length is negative")
