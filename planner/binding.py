"""Picks each node's kernel and lets it declare its launches."""

from collections.abc import Hashable, Mapping
from itertools import count
from typing import Any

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

    def variants(
        self, fast: BoundLayer, views: Mapping[Tensor, View], by_rows: bool
    ) -> list[BoundLayer]:
        """The ways in which a device's kernel can run the layer, with less and less scratch."""
        variants = [fast]
        if by_rows and any(launch.cost for launch in fast.launches):
            variants.append(self._bind(self._layer(fast.node, views, by_rows=True)))
        for frugal in count(1):
            if not (scratch_bytes := variants[-1].scratch_bytes):
                break
            variant = self._bind(self._layer(fast.node, views, frugal, by_rows))
            if variant.scratch_bytes >= scratch_bytes:
                break
            variants.append(variant)
        return [variant for variant in variants if _cuts(variant) == _cuts(fast)]

    def accumulating(self, node: Node[Any], views: Mapping[Tensor, View]) -> BoundLayer | None:
        layer = self._layer(node, views)
        if node in self._forced or (launch := accumulating(layer)) is None:
            return None
        return BoundLayer(node, launch.function.__name__, (launch,), layer.scratch_bytes)

    def _layer(
        self, node: Node[Any], views: Mapping[Tensor, View], frugal: int = 0, by_rows: bool = False
    ) -> Layer[Any]:
        shared = Shared(self._target, self._graph.truncates_bfloat16, views, self._packed)
        return Layer(node, shared, frugal, by_rows)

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
