"""Measures a model's errors against target values, batch by batch."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from runner.commands.accuracy.scoring import require_of_each
from runner.display.text import shape_text
from runner.frontend.errors import InputError
from runner.frontend.graph.tensor import Array, is_float
from runner.frontend.source import Port
from runner.inputs.feeds import real_values

MAX_VALUES_LISTED = 32


@dataclass(frozen=True)
class Errors:
    mean_absolute_error: float
    root_mean_square_error: float
    max_error: float
    r_squared: float  # NaN where the targets do not vary


@dataclass(frozen=True)
class Regression(Errors):
    """The errors of all values together, in real values."""

    samples: int
    values: int  # of one sample's output
    by_value: tuple[Errors, ...]  # up to MAX_VALUES_LISTED, and else none


def _are_finite(rows: Array) -> Array:
    return np.asarray(np.isfinite(rows).all(axis=1))


class ErrorSums:
    """Each sum has an entry for each value of the output."""

    def __init__(self, output: Port) -> None:
        self.samples = 0
        self._output = output
        self._absolute = self._squared = self._largest = np.zeros(())
        # Of the targets, merged as Chan et al. do: plain sums of squares lose a small variance.
        self._mean = self._deviations = np.zeros(())

    def add(self, outputs: Array, targets: Array, name_of: Callable[[int], str]) -> None:
        predicted = real_values(outputs, self._output.quantization).reshape(len(outputs), -1)
        truth = self._real_targets(outputs, targets).reshape(predicted.shape)
        require_of_each(_are_finite(predicted), "gives NaN or infinity", name_of)
        require_of_each(_are_finite(truth), "has a target that is not finite", name_of)
        errors = np.abs(predicted - truth)
        self._absolute = self._absolute + errors.sum(axis=0)
        self._squared = self._squared + np.square(errors).sum(axis=0)
        self._largest = np.maximum(self._largest, errors.max(axis=0))

        count, total = len(truth), self.samples + len(truth)
        shift = truth.mean(axis=0) - self._mean
        between = np.square(shift) * self.samples * count / total
        self._deviations = self._deviations + truth.var(axis=0) * count + between
        self._mean = self._mean + shift * count / total
        self.samples = total

    def _real_targets(self, outputs: Array, targets: Array) -> Array:
        """A flat row will do, but another arrangement of as many values would pair them wrongly."""
        port = self._output
        if not (is_float(targets.dtype) or targets.dtype.kind in "biu"):
            raise InputError(f"targets must be numbers, not {targets.dtype.name}")
        ours, theirs = ([n for n in x.shape[1:] if n != 1] for x in (outputs, targets))
        if not outputs.size or theirs not in (ours, [outputs[0].size]):
            raise InputError(
                f"output {port.name!r} is {shape_text(outputs.shape[1:])}, "
                f"but each target is {shape_text(targets.shape[1:])}"
            )
        is_stored = targets.dtype == port.dtype
        return real_values(targets.reshape(outputs.shape), port.quantization if is_stored else None)

    def result(self) -> Regression:
        values = len(self._absolute)
        listed = range(values if values <= MAX_VALUES_LISTED else 0)
        by_value = tuple(self._errors(slice(n, n + 1)) for n in listed)
        overall = vars(self._errors(slice(None)))
        return Regression(**overall, samples=self.samples, values=values, by_value=by_value)

    def _errors(self, values: slice) -> Errors:
        squared, deviations = self._squared[values].mean(), self._deviations[values].mean()
        # Rounding leaves the mean of equal targets a little off them.
        noise = self.samples * np.square(1e-12 * self._mean[values]).mean()
        return Errors(
            float(self._absolute[values].mean() / self.samples),
            float(np.sqrt(squared / self.samples)),
            float(self._largest[values].max()),
            float(1 - squared / deviations) if deviations > noise else np.nan,
        )
