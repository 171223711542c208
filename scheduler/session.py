"""A loaded program that any number of Python threads may call."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from runner.frontend.graph.tensor import Array
from runner.scheduler.cores import usable_cores
from runner.scheduler.door import Door
from runner.scheduler.instance import Instance
from runner.scheduler.program import Program, named_dtype
from runner.scheduler.progress import tracked

# In estimated cycles: long enough to hide the call, short enough for Ctrl-C and an even finish.
CHUNK_CYCLES = 50_000_000
SMALLEST_SHARED_BATCH = 1_000_000


class Session:
    """A call goes in by the door if it can, and otherwise borrows another instance. A stateful
    program has only the one, so its calls queue."""

    def __init__(self, program: Program, threads: int | None = None) -> None:
        self.program = program
        self._threads = threads or usable_cores()
        self._first = Instance(program)
        self._door = Door(self._first, paces_itself=threads is None)
        self.run_if_exact = self._door.enter
        self._turn = threading.Lock()
        self._spares: list[Instance] = []

    @contextmanager
    def borrowed(self) -> Iterator[Instance]:
        if self.program.states:
            with self._turn, self._door.closed():
                yield self._first
            return
        try:
            instance = self._spares.pop()
        except IndexError:
            instance = Instance(self.program, self._first.code)
        try:
            yield instance
        finally:
            self._spares.append(instance)

    def fresh_instance(self) -> Instance:
        """One that starts from the present state, and whose runs leave that as it is."""
        instance = Instance(self.program, self._first.code)
        with self._turn, self._door.closed():
            for view, state in zip(instance.states, self._first.states, strict=True):
                view[...] = state
        return instance

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        results = self.run_if_exact(tuple(np.asarray(x, order="C") for x in arrays))
        if results is not None:
            return list(results) if isinstance(results, tuple) else [results]
        with self.borrowed() as instance:
            return instance.run(arrays)

    def reset(self) -> None:
        with self._turn, self._door.closed():
            self._first.reset()

    def run_samples(self, arrays: Sequence[Array]) -> list[Array]:
        """Samples are spread over the threads, unless state makes them consecutive calls."""
        count, program = len(arrays[0]), self.program
        results = [
            np.empty((count, *slot.shape), named_dtype(slot.dtype)) for slot in program.outputs
        ]
        shared = (
            not program.states
            and 1 < self._threads <= count
            and count * program.cycles > SMALLEST_SHARED_BATCH
        )
        size = max(
            1,
            min(CHUNK_CYCLES // program.cycles, count // (8 * self._threads) if shared else count),
        )
        chunks = [slice(start, start + size) for start in range(0, count, size)]

        def run_chunk(instance: Instance, chunk: slice) -> None:
            inputs = [np.ascontiguousarray(x[chunk]) for x in arrays]
            instance.run_samples(inputs, [y[chunk] for y in results], alone=shared)

        def run_anywhere(chunk: slice) -> None:
            with self.borrowed() as instance:
                run_chunk(instance, chunk)

        if shared:
            from concurrent.futures import ThreadPoolExecutor

            with ThreadPoolExecutor(self._threads) as pool:
                list(tracked(pool.map(run_anywhere, chunks), "Running samples", len(chunks)))
        else:
            with self.borrowed() as instance:
                for chunk in tracked(chunks, "Running samples", len(chunks)):
                    run_chunk(instance, chunk)
        return results
