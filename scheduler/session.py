"""A loaded program that any number of Python threads may call."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

from runner.frontend.graph.tensor import Array
from runner.scheduler.cores import usable_cores
from runner.scheduler.instance import Code, Instance
from runner.scheduler.program import Program, named_dtype
from runner.scheduler.progress import tracked

# About 20 ms of work: long enough to hide the call, short enough for Ctrl-C and an even finish.
CHUNK_WORK = 10**9


class Session:
    """Each call in progress borrows an instance. A stateful program has one, so its calls queue."""

    def __init__(self, program: Program, threads: int | None = None) -> None:
        self.program = program
        self._threads = threads or usable_cores()
        self._code = Code(program)
        self._idle = [Instance(self._code)]
        self._turn = threading.Lock() if program.states else None

    @contextmanager
    def borrowed(self) -> Iterator[Instance]:
        if self._turn:
            with self._turn:
                yield self._idle[0]
            return
        try:
            instance = self._idle.pop()
        except IndexError:
            instance = Instance(self._code)
        try:
            yield instance
        finally:
            self._idle.append(instance)

    def fresh_instance(self) -> Instance:
        """One that starts from the present state, and whose runs leave that as it is."""
        instance = Instance(self._code)
        with self.borrowed() as current:
            for view, state in zip(instance.states, current.states, strict=True):
                view[...] = state
        return instance

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        with self.borrowed() as instance:
            return instance.run(arrays)

    def reset(self) -> None:
        with self.borrowed() as instance:
            instance.reset()

    def run_samples(self, arrays: Sequence[Array]) -> list[Array]:
        """Samples are spread over the threads, unless state makes them consecutive calls."""
        count, program = len(arrays[0]), self.program
        results = [
            np.empty((count, *slot.shape), named_dtype(slot.dtype)) for slot in program.outputs
        ]
        work = sum(layer.macs + 20 * layer.live_bytes for layer in program.layers) + 5000
        threads = 1 if self._turn or count * work < CHUNK_WORK // 20 else self._threads
        size = max(1, min(CHUNK_WORK // work, -(-count // (1 if threads == 1 else 4 * threads))))
        chunks = [slice(start, start + size) for start in range(0, count, size)]

        def run_chunk(instance: Instance, chunk: slice) -> None:
            inputs = [np.ascontiguousarray(x[chunk]) for x in arrays]
            instance.run_samples(inputs, [y[chunk] for y in results])

        def run_anywhere(chunk: slice) -> None:
            with self.borrowed() as instance:
                run_chunk(instance, chunk)

        if threads == 1:
            with self.borrowed() as instance:
                for chunk in tracked(chunks, "Running samples", len(chunks)):
                    run_chunk(instance, chunk)
        else:
            with ThreadPoolExecutor(threads) as pool:
                list(tracked(pool.map(run_anywhere, chunks), "Running samples", len(chunks)))
        return results
