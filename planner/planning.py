"""Makes a plan: order, views, kernels, a device's search for less memory, offsets, the check."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from runner.frontend import limits
from runner.frontend.errors import require
from runner.frontend.graph.graph import Graph, Node, SourceLayer
from runner.frontend.graph.ops.moves import Reshape
from runner.kernels.layer import View
from runner.kernels.targets import Target
from runner.planner.binding import Binder
from runner.planner.budget import OverBudget
from runner.planner.checker import check_plan
from runner.planner.in_place import homes_in_states, moved_views
from runner.planner.layout import lay_out
from runner.planner.lifetimes import Lifetimes
from runner.planner.order import firing_order, least_peak_order
from runner.planner.plan import Plan
from runner.planner.search import Choice, Search, peak_of
from runner.planner.segments import Segments
from runner.planner.views import assign_views

# The extra instructions that each goal allows, as a share of the fastest plan's.
ALLOWANCES = {"speed": 0.0, "size": 0.15}
_MOST_LAYOUTS = 6


def make_plan(
    graph: Graph,
    target: Target,
    kernels: Mapping[str, str] | None = None,
    optimize: str = "speed",
    ram: int | None = None,
) -> Plan:
    """`kernels` forces a kernel, by name, on source layers, by name. `ram` is a budget in bytes."""
    graph = _with_results_in_arena(graph.without_dead_nodes())
    binder = Binder(graph, target, kernels or {})
    lives = _ordered_and_bound(graph, target, binder)
    if target.is_device:
        plan = _Candidates(Segments(lives, binder), target).best(optimize, ram)
    else:
        plan = lay_out(lives, target)
    if ram is not None and plan.arena_bytes > ram:
        raise OverBudget(plan, ram)
    too_large = plan.arena_bytes > limits.MAX_ARENA_BYTES
    require(not too_large, "the model needs over 2 GiB of working memory")
    check_plan(plan)
    return plan


def _with_results_in_arena(graph: Graph) -> Graph:
    """Copies the results that are constants, or are states, which a call ends by overwriting."""
    states = {state.current for state in graph.states}
    copies = {x: replace(x, data=None) for x in graph.results if x.is_constant or x in states}
    return replace(
        graph,
        nodes=(*graph.nodes, *(Node(Reshape(x.shape), (x,), (y,)) for x, y in copies.items())),
        outputs={name: copies.get(x, x) for name, x in graph.outputs.items()},
        states=tuple(replace(s, updated=copies.get(s.updated, s.updated)) for s in graph.states),
    )


def _ordered_and_bound(graph: Graph, target: Target, binder: Binder) -> Lifetimes:
    """The graph ends with a copy of each new state onto the old, unless it is there already."""
    graph = replace(graph, nodes=tuple(firing_order(graph)))
    views = assign_views(graph, binder.admits)
    nodes = least_peak_order(graph, views) if target.is_device else graph.nodes
    layers = [binder.bind(node, views) for node in nodes]
    if graph.states:
        views = moved_views(views, homes_in_states(Lifetimes(graph, layers, views)))
    states = []
    for state in graph.states:
        stored = replace(state.current)
        views[stored] = View.whole(state.current)
        source = (SourceLayer(stored.name, "state"),)
        copy = Node(Reshape(stored.shape), (state.updated,), (stored,), source)
        layers.append(binder.bind(copy, views))
        states.append(replace(state, updated=stored))
    graph = replace(graph, nodes=tuple(layer.node for layer in layers), states=tuple(states))
    return Lifetimes(graph, layers, views)


class _Candidates:
    """The search counts live bytes, and offsets may need more. So several limits are laid out."""

    def __init__(self, segments: Segments, target: Target) -> None:
        self._search = Search(segments)
        self._lives = segments.lives
        self._target = target

    def best(self, optimize: str, ram: int | None) -> Plan:
        plan = self._smallest(ALLOWANCES[optimize])
        if ram is None or plan.arena_bytes <= ram:
            return plan
        fitting = next((each for each in self._descending(ram) if each.arena_bytes <= ram), None)
        return fitting or min(plan, self._smallest(math.inf), key=lambda each: each.arena_bytes)

    def _laid_out(self, choices: list[Choice]) -> Plan:
        extra = sum(choice.extra for choice in choices) / (self._search.fastest or 1)
        return replace(lay_out(self._lives, self._target, choices), extra_work=extra)

    def _smallest(self, allowance: float) -> Plan:
        lowest = self._search.lowest_limit(allowance)
        tried = self._search.under(lowest, allowance) or []
        best = self._laid_out(tried)
        gap = best.arena_bytes - lowest
        for step in range(1, _MOST_LAYOUTS):
            limit = lowest + gap * step // _MOST_LAYOUTS
            if limit >= best.arena_bytes or gap <= lowest // 100:
                break
            if (choices := self._search.under(limit, allowance)) and choices != tried:
                tried = choices
                best = min(best, self._laid_out(choices), key=lambda plan: plan.arena_bytes)
        return best

    def _descending(self, limit: int) -> Iterator[Plan]:
        """Ever smaller and slower plans."""
        for _ in range(2 * _MOST_LAYOUTS):
            if not (choices := self._search.under(limit)):
                return
            yield self._laid_out(choices)
            limit = min(peak_of(choices) - 1, limit * 99 // 100)
