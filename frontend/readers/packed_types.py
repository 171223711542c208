"""Integers of under 8 bits, as files store them."""

from typing import NamedTuple

import numpy as np

from runner.frontend.graph.tensor import Array


class PackedType(NamedTuple):
    """Integers of which a byte holds several. In the graph, each takes a byte."""

    name: str
    bits: int
    dtype: np.dtype

    @property
    def bounds(self) -> tuple[int, int]:
        low = -(2 ** (self.bits - 1)) if self.dtype.kind == "i" else 0
        return low, low + 2**self.bits - 1

    def unpack(self, raw: Array) -> Array:
        """The lowest bits come first. Each field goes to the top, and back down with its sign."""
        to_top = np.arange(8 - self.bits, -1, -self.bits, dtype=np.uint8)
        return ((raw[:, None] << to_top).view(self.dtype) >> (8 - self.bits)).ravel()


INT2 = PackedType("int2", 2, np.dtype(np.int8))
INT4 = PackedType("int4", 4, np.dtype(np.int8))
UINT4 = PackedType("uint4", 4, np.dtype(np.uint8))
