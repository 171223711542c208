"""The host's general convolution: stages a band of input rows, then multiplies it by tiles."""

from typing import NamedTuple

import numpy as np

from runner.frontend.graph.ops.windows import Conv
from runner.kernels.arguments import Address, Extent
from runner.kernels.conv.epilogue import Epilogue
from runner.kernels.conv.host.float_rescale import biased_epilogue
from runner.kernels.conv.host.guards import guard_folding
from runner.kernels.conv.host.product import (
    Bands,
    Filters,
    Product,
    filter_size,
    multiply_rows,
    next_band,
    one_image,
)
from runner.kernels.conv.host.tiling import (
    L1_BYTES,
    L2_BYTES,
    Geometry,
    Schedule,
    adds_products_apart,
    band_budget,
    pack_weights,
    schedule_layer,
)
from runner.kernels.conv.host.weight_offset import find_corrections, offset_pays, with_corrections
from runner.kernels.conv.operands import (
    Operands,
    choose_operands,
    fill_span,
    has_constant_weights,
    stage_span,
)
from runner.kernels.images import (
    Image,
    Window,
    by_images,
    image_of,
    pixel_at,
    window_of,
    window_rows,
)
from runner.kernels.layer import Launch, Layer
from runner.kernels.registry import Place, register
from runner.kernels.simd.memory import in_groups, reinterpret
from runner.kernels.simd.types import Function, Pointer, Simd, kernel


class Stage(NamedTuple):
    data: Pointer
    line: int  # elements in a padded row
    offset: int
    fill: int
    skipped: int  # the input needs no padding or conversion, and is read where it lies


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
                stage_span(wide, line + before, source, length, stage.offset)
            else:
                for pixel in range(length // x.channels):
                    destination = line + (before + pixel * x.channels)
                    stage_span(
                        wide, destination, source + pixel * x.pitch, x.channels, stage.offset
                    )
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
def _need_nothing(
    simd: Simd, product: Product, source: Pointer, epilogue: Epilogue, row: int, rows: int
) -> None:
    pass


@kernel
def convolve_tiles(
    simd: Simd,
    x: Image,
    window: Window,
    stage: Stage,
    product: Product,
    filters: Filters,
    groups: int,
    bands: Bands,
    prepare_epilogue: Function,
    epilogue: Epilogue,
    first: int,
    last: int,
) -> None:
    """`x` and `filters` are those of the first convolution group."""
    vectors = (filters.number + simd.lanes - 1) // simd.lanes
    group_size = vectors * simd.lanes * filter_size(product, stage.data)
    row = first * bands.unit
    while row < last * bands.unit:
        image, position, rows = next_band(bands, row, last)
        top = position * window.rows.stride - window.rows.before
        for group in range(groups):
            part = one_image(x, image, group * x.channels)
            if stage.skipped:
                source = reinterpret(part.data, stage.data) + top * stage.line
            else:
                source = reinterpret(stage.data, stage.data)
                _stage_rows(simd, stage, part, window, top, rows)
            prepare_epilogue(simd, product, source, epilogue, row, rows)
            weights, channel = filters.weights + group * group_size, group * filters.number
            own = Filters(weights, filters.bias, channel, filters.number)
            _multiply_group(simd, product, source, own, epilogue, row, rows)
        row += rows


def _plan_stage(
    layer: Layer[Conv], x: Image, operands: Operands, schedule: Schedule, height: int
) -> tuple[Stage, int]:
    """The stage, and the most output rows that it holds the input for."""
    rows, columns, staged = layer.op.rows, schedule.columns, layer.element(operands.staged)
    is_padded = rows.is_padded or columns.is_padded
    is_contiguous = x.pitch == x.channels or columns.size == 1
    has_whole_groups = columns.size // schedule.runs * x.channels % operands.depth == 0
    skipped = x.data.element == staged and not is_padded and is_contiguous and has_whole_groups
    line = x.width * x.pitch if skipped else schedule.padded_width * x.channels
    row_bytes = rows.stride * line * operands.staged.itemsize
    fitting = band_budget(operands.weights.nbytes) // row_bytes
    if skipped and schedule.tiled_rows * row_bytes <= L2_BYTES // 2:
        # Bands are evened out to half of this at least, and can then end on a whole tile.
        fitting = max(fitting, 2 * schedule.tiled_rows - 1)
    band = min(height, max(fitting, 2 * schedule.grain, 2 * rows.reach))
    size = ((band - 1) * rows.stride + rows.reach) * line + operands.depth
    scratch = layer.scratch(staged, 0 if skipped else size)
    return Stage(scratch, Extent(line), operands.offset, operands.fill, skipped), band


def _packed(layer: Layer[Conv], operands: Operands, schedule: Schedule) -> Address:
    """Without VNNI, bytes are multiplied as int16. A tile of one pixel waits for its weights, so
    they stay bytes until `dot`. A few would not repay typing another variant of the kernel."""
    weights, target = operands.weights, layer.target
    is_streamed = schedule.tile.pixels == 1 and weights.nbytes >= L1_BYTES // 4
    may_narrow = is_streamed and adds_products_apart(target, operands.depth)

    def pack() -> Address:
        is_narrow = may_narrow and np.array_equal(weights, weights.astype(np.int8))
        stored = weights.astype(np.int8) if is_narrow else weights
        return layer.constant(pack_weights(stored, schedule, target.lanes))

    return layer.once((layer.inputs[1], operands.staged, schedule.layout, may_narrow), pack)


@register(Conv, Place("host", layout="pitched"), has_constant_weights)
def conv_tiled(layer: Layer[Conv]) -> list[Launch]:
    op, channels = layer.op, layer.inputs[1].shape[3]
    # An odd channel's pair would be filled from the next pixel, which may be NaN.
    operands = choose_operands(layer, channels % 2 == 0, may_offset=offset_pays(layer))
    geometry = Geometry(op, channels, layer.output.shape, operands.depth, operands.bias.itemsize)
    schedule = schedule_layer(layer, geometry, may_fold=not operands.weight_offset)
    x = image_of(layer, layer.input)._replace(channels=channels)
    images, height = layer.output.shape[:2]
    if op.is_pointwise:  # a batch is then one tall image
        images, height = 1, images * height
        x = x._replace(height=Extent(height))
    stage, band = _plan_stage(layer, x, operands, schedule, height)
    bias, epilogue = biased_epilogue(layer, operands, schedule.fold)
    if operands.weight_offset:
        run, pixels = op.columns.size // schedule.runs * channels, band * schedule.width
        epilogue = with_corrections(layer, epilogue, operands.weight_offset, run, pixels)
    arguments = (
        layer.simd,
        x,
        window_of(op),
        stage,
        schedule.product(x.pitch if stage.skipped else channels, stage.line),
        Filters(_packed(layer, operands, schedule), bias, 0, schedule.filters),
        op.groups,
        Bands(*map(Extent, (height, band, schedule.tiled_rows, height if images > 1 else 1))),
        find_corrections if operands.weight_offset else _need_nothing,
        epilogue,
    )
    if images > 1:
        launch, unit = by_images(layer, convolve_tiles, arguments), height
    else:
        launch, unit = Launch(convolve_tiles, arguments, *window_rows(layer), schedule.grain), 1
    if layer.input.is_float and schedule.fold > 1:
        return [launch, guard_folding(layer, launch, unit)]
    return [launch]
