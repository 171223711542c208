"""One call's input files: which input each is for, and which reader it needs.

A reader is imported when a file needs it, so that a run on arrays starts quickly.
"""

import math
import re
import stat
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from runner.display.text import shape_text
from runner.frontend.errors import InputError
from runner.frontend.graph.tensor import Array
from runner.frontend.source import Port
from runner.inputs.array_files import StoredArray, stored_arrays
from runner.inputs.decoding import Decoded, InputFile, blaming, call_extents, with_batch_axis
from runner.inputs.pixels import Pixels

IMAGE_KINDS = ("JPEG", "PNG", "BMP")

_START_BYTES = 2**16
_ARRAYS = re.compile(rb"\x93NUMPY|PK(\x03\x04|\x05\x06)")
# These have no signature, and may start with any other by chance.
_KINDS_BY_SUFFIX = {".csv": "CSV", ".tsv": "CSV", ".txt": "CSV", ".bin": "raw", ".raw": "raw"}
_KINDS_BY_SIGNATURE = {
    re.compile(rb"\xff\xd8\xff"): "JPEG",
    re.compile(rb"\x89PNG"): "PNG",
    re.compile(rb"BM"): "BMP",
    re.compile(rb"(RIFF|RIFX|RF64).{4}WAVE", re.DOTALL): "WAV",
}


Opened = InputFile | StoredArray


def decode(file: InputFile, port: Port, pixels: Pixels) -> Decoded:
    if file.kind in IMAGE_KINDS:
        from runner.inputs.images import read_image

        return read_image(file, port, pixels)
    if file.kind == "CSV":
        from runner.inputs.csv_files import read_csv

        return read_csv(file, port)
    if file.kind == "WAV":
        from runner.inputs.sounds import read_sound

        return read_sound(file, port)
    return Decoded(_read_raw(file, port), ("raw bytes",))


def open_file(path: Path) -> Opened | dict[str, StoredArray]:
    """Reads only the start. A .npz file gives its arrays by name."""
    with blaming(path):
        if not stat.S_ISREG((status := path.stat()).st_mode):
            raise InputError(f"{path} is not a regular file")
        with path.open("rb", buffering=0) as file:
            head = file.read(_START_BYTES)
    if not head:
        raise InputError(f"{path} is empty")
    if _ARRAYS.match(head):
        return stored_arrays(path)
    signed = (kind for signature, kind in _KINDS_BY_SIGNATURE.items() if signature.match(head))
    if kind := _KINDS_BY_SUFFIX.get(path.suffix.lower()) or next(signed, None):
        return InputFile(path, kind, status.st_size, head)
    if head.startswith(b"\x80"):
        raise InputError(f"{path} is a pickle: save arrays with numpy.save")
    raise InputError(
        f"{path} is not a .npy or .npz file, a JPEG, PNG or BMP image or a WAV file, "
        "and is not named .csv or .bin"
    )


def _read_raw(file: InputFile, port: Port) -> Array:
    """Only the size can show that the bytes are what the input takes, so it must be exact."""

    def takes() -> str:
        return f"input {port.name!r} takes {port.dtype.name} {shape_text(port.shape)}"

    if port.shape is None or None in call_extents(port):
        raise InputError(f"{file.path} has no shape of its own, and {takes()}: save it as .npy")
    shape = [extent or 0 for extent in call_extents(port)]
    if file.size != (needed := math.prod(shape) * port.dtype.itemsize):
        raise InputError(f"{file.path} has {file.size:,} bytes, but {takes()}, which is {needed:,}")
    return with_batch_axis(port, np.frombuffer(file.content(), port.dtype).reshape(shape))


def open_files(ports: Sequence[Port], paths: Sequence[Path]) -> list[Opened]:
    """For each input: by name from .npz files, and the rest in the order given."""
    names = [port.name for port in ports]
    named: dict[str, Opened] = {}
    unnamed: list[Opened] = []
    for path in paths:
        content = open_file(path)
        if not isinstance(content, dict):
            unnamed.append(content)
        elif known := content.keys() & names:
            if twice := known & named.keys():
                raise InputError(f"input {min(twice)!r} is given twice")
            named |= {name: content[name] for name in known}
        elif len(content) == 1 == len(names) or all(k.startswith("arr_") for k in content):
            unnamed += content.values()
        else:
            raise InputError(f"the model takes the inputs {names}, but {path} has {list(content)}")
    missing = [name for name in names if name not in named]
    if len(unnamed) != len(missing):
        given = f"was given {len(named) + len(unnamed)}"
        problem = f"lacks {missing}" if named and not unnamed else given
        raise InputError(f"the model takes {len(names)} input(s), {names}, but {problem}")
    require_in_order([file.path for file in unnamed], missing)
    named |= zip(missing, unnamed, strict=True)
    return [named[name] for name in names]


def require_in_order(paths: Sequence[Path], names: list[str]) -> None:
    """Files named after the inputs, as a shell's `*.npy` sorts them, must not swap two inputs."""
    if len(paths) < 2:
        return
    stems = [path.stem for path in paths]
    if stems != names and sorted(stems) == sorted(names):
        raise InputError(f"the files are named {stems}, but the model takes its inputs as {names}")
