import random
from itertools import combinations

import pytest

from runner.planner.allocation import THOROUGH, Buffer, Overlap, allocate, live_bytes


def height(buffers, offsets):
    return max(offset + buffer.size for offset, buffer in zip(offsets, buffers, strict=True))


def chain(*sizes):
    return [Buffer(size, number, number + 1) for number, size in enumerate(sizes)]


@pytest.mark.parametrize("seed", range(20))
def test_buffers_that_live_together_are_apart_and_aligned(seed):
    chance = random.Random(seed)
    firsts = [chance.randrange(20) for _ in range(30)]
    buffers = [Buffer(chance.randrange(200), n, n + chance.randrange(6)) for n in firsts]
    offsets = allocate(buffers, 16)
    assert all(offset >= 0 and offset % 16 == 0 for offset in offsets)
    for (a, at), (b, bt) in combinations(zip(buffers, offsets, strict=True), 2):
        if max(a.first, b.first) <= min(a.last, b.last):
            assert max(at, bt) >= min(at + a.size, bt + b.size)


def test_it_reaches_the_bound_where_largest_first_does_not():
    buffers = chain(27, 18, 18, 36, 9, 18)
    assert height(buffers, allocate(buffers, 1)) == max(live_bytes(buffers)) == 54


@pytest.mark.parametrize("seed", range(20))
def test_every_chain_reaches_its_bound(seed):
    chance = random.Random(seed)
    buffers = chain(*(chance.randrange(1, 100) for _ in range(20)))
    assert height(buffers, allocate(buffers, 1, attempts=THOROUGH)) == max(live_bytes(buffers))


def test_overlapping_buffers_form_a_staircase():
    overlaps = [Overlap(1, 0, 8), Overlap(2, 1, 3)]
    assert allocate(chain(100, 100, 100), 4, overlaps) == [12, 4, 0]
    assert live_bytes(chain(100, 100, 100), overlaps) == [100, 108, 103, 100]


def test_no_buffers():
    assert allocate([], 4) == []
