"""Outputs that take the very bytes of another tensor: of a dying input, or of the state."""

from collections.abc import Container, Mapping

from runner.frontend.graph.tensor import Tensor
from runner.kernels.layer import View
from runner.planner.lifetimes import Lifetimes

# For a base that gives up its own bytes, the base whose bytes it takes.
Homes = dict[Tensor, Tensor]


def moved_views(views: Mapping[Tensor, View], homes: Homes) -> dict[Tensor, View]:
    moved = {x: View.whole(x) for x in homes} | dict(views)
    return {
        x: view._replace(base=homes[view.base]) if view.base in homes else view
        for x, view in moved.items()
    }


def _may_overwrite(lives: Lifetimes, number: int, base: Tensor) -> bool:
    """Whether a layer's kernel lets its output lie exactly on all that it reads of a base."""
    layer = lives.layers[number]
    read = [x for x in layer.node.inputs if lives.base(x) is base]
    return bool(read and layer.launches) and all(
        x in layer.launches[0].in_place and lives.fills_base(x) for x in read
    )


def dying_input(lives: Lifetimes, number: int) -> Tensor | None:
    """The base that this layer's output can take over, if there is one."""
    node = lives.layers[number].node
    if lives.born.get(node.output) != number:
        return None
    dying = (x for x in map(lives.base, node.inputs) if lives.dies.get(x) == number)
    return next((base for base in dying if _may_overwrite(lives, number, base)), None)


def homes_in_inputs(lives: Lifetimes, cascaded: Container[int] = ()) -> Homes:
    homes: Homes = {}
    for number, layer in enumerate(lives.layers):
        if number not in cascaded and (base := dying_input(lives, number)):
            homes[layer.node.output] = homes.get(base, base)
    return homes


def homes_in_states(lives: Lifetimes) -> Homes:
    """A new state is written straight over the old one, once nothing reads that any more.

    A call that fails must leave the state as it was, so no later layer may be able to fail.
    """
    layers = lives.layers
    fallible = (n for n, layer in enumerate(layers) if any(x.fault for x in layer.launches))
    last_fallible = max(fallible, default=-1) if lives.states else -1
    homes: Homes = {}
    for state in lives.graph.states:
        base = lives.base(state.updated)
        written, read = lives.born[base], lives.last_used[state.current]
        is_free = read < written or (
            read == written
            and base is layers[written].node.output
            and _may_overwrite(lives, written, state.current)
        )
        if is_free and written > last_fallible and lives.fills_base(state.updated):
            homes.setdefault(base, state.current)
    return homes
