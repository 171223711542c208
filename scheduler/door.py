"""Makes an instance callable from Python through the native entry of `entry.py`."""

import ctypes
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from runner.frontend.graph.tensor import Array
from runner.scheduler import job as field
from runner.scheduler import team
from runner.scheduler.code import address_of
from runner.scheduler.instance import Instance
from runner.scheduler.pace import Pace

_TAKES_ONE_OBJECT = 8  # METH_O
_NAME = ctypes.create_string_buffer(b"enter")
_new_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


class _Words(np.ndarray):
    """An array that can keep alive the objects whose addresses it holds."""

    kept: tuple[Any, ...]


def _copies(views: list[Array]) -> tuple[Array, ...]:
    return tuple(map(np.ndarray.copy, views))


class Door:
    def __init__(self, instance: Instance, paces_itself: bool) -> None:
        program, outputs, python = instance.program, instance.outputs, ctypes.pythonapi
        collect = outputs[0].copy if len(outputs) == 1 else partial(_copies, outputs)
        words = self._words = np.zeros(field.DOOR_INPUTS + 2 * len(instance.inputs), np.int64).view(
            _Words
        )
        words[field.EXECUTOR] = instance.code.addresses[program.executor]
        words[field.JOB] = instance.single_job.ctypes.data
        words[field.RELEASE_GIL] = address_of(python.PyEval_SaveThread)
        words[field.ACQUIRE_GIL] = address_of(python.PyEval_RestoreThread)
        words[field.CALL_OBJECT] = address_of(python.PyObject_CallNoArgs)
        words[field.COLLECT], words[field.DECLINE] = id(collect), id(type(None))
        words[field.DOOR_INPUT_COUNT] = len(instance.inputs)
        words[field.DOOR_INPUTS :] = [
            n for view in instance.inputs for n in (id(view), view.nbytes)
        ]
        method = [
            ctypes.addressof(_NAME),
            instance.code.addresses[program.entry],
            _TAKES_ONE_OBJECT,
            0,
        ]
        definition = np.array(method, np.int64)  # a PyMethodDef
        words.kept = (instance, collect, definition)
        enter = _new_builtin(definition.ctypes.data, words, None)

        job, pace = instance.single_job, Pace()

        def enter_with_team(arrays: tuple[Any, ...]) -> Any:
            began = time.perf_counter()
            if pace.uses_team:
                team.wake(program)
            results = enter(arrays)
            if paces_itself and results is not None:
                pace.record(time.perf_counter() - began)
                job[field.THREADS] = program.threads if pace.uses_team else 1
            return results

        self.enter: Callable[[tuple[Any, ...]], Any] = (
            enter_with_team if program.threads > 1 else enter
        )

    @contextmanager
    def closed(self) -> Iterator[None]:
        """Waits for a call that is under way, and turns new ones away."""
        self._words[field.RESERVED] = 1
        try:
            while self._words[field.IN_USE]:
                time.sleep(0)
            yield
        finally:
            self._words[field.RESERVED] = 0
