"""Turns batches of samples into scores, on threads that each have a model of their own."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from runner.firmware import EmulatedModel
from runner.frontend.graph.tensor import Array
from runner.model import Model
from runner.options import Options
from runner.scheduler.cores import usable_cores

Batch = tuple[Array, ...]  # some samples of each input
Scorer = Callable[[Batch], Array]


@dataclass(frozen=True)
class Job:
    path: Path
    options: Options
    output: str
    emulate: bool

    def start(self) -> Scorer:
        model = Model(self.path, self.options)
        names = [port.name for port in model.inputs]
        engine = EmulatedModel(model) if self.emulate else model

        def score(batch: Batch) -> Array:
            return engine.run_batch(dict(zip(names, batch, strict=True)))[self.output]

        def score_singly(batch: Batch) -> Iterator[Array]:
            for number in range(len(batch[0])):
                engine.reset()
                yield score(tuple(x[number : number + 1] for x in batch))

        def score_from_fresh_state(batch: Batch) -> Array:
            if model.has_state({name: x[0] for name, x in zip(names, batch, strict=True)}):
                return np.concatenate(list(score_singly(batch)))
            return score(batch)

        return score_from_fresh_state


class Workers(NamedTuple):
    threads: int
    submit: Callable[[Batch], Callable[[], Array]]  # gives a function that waits for the scores


@contextmanager
def local_threads(job: Job, threads: int | None) -> Iterator[Workers]:
    own = threading.local()

    def score(batch: Batch) -> Array:
        if not hasattr(own, "score"):
            own.score = job.start()
        return own.score(batch)

    count = threads or usable_cores()
    pool = ThreadPoolExecutor(count)
    try:
        yield Workers(count, lambda batch: pool.submit(score, batch).result)
    finally:
        pool.shutdown(cancel_futures=True)
