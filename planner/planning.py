"""Makes a plan: order, views, kernels, lifetimes, offsets, and then the check."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate
from typing import Any

from runner.frontend import limits
from runner.frontend.errors import require
from runner.frontend.graph.graph import Graph, Node, SourceLayer
from runner.frontend.graph.ops.moves import Reshape
from runner.frontend.graph.tensor import Tensor
from runner.kernels.targets import Target
from runner.planner.allocation import Buffer, allocate
from runner.planner.binding import Binder
from runner.planner.checker import check_plan
from runner.planner.lifetimes import lifetimes, reuse_in_place
from runner.planner.order import firing_order
from runner.planner.plan import Placement, Plan, Step
from runner.planner.views import assign_views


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


def _state_updates(graph: Graph) -> list[Node[Any]]:
    return [
        Node(
            Reshape(s.current.shape),
            (s.updated,),
            (s.current,),
            (SourceLayer(s.current.name, "state"),),
        )
        for s in graph.states
    ]


def make_plan(graph: Graph, target: Target, kernels: Mapping[str, str] | None = None) -> Plan:
    """`kernels` forces a kernel, by name, on source layers, by name."""
    graph = _with_results_in_arena(graph.without_dead_nodes())
    graph = replace(graph, nodes=tuple(firing_order(graph)))
    binder = Binder(graph, target, kernels or {})
    views = assign_views(graph, binder.admits)
    layers = binder.bind([*graph.nodes, *_state_updates(graph)], views)
    views = reuse_in_place(graph, layers, views)

    owned = lifetimes(graph, layers, views)
    scratch = [Buffer(layer.scratch_bytes, n, n) for n, layer in enumerate(layers)]
    owners: list[Tensor | None] = [*owned, *[None] * len(scratch)]
    buffers = [*owned.values(), *scratch]
    starts = allocate(buffers, target.alignment)
    placements = [
        Placement(x, start, *b) for x, start, b in zip(owners, starts, buffers, strict=True)
    ]
    arena_bytes = max((p.offset + p.size for p in placements), default=0)
    require(arena_bytes <= limits.MAX_ARENA_BYTES, "the model needs over 2 GiB of working memory")

    offsets = dict(zip(owned, starts, strict=False))
    offsets |= {x: offsets[view.base] + view.offset * x.dtype.itemsize for x, view in views.items()}
    changes = [0] * (len(layers) + 2)
    for buffer in buffers:
        changes[buffer.first] += buffer.size
        changes[buffer.last + 1] -= buffer.size
    plan = Plan(
        graph,
        target,
        tuple(layers),
        tuple(
            Step(n, launch, 0, launch.rows)
            for n, layer in enumerate(layers)
            for launch in layer.launches
        ),
        views,
        offsets,
        tuple(starts[len(owned) :]),
        tuple(p for p in placements if p.size),
        tuple(accumulate(changes[: len(layers)])),
        arena_bytes,
    )
    check_plan(plan)
    return plan
