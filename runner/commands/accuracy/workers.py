"""Turns batches of samples into scores, on any thread."""

import threading
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from runner.frontend.graph.tensor import Array
from runner.model import Model
from runner.options import Options

if TYPE_CHECKING:
    from runner.commands.firmware import EmulatedModel

Batch = tuple[Array, ...]  # some samples of each input


@dataclass(frozen=True)
class Job:
    path: Path
    options: Options
    output: str
    emulate: bool


class Scorer:
    """Threads share one model, but each has its own where there is state or an emulator."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._model = Model(job.path, replace(job.options, threads=1))
        self._own = threading.local()

    def __call__(self, batch: Batch) -> Array:
        has_state = self._model.has_state(tuple(x[0] for x in batch))
        engine = self._own_engine() if has_state or self._job.emulate else self._model
        if not has_state:
            return engine.run_batch(batch)[self._job.output]
        scores = []
        for number in range(len(batch[0])):
            engine.reset()
            sample = tuple(x[number : number + 1] for x in batch)
            scores.append(engine.run_batch(sample)[self._job.output])
        return np.concatenate(scores)

    def _own_engine(self) -> "Model | EmulatedModel":
        if not hasattr(self._own, "engine"):
            self._own.engine = self._emulated() if self._job.emulate else self._model.copy()
        return self._own.engine

    def _emulated(self) -> "EmulatedModel":
        from runner.commands.firmware import EmulatedModel  # a third of a short run's time

        return EmulatedModel(self._model)
