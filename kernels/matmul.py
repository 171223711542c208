"""The product of two matrices that are both computed at run time."""

from typing import Any, NamedTuple

from runner.frontend.graph.ops.axes import MatMul
from runner.frontend.graph.tensor import compute_dtype
from runner.kernels.arguments import Extent, Static
from runner.kernels.layer import Band, Launch, Layer
from runner.kernels.reduce import several_vectors
from runner.kernels.registry import register
from runner.kernels.simd.lanewise import cast, multiply_add, splat
from runner.kernels.simd.loops import unrolled
from runner.kernels.simd.memory import load_part, load_repeated, registers, store_part
from runner.kernels.simd.types import Pointer, Simd, kernel


class Product(NamedTuple):
    a: Pointer
    b: Pointer
    y: Pointer
    rows: int
    depth: int
    columns: int
    a_step: int  # from one matrix of the batch to the next
    b_step: int


@kernel
def _multiply_rows(simd: Simd, accumulator: Any, product: Product, row: int, tile: int) -> None:
    matrix = row // product.rows
    a = product.a + (matrix * product.a_step + row % product.rows * product.depth)
    sums = registers(splat(simd, 0, accumulator))
    for column in range(0, product.columns, simd.lanes):
        count = simd.lanes if product.columns % simd.lanes == 0 else product.columns - column
        b = product.b + (matrix * product.b_step + column)
        for i in unrolled(tile):
            sums[i] = splat(simd, 0, accumulator)
        for k in range(product.depth):
            right = cast(load_part(simd, b + k * product.columns, count), accumulator)
            for i in unrolled(tile):
                left = cast(load_repeated(simd, a + (i * product.depth + k)), accumulator)
                sums[i] = multiply_add(left, right, sums[i])
        for i in unrolled(tile):
            store_part(product.y + ((row + i) * product.columns + column), sums[i], count)


@kernel
def multiply_matrices(
    simd: Simd, accumulator: Any, product: Product, tile: int, first: int, last: int
) -> None:
    row = first
    while row < last:
        if min(last - row, product.rows - row % product.rows) >= tile:
            _multiply_rows(simd, accumulator, product, row, tile)
            row += tile
        else:
            _multiply_rows(simd, accumulator, product, row, 1)
            row += 1


@register(MatMul)
def matmul(layer: Layer[MatMul]) -> Launch:
    (a, b), y = layer.inputs, layer.output
    batch, rows, columns = y.shape
    steps = (x.size // batch if x.shape[0] > 1 else 0 for x in (a, b))
    product = Product(
        layer.address(a),
        layer.address(b),
        layer.address(y),
        *map(Extent, (rows, a.shape[2], columns, *steps)),
    )
    simd = several_vectors(layer, columns)
    tile = min(rows, 8, max(1, layer.target.registers * layer.target.lanes // simd.lanes - 3))
    arguments = (simd, Static(compute_dtype(y.dtype).name), product, tile)
    return Launch(multiply_matrices, arguments, batch * rows, {y: Band(batch * rows)})
