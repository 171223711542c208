"""Picks each node's kernel and lets it declare its launches."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from runner.frontend.errors import OptionError
from runner.frontend.graph.graph import Graph, Node
from runner.frontend.graph.tensor import Tensor
from runner.kernels.accumulate import accumulating
from runner.kernels.layer import Launch, Layer, Shared, View
from runner.kernels.registry import LAYOUTS, Kernel, Layout, pick
from runner.kernels.targets import Target
from runner.planner.plan import BoundLayer
from runner.planner.views import layout_of, view_through

VIEW = "view"


class Alternatives(NamedTuple):
    """The other ways to run a layer, which help to save memory."""

    frugal: BoundLayer | None = None  # has less scratch
    by_rows: BoundLayer | None = None  # wastes less in a cascade's short calls
    accumulating: BoundLayer | None = None  # keeps sums in place of its input


def forced_kernels(graph: Graph, by_layer: Mapping[str, str]) -> dict[Node[Any], str]:
    """A source layer may have become several nodes. The name applies to its main one."""
    forced = {}
    for name, kernel in by_layer.items():
        nodes = [node for node in graph.nodes if any(layer.name == name for layer in node.layers)]
        if not nodes:
            raise OptionError(f"cannot force a kernel on {name!r}: no layer of that name runs")
        forced[
            max(
                nodes,
                key=lambda node: (node.macs, view_through(node, View.whole(node.input)) is None),
            )
        ] = kernel
    return forced


class Binder:
    def __init__(self, graph: Graph, target: Target, forced: Mapping[str, str]) -> None:
        self._graph = graph
        self._target = target
        self._forced = forced_kernels(graph, forced)
        self._packed: dict[Hashable, Any] = {}

    def _pick(self, node: Node[Any], layout: Layout = "dense") -> Kernel:
        return pick(node, self._target, layout, self._forced.get(node))

    def admits(self, node: Node[Any], layout: Layout) -> bool:
        """Whether the node's best kernel takes the layout: a view must not cost a slower one."""
        return self._pick(node).place.admits(node, self._target, layout)

    def bind(self, node: Node[Any], views: Mapping[Tensor, View]) -> BoundLayer:
        return self._bind(self._layer(node, views))

    def alternatives(self, fast: BoundLayer, views: Mapping[Tensor, View]) -> Alternatives:
        node = fast.node
        if not fast.launches:
            return Alternatives()

        def variant(**way: bool) -> BoundLayer | None:
            bound = self._bind(self._layer(node, views, **way))
            return bound if _cuts(bound) == _cuts(fast) else None

        frugal = variant(frugal=True) if fast.scratch_bytes else None
        by_rows = variant(by_rows=True) if fast.launches[0].cost else None
        return Alternatives(frugal, by_rows, self._accumulating(self._layer(node, views)))

    def _accumulating(self, layer: Layer[Any]) -> BoundLayer | None:
        if layer.node in self._forced or (launch := accumulating(layer)) is None:
            return None
        return BoundLayer(layer.node, launch.function.__name__, (launch,), layer.scratch_bytes)

    def _layer(self, node: Node[Any], views: Mapping[Tensor, View], **way: bool) -> Layer[Any]:
        shared = Shared(self._target, self._graph.truncates_bfloat16, views, self._packed)
        return Layer(node, shared, **way)

    def _bind(self, layer: Layer[Any]) -> BoundLayer:
        node = layer.node
        through = view_through(node, layer.view(node.input))
        if through and through.coincides(layer.view(node.output), node.output.shape):
            return BoundLayer(node, VIEW, (), 0)
        layouts = (layout_of(x.shape, layer.strides(x)) for x in (*node.inputs, *node.outputs))
        kernel = self._pick(node, max(layouts, key=LAYOUTS.index))
        launches = kernel.bind(layer)
        launches = [launches] if isinstance(launches, Launch) else launches
        return BoundLayer(
            node, kernel.name if launches else VIEW, tuple(launches), layer.scratch_bytes
        )


def _cuts(layer: BoundLayer) -> list[Any]:
    return [(each.rows, each.bands, each.grain, each.in_place) for each in layer.launches]
