"""Moves the rows that a cascade still needs down to the start of their window."""

from runner.frontend.graph.tensor import Tensor
from runner.kernels.arguments import Address, Lanes
from runner.kernels.layer import Cost, Launch
from runner.kernels.simd.loops import span
from runner.kernels.simd.memory import load, store
from runner.kernels.simd.types import Pointer, Simd, kernel

WORD = 4
SLIDE_COST = Cost(per_row=4, per_call=50)


@kernel
def slide_words(
    several: Simd, one: Simd, source: Pointer, window: Pointer, first: int, last: int
) -> None:
    count = last - first
    turns = count // several.lanes
    for turn in span(0, turns):
        word = turn * several.lanes
        store(window + word, load(several, source + (first + word)))
    for word in span(turns * several.lanes, count):
        store(window + word, load(one, source + (first + word)))


def slide(tensor: Tensor, window: Tensor) -> Launch:
    """Its rows are the tensor's 32-bit words."""
    arguments = (Lanes(4), Lanes(1), Address(tensor, "uint32"), Address(window, "uint32"))
    return Launch(slide_words, arguments, -(-tensor.nbytes // WORD), cost=SLIDE_COST)
