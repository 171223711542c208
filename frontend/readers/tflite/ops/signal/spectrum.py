"""From a frame of samples to the energy in each channel of a filter bank, and the inverse FFT."""

import numpy as np

from runner.frontend import limits
from runner.frontend.compose import shapes
from runner.frontend.errors import require, require_within_limit
from runner.frontend.graph.ops.spectra import BandSums, Headroom, RealFft
from runner.frontend.graph.tensor import Array, Tensor, constant, value_range
from runner.frontend.graph.terms import clip, term
from runner.frontend.readers.tflite.layer import FLOAT, TfliteLayer, reads
from runner.frontend.readers.tflite.ops.signal.operands import (
    NATURAL,
    POSITIVE,
    SHIFT_OF_32,
    read_options,
    read_table,
    require_vector,
)

_FFT_TYPES = (*FLOAT, "int16", "int32")


@reads("SignalWindow", ("int16",))
def window(layer: TfliteLayer, x: Tensor, weights: Tensor) -> Tensor:
    (shift,) = read_options(layer, shift=SHIFT_OF_32)
    require(
        weights.rank == 1 and weights.dtype == np.int16, "its weights are not a vector of int16"
    )
    fits = weights.size and x.size % weights.size == 0
    require(fits, f"a window of {weights.size} does not fit the shape {x.shape}")
    frames = layer.build.reshape(x, (-1, weights.size))
    scaled = term(frames).cast(np.int32) * term(weights).cast(np.int32) >> shift
    y = layer.build.elementwise(clip(scaled, *value_range(x.dtype)), x.dtype)
    return layer.build.reshape(y, x.shape)


@reads("SignalFftAutoScale", ("int16",))
def auto_scale(layer: TfliteLayer, x: Tensor) -> list[Tensor]:
    """The samples, shifted left as far as they go, and by how many bits."""
    require_vector(x)
    bits = layer.build.add(Headroom(), x)
    factor = layer.build.elementwise(term(np.int32(1)) << bits, x.dtype)
    return [layer.build.elementwise(term(x) * factor), bits]


@reads("SignalRfft", _FFT_TYPES)
def real_fft(layer: TfliteLayer, x: Tensor) -> Tensor:
    (length,) = read_options(layer, fft_length=POSITIVE)
    return layer.build.add(RealFft(length), x)


@reads("SignalIrfft", _FFT_TYPES)
def inverse_real_fft(layer: TfliteLayer, x: Tensor) -> Tensor:
    (length,) = read_options(layer, fft_length=POSITIVE)
    y = layer.build.add(RealFft(length, is_inverse=True), x)
    return layer.build.elementwise(term(y) / length) if y.is_float else y


@reads("SignalEnergy", ("int16",))
def energy(layer: TfliteLayer, x: Tensor) -> Tensor:
    """The bins outside the range are zero. TFLite Micro does not write them."""
    build, bins = layer.build, layer.output.size
    start, end = read_options(layer, start_index=NATURAL, end_index=NATURAL)
    require_vector(x)
    most = min(bins, x.size // 2)
    require(start <= end <= most, f"bins {start} to {end} are not among its {most}")
    real, imaginary = (
        term(shapes.index(build, x, [slice(2 * start + part, 2 * end, 2)])).cast(np.int32)
        for part in (0, 1)
    )
    squares = build.elementwise(real * real + imaginary * imaginary, np.uint32)
    return shapes.pad(build, squares, [(start, bins - end)])


@reads("SignalFilterBank", ("uint32",))
def filter_bank(
    layer: TfliteLayer,
    x: Tensor,
    weights: Tensor,
    unweights: Tensor,
    bin_starts: Tensor,
    weight_starts: Tensor,
    widths: Tensor,
) -> Tensor:
    """The tables describe one more run of bins than there are channels. A channel's triangle rises
    by the unweights over its own run, and falls by the weights over the next."""
    (channels,) = read_options(layer, num_channels=range(1, 2**15))
    require_vector(x)
    rising = read_table(layer, unweights, "unweights")
    falling = read_table(layer, weights, "weights")
    columns = [
        read_table(layer, t, "starts and widths") for t in (bin_starts, weight_starts, widths)
    ]
    require(min(map(len, columns)) > channels, f"its tables are too short for {channels} channels")
    runs = np.stack([column[: channels + 1] for column in columns], axis=1).tolist()
    for start, weight_start, width in runs:
        require(0 <= start <= start + width <= x.size, f"a channel lies outside its {x.size} bins")
        fits = 0 <= weight_start <= min(len(rising), len(falling)) - width
        require(fits, "a channel lies outside its weights")
    reach = max(start + width for start, _, width in runs)
    is_small = channels * reach <= limits.MAX_TABLE_ENTRIES
    require_within_limit(is_small, f"{channels:,} channels of {reach:,} bins are too many")

    matrix = np.zeros((channels, reach), np.int32)
    for side, own_runs in ((rising, runs[:-1]), (falling, runs[1:])):
        for row, (start, weight_start, width) in zip(matrix, own_runs, strict=True):
            row[start : start + width] += side[weight_start : weight_start + width]
    bands = tuple(map(_without_outer_zeros, matrix))
    kept = np.concatenate([row[band] for row, band in zip(matrix, bands, strict=True)])
    # Two int16 add up to a uint16, unless one is negative. Unsigned products are the quicker.
    stored = constant(kept, np.int32 if np.any(kept < 0) else np.uint16)
    return layer.build.add(BandSums(bands), x, stored)


def _without_outer_zeros(row: Array) -> range:
    used = np.flatnonzero(row)
    return range(used[0], used[-1] + 1) if used.size else range(0)
