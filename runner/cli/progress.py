"""Progress on standard error. Work that ends within a second shows none, and never imports rich."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from runner.codegen.progress import listener

QUIET_SECONDS = 1.0
_FRAME_SECONDS = 0.1
LOG_SECONDS = 3.0


class _Display(threading.Thread):
    """A thread of its own, so that it also appears during work that reports nothing."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.finished = threading.Event()
        self.began = time.monotonic()
        self.listen("", 0, 0)

    def listen(self, description: str, done: int, total: int) -> None:
        self.state = (description, done, total) if done < total else ("Working", 0, 0)

    def run(self) -> None:
        if not self.finished.wait(QUIET_SECONDS):
            show = self._animate if sys.stderr.isatty() else self._log
            show()

    def _line(self) -> str:
        description, done, total = self.state
        amount = f": {done:,} of {total:,}" if total else ""
        return f"{description}{amount} ({time.monotonic() - self.began:.0f} s)"

    def _log(self) -> None:
        print(self._line(), file=sys.stderr)
        while not self.finished.wait(LOG_SECONDS):
            print(self._line(), file=sys.stderr)

    def _animate(self) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress

        with Progress(
            BarColumn(), "{task.description}", console=Console(stderr=True), transient=True
        ) as progress:
            task = progress.add_task("", total=None)
            while not self.finished.wait(_FRAME_SECONDS):
                _, done, total = self.state
                progress.tasks[0].total = total or None  # `update` cannot go back to unknown
                progress.update(task, description=self._line(), completed=done)


@contextmanager
def progress_shown() -> Iterator[None]:
    display = _Display()
    token = listener.set(display.listen)
    display.start()
    try:
        yield
    finally:
        listener.reset(token)
        display.finished.set()
        display.join()
