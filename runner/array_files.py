"""Reading and writing .npy and .npz files. Nothing is ever unpickled."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from runner.feeds import named_arrays
from runner.frontend.errors import InputError, RunnerError
from runner.frontend.graph.tensor import Array
from runner.frontend.source import Port
from runner.scheduler.files import written_whole

PathLike = str | os.PathLike[str]

_NPY, _ZIP = b"\x93NUM", b"PK\x03\x04"


@contextmanager
def _blaming(path: PathLike) -> Iterator[None]:
    """NumPy and zipfile raise nearly anything for a damaged file."""
    try:
        yield
    except RunnerError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except Exception as error:
        raise InputError(f"{path} is damaged or cut short ({error})") from error


def read_arrays(path: PathLike) -> Array | dict[str, Array]:
    """The array of a .npy file or those of a .npz file, told by content."""
    with _blaming(path):
        loaded = np.load(path, mmap_mode="r")
        return loaded if isinstance(loaded, np.ndarray) else dict(loaded)


def read_feeds(ports: Sequence[Port], paths: Sequence[PathLike]) -> dict[str, Array]:
    """A model's inputs, from a file for each or from .npz files that name them."""
    contents = [read_arrays(path) for path in paths]
    given = contents[0] if isinstance(contents[0], dict) else tuple(contents)
    return dict(zip((port.name for port in ports), named_arrays(ports, given), strict=True))


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """One array as .npy, or any number by name as .npz. The file is written whole or not at all."""
    with written_whole(path) as file:
        if path.suffix == ".npz":
            np.savez(file, **arrays)
        else:
            np.save(file, *arrays.values())
