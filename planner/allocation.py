"""Offsets for buffers. The allocator knows nothing of tensors.

The largest buffer goes first. Each takes the lowest offset that is clear of the buffers already
placed whose lifetimes meet its own.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Buffer(NamedTuple):
    size: int
    first: int
    last: int  # included


def allocate(buffers: Sequence[Buffer], alignment: int) -> list[int]:
    sizes, firsts, lasts = np.array(buffers, np.int64).reshape(-1, 3).T
    sizes = -(-sizes // alignment) * alignment
    offsets = np.full(len(buffers), -1, np.int64)
    for number in np.argsort(-sizes, kind="stable"):
        meeting = np.flatnonzero(
            (offsets >= 0) & (firsts <= lasts[number]) & (lasts >= firsts[number])
        )
        offset = 0
        for start, size in sorted(
            zip(offsets[meeting].tolist(), sizes[meeting].tolist(), strict=True)
        ):
            if offset + sizes[number] <= start:
                break
            offset = max(offset, start + size)
        offsets[number] = offset
    return offsets.tolist()
