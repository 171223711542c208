"""Tensors that need no bytes of their own.

Going backwards, the parts of a Concat are placed inside its output, so their producers write there
directly. Going forwards, a Reshape, Slice, Transpose or Broadcast becomes a view of its input.
Either happens only where every kernel that touches the tensor can take the resulting strides.
"""

from collections.abc import Callable, Mapping, Set
from functools import lru_cache
from typing import Any

from runner.frontend.graph.graph import Graph, Node
from runner.frontend.graph.ops.elementwise import Elementwise
from runner.frontend.graph.ops.moves import Broadcast, Concat, Reshape, Slice, Transpose
from runner.frontend.graph.tensor import Shape, Tensor, dense_strides
from runner.kernels.layer import View
from runner.kernels.registry import Layout

Admits = Callable[[Node[Any], Layout], bool]


@lru_cache(maxsize=1024)
def layout_of(shape: Shape, strides: Shape) -> Layout:
    spanned = [
        (n, s, d) for n, s, d in zip(shape, strides, dense_strides(shape), strict=True) if n > 1
    ]
    if all(stride == dense for _, stride, dense in spanned):
        return "dense"
    if shape[-1] > 1 and spanned.pop()[1] != 1:
        return "any"
    pitch = spanned[-1][1]
    even = all(stride * shape[-1] == dense * pitch for _, stride, dense in spanned)
    return "pitched" if even and pitch >= shape[-1] else "runs"


def view_through(node: Node[Any], source: View) -> View | None:
    """The output of an op that only changes how its input is read."""
    match node.op:
        case Reshape(shape):
            return source.with_strides(dense_strides(shape))
        case Slice(ranges):
            strides = tuple(s * kept.step for s, kept in zip(source.strides, ranges, strict=True))
            return source.at(tuple(kept.start for kept in ranges)).with_strides(strides)
        case Transpose(order):
            return source.with_strides(tuple(source.strides[axis] for axis in order))
        case Broadcast():
            extents = zip(node.input.shape, source.strides, strict=True)
            return source.with_strides(tuple(s if n > 1 else 0 for n, s in extents))
    return None


def assign_views(
    graph: Graph,
    admits: Admits,
    lanes: int = 1,
    variables: Mapping[Tensor, Tensor] = {},
    outlasting: Mapping[Tensor, Set[Tensor]] = {},
) -> dict[Tensor, View]:
    """The last two are those of an Inliner."""
    views = {x: View.whole(first) for x, first in variables.items() if x is not first}
    results = {*graph.results, *outlasting}

    def view_of(tensor: Tensor) -> View:
        return views.get(tensor) or View.whole(tensor)

    def fills_vectors(tensor: Tensor, users: list[Node[Any]]) -> bool:
        """An expression over many short runs is slower than copying them first."""
        is_computed_on = any(isinstance(node.op, Elementwise) for node in users)
        return not is_computed_on or 4 * tensor.shape[-1] >= lanes or tensor.size < 16 * lanes

    def place(tensor: Tensor, view: View, users: list[Node[Any]]) -> None:
        layout = layout_of(tensor.shape, view.strides)
        if tensor in views or tensor in variables or view.base in outlasting.get(tensor, ()):
            return
        if tensor in results and layout != "dense":  # it is copied out whole
            return
        if layout == "dense":
            views[tensor] = view.with_strides(dense_strides(tensor.shape))
        elif fills_vectors(tensor, users) and all(admits(node, layout) for node in users):
            views[tensor] = view

    def place_produced(tensor: Tensor, view: View) -> None:
        if tensor in graph.producers:
            place(tensor, view, [graph.producers[tensor], *graph.readers[tensor]])

    for node in reversed(graph.nodes):
        if isinstance(node.op, Concat):
            start = 0
            for part in node.inputs:
                view = view_of(node.output).at((*[0] * node.op.axis, start))
                # A gap after every element would leave the producer no vector stores.
                if part.shape[-1] > 1 or layout_of(part.shape, view.strides) == "dense":
                    place_produced(part, view)
                start += part.shape[node.op.axis]
        elif isinstance(node.op, Reshape) and node.output in views and node.output not in variables:
            place_produced(
                node.input, views[node.output].with_strides(dense_strides(node.input.shape))
            )

    bases = {view.base for view in views.values()}
    for node in graph.nodes:
        seen = None if node.input.is_constant else view_through(node, view_of(node.input))
        if seen and node.output not in bases:
            place(node.output, seen, graph.readers.get(node.output, []))
    return views
