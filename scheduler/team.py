"""The process's worker threads. They wait in native code for a moment after a run, then sleep."""

import atexit
import ctypes
import os
import threading

import numpy as np

from runner.scheduler import job as field
from runner.scheduler.code import Code, address_of
from runner.scheduler.cores import MAX_THREADS
from runner.scheduler.program import Program, aligned_bytes

_MAILBOXES = aligned_bytes(8 * field.LINE * MAX_THREADS).view(np.int64)
ADDRESS = _MAILBOXES.ctypes.data


class _Worker(threading.Thread):
    def __init__(self, number: int, program: Program) -> None:
        super().__init__(name=f"runner-{number}", daemon=True)
        self.alarm = threading.Semaphore(0)
        self.asleep, self.dismissed = True, False
        self._code = Code(
            {program.executor: program.objects[program.routines.index(program.executor)]}
        )
        self._execute = self._code.function(program.executor)
        self._job = np.zeros(field.JOB_SIZE, np.int64)
        self._job[[field.SELF, field.TEAM, field.SERVES_AS]] = (
            self._job.ctypes.data,
            ADDRESS,
            number,
        )

    def run(self) -> None:
        job = ctypes.c_void_p(self._job.ctypes.data)
        while self.alarm.acquire() and not self.dismissed:
            self._execute(job)
            self.asleep = True


_workers: list[_Worker] = []
_hiring = threading.Lock()


def wake(program: Program) -> None:
    """A worker that falls asleep just too late for this only misses one run."""
    if len(_workers) < program.threads - 1:
        with _hiring:
            _MAILBOXES[field.YIELD] = address_of(ctypes.CDLL(None).sched_yield)
            while len(_workers) < program.threads - 1:
                _workers.append(_Worker(len(_workers) + 1, program))
                _workers[-1].start()
    for worker in _workers[: program.threads - 1]:
        if worker.asleep:
            worker.asleep = False
            worker.alarm.release()


@atexit.register
def _dismiss() -> None:
    """Their code must not be unloaded under them."""
    for worker in _workers:
        worker.dismissed = True
        worker.alarm.release()
        worker.join(timeout=1)


def _forget() -> None:
    """A forked child has none of its parent's threads."""
    global _hiring
    _hiring = threading.Lock()
    _workers.clear()
    _MAILBOXES[:] = field.IDLE


os.register_at_fork(after_in_child=_forget)
