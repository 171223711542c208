"""Counts a classifier's right and wrong answers, batch by batch."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from runner.display.text import shape_text
from runner.frontend.errors import InputError
from runner.frontend.graph.tensor import Array, Shape, is_float
from runner.frontend.source import Port
from runner.inputs.feeds import real_values

MAX_CONFUSION_CLASSES = 2048
MISTAKES_LISTED = 10


class Mistake(NamedTuple):
    label: int
    predicted: int
    samples: int


@dataclass(frozen=True)
class Evaluation:
    samples: int
    classes: int
    accuracy: float
    top_k: int
    top_k_accuracy: float
    confusion: Array | None  # samples by [label, prediction], up to MAX_CONFUSION_CLASSES
    mistakes: tuple[Mistake, ...]  # the commonest
    class_names: tuple[str, ...] = ()  # if they were given, or the subfolders have them


def require_of_each(holds: Array, problem: str, name_of: Callable[[int], str]) -> None:
    """`name_of` names a sample by its place in the batch."""
    if not holds.all():
        raise InputError(f"{name_of(int(np.argmin(holds)))} {problem}")


def class_count(output: Port, shape: Shape) -> int | None:
    """From the shape of one sample's output. An integer that is the class does not tell."""
    if sum(extent > 1 for extent in shape) > 1 or 0 in shape:
        raise InputError(f"output {output.name!r} is {shape_text(shape)}, not a score per class")
    if (size := math.prod(shape)) > 1:
        return size
    return 2 if is_float(output.dtype) or output.quantization else None


class Scoreboard:
    """An output is a score per class, one probability of class 1, or one integer: the class.

    Of equal scores the first ranks highest, as with `argmax`.
    """

    def __init__(self, output: Port, top_k: int) -> None:
        self.samples = 0
        self._output, self._top_k = output, top_k
        self._classes = self._within_top_k = 0
        self._pairs: Counter[tuple[int, int]] = Counter()

    def add(self, outputs: Array, labels: Array, name_of: Callable[[int], str]) -> None:
        self._name_of = name_of
        scores = self._scores(outputs)
        if scores is None:
            truth, predicted = self._truth(labels, None), outputs.reshape(-1).astype(np.int64)
            self._require(predicted >= 0, "gives a negative class")
            self._classes = max(self._classes, int(truth.max()) + 1, int(predicted.max()) + 1)
            self._top_k, ranks = 1, (truth != predicted).astype(int)
        else:
            self._classes = scores.shape[1]
            truth, predicted = self._truth(labels, self._classes), scores.argmax(axis=1)
            own = np.take_along_axis(scores, truth[:, None], axis=1)
            is_earlier = np.arange(self._classes) < truth[:, None]
            ranks = np.where(is_earlier, scores >= own, scores > own).sum(axis=1)
        self._within_top_k += int(np.count_nonzero(ranks < self._top_k))
        self._pairs.update(zip(truth.tolist(), predicted.tolist(), strict=True))
        self.samples += len(truth)

    def _scores(self, outputs: Array) -> Array | None:
        port, shape = self._output, outputs.shape[1:]
        if class_count(port, shape) is None:
            return None
        scores = outputs.reshape(len(outputs), -1)
        if is_float(port.dtype):
            self._require(np.isnan(scores).sum(axis=1) == 0, "gives NaN")
        if scores.shape[1] > 1:
            return scores
        chance = real_values(outputs, port.quantization).reshape(-1)
        self._require((chance >= 0) & (chance <= 1), "gives one score, which is not a probability")
        return np.stack([1 - chance, chance], axis=1)

    def _truth(self, labels: Array, classes: int | None) -> Array:
        if labels.dtype.kind not in "biuf":
            raise InputError(f"labels must be class numbers, not {labels.dtype.name}")
        rows = labels.reshape(len(labels), -1)
        if rows.shape[1] != 1:
            if classes not in (None, rows.shape[1]):
                given = f"each label is {shape_text(labels.shape[1:])}"
                raise InputError(f"{given}: neither a number nor one-hot over {classes} classes")
            is_one_hot = ((rows == 1).sum(axis=1) == 1) & ((rows != 0).sum(axis=1) == 1)
            self._require(is_one_hot, "has a label that is not one-hot")
            return rows.argmax(axis=1)
        numbers, last = rows[:, 0].astype(np.float64), (classes or 2**31) - 1
        is_class = (numbers >= 0) & (numbers <= last) & (numbers == np.rint(numbers))
        label = numbers[np.argmin(is_class)]
        hint = ": for regression, give targets in place of labels" if label % 1 else ""
        self._require(is_class, f"has the label {label:g}, but the classes are 0 to {last}{hint}")
        return numbers.astype(np.int64)

    def _require(self, holds: Array, problem: str) -> None:
        require_of_each(holds, problem, self._name_of)

    def result(self) -> Evaluation:
        confusion = None
        if self._classes <= MAX_CONFUSION_CLASSES:
            confusion = np.zeros((self._classes, self._classes), np.int64)
            for pair, samples in self._pairs.items():
                confusion[pair] = samples
        wrong = [Mistake(a, b, samples) for (a, b), samples in self._pairs.items() if a != b]
        return Evaluation(
            samples=self.samples,
            classes=self._classes,
            accuracy=(self.samples - sum(mistake.samples for mistake in wrong)) / self.samples,
            top_k=min(self._top_k, self._classes),
            top_k_accuracy=self._within_top_k / self.samples,
            confusion=confusion,
            mistakes=tuple(sorted(wrong, key=lambda m: (-m.samples, m))[:MISTAKES_LISTED]),
        )
