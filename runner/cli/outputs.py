"""A model's outputs in brief: shape, type and the largest values, with their classes' names."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from runner.display.text import printable, shape_text
from runner.frontend.errors import InputError
from runner.frontend.graph.tensor import Array, Shape
from runner.frontend.source import Port
from runner.inputs.class_names import ClassNames, read_class_names
from runner.model import Model

SHOWN = 5
PEAKS_SHOWN = 64


@dataclass(frozen=True)
class TopValue:
    index: Shape
    value: float
    real_value: float | None  # that a quantized value stands for
    class_name: str | None
    call: int | None  # from 0, at which a peak came
    file: str | None  # of its sample


@dataclass(frozen=True)
class OutputSummary:
    name: str
    shape: Shape
    dtype: str
    top: list[TopValue]
    not_finite: int
    per_sample: bool  # `top` has the largest value of each of the first samples
    peaks: bool  # `top` has each class's highest value over consecutive calls


class OutputReport:
    """Made before a run, so that class names that do not fit are refused before any compiling."""

    def __init__(
        self,
        model: Model,
        feeds: Mapping[str, Array],
        files: Sequence[Path] = (),
        class_names: Path | None = None,
    ) -> None:
        self._model, self._feeds, self._files = model, feeds, files
        self._per_sample = model.fit(feeds).has_samples
        self._names = self._fitting(read_class_names(class_names)) if class_names else []

    def _fitting(self, class_names: ClassNames) -> list[str]:
        model = self._model
        with suppress(InputError):  # the shapes that the file declares save reading all of it
            return _fitting(
                class_names, model.outputs, [port.shape or () for port in model.outputs]
            )
        outputs = model.compiler.graph(model.signature(self._feeds)).outputs
        return _fitting(class_names, model.outputs, [outputs[p.name].shape for p in model.outputs])

    def summarize(self, outputs: Mapping[str, Array]) -> list[OutputSummary]:
        peaks = self._per_sample and self._model.has_state(self._feeds)
        return [self._summary(port, outputs[port.name], peaks) for port in self._model.outputs]

    def _summary(self, port: Port, y: Array, peaks: bool) -> OutputSummary:
        per_sample = self._per_sample and not peaks
        rows = y.reshape(len(y), math.prod(y.shape[1:])) if self._per_sample else y.reshape(1, -1)
        if peaks:
            places = _peaks(rows)
        else:
            count = 1 if per_sample else SHOWN
            places = [(n, at) for n, row in enumerate(rows[:SHOWN]) for at in _largest(row, count)]
        class_axis = _class_axes(port, y.shape, self._per_sample).get(len(self._names))
        top = []
        for sample, place in places:
            index = tuple(map(int, np.unravel_index(sample * rows.shape[1] + place, y.shape)))
            top.append(
                TopValue(
                    index,
                    y[index].item(),
                    _real_value(port, y, index),
                    self._names[index[class_axis]]
                    if self._names and class_axis is not None
                    else None,
                    sample if peaks else None,
                    str(self._files[sample]) if self._files else None,
                )
            )
        not_finite = y.size - int(np.count_nonzero(np.isfinite(y)))
        return OutputSummary(port.name, y.shape, y.dtype.name, top, not_finite, per_sample, peaks)


def _fitting(
    class_names: ClassNames, ports: Sequence[Port], shapes: Sequence[Sequence[int | None]]
) -> list[str]:
    """`shapes` are those of one call's outputs."""
    counts = {
        n for port, shape in zip(ports, shapes, strict=True) for n in _class_axes(port, shape)
    }
    if any(extent != 1 for shape in shapes for extent in shape):
        counts.discard(1)  # nearly every output has such an axis, so it confirms nothing
    return class_names.fitting(counts, f"the outputs are {', '.join(map(shape_text, shapes))}")


def _class_axes(
    port: Port, shape: Sequence[int | None], per_sample: bool = False
) -> dict[int, int]:
    """The last axis of each length, but for one of samples."""
    has_open_batch = port.shape is not None and len(port.shape) > 1 and port.shape[0] is None
    first = 1 if per_sample or has_open_batch else 0
    return {extent: axis for axis, extent in enumerate(shape) if extent and axis >= first}


def _real_value(port: Port, y: Array, index: Shape) -> float | None:
    if not (quantization := port.quantization):
        return None
    # Axes are counted from the end, since `y` may have one of samples in front.
    axis = None if quantization.axis is None else quantization.axis - len(port.shape or y.shape)
    number = index[axis] if axis is not None and len(quantization.scales) > 1 else 0
    return (int(y[index]) - quantization.zero_points[number]) * quantization.scales[number]


def _peaks(calls: Array) -> list[tuple[int, int]]:
    """The first call at which each value is highest. Of very many values, only the highest few."""
    if not calls.size:
        return []
    at = np.argmax(np.where(np.isnan(calls), -np.inf, calls), axis=0)
    places = np.arange(calls.shape[1])
    shown = places.tolist() if len(places) <= PEAKS_SHOWN else _largest(calls[at, places], SHOWN)
    return [(int(at[place]), place) for place in shown]


def _largest(values: Array, count: int) -> list[int]:
    """Their places, from the largest down, the first of equals first, and NaN last."""
    keys = -values.astype(np.float64)
    places = np.arange(keys.size)
    if keys.size > count:
        places = np.flatnonzero(~(keys > np.partition(keys, count - 1)[count - 1]))
    return places[np.argsort(keys[places], kind="stable")[:count]].tolist()


def print_outputs(summaries: Sequence[OutputSummary]) -> None:
    for output in summaries:
        notes = [f"{printable(output.name)}: {output.dtype} {shape_text(output.shape)}"]
        if output.not_finite:
            notes.append(f"{output.not_finite:,} NaN or infinite")
        if output.per_sample:
            notes.append("largest value of the first samples")
        if output.peaks:
            notes.append(f"peaks over {output.shape[0]:,} consecutive calls")
        print(", ".join(notes))
        rows = [_cells(top) for top in output.top]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width)
            print(f"  {'  '.join(cells)}".rstrip())


def _cells(top: TopValue) -> tuple[str, ...]:
    return (
        shape_text(top.index),
        f"{top.value:.6g}" if isinstance(top.value, float) else str(top.value),
        "" if top.real_value is None else f"= {top.real_value:.6g}",
        printable(top.class_name or ""),
        "" if top.call is None else f"at call {top.call:,}",
        printable(top.file or ""),
    )
