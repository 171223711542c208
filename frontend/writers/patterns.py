"""What more than one format needs: facts about nodes, and other ways to say them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from runner.frontend.compose import resize
from runner.frontend.graph.builder import Builder
from runner.frontend.graph.graph import Graph, Node
from runner.frontend.graph.ops.axes import Interpolate, around, resized
from runner.frontend.graph.ops.windows import Clamp, Conv, Pool
from runner.frontend.graph.tensor import Shape, Tensor, constant
from runner.frontend.graph.terms import Term
from runner.frontend.rewrites.expressions import operand_orders, scalar

SWAP = (0, 2, 1, 3)


def integers(values: Any) -> Tensor:
    return constant(values, np.int32)


def indices_from_the_start(indices: Tensor, extent: int) -> Tensor:
    """Constant ones, as int32 and with none negative."""
    return integers(indices.values.astype(np.int64) % extent)


def nodes_with_state(graph: Graph) -> list[Node[Any]]:
    state = {state.current for state in graph.states}
    return [node for node in graph.nodes if not state.isdisjoint(node.inputs)]


def is_same_padded(op: Conv | Pool, x: Tensor) -> bool:
    pairs = zip((op.rows, op.columns), x.shape[1:3], strict=True)
    return all(sweep == sweep.padded_same(extent) for sweep, extent in pairs)


def padding_of(op: Conv | Pool) -> tuple[tuple[int, int], ...]:
    return (0, 0), (op.rows.before, op.rows.after), (op.columns.before, op.columns.after), (0, 0)


def swaps(shape: Shape, order: Sequence[int]) -> Iterator[Shape]:
    """A transpose of any rank, as the shapes in which to transpose by SWAP, one after another.

    Each step brings one run of axes forward to its place.
    """
    wanted = [axis for axis in order if shape[axis] != 1]
    held = sorted(wanted)
    for place, axis in enumerate(wanted):
        start = held.index(axis)
        if start == place:
            continue
        stop = start + 1
        while stop < len(held) and held[stop] == wanted[place + stop - start]:
            stop += 1
        done, passed, run, rest = held[:place], held[place:start], held[start:stop], held[stop:]
        yield tuple(math.prod(shape[n] for n in group) for group in (done, passed, run, rest))
        held = done + run + passed + rest


def slices_by_axis(
    shape: Shape, ranges: Sequence[range]
) -> Iterator[tuple[Shape, tuple[range, ...]]]:
    """A slice of any rank, as slices of rank 3 to take one after another, each with its shape."""
    for axis, kept in enumerate(ranges):
        before, extent, after = around(shape, axis)
        if kept != range(extent):
            yield (before, extent, after), (range(before), kept, range(after))
            shape = resized(shape, axis, len(kept))


def strided_slice(ranges: Sequence[range]) -> tuple[list[list[int]], int]:
    """TensorFlow's operands for it, which are the starts, stops and steps, and its end mask."""
    starts, steps = [r.start for r in ranges], [r.step if len(r) > 1 else 1 for r in ranges]
    stops = [r[-1] + (1 if step > 0 else -1) for r, step in zip(ranges, steps, strict=True)]
    to_the_start = sum(1 << axis for axis, stop in enumerate(stops) if stop < 0)
    return [starts, stops, steps], to_the_start


def resize_rule(node: Node[Interpolate], rules: Iterable[str]) -> str | None:
    """The first of the rules by which a linear resize would give the node's tables."""
    return next((rule for rule in rules if _is_linear_resize(node, rule)), None)


def _is_linear_resize(node: Node[Interpolate], rule: str) -> bool:
    axis = node.op.axis
    positions = resize.source_positions(node.input.shape[axis], node.output.shape[axis], rule)
    build = Builder({}, lambda graph, feeds: {})
    resize.interpolate(build, node.input, axis, positions)
    return bool(build.nodes) and all(
        ours.shape == theirs.shape and np.allclose(ours.values, theirs.values, 0, 1e-6)
        for ours, theirs in zip(node.inputs[1:], build.nodes[0].inputs[1:], strict=True)
    )


def behind_clamp(step: Term) -> tuple[Term, Clamp]:
    """What the last steps bound by numbers, and those bounds."""
    for x, other in operand_orders(step) if step.function in ("minimum", "maximum") else ():
        if (bound := scalar(other.tensor)) is not None and not math.isnan(bound):
            inner, clamp = behind_clamp(x)
            limit = min if step.function == "minimum" else max
            return inner, Clamp(*(limit(old, bound) for old in clamp))
    return step, Clamp()
