"""Comparing a model with its twin, which is quantized to other widths.

Every tensor of a twin differs by its rounding. So what counts is the signal-to-noise ratio, and the
step at which it falls.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from runner.commands.comparison.difference import Traced
from runner.commands.comparison.pairing import Trace, named_tensors
from runner.frontend.graph.graph import Graph
from runner.frontend.graph.tensor import Array, Shape, Tensor
from runner.inputs.feeds import real_values

LEAST_SNR_DB = 10
_ROUNDING_SNR_DB = 45  # about what 8 bits leave at best, so a fall to there is no loss
_FITTED_SAMPLES = 32
_FEWEST_VALUES_FOR_A_GAIN = 16  # with fewer, a fitted gain would hide the noise


@dataclass(frozen=True)
class Loss:
    """The step in which the signal-to-noise ratio falls furthest."""

    before: str
    after: str
    fall_db: float


class Alignment(NamedTuple):
    """Gives a twin's tensor the layout and the channels' scales of ours."""

    layout: str
    gains: Array


# A tensor's name, and its shape on each side, which may depend on the data.
Pair = tuple[str, Shape, Shape]


def are_twins(first: Graph, second: Graph) -> bool:
    def widths(graph: Graph) -> set[int]:
        tensors = (*graph.inputs.values(), *graph.producers)
        return {x.dtype.itemsize for x in tensors if x.quantization}

    return widths(first) != widths(second)


def _laid_out(x: Array, shape: Shape, layout: str) -> Array:
    """`layout` is that of x, relative to the shape's."""
    if layout == "channels last":
        return np.moveaxis(x.reshape(shape[0], *shape[2:], shape[1]), -1, 1)
    return (np.moveaxis(x, 1, -1) if layout == "channels first" else x).reshape(shape)


def _layouts(ours: Array, theirs: Array) -> list[str]:
    if ours.size != theirs.size or not ours.size:
        return []
    possible = {"same": True, "channels last": ours.ndim > 2, "channels first": theirs.ndim > 2}
    return [layout for layout, is_possible in possible.items() if is_possible]


def alignments(pairs: Iterable[tuple[Trace, Trace]], equalized: set[str]) -> dict[Pair, Alignment]:
    """Those that fit the first samples best. Shapes alone cannot tell the layout of 32x32x32, and
    no file says by how much `convert` scaled the channels of the `equalized` tensors."""
    sums: dict[Pair, dict[str, Array]] = {}
    for trace, counterparts in islice(pairs, _FITTED_SAMPLES):
        for name, counterpart in counterparts.items():
            ours, theirs = (np.atleast_1d(real_values(*x)) for x in (trace[name], counterpart))
            for layout in _layouts(ours, theirs):
                own = sums.setdefault((name, trace[name].array.shape, counterpart.array.shape), {})
                own[layout] = own.get(layout, 0) + _channel_sums(ours, theirs, layout)
    found = {}
    for pair, by_layout in sums.items():
        has_gains = pair[0] in equalized
        fewest = min(counts.min() for counts, *_ in by_layout.values())
        if has_gains and fewest < _FEWEST_VALUES_FOR_A_GAIN:
            continue
        fits = []
        for layout, (_, our_power, products, their_power) in by_layout.items():
            gains = np.ones_like(products)
            np.divide(products, their_power, gains, where=(their_power > 0) & has_gains)
            noise = (our_power - 2 * gains * products + gains**2 * their_power).sum()
            fits.append((noise, Alignment(layout, gains)))
        found[pair] = min(fits, key=lambda fit: fit[0])[1]
    return found


def _channel_sums(ours: Array, theirs: Array, layout: str) -> Array:
    theirs = _laid_out(theirs, ours.shape, layout)
    channels = 1 if layout == "channels last" else ours.ndim - 1
    others = tuple(axis for axis in range(ours.ndim) if axis != channels)
    is_finite = np.isfinite(ours) & np.isfinite(theirs)
    a, b = (np.where(is_finite, x, 0).astype(float) for x in (ours, theirs))
    return np.stack([x.sum(others, keepdims=True) for x in (is_finite, a * a, a * b, b * b)])


def aligned(
    pairs: Iterable[tuple[Trace, Trace]], found: Mapping[Pair, Alignment], equalized: set[str]
) -> Iterator[tuple[Trace, Trace]]:
    for trace, counterparts in pairs:
        result = {}
        for name, theirs in counterparts.items():
            shape = trace[name].array.shape
            if alignment := found.get((name, shape, theirs.array.shape)):
                values = _laid_out(real_values(*theirs), shape, alignment.layout)
                result[name] = Traced(values * alignment.gains, None)
            elif name not in equalized:
                result[name] = theirs
        yield trace, result


def _nearest_sources(graph: Graph, names: Iterable[str]) -> dict[str, set[str]]:
    """For each of the named tensors, the nearest of them from which it is computed."""
    tensors = named_tensors(graph)
    nearest: dict[Tensor, set[str]] = {}
    for name in names:
        nearest.setdefault(tensors[name], set()).add(name)
    sources: dict[str, set[str]] = {name: set() for name in names}
    for node in graph.nodes:
        behind = {name for x in node.inputs for name in nearest.get(x, ())}
        for y in node.outputs:
            sources.update(dict.fromkeys(nearest.get(y, ()), behind))
            nearest.setdefault(y, behind)
    return sources


def losses(graph: Graph, snr_db: Mapping[str, float]) -> tuple[set[str], Loss | None]:
    """The tensors that diverge, and the largest loss.

    Noise counts only if it reaches the next tensor. A quantizer may clip what the next op ignores,
    such as the negative values before a ReLU.
    """
    sources = _nearest_sources(graph, list(snr_db))
    of_readers: dict[str, list[float]] = {}
    for name, behind in sources.items():
        for source in behind:
            of_readers.setdefault(source, []).append(snr_db[name])
    lasting = {
        name: own if name in graph.outputs else max(own, min(of_readers.get(name, [own])))
        for name, own in snr_db.items()
    }
    falls = []
    for name, behind in sources.items():
        before = min(sorted(behind), key=lasting.__getitem__, default=None)
        if before and (fall := min(lasting[before], _ROUNDING_SNR_DB) - lasting[name]) > 0:
            falls.append(Loss(before, name, fall))
    divergent = {name for name, snr in lasting.items() if snr < LEAST_SNR_DB or math.isnan(snr)}
    return divergent, max(falls, key=lambda loss: loss.fall_db, default=None)
