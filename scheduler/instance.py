"""A program in memory: its code loaded once, and an arena for each run in progress."""

import ctypes
import math
import time
from collections.abc import Sequence

import llvmlite.binding as llvm
import numpy as np

from runner.frontend.errors import InputError
from runner.frontend.graph.tensor import Array
from runner.scheduler import job as fields
from runner.scheduler.program import Program, Slot, aligned_bytes, named_dtype

# ctypes releases the GIL for the length of the call.
_ROUTINE = ctypes.CFUNCTYPE(ctypes.c_int64)


class Code:
    """A program's routines, loaded. They stay so while this object lives."""

    def __init__(self, program: Program) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_default_triple().create_target_machine()
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        for code in program.objects:
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code.tobytes()))
        self._engine.finalize_object()
        self.program = program
        self.addresses = {
            name: self._engine.get_function_address(name) for name in program.routines
        }


class Instance:
    """One arena, and the program's steps relocated to it. One thread may use it at a time."""

    def __init__(self, code: Code, arena: Array | None = None) -> None:
        self.code = code
        program = self.program = code.program
        self.arena = aligned_bytes(program.arena_bytes) if arena is None else arena
        self.inputs = [self._view(slot) for slot in program.inputs]
        self.outputs = [self._view(slot) for slot in program.outputs]
        self.states = [self._view(slot).reshape(-1).view(np.uint8) for slot in program.states]

        values, regions = (column.view(np.int64) for column in program.words)
        bases = [0, *(block.ctypes.data for block in (self.arena, *program.constants))]
        self._words = values + np.array(bases, np.int64)[regions]
        start = self._words.ctypes.data
        steps = [(code.addresses[call.routine], start + 8 * call.words) for call in program.calls]
        self._steps = np.array(steps, np.int64)
        self._single = self._job()
        self._single_address = ctypes.c_void_p(self._single.ctypes.data)
        self._execute = _ROUTINE(code.addresses[program.executor])
        self.reset()

    def _view(self, slot: Slot) -> Array:
        dtype = named_dtype(slot.dtype)
        size = math.prod(slot.shape) * dtype.itemsize
        return self.arena[slot.offset : slot.offset + size].view(dtype).reshape(slot.shape)

    def _job(self) -> Array:
        job = np.zeros(fields.SIZE, np.int64)
        job[fields.SELF], job[fields.SAMPLES] = job.ctypes.data, 1
        job[fields.STEPS], job[fields.STEP_COUNT] = self._steps.ctypes.data, len(self._steps)
        return job

    def _check(self, status: int) -> None:
        if status:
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
        self._check(self._execute(self._single_address))
        return [view.copy() for view in self.outputs]

    def run_samples(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        """Runs once for each index of axis 0 of these arrays, which must be contiguous."""
        pairs = zip((*self.inputs, *self.outputs), (*inputs, *outputs), strict=True)
        transfers = np.array(
            [(view.ctypes.data, many.ctypes.data, view.nbytes) for view, many in pairs], np.int64
        )
        job = self._job()
        job[fields.SAMPLES], job[fields.TRANSFERS] = len(outputs[0]), transfers.ctypes.data
        job[fields.INPUT_COUNT], job[fields.OUTPUT_COUNT] = len(inputs), len(outputs)
        self._check(self._execute(ctypes.c_void_p(job.ctypes.data)))

    def time_calls(self, arrays: Sequence[Array], repeat: int) -> Array:
        """The median seconds of each of the program's calls, timed inside native code."""
        job, ticks = self._job(), np.zeros((repeat, len(self._steps)), np.int64)
        counted, began = self._read_clock(), time.perf_counter()
        for row in ticks:
            self._fill(arrays)
            job[fields.CLOCK] = row.ctypes.data
            self._check(self._execute(ctypes.c_void_p(job.ctypes.data)))
        elapsed = self._read_clock() - counted
        return (time.perf_counter() - began) / elapsed * np.median(ticks, axis=0)

    def _read_clock(self) -> int:
        idle = self._job()
        idle[fields.SAMPLES], idle[fields.CLOCK] = 0, 1
        self._execute(ctypes.c_void_p(idle.ctypes.data))
        return int(idle[fields.NOW])
