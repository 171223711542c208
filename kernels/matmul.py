"""The product of two matrices that are both computed at run time, on the convolution's tiles.

The right one takes the place of the weights. Where it cannot be read as it lies, a block of its
columns at a time is staged as constant weights would have been packed.
"""

from typing import Any, NamedTuple

import numpy as np

from runner.frontend.graph.ops.axes import MatMul
from runner.frontend.graph.tensor import Tensor, compute_dtype, name_of
from runner.frontend.integers import ceil_div, round_up
from runner.kernels.arguments import Address, Extent
from runner.kernels.conv.epilogue import Epilogue, unchanged_into
from runner.kernels.conv.host.product import (
    Bands,
    Filters,
    Product,
    Reduction,
    Tile,
    multiply_rows,
    next_band,
)
from runner.kernels.conv.host.tiling import L1_BYTES, Problem, choose_tile, nominal_line
from runner.kernels.conv.operands import stage_span
from runner.kernels.layer import Band, Launch, Layer
from runner.kernels.registry import register
from runner.kernels.simd.lanewise import cast, interleave, splat
from runner.kernels.simd.loops import unrolled
from runner.kernels.simd.memory import (
    dot_depth,
    in_groups,
    load_part,
    registers,
    reinterpret,
    store,
)
from runner.kernels.simd.types import Pointer, Simd, kernel

NOMINAL_DEPTH = 64  # what a resizable layer's tile is chosen for
DEVICE_BAND_BYTES = 1024


class Operand(NamedTuple):
    data: Pointer
    step: int  # from one matrix of the batch to the next
    pitch: int  # from one row to the next
    columns: int
    staged: Pointer
    is_staged: int


class Matrices(NamedTuple):
    a: Operand
    b: Operand
    block: int  # columns at a time
    product: Product
    zeros: Pointer
    column_step: int  # among staged blocks, if all are kept for later bands. 0 if one is held.
    band: int  # the most left rows to take at a time


@kernel
def _stage_columns(
    simd: Simd, into: Pointer, b: Operand, source: Pointer, product: Product, rows: int, count: int
) -> None:
    depth, parts = dot_depth(b.staged), registers(splat(simd, 0, b.staged))
    for group in range(product.reduction.groups):
        for vector in unrolled(product.tile.vectors):
            for part in unrolled(depth):
                row, parts[part] = group * depth + part, splat(simd, 0, b.staged)
                if row < rows:
                    values = load_part(simd, source + (row * b.pitch + vector * simd.lanes), count)
                    parts[part] = cast(values, b.staged)
            place = group * product.group_step + vector * simd.lanes * depth
            store(into + place, interleave(parts))


@kernel
def multiply_band(
    simd: Simd,
    matrices: Matrices,
    source: Pointer,
    matrix: int,
    is_new: int,
    epilogue: Epilogue,
    row: int,
    rows: int,
) -> None:
    """The left rows from `source` on, times one of the right matrices, for outputs from `row`.
    That matrix `is_new` unless the band before had it too."""
    a, b, block, product, zeros, column_step, _ = matrices
    left, depth, columns = reinterpret(source, a.staged), a.columns, b.columns
    if a.is_staged:
        left, wide = reinterpret(a.staged, a.staged), in_groups(simd, a.staged)
        for line in range(rows):
            stage_span(wide, left + line * product.pixel_step, source + line * a.pitch, depth, 0)
    for start in range(0, columns, block):
        column = min(start, columns - block)  # the last block moves back to end with the row
        source_columns = b.data + (matrix * b.step + column)
        right = reinterpret(source_columns, b.staged)
        if b.is_staged:
            right = reinterpret(b.staged, b.staged) + start * column_step
            if is_new or column_step == 0:
                _stage_columns(simd, right, b, source_columns, product, depth, block)
        filters = Filters(right, zeros + -column, column, block)
        multiply_rows(simd, product, left, filters, epilogue, row, rows)


@kernel
def multiply_matrices(
    simd: Simd, matrices: Matrices, bands: Bands, epilogue: Epilogue, first: int, last: int
) -> None:
    a, row = matrices.a, first * bands.unit
    while row < last * bands.unit:
        matrix, position, rows = next_band(bands, row, last)
        source = a.data + (matrix * a.step + position * a.pitch)
        multiply_band(simd, matrices, source, matrix, True, epilogue, row, rows)
        row += rows


