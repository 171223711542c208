"""Float Fourier transforms of any length. Complex numbers are pairs on the last axis.

All rest on the transform of real samples: an FFT if the length has one, or else a dense layer.
"""

import math

import numpy as np

from runner.frontend import limits
from runner.frontend.compose import counting, linear, shapes
from runner.frontend.compose.counting import positions
from runner.frontend.errors import require, require_within_limit
from runner.frontend.graph.builder import Builder
from runner.frontend.graph.ops.spectra import RealFft, fft_radices
from runner.frontend.graph.ops.windows import Conv
from runner.frontend.graph.tensor import Array, Tensor, constant
from runner.frontend.graph.terms import term


def frames(build: Builder, x: Tensor, length: int, step: int) -> Tensor:
    """[batch, time, parts] as [batch, frames, length, parts]."""
    fits = x.rank == 3 and step > 0 and 0 < length <= x.shape[1]
    require(fits, f"cannot cut {x.shape} into frames of {length}, {step} apart")
    batch, time, parts = x.shape
    count = (time - length) // step + 1
    run = math.gcd(length, step)  # frames are made of whole runs, which are copied at once
    fits = count * length // run <= limits.MAX_TABLE_ENTRIES
    require_within_limit(fits, f"{count:,} frames of {length:,} are too many")
    used = shapes.index_axis(build, x, 1, slice((count - 1) * step + length))
    runs = build.reshape(used, (batch, used.shape[1] // run, run * parts))
    picks = positions(count)[:, None] * step // run + np.arange(length // run)
    gathered = shapes.gather(build, runs, constant(picks, np.int32), 1)
    return build.reshape(gathered, (batch, count, length, parts))


def _resized(build: Builder, x: Tensor, axis: int, extent: int) -> Tensor:
    """Cut short, or filled up with zeros."""
    amounts = [(0, 0)] * x.rank
    amounts[axis] = (0, extent - x.shape[axis])
    return shapes.pad(build, x, amounts)


def _waves(length: int) -> Array:
    """[bin, real or imaginary part, sample], exact at the quarter turns."""
    bins = length // 2 + 1
    require_within_limit(
        2 * bins * length <= limits.MAX_TABLE_ENTRIES,
        f"a transform of {length:,} is too long, unless it is even and a product of 2, 3 and 5",
    )
    angles = np.outer(np.arange(bins), np.arange(length)) % length * (-2 * np.pi / length)
    return np.stack([np.cos(angles), np.sin(angles)], 1).round(12)


def real_transform(build: Builder, x: Tensor, length: int) -> Tensor:
    """[..., samples] to [..., length // 2 + 1, 2]."""
    require(length > 0, f"a transform cannot have the length {length}")
    x = _resized(build, x, -1, length)
    if fft_radices(length):
        y = build.add(RealFft(length), x)
    else:
        weights = constant(_waves(length).reshape(-1, length), np.float32)
        y = linear.dense(build, Conv(), x, weights)
    return build.reshape(y, (*x.shape[:-1], length // 2 + 1, 2))


def inverse_real_transform(build: Builder, x: Tensor, length: int) -> Tensor:
    """[..., bins, 2] to [..., length]."""
    require(length > 0 and x.shape[-1] == 2, f"{x.shape} is not half a spectrum of {length}")
    bins = length // 2 + 1
    flat = build.reshape(_resized(build, x, -2, bins), (*x.shape[:-2], 2 * bins))
    if fft_radices(length):
        return build.elementwise(term(build.add(RealFft(length, is_inverse=True), flat)) / length)
    waves = _waves(length) / length
    waves[1 : (length + 1) // 2] *= 2  # these bins stand for their mirror images too
    return linear.dense(build, Conv(), flat, constant(waves.reshape(-1, length).T, np.float32))


def transform(build: Builder, x: Tensor, length: int, inverse: bool = False) -> Tensor:
    """[..., samples, 1 or 2] to [..., length, 2]. Real and imaginary parts go separately."""
    halves = real_transform(build, shapes.move_axis(build, x, -1, 0), length)
    bins = counting.positions(length, np.int32)
    mirrored = shapes.gather(build, halves, constant(np.minimum(bins, length - bins)), -2)
    # The upper half of a real signal's spectrum is conjugate to the lower, as is its inverse.
    signs = np.where((2 * bins > length) != inverse, -1, 1)
    factors = np.stack([np.ones(length), signs], 1) / (length if inverse else 1)
    spectra = build.elementwise(term(mirrored) * factors.astype(np.float32))
    of_real, *of_imaginary = shapes.unstack(build, spectra, 0)
    if not of_imaginary:
        return of_real
    times_i = term(shapes.flip(build, of_imaginary[0], [-1])) * np.array([-1, 1], np.float32)
    return build.elementwise(times_i + of_real)
