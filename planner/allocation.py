"""Offsets for buffers. The allocator knows nothing of tensors.

Buffers are placed one at a time, each at the lowest offset that is clear of the placed buffers
whose lifetimes meet its own. Only the order is left to choose. Largest first is tried, then last
first, which lays a run of overlapping buffers out as a staircase. While the result is above the
lower bound, a buffer that sticks out is moved up the order, and the change is kept unless it hurts.
"""

import random
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

# Attempts at a better order: when a run is waiting for the plan, and when every byte counts.
QUICK, THOROUGH = 8, 400
# Pairs of buffers that all further attempts together may look at: about a tenth of a second.
_PATIENCE = 400_000


class Buffer(NamedTuple):
    size: int
    first: int
    last: int  # included


class Overlap(NamedTuple):
    """Buffer `output` may overlap buffer `input` if it starts at least `distance` below it."""

    output: int
    input: int
    distance: int


def round_up(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment


def bytes_saved(output_size: int, input_size: int, distance: int) -> int:
    """The most that two buffers can have in common."""
    return max(0, min(input_size, output_size - max(distance, 0)))


def live_bytes(buffers: Sequence[Buffer], overlaps: Sequence[Overlap] = ()) -> list[int]:
    """What each moment needs however the buffers are placed. The largest is the lower bound."""
    shared = []
    for output, source, distance in overlaps:
        a, b = buffers[output], buffers[source]
        saved = bytes_saved(a.size, b.size, distance)
        shared.append(Buffer(-saved, max(a.first, b.first), min(a.last, b.last)))
    changes = [0] * (max((buffer.last for buffer in buffers), default=-1) + 2)
    for size, first, last in (*buffers, *shared):
        changes[first] += size
        changes[last + 1] -= size
    return list(accumulate(changes[:-1]))


def allocate(
    buffers: Sequence[Buffer],
    alignment: int,
    overlaps: Sequence[Overlap] = (),
    attempts: int = QUICK,
) -> list[int]:
    buffers = [Buffer(round_up(size, alignment), first, last) for size, first, last in buffers]
    overlaps = [each._replace(distance=round_up(each.distance, alignment)) for each in overlaps]
    rivals = _rivals(buffers, overlaps)
    bound = max(live_bytes(buffers, overlaps), default=0)

    def tried(order: list[int]) -> _Attempt:
        offsets = _first_fit(order, rivals)
        ends = [offset + buffer.size for offset, buffer in zip(offsets, buffers, strict=True)]
        return _Attempt(max(ends, default=0), ends, order, offsets)

    overlapping = {number for overlap in overlaps for number in overlap[:2]}
    used = [number for number, buffer in enumerate(buffers) if buffer.size]
    best = tried(sorted(used, key=lambda n: -buffers[n].size))
    if best.height > bound:
        latest = sorted(best.order, key=lambda n: (n not in overlapping, -buffers[n].last))
        best = min(best, tried(latest), key=lambda attempt: attempt.height)

    chance = random.Random(0)
    for _ in range(min(attempts, _PATIENCE // (1 + sum(map(len, rivals))))):
        if best.height <= bound:
            break
        order = list(best.order)
        highest = [number for number in order if best.ends[number] == best.height]
        culprit = chance.choice(highest)
        # Moving one of its rivals too leads out of the corners where no single move helps.
        rival = chance.choice(rivals[culprit])[0]
        for number in chance.choice(([culprit], [rival], [culprit, rival])):
            position = order.index(number)
            order.insert(chance.randrange(position + 1), order.pop(position))
        best = min(tried(order), best, key=lambda attempt: attempt.height)
    return best.offsets


class _Attempt(NamedTuple):
    height: int
    ends: list[int]
    order: list[int]
    offsets: list[int]


# Another buffer, and how far below or above that one's offset this one's must be.
_Rival = tuple[int, int, int]


def _rivals(buffers: Sequence[Buffer], overlaps: Sequence[Overlap]) -> list[list[_Rival]]:
    distances = {(output, source): distance for output, source, distance in overlaps}
    rivals: list[list[_Rival]] = [[] for _ in buffers]
    live: list[int] = []
    for new in sorted(range(len(buffers)), key=lambda number: buffers[number].first):
        size, first, _ = buffers[new]
        if not size:
            continue
        live = [old for old in live if buffers[old].last >= first]
        for old in live:
            below = min(size, distances.get((new, old), size))
            above = min(buffers[old].size, distances.get((old, new), buffers[old].size))
            rivals[new].append((old, below, above))
            rivals[old].append((new, above, below))
        live.append(new)
    return rivals


def _first_fit(order: Sequence[int], rivals: Sequence[Sequence[_Rival]]) -> list[int]:
    placed: dict[int, int] = {}
    for number in order:
        offset = 0
        for low, high in sorted(
            (placed[other] - below, placed[other] + above)
            for other, below, above in rivals[number]
            if other in placed
        ):
            if offset <= low:
                break
            offset = max(offset, high)
        placed[number] = offset
    return [placed.get(number, 0) for number in range(len(rivals))]
