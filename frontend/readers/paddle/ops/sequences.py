"""Ops on sequences: tensors whose rows from lod[i] to lod[i + 1] are sequence i."""

import math
from itertools import pairwise

import numpy as np

from runner.frontend import limits
from runner.frontend.compose import linear, reductions, shapes
from runner.frontend.errors import require
from runner.frontend.graph.builder import Builder
from runner.frontend.graph.ops.crf import CrfDecode
from runner.frontend.graph.tensor import Tensor, constant
from runner.frontend.graph.terms import minimum, term
from runner.frontend.readers.paddle.ops.creation import full
from runner.frontend.readers.paddle.ops.unary import cast, scale
from runner.frontend.readers.paddle.registry import Ints, op


def _sequences(build: Builder, x: Tensor, lod: Ints) -> list[Tensor]:
    return shapes.split(build, x, 0, np.diff(lod).tolist())


@op("sequence_pool", json="")
def sequence_pool(
    build: Builder, x: Tensor, lod: Ints, pooltype: str = "AVERAGE", value: float = 0
) -> Tensor:
    def pooled(rows: Tensor) -> Tensor:
        if not rows.size:
            return full(build, value, rows.shape[1:], x.dtype)
        if pooltype in ("FIRST", "LAST"):
            return shapes.index(build, rows, [0 if pooltype == "FIRST" else -1])
        if pooltype == "MAX":
            return reductions.reduce(build, "max", rows, [0], False)
        divisors = {"SUM": 1, "AVERAGE": rows.shape[0], "SQRT": math.sqrt(rows.shape[0])}
        require(pooltype in divisors, f"the pooling type {pooltype!r} is unknown")
        total = reductions.reduce(build, "sum", rows, [0], False)
        return scale(build, total, 1 / divisors[pooltype])

    return shapes.stack(build, [pooled(rows) for rows in _sequences(build, x, lod)], 0)


@op("sequence_softmax", json="")
def sequence_softmax(build: Builder, x: Tensor, lod: Ints) -> Tensor:
    parts = [reductions.softmax(build, rows, 0) for rows in _sequences(build, x, lod)]
    return shapes.concat(build, parts, 0)


@op("sequence_reverse", json="")
def sequence_reverse(build: Builder, x: Tensor, lod: Ints) -> Tensor:
    rows = np.concatenate([np.arange(start, stop)[::-1] for start, stop in pairwise(lod)])
    return shapes.gather(build, x, constant(rows, np.int32), 0)


@op("sequence_conv", json="")
def sequence_conv(
    build: Builder,
    x: Tensor,
    weights: Tensor,
    lod: Ints,
    context_length: int,
    context_start: int = 0,
) -> Tensor:
    """Each row's neighbours, side by side, times the weights. Outside its sequence they are 0."""
    count = lod[-1]
    require(0 < count * context_length <= limits.MAX_TABLE_ENTRIES, "the context is too long")
    starts, stops = (np.repeat(bounds, np.diff(lod))[:, None] for bounds in (lod[:-1], lod[1:]))
    rows = np.arange(count)[:, None] + np.arange(context_length) + context_start
    rows[(rows < starts) | (rows >= stops)] = count
    with_zeros = shapes.pad(build, x, [(0, 1), (0, 0)])
    contexts = shapes.gather(build, with_zeros, constant(rows, np.int32), 0)
    return linear.matmul(build, build.reshape(contexts, (count, -1)), weights)


@op("crf_decoding", json="")
def crf_decoding(
    build: Builder, x: Tensor, transition: Tensor, length: Tensor | None = None, lod: Ints = ()
) -> Tensor:
    """x is [rows, tags] with offsets, or [batch, time, tags] with lengths."""
    if length is None:
        require(lod, "its input is not a sequence")
        bounds = constant(list(pairwise(lod)), np.int64)
        return build.reshape(build.add(CrfDecode(), x, transition, bounds), (-1, 1))
    require(x.rank == 3, f"scores with lengths cannot have the shape {x.shape}")
    batch, time, tags = x.shape
    starts = constant(np.arange(batch) * time, np.int64)
    stops = term(cast(build, build.reshape(length, (batch,)), starts.dtype))
    bounds = shapes.stack(build, [starts, build.elementwise(minimum(stops, time) + starts)], 1)
    path = build.add(CrfDecode(), build.reshape(x, (-1, tags)), transition, bounds)
    return build.reshape(path, (batch, time))
