"""Two matrix products around a softmax become one op, whose scores never exist whole."""

import math
from typing import NamedTuple

import numpy as np

from runner.frontend.graph.ops.axes import MatMul, Softmax
from runner.frontend.graph.ops.elementwise import Elementwise
from runner.frontend.graph.ops.transformers import Attention
from runner.frontend.graph.tensor import Shape, Tensor
from runner.frontend.graph.terms import Term, unflatten
from runner.frontend.rewrites.axes import with_rank
from runner.frontend.rewrites.expressions import operand_orders, scalar
from runner.frontend.rewrites.rule import Site, rewrite


class _Logits(NamedTuple):
    """scores * scale + mask"""

    scores: Tensor
    scale: float = 1.0
    mask: Tensor | None = None


def _scaled(x: Term) -> _Logits | None:
    if x.tensor:
        return _Logits(x.tensor)
    for scores, other in operand_orders(x) if x.function in ("multiply", "divide") else ():
        factor = scalar(other.tensor)
        if scores.tensor and factor and 2**-100 < abs(factor) < 2**100:
            return _Logits(scores.tensor, factor if x.function == "multiply" else 1 / factor)
    return None


def _readings(site: Site[MatMul], x: Tensor) -> list[_Logits]:
    """The ways in which a softmax's input may be made of scores."""
    node = site.sole_producer(x, Elementwise)
    if node is None:
        return [_Logits(x)]
    result = unflatten(node.op, node.inputs)
    if result.function != "add":
        return list(filter(None, [_scaled(result)]))
    pairs = ((_scaled(scores), mask.tensor) for scores, mask in operand_orders(result))
    return [each._replace(mask=mask) for each, mask in pairs if each and mask]


def _stacked(mask: Shape, scores: Shape) -> Shape | None:
    """The mask's shape as Attention takes it: it may be broadcast along the last batch axes."""
    *batch, rows, keys = with_rank(mask, len(scores))
    while batch and batch[-1] == 1:
        batch.pop()
    fits = tuple(batch) == scores[: len(batch)] and keys == scores[-1]
    return (math.prod(batch), rows, keys) if fits else None


@rewrite(MatMul)
def fuse_attention(mixing: Site[MatMul]) -> Tensor | None:
    shares, v = mixing.inputs
    softmax = mixing.sole_producer(mixing.behind_reshape(shares), Softmax)
    if softmax is None or softmax.op.log or shares is v or mixing.is_shared(shares):
        return None
    logits = mixing.behind_reshape(softmax.input)  # older ONNX takes the softmax of a matrix
    if logits.shape[-1:] != softmax.input.shape[-1:]:
        logits = softmax.input
    shape = logits.shape
    for scores, scale, mask in _readings(mixing, logits):
        scoring = mixing.sole_producer(mixing.behind_reshape(scores), MatMul)
        if scoring is None or mixing.is_shared(scores) or scores.shape != shape or mask is scores:
            continue
        operands = (*scoring.inputs, v)
        is_one_batch = all(x.size and x.shape[0] == shares.shape[0] for x in operands)
        keeps_rows = scoring.output.shape == shares.shape and shape[-2:] == shares.shape[1:]
        is_single = all(x.dtype == np.float32 for x in (*operands, scores, shares, mixing.output))
        if not (is_one_batch and keeps_rows and is_single):
            continue
        if mask is None:
            return mixing.add(Attention(scale), *operands)
        if stacked := _stacked(mask.shape, shape):
            return mixing.add(Attention(scale), *operands, mixing.build.reshape(mask, stacked))
    return None
