"""Transposes that change the last axis, a square of vectors at a time."""

from typing import NamedTuple

from runner.frontend.graph.graph import Node
from runner.frontend.graph.ops.moves import Transpose
from runner.frontend.graph.tensor import dense_strides
from runner.frontend.integers import ceil_div
from runner.kernels.arguments import Extent
from runner.kernels.elementwise.copies import as_bits
from runner.kernels.elementwise.loop import merge_axes
from runner.kernels.layer import Band, Launch, Layer
from runner.kernels.lines import moved_back
from runner.kernels.registry import Place, register
from runner.kernels.simd.lanewise import splat, zip_half
from runner.kernels.simd.loops import unrolled
from runner.kernels.simd.memory import load_part, registers, store_part
from runner.kernels.simd.types import Pointer, Simd, kernel
from runner.kernels.targets.target import Target


class Walk(NamedTuple):
    """An axis, and the elements from one index to the next in the input and in the output."""

    extent: int
    x: int
    y: int


class Walks(NamedTuple):
    """The input has `rows` of neighbouring `columns`, and the output the reverse."""

    outer: Walk
    inner: Walk
    rows: Walk
    columns: Walk


@kernel
def transpose_squares(
    simd: Simd, x: Pointer, y: Pointer, walks: Walks, first: int, last: int
) -> None:
    """A row of the launch is a vector's width of one matrix's columns."""
    outer, inner, rows, columns = walks
    height, width = rows.extent, columns.extent
    lanes, strips = simd.lanes, (width + simd.lanes - 1) // simd.lanes
    square = registers(splat(simd, 0, x))
    for strip in range(first, last):
        matrix, left = strip // strips, strip % strips * lanes
        major, minor = matrix // inner.extent, matrix % inner.extent
        source = x + (major * outer.x + minor * inner.x + left)
        destination = y + (major * outer.y + minor * inner.y + left * columns.y)
        for start in range(0, height, lanes):
            top, count = moved_back(simd, start, height)
            for row in unrolled(lanes):
                square[row] = splat(simd, 0, x)
                if row < count:
                    square[row] = load_part(simd, source + (top + row) * rows.x, width - left)
            # Zipping the top half with the bottom, once per bit of a lane number, transposes.
            for level in unrolled(4):
                if 1 << level < lanes:
                    for row in unrolled(lanes):
                        square[lanes + row] = zip_half(
                            square[row // 2], square[(row + lanes) // 2], row % 2
                        )
                    for row in unrolled(lanes):
                        square[row] = square[lanes + row]
            for column in unrolled(lanes):
                if left + column < width:
                    place = destination + (column * columns.y + top)
                    store_part(place, square[column], count)


def _walks(node: Node[Transpose]) -> Walks | None:
    """None if the last axis stays last, or over four axes remain once neighbours are joined."""
    strides, shape = dense_strides(node.input.shape), node.output.shape
    axes = merge_axes(shape, [tuple(strides[axis] for axis in node.op.order), dense_strides(shape)])
    walks = [Walk(axis.extent, *axis.strides) for axis in axes]
    if not 2 <= len(walks) <= 4 or walks[-1].x == 1:
        return None
    rows, columns = walks[-1], next(walk for walk in walks if walk.x == 1)
    others = [Walk(1, 0, 0), Walk(1, 0, 0), *(x for x in walks if x not in (rows, columns))]
    return Walks(others[-2], others[-1], rows, columns)


def _fills_vectors(node: Node[Transpose], target: Target) -> bool:
    walks = _walks(node)
    return bool(walks and max(walks.rows.extent, walks.columns.extent) >= target.lanes)


@register(Transpose, Place("host"), _fills_vectors)
def transpose_tiled(layer: Layer[Transpose]) -> Launch:
    walks, lanes = _walks(layer.node), layer.target.lanes
    assert walks
    batch, width = walks.outer.extent * walks.inner.extent, walks.columns.extent
    x, y = (as_bits(layer.address(tensor)) for tensor in (layer.input, layer.output))
    # A very short side is channels, which do not change with the size, and are worth compiling in.
    marked = (Walk(*(n if n <= 4 else Extent(n) for n in walk)) for walk in walks)
    bands = {layer.output: Band(width, lanes, 0, lanes)} if batch == 1 else {}
    arguments = (layer.simd, x, y, Walks(*marked))
    return Launch(transpose_squares, arguments, batch * ceil_div(width, lanes), bands)
