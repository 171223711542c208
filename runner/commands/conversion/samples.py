"""Calibration samples, which are read again for each pass and never held all at once."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from runner.codegen.progress import listener
from runner.commands.accuracy import data_set
from runner.frontend.errors import InputError
from runner.frontend.graph.tensor import Array
from runner.inputs.feeds import fit_samples
from runner.inputs.file_samples import BATCH_BYTES
from runner.inputs.reader import InputReader
from runner.model import Feeds, Model


class Samples:
    def __init__(self, model: Model, calibrate: Feeds, feeds: Feeds | None) -> None:
        """Where `feeds` fix open shapes, images are resized to those."""
        self._ports = model.inputs
        if feeds is not None:
            shapes = model.signature(feeds).shapes
            self._ports = tuple(replace(port, shape=shapes[port.name]) for port in self._ports)
        self._reader = InputReader(self._ports, model.compiler.options.pixels)
        self._given = calibrate
        first = fit_samples(
            self._ports, data_set.first_sample(self._reader.open_samples(calibrate))
        )
        self.shapes = model.signature(tuple(x[0] for x in first.arrays)).shapes
        self._batch_size = max(1, BATCH_BYTES // max(1, sum(x.nbytes for x in first.arrays)))

    def batches(self, activity: str) -> Iterator[list[Array]]:
        opened = self._reader.open_samples(self._given)
        counts = data_set.counts_of(opened)
        if len(set(counts)) > 1:
            raise InputError(f"the inputs must have one number of samples, not {counts}")
        for part in data_set.parts(opened, np.zeros(counts[0], bool), self._batch_size):
            yield fit_samples(self._ports, part.inputs).arrays
            listener.get()(activity, part.done, counts[0])
