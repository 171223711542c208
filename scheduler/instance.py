"""A program with an arena of its own, ready to run."""

import ctypes
import math
import time
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from runner.frontend.errors import InputError
from runner.frontend.graph.tensor import Array
from runner.scheduler import job as field
from runner.scheduler import team
from runner.scheduler.code import Code
from runner.scheduler.program import SCRATCH, Program, Slot, aligned_bytes, named_dtype


class Timings(NamedTuple):
    """By run and by call. Times are in seconds from the first run's start."""

    starts: Array
    ends: Array
    threads: Array


class Instance:
    """One Python thread may use it at a time."""

    def __init__(
        self, program: Program, code: Code | None = None, arena: Array | None = None
    ) -> None:
        self.program = program
        self.code = code or Code(dict(zip(program.routines, program.objects, strict=True)))
        self.arena = aligned_bytes(program.arena_bytes) if arena is None else arena
        self.inputs = [self._view(slot) for slot in program.inputs]
        self.outputs = [self._view(slot) for slot in program.outputs]
        self.states = [self._view(slot).reshape(-1).view(np.uint8) for slot in program.states]
        self._words = self._relocated_words()
        self._successors = np.array(
            [n for call in program.calls for n in call.successors], np.int64
        )
        self._tasks = self._task_table()
        self._execute = self.code.function(program.executor)
        self.single_job = self._job(program.threads)
        self.reset()

    def _view(self, slot: Slot) -> Array:
        dtype = named_dtype(slot.dtype)
        size = math.prod(slot.shape) * dtype.itemsize
        return self.arena[slot.offset : slot.offset + size].view(dtype).reshape(slot.shape)

    def _relocated_words(self) -> Array:
        """A row for each thread. They differ in where scratch is."""
        program = self.program
        values, regions = (column.view(np.int64) for column in program.words)
        bases = [0, *(block.ctypes.data for block in (self.arena, self.arena, *program.constants))]
        scratch = program.arena_bytes - program.scratch_bytes * np.arange(1, program.threads + 1)
        return values + np.array(bases, np.int64)[regions] + np.outer(scratch, regions == SCRATCH)

    def _task_table(self) -> Array:
        calls = self.program.calls
        tasks = (
            aligned_bytes(8 * field.TASK_SIZE * len(calls))
            .view(np.int64)
            .reshape(-1, field.TASK_SIZE)
        )
        counts = [len(call.successors) for call in calls]
        tasks[:, field.ROUTINE] = [self.code.addresses[call.routine] for call in calls]
        tasks[:, field.WORDS] = self._words.ctypes.data + 8 * np.array(
            [call.words for call in calls], np.int64
        )
        tasks[:, field.THREAD] = [call.thread for call in calls]
        tasks[:, field.PREDECESSORS] = np.bincount(self._successors, minlength=len(calls))
        tasks[:, field.SUCCESSORS] = self._successors.ctypes.data + 8 * np.array(
            [0, *accumulate(counts)][:-1], np.int64
        )
        tasks[:, field.SUCCESSOR_COUNT] = counts
        return tasks

    def _job(self, threads: int) -> Array:
        job = np.zeros(field.JOB_SIZE, np.int64)
        job[field.SELF], job[field.SAMPLES] = job.ctypes.data, 1
        job[field.TASKS], job[field.TASK_COUNT] = self._tasks.ctypes.data, len(self._tasks)
        job[field.THREADS], job[field.TEAM] = threads, team.ADDRESS
        job[field.WORDS_APART] = self._words[0].nbytes
        return job

    def _run_job(self, job: Array) -> None:
        if job[field.THREADS] > 1:
            team.wake(self.program)
        if status := self._execute(ctypes.c_void_p(job.ctypes.data)):
            call = self.program.calls[status - 1]
            raise InputError(f"layer {self.program.layers[call.layer].name!r}: {call.fault}")

    def _fill(self, arrays: Sequence[Array]) -> None:
        for view, array in zip(self.inputs, arrays, strict=True):
            view[...] = array

    def reset(self) -> None:
        for view, initial in zip(self.states, self.program.initial_states, strict=True):
            view[...] = initial

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        """The arrays must have the inputs' shapes and types."""
        self._fill(arrays)
        self._run_job(self.single_job)
        return [view.copy() for view in self.outputs]

    def run_samples(self, inputs: Sequence[Array], outputs: Sequence[Array], alone: bool) -> None:
        """Runs once for each index of axis 0 of these arrays, which must be contiguous."""
        pairs = zip((*self.inputs, *self.outputs), (*inputs, *outputs), strict=True)
        transfers = np.array(
            [(view.ctypes.data, many.ctypes.data, view.nbytes) for view, many in pairs], np.int64
        )
        job = self._job(1 if alone else self.program.threads)
        job[field.SAMPLES], job[field.TRANSFERS] = len(outputs[0]), transfers.ctypes.data
        job[field.INPUT_COUNT], job[field.OUTPUT_COUNT] = len(inputs), len(outputs)
        self._run_job(job)

    def time_calls(self, arrays: Sequence[Array], repeat: int, alone: bool) -> Timings:
        """Timed inside native code, by a counter whose rate is measured over these runs."""
        job = self._job(1 if alone else self.program.threads)
        records = np.zeros((repeat, len(self._tasks), 3), np.int64)
        first_tick, began = self._read_clock()
        for record in records:
            self._fill(arrays)
            job[field.CLOCK] = record.ctypes.data
            self._run_job(job)
        last_tick, ended = self._read_clock()
        seconds = (records[..., :2] - first_tick) * (
            (ended - began) / max(1, last_tick - first_tick)
        )
        return Timings(seconds[..., 0], seconds[..., 1], records[..., 2])

    def _read_clock(self) -> tuple[int, float]:
        idle = self._job(1)
        idle[field.SAMPLES], idle[field.CLOCK] = 0, 1
        self._run_job(idle)
        return int(idle[field.NOW]), time.perf_counter()
