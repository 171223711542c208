"""Times calls in turns, so that whatever slows the machine slows them all alike."""

import gc
import statistics
import time
from collections.abc import Callable, Mapping
from itertools import repeat
from typing import TypeVar

Call = Callable[[], object]
Name = TypeVar("Name")

TURN_SECONDS = 0.01
LEAST_TURNS = 5
# Thread pools spin for a while after a call, on cores that the next contestant needs.
SETTLE_SECONDS = 0.06


def seconds_per_call(call: Call, count: int = 1) -> float:
    began = time.perf_counter()
    for _ in repeat(None, count):
        call()
    return (time.perf_counter() - began) / count


def in_turns(calls: Mapping[Name, Call], budget: float, threaded: bool) -> dict[Name, float]:
    """The median over turns of each call's seconds. Every turn starts with an untimed warm-up."""
    counts = {name: _calls_per_turn(call) for name, call in calls.items()}
    times: dict[Name, list[float]] = {name: [] for name in calls}
    deadline, turns = time.monotonic() + budget, 0
    gc.disable()
    try:
        while turns < LEAST_TURNS or time.monotonic() < deadline:
            for name, call in calls.items():
                time.sleep(SETTLE_SECONDS * threaded)
                seconds_per_call(call, 1 + counts[name] // 4)
                times[name].append(seconds_per_call(call, counts[name]))
            turns += 1
    finally:
        gc.enable()
    return {name: statistics.median(turn_times) for name, turn_times in times.items()}


def _calls_per_turn(call: Call) -> int:
    return max(1, round(TURN_SECONDS / min(seconds_per_call(call) for _ in range(4))))
