"""Child processes that run the compilers.

Numba is told to stop at LLVM IR, which holds for the whole process, and LLVM aborts on some
errors. Children keep both away from the user's program, and use every core.
"""

import atexit
import gc
import os
import pickle
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, TypeVar

from runner import system
from runner.codegen.cores import usable_cores

T = TypeVar("T")

MAX_WORKERS = 8
IDLE_SECONDS = 30
_LOAD_NUMBA = "--load-numba"
_SECONDS_BETWEEN_SIGNAL_CHECKS = 0.1  # on Windows, Ctrl-C does not end a wait


class CompilerError(RuntimeError):
    """A kernel did not compile, which is a bug in Runner."""


class _Worker:
    def __init__(self, *flags: str) -> None:
        self._flags, self._is_stopped = flags, False
        self._start()

    def _start(self) -> None:
        settings = {
            name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")
        }
        settings["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
        settings["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's idle threads would spin at first
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, *self._flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=settings,
            **system.APART_FROM_CTRL_C,  # it is for the parent, which then stops its children
        )

    def call(self, function: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        reply = self._ask(function, arguments)
        if reply is None and not self._is_stopped:  # something else may have killed it
            self._close()
            self._start()
            reply = self._ask(function, arguments)
        if reply is None:
            raise CompilerError(f"the compiler's process ended with status {self._process.wait()}")
        failure, result = reply
        if failure:
            raise CompilerError(failure)
        return result

    def _ask(self, function: Callable[..., T], arguments: tuple[Any, ...]) -> tuple[str, T] | None:
        """None if the process has ended."""
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        try:
            pickle.dump((function, arguments), requests)
            requests.flush()
            return pickle.load(replies)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            return None

    def stop(self) -> None:
        self._is_stopped = True
        self._close()

    def _close(self) -> None:
        self._process.kill()
        with suppress(OSError), self._process:
            pass


class _Workers:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.idle: list[_Worker] = []
        self.timer: threading.Timer | None = None

    def take(self, count: int) -> list[_Worker]:
        with self.lock:
            return [self.idle.pop() if self.idle else _Worker() for _ in range(count)]

    def give_back(self, workers: list[_Worker]) -> None:
        with self.lock:
            self.idle += reversed(workers)
            if self.timer:
                self.timer.cancel()
            self.timer = threading.Timer(IDLE_SECONDS, self.stop_idle)
            self.timer.daemon = True
            self.timer.start()

    def stop_idle(self) -> None:
        with self.lock:
            while self.idle:
                self.idle.pop().stop()


_pools: dict[int, _Workers] = {}  # by process, since a forked child must leave its parent's alone


def _pool() -> _Workers:
    return _pools.setdefault(os.getpid(), _Workers())


atexit.register(lambda: _pool().stop_idle())


def warm_up() -> None:
    """Starts a worker, which loads Numba on another core while this process reads and plans."""
    if usable_cores() > 1 and not _pool().idle:
        _pool().give_back([_Worker(_LOAD_NUMBA)])


class Job:
    """A call of an importable function. An earlier job, as an argument, gives its result."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.function, self.arguments = function, arguments


def run_all(jobs: Sequence[Job]) -> Iterator[Any]:
    """Their results, in order."""
    if not jobs:
        return
    workers = _pool().take(min(len(jobs), usable_cores(), MAX_WORKERS))
    unclaimed, own = iter(workers), threading.local()
    threads = ThreadPoolExecutor(
        len(workers), initializer=lambda: setattr(own, "worker", next(unclaimed))
    )

    futures: dict[Job, Future[Any]] = {}

    def run(job: Job) -> Any:
        arguments = (futures[x].result() if isinstance(x, Job) else x for x in job.arguments)
        return own.worker.call(job.function, tuple(arguments))

    try:
        for job in jobs:
            futures[job] = threads.submit(run, job)
        for future in futures.values():
            while not wait([future], _SECONDS_BETWEEN_SIGNAL_CHECKS).done:
                pass
            yield future.result()
    except BaseException:
        threads.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.stop()
        raise
    threads.shutdown()
    _pool().give_back(workers)


def _serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that nothing printed ends up among the replies
    gc.set_threshold(700_000)  # Numba makes many objects, and keeps most
    if _LOAD_NUMBA in sys.argv:
        from runner.kernels.simd.numba_internals import divert_numba

        divert_numba()
    with suppress(EOFError, BrokenPipeError):
        while True:
            function, arguments = pickle.load(sys.stdin.buffer)
            try:
                reply = (None, function(*arguments))
            except Exception:
                reply = (traceback.format_exc(), None)  # type: ignore[assignment]
            pickle.dump(reply, replies)
            replies.flush()


if __name__ == "__main__":
    _serve()
