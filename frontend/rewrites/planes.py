"""An expression of two 8-bit tensors has 65,536 possible results. If one plane, rounded down and
clamped, gives every one of them, it replaces the expression. A quantized add is usually such."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from runner.frontend.graph.builder import Builder
from runner.frontend.graph.graph import Evaluate, Graph, Node
from runner.frontend.graph.ops.elementwise import Elementwise
from runner.frontend.graph.tensor import Array, Tensor, constant
from runner.frontend.graph.terms import clip, term
from runner.frontend.rewrites.constants import evaluate_constants
from runner.frontend.rewrites.driver import apply_rules
from runner.frontend.rewrites.expressions import computed, cost, is_byte, varying_inputs
from runner.frontend.rewrites.rule import Rule, Site

PLANE_COST = 10
FEWEST_ELEMENTS = 64  # below this the search takes longer than a million runs would gain


class Plane(NamedTuple):
    """clip((a * slopes[0] + b * slopes[1] + offset) >> shift, low, high), in int32."""

    slopes: tuple[int, int]
    offset: int
    shift: int
    low: int
    high: int


def fit_planes(graph: Graph, evaluate: Evaluate, fired: Counter[str]) -> Graph:
    build, pending = Builder({}, evaluate), {}
    for node in graph.nodes:
        if pair := _byte_pair(node):
            grid = dict(zip(pair, (constant(axis) for axis in _all_pairs(*pair)), strict=True))
            inputs = (
                grid.get(x) or (build.reshape(x, ()) if x.size == 1 else x) for x in node.inputs
            )
            pending[node.output] = build.add(node.op, *inputs, dtype=node.output.dtype)
    if not pending:
        return graph
    tables = dict(
        zip(pending, evaluate_constants(build.nodes, list(pending.values()), evaluate), strict=True)
    )

    def replace(site: Site[Elementwise]) -> Tensor | None:
        if site.output not in tables:
            return None
        a, b = dict.fromkeys(varying_inputs(site))
        grids = (np.broadcast_to(axis, (256, 256)).ravel() for axis in _all_pairs(a, b))
        plane = find_plane(
            np.stack(list(grids)).astype(np.int64), tables.pop(site.output).ravel().astype(np.int64)
        )
        if plane is None:
            return None
        total = term(a).cast(np.int32) * plane.slopes[0] + term(b).cast(np.int32) * plane.slopes[1]
        return computed(
            site,
            clip(total + plane.offset >> plane.shift, plane.low, plane.high).cast(
                site.output.dtype
            ),
        )

    return apply_rules(graph, [Rule("fit_planes", (Elementwise,), replace)], evaluate, fired)


def _byte_pair(node: Node[Any]) -> tuple[Tensor, ...]:
    if not isinstance(node.op, Elementwise) or node.op.tables or cost(node.op) <= PLANE_COST:
        return ()
    pair = tuple(dict.fromkeys(varying_inputs(node)))
    is_worthwhile = len(pair) == 2 and node.output.size >= FEWEST_ELEMENTS
    return pair if is_worthwhile and all(map(is_byte, (*pair, node.output))) else ()


def _all_pairs(a: Tensor, b: Tensor) -> tuple[Array, Array]:
    every = np.arange(256, dtype=np.uint8)
    return every.view(a.dtype)[:, None], every.view(b.dtype)[None]


def find_plane(points: Array, results: Array) -> Plane | None:
    """`points` is [2, N], and `results` is what the plane must give at each."""
    low, high = int(results.min()), int(results.max())
    inside = (low < results) & (results < high)
    terms = np.vstack([points, np.ones_like(results)]).astype(np.float64)
    sample = terms[:, inside]
    fitted = np.linalg.lstsq(sample @ sample.T, sample @ results[inside], rcond=None)[0]
    errors = results - fitted @ terms
    if not inside.any() or np.abs(errors[inside]).max() > 0.6:
        return None
    shift = min(24, int(np.log2(2**31 / (np.abs(fitted @ terms).max() + 2))))

    # Only the results that were nearly rounded the other way constrain the offset.
    floors, ceilings = (results > low) & (errors > 0.47), (results < high) & (errors < -0.47)
    if not (floors.any() and ceilings.any()):
        floors, ceilings = results > low, results < high

    def offsets(slopes: Array) -> tuple[Array, Array]:
        """For each pair of slopes, the least offset and the least that is too large."""
        least = (results[floors] << shift) - slopes @ points[:, floors]
        beyond = (results[ceilings] + 1 << shift) - slopes @ points[:, ceilings]
        return least.max(-1), beyond.min(-1)

    # The room between the two is concave in the slopes, so climb it in ever smaller steps.
    slopes, step = np.rint(fitted[:2] * 2**shift).astype(np.int64), 1 << max(0, shift - 14)
    neighbours = np.stack(np.meshgrid(*[(0, -1, 1, -2, 2)] * 2), -1).reshape(-1, 2)
    while step:
        least, beyond = offsets(slopes + step * neighbours)
        best = int(np.argmax(beyond - least))
        slopes, step = slopes + step * neighbours[best], step if best else step // 2

    offset = int(offsets(slopes)[0])
    totals = slopes @ points + offset
    in_int32 = max(np.abs(totals).max(), np.abs(slopes).max(), abs(offset)) < 2**31
    if not (in_int32 and np.array_equal(np.clip(totals >> shift, low, high), results)):
        return None
    return Plane((int(slopes[0]), int(slopes[1])), offset, shift, low, high)