def _choose_tile(layer: Layer[Any], rows: int, columns: int, groups: int, sum_bytes: int) -> Tile:
    """Every block of columns is whole, so each width is tried alone."""
    target = layer.target
    if layer.resizable:
        rows, groups = nominal_line(rows), NOMINAL_DEPTH
        columns = min(columns, 2 * target.lanes)
    options = []
    for vectors in range(1, min(max(columns // target.lanes, 1), 4) + 1):
        registers = target.registers * 4 // sum_bytes
        cycles, tile = choose_tile(Problem(rows, vectors, groups, 1, 4 * target.lanes, registers))
        options.append((cycles * ceil_div(columns, vectors * target.lanes), tile))
    tile = min(options)[1]
    return tile._replace(unroll=1, chains=1) if layer.resizable else tile


def plan_matrices(
    layer: Layer[Any], a: Tensor, left: Address, b: Tensor, rows: int, keeps_staged: bool = False
) -> Matrices:
    """`a` lies at `left`, and at most `rows` of it are taken at a time."""
    (_, depth, columns), lanes = b.shape, layer.target.lanes
    sums = compute_dtype(layer.output.dtype)
    in_pairs = sums == np.int32 and all(np.can_cast(x.dtype, np.int16) for x in (a, b))
    staged = np.dtype(np.int16) if in_pairs else sums
    per_group = max(1, 4 // staged.itemsize)
    groups = ceil_div(depth, per_group)
    tile = _choose_tile(layer, rows, columns, groups, max(4, sums.itemsize))
    block, line = tile.vectors * lanes, groups * per_group

    stages_a = a.dtype != staged or line != depth
    # Rows that lie far apart compete for the same few lines of the cache.
    is_scattered = rows >= 32 and depth * layer.strides(b)[1] * b.dtype.itemsize > L1_BYTES
    is_scattered = is_scattered and not (layer.target.is_device or layer.resizable)
    stages_b = b.dtype != staged or in_pairs or columns < lanes or is_scattered
    budget = DEVICE_BAND_BYTES if layer.target.is_device else 4 * L1_BYTES
    fitting = max(budget // max(1, line * staged.itemsize), 2 * tile.pixels - 1)
    band = min(rows, fitting) if stages_a else rows
    held_columns = round_up(columns, block) if keeps_staged else block

    def operand(x: Tensor, data: Address, staged_size: int, is_staged: bool) -> Operand:
        step, pitch, _ = layer.strides(x)
        step, pitch, length = map(Extent, (step if x.shape[0] > 1 else 0, pitch, x.shape[2]))
        scratch = layer.scratch(name_of(staged), staged_size if is_staged else 0)
        return Operand(data, step, pitch, length, scratch, is_staged)

    group_step = block * per_group if stages_b else Extent(layer.strides(b)[1])
    pixel_step = Extent(line if stages_a else layer.strides(a)[1])
    reduction = Reduction(1, 0, 1, 0, Extent(groups))
    return Matrices(
        operand(a, left, band * line, stages_a),
        operand(b, layer.address(b), line * held_columns, stages_b),
        block if columns >= block else Extent(columns),
        Product(
            tile,
            reduction,
            width=1,
            pixel_step=pixel_step,
            row_step=0,
            flat=True,
            prefetches=False,
            shares_halves=False,
            is_strided=True,
            group_step=group_step,
        ),
        layer.constant(np.zeros(block, sums)),
        Extent(line) if keeps_staged else 0,
        Extent(band),
    )


@register(MatMul)
def matmul(layer: Layer[MatMul]) -> Launch:
    (a, b), y = layer.inputs, layer.output
    batch, rows, columns = y.shape
    matrices = plan_matrices(layer, a, layer.address(a), b, rows)
    pixels = matrices.product.tile.pixels
    arguments = (
        layer.simd,
        matrices,
        Bands(Extent(rows), matrices.band, pixels, Extent(rows if batch > 1 else 1)),
        unchanged_into(layer.address(y), Extent(columns), compute_dtype(y.dtype)),
    )
    if batch > 1:
        return Launch(multiply_matrices, arguments, batch, {y: Band(batch)})
    return Launch(multiply_matrices, arguments, rows, {y: Band(rows)}, pixels)
