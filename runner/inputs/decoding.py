"""What the readers of input files share."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from runner.frontend.errors import InputError, RunnerError
from runner.frontend.graph.tensor import Array
from runner.frontend.source import Port

# Of any file but NumPy's, since it is read whole.
MAX_FILE_BYTES = 2**28


class Decoded(NamedTuple):
    """A file's values, laid out for one input."""

    array: Array
    steps: tuple[str, ...]  # what was done to them, for the report
    # A model records neither of these, but the files of a folder can be checked against each other.
    sample_rate: int | None = None
    headings: tuple[str, ...] = ()


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Libraries raise nearly anything for a damaged file."""
    try:
        yield
    except (RunnerError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"cannot read {path}: {error.strerror}") from error
        raise InputError(f"{path} is damaged or cut short ({error})") from error


class InputFile(NamedTuple):
    """A file other than NumPy's, which can be read only for a given input."""

    path: Path
    kind: str
    size: int
    start: bytes  # all of a small file, since opening it again would be much of its cost

    def content(self) -> bytes:
        self.require_within_limit()
        if len(self.start) == self.size:
            return self.start
        with blaming(self.path):
            return self.path.read_bytes()

    def require_within_limit(self) -> None:
        if self.size > MAX_FILE_BYTES:
            raise InputError(
                f"{self.path} has {self.size:,} bytes, over the limit of {MAX_FILE_BYTES:,}"
            )


def _has_batch_axis(port: Port) -> bool:
    return port.shape is not None and len(port.shape) > 1 and port.shape[0] in (1, None)


def call_extents(port: Port) -> tuple[int | None, ...]:
    """The extents of one call's input, without its batch axis."""
    shape = port.shape or ()
    return shape[1:] if _has_batch_axis(port) else shape


def with_batch_axis(port: Port, x: Array) -> Array:
    return x[None] if _has_batch_axis(port) else x


def along_time(port: Port, steps: Array) -> Array | None:
    """Rows of time steps in the input's layout, if its other axes hold just one row.

    Time runs along the first axis that is longer than 1, or else the last. That axis is as long as
    there are rows, whatever the input declares: it is for `Model.fit` to take or refuse.
    """
    extents, (count, width) = call_extents(port) or (1,), steps.shape
    axes = [axis for axis, extent in enumerate(extents) if extent != 1] or [len(extents) - 1]
    if port.time_axis is not None:  # which may be 1 long
        axes = sorted({*axes, max(0, port.time_axis - _has_batch_axis(port))})
    for time_axis, values in ((axes[0], steps), (axes[-1], steps.T)):
        shape = [count if axis == time_axis else n or 0 for axis, n in enumerate(extents)]
        if math.prod(shape) == count * width:
            return with_batch_axis(port, values.reshape(shape))
    return None
