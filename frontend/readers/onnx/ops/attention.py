"""Scaled dot-product attention, with its masks and its cache of keys and values."""

import math
from dataclasses import dataclass
from functools import reduce

import numpy as np

from runner.frontend.compose import activations, counting, linear, reductions, shapes
from runner.frontend.errors import require
from runner.frontend.graph.builder import Builder
from runner.frontend.graph.recording import recordable
from runner.frontend.graph.tensor import Array, Tensor
from runner.frontend.graph.terms import Operand, Term, select, term
from runner.frontend.readers.onnx.registry import Group, op


@dataclass(frozen=True)
class Reach(Group):
    """Which keys a query may see, by their distance from it. A size of -1 is no bound."""

    is_causal: int = 0
    left_window_size: int = -1
    right_window_size: int = -1

    def conditions(self, queries: Term, keys: Term) -> list[Term]:
        left, right = self.left_window_size, 0 if self.is_causal else self.right_window_size
        require(min(left, self.right_window_size) >= -1, "a window's size is negative")
        after = [keys <= queries + right] if right >= 0 else []
        return [*after, keys >= queries - left] if left >= 0 else after


def _split_heads(build: Builder, x: Tensor, heads: int) -> Tensor:
    """[batch, time, heads * size] as [batch, heads, time, size]."""
    require(heads > 0, "an input of rank 3 needs its number of heads")
    apart = build.reshape(x, (*x.shape[:2], heads, x.shape[2] // heads))
    return shapes.transpose(build, apart, (0, 2, 1, 3))


def _grouped_product(build: Builder, a: Tensor, b: Tensor) -> Tensor:
    """Neighbouring heads of a share one head of b, so they are more rows of one product."""
    batch, heads, rows, depth = a.shape
    fits = b.shape[0] == batch and b.shape[1] and heads % b.shape[1] == 0
    require(fits, f"the heads of {a.shape} do not fit those of {b.shape}")
    grouped = build.reshape(a, (batch, b.shape[1], heads // b.shape[1] * rows, depth))
    return build.reshape(linear.matmul(build, grouped, b), (batch, heads, rows, b.shape[3]))


def _bias(
    build: Builder,
    scores: Tensor,
    reach: Reach,
    mask: Tensor | None,
    past: int,
    lengths: Tensor | None,
) -> Tensor | None:
    """What is added to the scores: minus infinity for a key that a query may not see."""
    batch, _, query_count, key_count = scores.shape
    keys, queries = term(counting.positions(key_count)), counting.positions(query_count)[:, None]
    if lengths:  # then the queries are those of the last keys that are in use
        used = term(build.reshape(lengths, (batch, 1, 1, 1)))
        conditions = [keys < used, *reach.conditions(used - query_count + queries, keys)]
    else:
        conditions = reach.conditions(term(queries + past), keys)
    added: Operand = np.zeros((), scores.dtype)
    if mask:
        require(mask.rank and mask.shape[-1] <= key_count, f"the mask {mask.shape} does not fit")
        amounts = [*[(0, 0)] * (mask.rank - 1), (0, key_count - mask.shape[-1])]
        mask = shapes.pad(build, mask, amounts, fill=-math.inf if mask.is_float else 0)
        if mask.dtype == bool:
            conditions.append(term(mask))
        else:
            added = term(mask).cast(scores.dtype)
    if conditions:
        return build.elementwise(select(reduce(Term.__and__, conditions), added, -math.inf))
    return build.elementwise(term(added)) if mask else None


@recordable
def _each_sees_a_key(bias: Array) -> bool:
    return bool(np.all(np.any(bias != -math.inf, -1)))


def _weights(build: Builder, scores: Tensor, bias: Tensor | None) -> Tensor:
    """A query that may see no key gets zeros, where a softmax gives NaN."""
    weights = reductions.softmax(build, scores)
    if bias is None or (bias.is_constant and _each_sees_a_key(bias.values)):
        return weights
    is_blind = term(reductions.reduce(build, "max", bias, [-1])) <= -math.inf
    return build.elementwise(select(is_blind, 0, weights))


@op("Attention", since=23)
def attention(
    build: Builder,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    past_keys: Tensor | None = None,
    past_values: Tensor | None = None,
    lengths: Tensor | None = None,
    *,
    reach: Reach,
    kv_num_heads: int = 0,
    q_num_heads: int = 0,
    qk_matmul_output_mode: int = 0,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int = 0,
) -> tuple[Tensor, ...]:
    """The result, all keys, all values, and the scores at the stage that the mode names."""
    rank = q.rank
    require(rank == k.rank == v.rank in (3, 4), f"cannot attend {q.shape} to {k.shape}, {v.shape}")
    require(q.is_float and 0 <= qk_matmul_output_mode <= 3, "its type or output mode is unknown")
    require(bool(past_keys) == bool(past_values), "past keys and values must come together")
    require(not (past_keys and lengths), "it cannot take both past keys and the count in use")
    if rank == 3:
        q = _split_heads(build, q, q_num_heads)
        k, v = (_split_heads(build, x, kv_num_heads) for x in (k, v))
    new_keys = k.shape[2]
    if past_keys and past_values:
        k, v = (shapes.concat(build, parts, 2) for parts in ((past_keys, k), (past_values, v)))
    scale = max(q.shape[3], 1) ** -0.5 if scale is None else scale
    scaled = build.elementwise(term(q) * scale)
    scores = capped = _grouped_product(build, scaled, shapes.move_axis(build, k, 2, 3))
    if softcap > 0:
        capped = build.elementwise(activations.tanh(term(scores) / softcap) * softcap)
    bias = _bias(build, scores, reach, mask, k.shape[2] - new_keys, lengths)
    biased = build.elementwise(term(capped) + bias) if bias else capped
    require(biased.shape == scores.shape, f"the mask does not fit the scores {scores.shape}")
    weights = _weights(build, biased, bias)
    y = _grouped_product(build, weights, v)
    if rank == 3:
        batch, heads, time, size = y.shape
        y = build.reshape(shapes.transpose(build, y, (0, 2, 1, 3)), (batch, time, heads * size))
    return y, k, v, (scores, capped, biased, weights)[qk_matmul_output_mode]
