"""The constants of a program: packed weights and tables."""

import math
from typing import NamedTuple

import numpy as np

from runner.codegen import cache
from runner.codegen.memory import aligned_bytes, as_bytes
from runner.codegen.program import CONSTANTS, REGIONS_IN_USE
from runner.frontend.graph.tensor import Array
from runner.frontend.integers import round_up
from runner.kernels.arguments import Block


class Location(NamedTuple):
    region: int
    offset: int


class ConstantPool:
    """Blocks side by side in the order of their use, which suits a prefetcher. Equal blocks are
    stored once. One of `apart_from` bytes or more is a region alone, which programs share."""

    def __init__(self, alignment: int, apart_from: float = math.inf) -> None:
        self._alignment, self._apart_from = alignment, apart_from
        self._locations: dict[str, Location] = {}
        self._together: dict[int, Block] = {}  # by offset
        self._apart: list[Block] = []
        self._size = 0

    def add(self, block: Block) -> Location:
        if block.digest in self._locations:
            return self._locations[block.digest]
        if block.data.nbytes >= self._apart_from:
            self._apart.append(block)
            location = Location(CONSTANTS + len(self._apart), 0)
        else:
            start = round_up(self._size, max(self._alignment, block.data.itemsize))
            self._together[start], self._size = block, start + block.data.nbytes
            location = Location(CONSTANTS, start)
        return self._locations.setdefault(block.digest, location)

    def regions(self) -> dict[str, Array]:
        """Those from CONSTANTS on, by a name that follows from their contents."""
        name = cache.digest([(start, block.digest) for start, block in self._together.items()])
        return {name: _region(name, self._together), **dict(map(_lone_region, self._apart))}


def _lone_region(block: Block) -> tuple[str, Array]:
    name = f"block_{block.digest}"
    region = _region(name, {0: block})
    # A block may be kept for the next plan, and need not hold a second copy meanwhile.
    block.data = np.ndarray(block.data.shape, block.data.dtype, region)
    return name, region


def _region(name: str, blocks: dict[int, Block]) -> Array:
    if (region := REGIONS_IN_USE.get(name)) is None:
        region = aligned_bytes(max((n + x.data.nbytes for n, x in blocks.items()), default=0))
        for start, block in blocks.items():
            region[start : start + block.data.nbytes] = as_bytes(block.data)
        REGIONS_IN_USE[name] = region
    return region
