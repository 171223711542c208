"""A loaded program that any number of Python threads may call."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

from runner.frontend.graph.tensor import Array
from runner.scheduler.cores import usable_cores
from runner.scheduler.instance import Instance, load_code
from runner.scheduler.program import Program, named_dtype
from runner.scheduler.progress import tracked

# In estimated cycles: long enough to hide the call, short enough for Ctrl-C and an even finish.
CHUNK_CYCLES = 50_000_000
SMALLEST_SHARED_BATCH = 1_000_000


class Session:
    """Each call in progress borrows an instance. A stateful program has one, so its calls queue."""

    def __init__(self, program: Program, threads: int | None = None) -> None:
        self.program = program
        self._threads = threads or usable_cores()
        self._code = load_code(program)
        self._idle: SimpleQueue[Instance] = SimpleQueue()
        self._idle.put(Instance(program, self._code))

    @contextmanager
    def borrowed(self) -> Iterator[Instance]:
        try:
            instance = self._idle.get(block=bool(self.program.states))
        except Empty:
            instance = Instance(self.program, self._code)
        try:
            yield instance
        finally:
            self._idle.put(instance)

    def fresh_instance(self) -> Instance:
        """One that starts from the present state, and whose runs leave that as it is."""
        instance = Instance(self.program, self._code)
        with self.borrowed() as current:
            for view, state in zip(instance.states, current.states, strict=True):
                view[...] = state
        return instance

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        with self.borrowed() as instance:
            return instance.run(arrays)

    def run_if_exact(self, arrays: Sequence[Any]) -> Any:
        """The quick way, since overhead is most of a small model's time: an array or a tuple
        of them, or None if the arguments are not just what the program takes, or it is busy."""
        try:
            instance = self._idle.get_nowait()
        except Empty:
            return None
        try:
            if len(arrays) != len(instance.inputs):
                return None
            number = 0
            for view in instance.inputs:
                x = arrays[number]
                if type(x) is not np.ndarray or x.shape != view.shape or x.dtype != view.dtype:
                    return None
                view[...] = x
                number += 1  # noqa: SIM113 (`enumerate` and `zip` are measurably slower)
            instance.fire()
            outputs = instance.outputs
            return outputs[0].copy() if len(outputs) == 1 else tuple(map(np.ndarray.copy, outputs))
        finally:
            self._idle.put(instance)

    def reset(self) -> None:
        with self.borrowed() as instance:
            instance.reset()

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
