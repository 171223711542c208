"""Ops that combine the elements along axes."""

import math
from functools import partial
from typing import Literal

import numpy as np

from runner.frontend.compose import indexing, reductions
from runner.frontend.graph.builder import Builder
from runner.frontend.graph.op import normalize_axis
from runner.frontend.graph.ops.axes import ReduceKind
from runner.frontend.graph.tensor import Tensor
from runner.frontend.graph.terms import apply, term
from runner.frontend.readers.paddle.ops.unary import cast
from runner.frontend.readers.paddle.registry import Ints, op

INT64 = np.dtype(np.int64)


def _reduce(
    kind: ReduceKind,
    build: Builder,
    x: Tensor,
    axis: Ints = (),
    keepdim: bool = False,
    reduce_all: bool = False,
    dtype: np.dtype | None = None,
) -> Tensor:
    counts = kind == "sum" and x.dtype in (np.bool_, np.int32)
    x = cast(build, x, dtype or (INT64 if counts else x.dtype))
    axes = axis if axis and x.rank and not reduce_all else range(x.rank)
    return reductions.reduce(build, kind, x, axes, keepdim)


op("reduce_sum", json="sum")(partial(_reduce, "sum"))
op("reduce_mean mean", json="mean")(partial(_reduce, "mean"))
op("reduce_prod", json="prod")(partial(_reduce, "product"))
op("reduce_max reduce_any", json="max any")(partial(_reduce, "max"))
op("reduce_min reduce_all", json="min all")(partial(_reduce, "min"))


def _arg_reduce(
    kind: Literal["max", "min"],
    build: Builder,
    x: Tensor,
    axis: int = -1,
    keepdim: bool = False,
    flatten: bool = False,
    dtype: np.dtype | None = None,
) -> Tensor:
    searched = build.reshape(x, (-1,)) if flatten or not x.rank else x
    found = reductions.arg_reduce(
        build, kind, searched, 0 if flatten else axis, keepdim, dtype or INT64
    )
    return build.reshape(found, (1,) * x.rank) if flatten and keepdim else found


op("arg_max", json="argmax")(partial(_arg_reduce, "max"))
op("arg_min", json="argmin")(partial(_arg_reduce, "min"))


@op("top_k top_k_v2", json="topk", outputs="Out Indices")
def top_k(
    build: Builder, x: Tensor, k: int = 1, axis: int = -1, largest: bool = True
) -> tuple[Tensor, Tensor]:
    values, indices = indexing.top_k(build, x, k, axis, largest)
    return values, cast(build, indices, INT64)


@op("argsort", outputs="Out Indices")
def sort(
    build: Builder, x: Tensor, axis: int = -1, descending: bool = False
) -> tuple[Tensor, Tensor]:
    return top_k(build, x, x.shape[normalize_axis(axis, x.rank)], axis, descending)


@op("cumsum")
def cumulative_sum(
    build: Builder,
    x: Tensor,
    axis: int = -1,
    flatten: bool = False,
    exclusive: bool = False,
    reverse: bool = False,
) -> Tensor:
    x = build.reshape(x, (-1,)) if flatten else x
    return indexing.cumulative_sum(build, x, axis, exclusive, reverse)


@op("softmax")
def softmax(build: Builder, x: Tensor, axis: int = -1) -> Tensor:
    return reductions.softmax(build, x, axis)


@op("log_softmax")
def log_softmax(build: Builder, x: Tensor, axis: int = -1) -> Tensor:
    return reductions.softmax(build, x, axis, log=True)


@op("p_norm")
def p_norm(
    build: Builder,
    x: Tensor,
    porder: float = 2,
    axis: int = -1,
    keepdim: bool = False,
    asvector: bool = False,
) -> Tensor:
    size = abs(term(x))
    reduce = partial(_reduce, axis=(axis,), keepdim=keepdim, reduce_all=asvector)
    if math.isinf(porder):
        return reduce("max" if porder > 0 else "min", build, build.elementwise(size))
    if porder in (0, 1):
        return reduce("sum", build, build.elementwise(size if porder else size > 0, x.dtype))
    if porder == 2:
        return build.elementwise(
            apply("sqrt", reduce("sum", build, build.elementwise(size * size)))
        )
    total = reduce("sum", build, build.elementwise(apply("power", size, porder)))
    return build.elementwise(apply("power", total, 1 / porder))
