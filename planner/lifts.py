"""Each output that chases its input starts lower, so a run of them is a staircase that needs room.

Where the next stair would go below the arena, the tensor is first lifted to the top by a copy.
"""

from collections.abc import Iterator, Sequence

from runner.frontend.graph.tensor import Tensor
from runner.kernels.slide import SLIDE_COST, WORD
from runner.planner.in_place import dying_input
from runner.planner.lifetimes import Lifetimes
from runner.planner.search import Choice


def with_lifts(choices: Sequence[Choice], lives: Lifetimes, limit: float) -> Iterator[Choice]:
    highest: dict[
        Tensor, float
    ] = {}  # the offset that the stairs so far leave to a tensor, at best
    for choice in choices:
        segment, chase = choice.segment, choice.chase
        if chase:
            drop = max(chase.distance, 0)
            top = limit - choice.peak + drop
            offset = min(highest.get(chase.input, top), top)
            if offset < drop:
                cost = SLIDE_COST.of_call(chase.input.nbytes // WORD)
                offset, choice = top, choice._replace(lifts=True, extra=choice.extra + cost)
            highest[chase.output] = offset - chase.distance
        elif not segment.calls and (taken := dying_input(lives, segment.start)) in highest:
            highest[lives.layers[segment.start].node.output] = highest[taken]
        yield choice
