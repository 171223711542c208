"""Softmax in fixed point."""

from dataclasses import dataclass

import numpy as np

from runner.frontend.errors import require
from runner.frontend.graph.op import Op
from runner.frontend.graph.tensor import Tensor


@dataclass(frozen=True)
class QuantizedSoftmax(Op):
    """Softmax over the last axis of 8-bit x, as TFLite Micro computes it.

    `exps[d]` is the Q31 exponential of an element that lies d steps below the largest. The output
    is of any 8- or 16-bit type, whose whole range stands for 0 to 1.
    """

    def infer(self, x: Tensor, exps: Tensor) -> Tensor:
        is_8_bit = x.dtype in (np.int8, np.uint8)
        require(x.rank and is_8_bit, f"cannot take the softmax of {x.dtype} {x.shape}")
        require(exps.shape == (256,) and exps.dtype == np.int32, "bad table of exponentials")
        return Tensor(x.shape, x.dtype)
