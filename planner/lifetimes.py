"""When each tensor's bytes are needed, counted in layers, and which may be taken over in place."""

from collections.abc import Mapping, Sequence

from runner.frontend.graph.graph import Graph
from runner.frontend.graph.tensor import Tensor
from runner.kernels.layer import View
from runner.planner.allocation import Buffer
from runner.planner.plan import BoundLayer


def lifetimes(
    graph: Graph, layers: Sequence[BoundLayer], views: Mapping[Tensor, View]
) -> dict[Tensor, Buffer]:
    """A buffer for each tensor that owns its bytes. A view keeps its base alive."""
    end = max(len(layers) - 1, 0)
    states = [state.current for state in graph.states]
    uses = [(x, 0) for x in (*graph.inputs.values(), *states)]
    for number, layer in enumerate(layers):
        uses += [
            (x, number) for x in (*layer.node.inputs, *layer.node.outputs) if not x.is_constant
        ]
    uses += [(x, end) for x in (*graph.outputs.values(), *states)]
    buffers: dict[Tensor, Buffer] = {}
    for tensor, moment in uses:
        base = views[tensor].base if tensor in views else tensor
        buffers[base] = Buffer(
            base.nbytes, buffers[base].first if base in buffers else moment, moment
        )
    return buffers


def reuse_in_place(
    graph: Graph, layers: Sequence[BoundLayer], views: Mapping[Tensor, View]
) -> dict[Tensor, View]:
    """The views, extended so that an output takes the bytes of an input that dies in making it."""
    buffers = lifetimes(graph, layers, views)
    lasting = (*graph.outputs.values(), *(state.current for state in graph.states))
    kept = {views[x].base if x in views else x for x in lasting}
    homes: dict[Tensor, Tensor] = {}

    def base_of(tensor: Tensor) -> Tensor:
        return views[tensor].base if tensor in views else tensor

    def fills_its_base(tensor: Tensor) -> bool:
        whole = View.whole(tensor)._replace(base=base_of(tensor))
        return tensor.nbytes == whole.base.nbytes and views.get(tensor, whole) == whole

    for number, layer in enumerate(layers):
        output = layer.node.output
        if not layer.launches or output in views or buffers[output].first != number:
            continue
        usable = [x for x in layer.launches[0].in_place if not x.is_constant and fills_its_base(x)]
        for base in map(base_of, usable):
            readers = (x for x in layer.node.inputs if base_of(x) is base)
            if (
                buffers[base].last == number
                and base not in kept
                and all(x in usable for x in readers)
            ):
                homes[output] = homes.get(base, base)
                break
    moved = {x: View.whole(x) for x in homes} | dict(views)
    return {x: view._replace(base=homes.get(view.base, view.base)) for x, view in moved.items()}
