"""Verifies a finished plan from its offsets alone, sharing no logic with the planner."""

from runner.frontend.graph.tensor import Tensor
from runner.planner.plan import Plan


class PlanError(AssertionError):
    """The planner has a bug. Running the plan could give wrong results."""


def _span(plan: Plan, tensor: Tensor) -> range:
    start = plan.offsets[tensor]
    if tensor not in plan.views:
        return range(start, start + tensor.nbytes)
    strides = plan.views[tensor].strides
    reaches = [
        (n - 1) * s * tensor.dtype.itemsize for n, s in zip(tensor.shape, strides, strict=True)
    ]
    low, high = sum(min(r, 0) for r in reaches), sum(max(r, 0) for r in reaches)
    return range(start + low, start + high + tensor.dtype.itemsize)


def check_plan(plan: Plan) -> None:
    graph = plan.graph
    states = [state.current for state in graph.states]
    last_read = {x: n for n, layer in enumerate(plan.layers) for x in layer.node.inputs}
    last_read |= dict.fromkeys((*graph.outputs.values(), *states), len(plan.layers))
    live: dict[Tensor, range] = {}

    def base(tensor: Tensor) -> Tensor:
        return plan.views[tensor].base if tensor in plan.views else tensor

    def claim(span: range, owner: Tensor | None, name: str) -> None:
        if span and (span.start < 0 or span.stop > plan.arena_bytes):
            raise PlanError(f"{name} writes outside the arena")
        for other, held in live.items():
            if base(other) is not owner and max(span.start, held.start) < min(span.stop, held.stop):
                raise PlanError(f"{name} overwrites a tensor that is still needed")

    def write(tensor: Tensor, name: str) -> None:
        claim(_span(plan, tensor), base(tensor), name)
        live[tensor] = _span(plan, tensor)

    for tensor in (*graph.inputs.values(), *states):
        write(tensor, "an input")
    for number, layer in enumerate(plan.layers):
        if not all(x.is_constant or x in live for x in layer.node.inputs):
            raise PlanError(f"{layer.node.name} reads a tensor before it is written")
        for tensor in layer.node.outputs:
            write(tensor, layer.node.name)
        scratch = plan.scratch_offsets[number]
        claim(range(scratch, scratch + layer.scratch_bytes), None, layer.node.name)
        for tensor in (*layer.node.inputs, *layer.node.outputs):
            if last_read.get(tensor, 0) <= number:
                live.pop(tensor, None)
