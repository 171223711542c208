"""Picks each node's kernel and lets it declare its launches."""

from collections.abc import Hashable, Mapping, MutableMapping
from typing import Any

from runner.frontend.errors import OptionError
from runner.frontend.graph.graph import Graph, Node
from runner.frontend.graph.ops.control import Control
from runner.frontend.graph.tensor import Tensor
from runner.kernels.layer import Launch, Layer, Shared, View
from runner.kernels.registry import LAYOUTS, Kernel, Layout, pick, usable_kernels
from runner.kernels.targets.target import Target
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
        computing = [node for node in nodes if not view_through(node, View.whole(node.input))]
        forced[max(computing or nodes, key=lambda node: node.macs)] = kernel
    return forced


class Binder:
    def __init__(
        self,
        graph: Graph,
        target: Target,
        forced: Mapping[str, str],
        turns: Mapping[Node[Any], int | None] = {},
        packed: MutableMapping[Hashable, Any] | None = None,
    ) -> None:
        self._turns = turns
        self._graph = graph
        self._target = target
        self._forced = forced_kernels(graph, forced)
        self._packed = {} if packed is None else packed
        self._picked: dict[tuple[Node[Any], Layout], Kernel] = {}

    def _pick(self, node: Node[Any], layout: Layout = "dense") -> Kernel:
        if (node, layout) not in self._picked:
            self._picked[node, layout] = pick(node, self._target, layout, self._forced.get(node))
        return self._picked[node, layout]

    def admits(self, node: Node[Any], layout: Layout) -> bool:
        """Whether the node's best kernel takes the layout: a view must not cost a slower one."""
        if isinstance(node.op, Control):
            return False
        return self._pick(node).place.admits(node, self._target, layout)

    def bind(self, node: Node[Any], views: Mapping[Tensor, View]) -> BoundLayer:
        return self._bind(self._layer(node, views))

    def variants(
        self, fast: BoundLayer, views: Mapping[Tensor, View], by_rows: bool
    ) -> list[BoundLayer]:
        """The ways in which a device's kernel can run the layer."""
        if not fast.choices:
            return [fast]
        first = self._bind(self._layer(fast.node, views, by_rows=True)) if by_rows else fast
        others = (self._layer(fast.node, views, n, by_rows) for n in range(1, first.choices))
        return [first, *map(self._bind, others)]

    def accumulating(self, node: Node[Any], views: Mapping[Tensor, View]) -> BoundLayer | None:
        layer = self._layer(node, views)
        if node in self._forced or not node.input.size:
            return None
        for kernel in usable_kernels(node, self._target, _layout(layer), accumulates=True):
            if launches := _launches(kernel, layer):
                return self._bound(layer, kernel.name, launches)
        return None

    def _layer(
        self, node: Node[Any], views: Mapping[Tensor, View], choice: int = 0, by_rows: bool = False
    ) -> Layer[Any]:
        shared = Shared(self._target, self._graph.truncates_bfloat16, views, self._packed)
        return Layer(node, shared, choice, by_rows)

    def _bind(self, layer: Layer[Any]) -> BoundLayer:
        node = layer.node
        through = view_through(node, layer.view(node.input))
        if through and through.coincides(layer.view(node.output), node.output.shape):
            return self._bound(layer, VIEW, ())
        kernel = self._pick(node, _layout(layer))
        launches = _launches(kernel, layer)
        return self._bound(layer, kernel.name if launches else VIEW, launches)

    def _bound(self, layer: Layer[Any], kernel: str, launches: tuple[Launch, ...]) -> BoundLayer:
        turns = self._turns.get(layer.node, 1)
        return BoundLayer(layer.node, kernel, launches, layer.scratch_bytes, turns, layer.choices)


def _layout(layer: Layer[Any]) -> Layout:
    layouts = (layout_of(x.shape, layer.strides(x)) for x in (*layer.inputs, layer.output))
    return max(layouts, key=LAYOUTS.index)


def _launches(kernel: Kernel, layer: Layer[Any]) -> tuple[Launch, ...]:
    launches = kernel.bind(layer)
    return (launches,) if isinstance(launches, Launch) else tuple(launches)
