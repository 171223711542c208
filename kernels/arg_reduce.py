"""Where the largest or the smallest element of an axis is. Only a NaN that comes first counts."""

from typing import NamedTuple

from runner.frontend.graph.graph import Node
from runner.frontend.graph.ops.axes import ArgReduce, around
from runner.kernels.arguments import Extent, Lanes
from runner.kernels.layer import Band, Launch, Layer
from runner.kernels.lines import whole_then_rest
from runner.kernels.reduce import (
    Fold,
    across_lanes,
    fold_line,
    fold_of,
    larger,
    smaller,
)
from runner.kernels.registry import Place, register
from runner.kernels.simd.lanewise import cast, first_lane, lane_numbers, select, splat
from runner.kernels.simd.loops import keep_loops_apart, unrolled
from runner.kernels.simd.memory import load_part, load_repeated, store_part
from runner.kernels.simd.types import Pointer, Simd, kernel
from runner.kernels.targets.target import Target

SHORTEST_LINE = 8  # for which folding a vector's lanes beats taking one element at a time


class Search(NamedTuple):
    extent: int
    inner: int  # elements from one of the axis to the next
    wants_largest: int
    last_on_ties: int


@kernel
def search_columns(
    simd: Simd, search: Search, x: Pointer, y: Pointer, first: int, last: int
) -> None:
    extent, inner, wants_largest, last_on_ties = search
    for row in range(first, last):
        for column in range(0, inner, simd.lanes):
            source, count = x + (row * extent * inner + column), inner - column
            best, position = load_part(simd, source, count), splat(simd, 0, "int32")
            for index in range(1, extent):
                value = load_part(simd, source + index * inner, count)
                is_better = value > best if wants_largest else value < best
                if last_on_ties:
                    is_better = is_better | (value == best)
                best, position = select(is_better, value, best), select(is_better, index, position)
            store_part(y + (row * inner + column), position, count)


def _search(layer: Layer[ArgReduce]) -> tuple[int, Search]:
    op = layer.op
    outer, extent, inner = around(layer.input.shape, op.axis)
    return outer, Search(Extent(extent), Extent(inner), op.kind == "max", op.last_on_ties)


@register(ArgReduce)
def arg_reduce(layer: Layer[ArgReduce]) -> Launch:
    x, y, (outer, search) = layer.input, layer.output, _search(layer)
    simd = Lanes(1) if layer.target.is_device or search.inner == 1 else layer.simd
    arguments = (simd, search, layer.address(x), layer.address(y))
    return Launch(search_columns, arguments, outer, {x: Band(outer), y: Band(outer)})


@kernel
def search_lines(
    simd: Simd, search: Search, extreme: Fold, x: Pointer, y: Pointer, first: int, last: int
) -> None:
    """Finds each line's extreme, and then the place that has it and ranks highest."""
    final = search.extent - 1
    for row in range(first, last):
        line, rank = x + row * search.extent, splat(simd, 0, "int32")
        best = fold_line(simd, extreme, line, search.extent)
        for part in unrolled(2):
            begin, end, count = whole_then_rest(simd, search.extent, part)
            for start in range(begin, end, simd.lanes):
                values, places = load_part(simd, line + start, count), lane_numbers(simd) + start
                is_here = (cast(values, best) == best) & (lane_numbers(simd) < count)
                ranks = places if search.last_on_ties else final - places
                rank = larger(rank, select(is_here, ranks, 0))
            keep_loops_apart()
        highest, leading = first_lane(across_lanes(simd, larger, rank)), load_repeated(simd, line)
        place = highest if search.last_on_ties else final - highest
        y[row] = place if first_lane(leading == leading) else 0


def _has_long_lines(node: Node[ArgReduce], target: Target) -> bool:
    _, extent, inner = around(node.input.shape, node.op.axis)
    return inner == 1 and extent >= SHORTEST_LINE and node.input.dtype.kind != "b"


@register(ArgReduce, Place("host"), _has_long_lines)
def arg_reduce_lines(layer: Layer[ArgReduce]) -> Launch:
    x, y, (outer, search) = layer.input, layer.output, _search(layer)
    identity = fold_of(layer.op.kind, x.dtype).identity
    extreme = Fold(larger if search.wants_largest else smaller, identity)
    arguments = (layer.simd, search, extreme, layer.address(x), layer.address(y))
    return Launch(search_lines, arguments, outer, {x: Band(outer), y: Band(outer)})
