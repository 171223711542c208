import math
import random

import numpy as np
import pytest

from runner.frontend.graph.recording import record, recordable
from runner.frontend.graph.tensor import Tensor, constant


def test_a_replay_gives_what_the_code_gives_or_nothing():
    def code(extents):
        height, width = extents
        rows, rest = divmod(height, 4)
        if width > 2 * height:
            return ("wide", max(width - 30, 0), [rows * 1.5])
        return {"size": math.prod((3, height, width)), "is_odd": bool(rest % 2), "cut": slice(rows)}

    chance, fits = random.Random(0), 0
    for _ in range(300):
        recorded, probe, later = ([chance.randint(1, 40) for _ in range(2)] for _ in range(3))
        recording = record(code, recorded, probe)
        assert recording.replay(recorded) == code(recorded)
        assert recording.replay(later) in (None, code(later))
        fits += recording.replay(later) is not None
    assert fits > 60


def test_what_the_probe_shows_to_be_fixed_is_a_plain_value_under_a_guard():
    recording = record(lambda n: (list(range(n[0] // 8)), n[0]), [17], probe=[18])
    assert recording.replay([23]) == ([0, 1], 23)
    assert recording.replay([24]) is None


@pytest.mark.parametrize("use", [int, float, range, hash, np.asarray, np.zeros, [0].__mul__])
def test_a_use_that_cannot_be_noted_leaves_no_recording_even_if_its_error_is_caught(use):
    def code(extents):
        try:
            return use(extents[0])
        except TypeError:
            return "caught"

    assert record(code, [3], probe=[4]) is None


def test_a_step_that_raises_leaves_no_recording():
    def code(extents):
        try:
            return 1 // (extents[0] - 3)
        except ZeroDivisionError:
            return 0

    assert record(code, [3], probe=[4]) is None
    assert record(code, [5], probe=[4]).replay([3]) is None


def test_a_recordable_function_is_called_again_and_its_lists_may_be_changed():
    @recordable
    def ramps(length):
        return [np.arange(length), np.arange(2)]

    def code(extents):
        ramps(extents[0]).pop()
        return ramps(extents[0])

    first, second = record(code, [3], probe=[4]).replay([5])
    assert (first.tolist(), second.tolist()) == ([0, 1, 2, 3, 4], [0, 1])


def test_tensors_of_one_shape_stay_apart_and_one_tensor_stays_one():
    def code(extents):
        a, b = (Tensor((extents[0],), np.dtype(np.int8)) for _ in range(2))
        return a, b, a

    a, b, again = record(code, [3], probe=[4]).replay([9])
    assert a is again and a is not b and a.nbytes == b.nbytes == 9


def test_equal_constants_share_their_steps():
    calls = []

    @recordable
    def scaled(factors, kept, extent):
        calls.append(extent)
        return int(factors[0][kept.start]) * extent

    def code(extents):
        tables = [constant(values).values for values in ([2, 3], [2, 3], [2, 4], [2.0, 3.5])]
        return [scaled((x,), range(start, 2), extents[0]) for x in tables for start in (0, 1)]

    recording = record(code, [3], probe=[4])
    calls.clear()
    assert recording.replay([10]) == [20, 30, 20, 30, 20, 40, 20, 30]
    assert len(calls) == 6
