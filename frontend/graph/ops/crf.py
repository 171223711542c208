"""Decoding of a linear-chain conditional random field."""

from dataclasses import dataclass

import numpy as np

from runner.frontend.errors import require
from runner.frontend.graph.op import Op
from runner.frontend.graph.tensor import Tensor


@dataclass(frozen=True)
class CrfDecode(Op):
    """The best tag of each row of scores [rows, tags], by Viterbi's algorithm.

    Transitions [tags + 2, tags] are the scores of a first tag, of a last tag, then from each tag.
    Bounds [sequences, 2] (int64) are each sequence's first row and end. Other rows get tag 0.
    """

    def infer(self, scores: Tensor, transitions: Tensor, bounds: Tensor) -> Tensor:
        fits = scores.rank == 2 and transitions.shape == (scores.shape[1] + 2, scores.shape[1])
        fits = fits and scores.is_float and transitions.is_float and transitions.size > 0
        require(fits, f"transitions {transitions.shape} do not fit the scores {scores.shape}")
        require(bounds.shape[1:] == (2,) and bounds.dtype == np.int64, "bad sequence bounds")
        return Tensor(scores.shape[:1], np.dtype(np.int64))
