"""Choosing among the boxes of a detector."""

from dataclasses import dataclass

import numpy as np

from runner.frontend.errors import require
from runner.frontend.graph.op import Op
from runner.frontend.graph.tensor import Tensor


@dataclass(frozen=True)
class SuppressOverlaps(Op):
    """Greedy non-maximum suppression of boxes [N, 4] (top, left, bottom, right), by scores [C, N].

    Gives `count` flat indices into the scores, best first and earliest on ties, then -1 for each
    place left over. A box suppresses only those of its own class.
    """

    count: int
    count_per_class: int
    least_score: float
    most_overlap: float  # intersection over union

    def infer(self, boxes: Tensor, scores: Tensor) -> Tensor:
        fits = scores.rank == 2 and scores.size and boxes.shape == (scores.shape[1], 4)
        require(fits, f"boxes {boxes.shape} do not fit scores {scores.shape}")
        require(boxes.is_float and scores.is_float, "boxes and scores must be floats")
        require(min(self.count, self.count_per_class) >= 1, "no box is asked for")
        return Tensor((self.count,), np.dtype(np.int32))
