"""The host's general convolution: stages a band of input rows, then multiplies it by tiles."""

from typing import NamedTuple

from runner.frontend.graph.ops.windows import Conv, Sweep
from runner.kernels.arguments import Extent
from runner.kernels.conv.epilogue import Epilogue
from runner.kernels.conv.float_rescale import biased_epilogue
from runner.kernels.conv.operands import (
    choose_operands,
    fill_span,
    has_constant_weights,
    staged_vector,
)
from runner.kernels.conv.product import Filters, Product, even_band, filter_size, multiply_rows
from runner.kernels.conv.tiling import Geometry, band_budget, pack_weights, schedule_layer
from runner.kernels.images import Image, Window, image_of, pixel_at, window_of, window_rows
from runner.kernels.layer import Launch, Layer
from runner.kernels.registry import Place, register
from runner.kernels.simd.memory import in_groups, reinterpret, store, store_part
from runner.kernels.simd.types import Pointer, Simd, kernel


class Stage(NamedTuple):
    data: Pointer
    line: int  # elements in a padded row
    band: int  # the most output rows that it holds the input for
    offset: int
    fill: int
    skipped: int  # the input needs no padding or conversion, and is read where it lies


@kernel
def _stage_span(
    wide: Simd, stage: Stage, destination: Pointer, source: Pointer, length: int
) -> None:
    whole = length - length % wide.lanes
    for start in range(0, whole, wide.lanes):
        store(
            destination + start,
            staged_vector(wide, source + start, wide.lanes, stage.data, stage.offset),
        )
    if whole < length:
        rest = staged_vector(wide, source + whole, length - whole, stage.data, stage.offset)
        store_part(destination + whole, rest, length - whole)


@kernel
def _stage_rows(simd: Simd, stage: Stage, x: Image, window: Window, top: int, outputs: int) -> None:
    """The input for `outputs` rows. It starts at row `top`, which may lie in the padding."""
    wide, reach = in_groups(simd, stage.data), (window.rows.size - 1) * window.rows.dilation + 1
    before = min(window.columns.before * x.channels, stage.line)
    length = min(x.width * x.channels, stage.line - before)
    for row in range((outputs - 1) * window.rows.stride + reach):
        line = stage.data + row * stage.line
        if top + row < 0 or top + row >= x.height:
            fill_span(wide, line, stage.line, stage.fill)
        elif row % window.rows.stride < reach:
            fill_span(wide, line, before, stage.fill)
            source = pixel_at(x, top + row, 0)
            if x.pitch == x.channels:
                _stage_span(wide, stage, line + before, source, length)
            else:
                for pixel in range(length // x.channels):
                    destination = line + (before + pixel * x.channels)
                    _stage_span(wide, stage, destination, source + pixel * x.pitch, x.channels)
            fill_span(wide, line + (before + length), stage.line - before - length, stage.fill)


@kernel
def _multiply_group(
    simd: Simd,
    product: Product,
    source: Pointer,
    group: Filters,
    epilogue: Epilogue,
    row: int,
    rows: int,
) -> None:
    block, size = product.tile.vectors * simd.lanes, filter_size(product, source)
    whole, rest = group.number - group.number % block, group.number % block
    for done in range(0, whole, block):
        filters = Filters(group.weights + done * size, group.bias, group.channel + done, block)
        multiply_rows(simd, product, source, filters, epilogue, row, rows)
    if rest:
        filters = Filters(group.weights + whole * size, group.bias, group.channel + whole, rest)
        multiply_rows(simd, product, source, filters, epilogue, row, rows)


@kernel
def convolve_tiles(
    simd: Simd,
    x: Image,
    window: Window,
    stage: Stage,
    product: Product,
    filters: Filters,
    groups: int,
    height: int,
    epilogue: Epilogue,
    first: int,
    last: int,
) -> None:
    """`x` and `filters` are those of the first convolution group."""
    group_size = (
        (filters.number + simd.lanes - 1)
        // simd.lanes
        * simd.lanes
        * filter_size(product, stage.data)
    )
    row = first
    while row < last:
        image, position = row // height, row % height
        rows = even_band(min(last - row, height - position), stage.band)
        top = position * window.rows.stride - window.rows.before
        for group in range(groups):
            corner = pixel_at(x, image * x.height, 0) + group * x.channels
            if stage.skipped:
                source = reinterpret(corner, stage.data) + top * stage.line
            else:
                source = reinterpret(stage.data, stage.data)
                _stage_rows(
                    simd,
                    stage,
                    Image(corner, x.height, x.width, x.channels, x.pitch),
                    window,
                    top,
                    rows,
                )
            own = Filters(
                filters.weights + group * group_size,
                filters.bias,
                group * filters.number,
                filters.number,
            )
            _multiply_group(simd, product, source, own, epilogue, row, rows)
        row += rows


@register(Conv, Place("host", layout="pitched"), has_constant_weights)
def conv_tiled(layer: Layer[Conv]) -> Launch:
    op, channels = layer.op, layer.inputs[1].shape[3]
    # The last dot group of a run may reach past it, where its weights are zero. With floats it must
    # not meet a NaN there, so odd rows get a pixel more of padding, and odd pixels are not paired.
    is_pointwise = op.rows == op.columns == Sweep()
    operands = choose_operands(layer, pairs_bfloat16=channels % 2 == 0 or not is_pointwise)
    spare = layer.input.is_float and channels % operands.depth > 0
    geometry = Geometry(op, channels, layer.output.shape, operands.depth, operands.bias.itemsize)
    schedule = schedule_layer(layer, geometry)
    x, height = image_of(layer, layer.input)._replace(channels=channels), layer.output.shape[1]
    rows, bands = window_rows(layer)
    if is_pointwise:
        x, height = x._replace(height=Extent(rows)), rows

    staged, columns = layer.element(operands.staged), schedule.columns
    is_padded = op.rows.before + op.rows.after + columns.before + columns.after
    is_contiguous = x.pitch == channels or columns.size == 1
    run = columns.size // schedule.runs * channels
    skipped = (
        x.data.element == staged and not is_padded and is_contiguous and run % operands.depth == 0
    )
    pitch = x.pitch if skipped else channels
    line = pitch * (x.width if skipped else schedule.padded_width + spare)
    fitting = band_budget(operands.weights.nbytes) // (
        op.rows.stride * line * operands.staged.itemsize
    )
    band = min(height, max(fitting, 2 * schedule.grain, 2 * op.rows.reach))
    scratch = (
        0 if skipped else ((band - 1) * op.rows.stride + op.rows.reach) * line + operands.depth
    )
    stage = Stage(
        layer.scratch(staged, scratch),
        Extent(line),
        Extent(band),
        operands.offset,
        operands.fill,
        skipped,
    )

    key = (
        layer.inputs[1],
        operands.staged,
        op.groups,
        op.columns,
        schedule.fold,
        schedule.tile.vectors,
    )
    weights = layer.once(
        key, lambda: layer.constant(pack_weights(operands.weights, schedule, layer.target.lanes))
    )
    bias, epilogue = biased_epilogue(layer, operands.bias, schedule.fold)
    arguments = (
        layer.simd,
        x,
        window_of(op),
        stage,
        schedule.product(pitch, line),
        Filters(weights, bias, 0, schedule.filters),
        op.groups,
        Extent(height),
        epilogue,
    )
    return Launch(convolve_tiles, arguments, rows, bands, schedule.grain)
