"""The layers of transformers. Only rewrites for the host make these ops."""

from collections.abc import Sequence
from dataclasses import dataclass

from runner.frontend.errors import require
from runner.frontend.graph.op import Op
from runner.frontend.graph.ops.elementwise import Activation
from runner.frontend.graph.tensor import Tensor


@dataclass(frozen=True)
class Standardize(Op):
    """x / sqrt(mean(x^2) + epsilon) over the last axis, as in RMS norm. If it `centres`, x first
    loses its mean, as in layer norm."""

    epsilon: float
    centres: bool
    activation: Activation | None = None

    def infer(self, x: Tensor) -> Tensor:
        require(x.rank and x.is_float and x.size, "cannot standardize {} {}", x.dtype, x.shape)
        return Tensor(x.shape, x.dtype)


@dataclass(frozen=True)
class Attention(Op):
    """softmax(q k * scale + mask) v, of floats q [H, M, K], k [H, K, N] and v [H, N, D].

    The mask is optional. It is [G, M, N] or [G, 1, N], and each serves H / G neighbouring heads.
    """

    scale: float = 1.0

    def infer(self, q: Tensor, k: Tensor, v: Tensor, *masks: Tensor) -> Tensor:
        operands = (q, k, v, *masks)
        require(all(x.rank == 3 and x.is_float and x.size for x in operands), "cannot attend")
        (heads, queries, depth), keys = q.shape, k.shape[2]
        fits = k.shape[:2] == (heads, depth) and v.shape[:2] == (heads, keys)
        for groups, rows, columns in (mask.shape for mask in masks):
            fits = fits and heads % groups == 0 and rows in (1, queries) and columns == keys
        require(fits, "the shapes {} do not fit attention", [x.shape for x in operands])
        return Tensor((heads, queries, v.shape[2]), q.dtype)

    def macs(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int:
        return (inputs[0].size + outputs[0].size) * inputs[1].shape[2]
