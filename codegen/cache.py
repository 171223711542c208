"""The disk cache. It is disposable: whatever goes wrong with it is a miss, never a failure.

An entry is its SHA-256, then its bytes. It is written under another name and then renamed, so a
reader sees all of it or none. The least recently used entries go when the cache outgrows its bound.
"""

import hashlib
import io
import os
import random
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import llvmlite
import numpy as np

from runner.codegen.files import written_whole
from runner.codegen.memory import aligned_bytes

MAX_BYTES = 2**30
_DIGEST_BYTES = 32
_PACKAGE = Path(str(sys.modules["runner"].__file__)).parent
# The folders that machine code is made from. Of the frontend, only the graph reaches a kernel.
_CODE_FOLDERS = ("codegen", "kernels", "scheduler", "frontend/graph")


def digest(*parts: object) -> str:
    """A key for values whose `repr` says all that matters about them."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _source_files(name: str) -> Iterator[str]:
    """Of a module or a folder of the package. In a clone without symlinks, parts lie beside it."""
    top = _PACKAGE / name
    if top.suffix == ".py":
        yield str(top)
    elif not top.is_dir():
        top = _PACKAGE.parent / name
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = sorted(set(subfolders) - {"__pycache__"})
        yield from (f"{folder}/{file}" for file in sorted(names) if file.endswith(".py"))


@cache
def _sources_digest(name: str) -> str:
    """Every start reads all the sources, and with pathlib would take twice as long over it."""
    checksum = hashlib.sha256()
    for path in _source_files(name):
        with io.FileIO(path) as file:
            checksum.update(file.readall())
    return checksum.hexdigest()


def _environment() -> tuple[object, ...]:
    """What shapes code besides our sources. Numba's version is read without importing it."""
    numba = find_spec("numba")
    assert numba and numba.origin
    numba_version = Path(numba.origin).with_name("_version.py").read_bytes()
    return sys.version, sys.platform, llvmlite.__version__, np.__version__, numba_version


@cache
def code_digest() -> str:
    """Changes with all that a compiled kernel depends on."""
    return digest(*map(_sources_digest, _CODE_FOLDERS), _environment())


@cache
def package_digest() -> str:
    """Changes with all that a program depends on."""
    names = sorted(path.name for path in _PACKAGE.iterdir())
    return digest(*map(_sources_digest, names), _environment())


def directory() -> Path:
    return _directory(os.environ.get("RUNNER_CACHE_DIR"))


@cache
def _directory(chosen: str | None) -> Path:
    if chosen:
        return Path(chosen) / "entries"
    import platformdirs

    return platformdirs.user_cache_path("arena-runner") / "entries"


def read(key: str) -> memoryview | None:
    """What was written, starting at a cache line."""
    path = directory() / key
    try:
        with path.open("rb", buffering=0) as file:
            checksum = file.read(_DIGEST_BYTES)
            payload = aligned_bytes(os.fstat(file.fileno()).st_size - len(checksum)).data
            file.readinto(payload)
    except OSError:
        return None
    if _checksum(key, payload) != checksum:
        with suppress(OSError):
            path.unlink()
        return None
    touch(key)
    return payload


def touch(key: str) -> bool:
    """Marks an entry as used, and tells whether there is one."""
    try:
        os.utime(f"{directory()}/{key}")  # a program has dozens, and pathlib would double the time
    except OSError:
        return False
    return True


def _checksum(key: str, payload: bytes | memoryview) -> bytes:
    checksum = hashlib.sha256(key.encode())
    checksum.update(payload)
    return checksum.digest()


def write(key: str, payload: bytes | memoryview) -> None:
    with suppress(OSError):
        # Entries are machine code that will be run, so nobody else may put any here.
        directory().mkdir(0o700, parents=True, exist_ok=True)
        with written_whole(directory() / key) as file:
            file.write(_checksum(key, payload))
            file.write(payload)
        # Listing the cache is slow, so it is done about once per 2% of the bound written.
        if random.SystemRandom().random() < 50 * len(payload) / MAX_BYTES:
            _evict()


def _evict() -> None:
    total = 0
    for entry in sorted(os.scandir(directory()), key=lambda entry: -entry.stat().st_mtime):
        total += entry.stat().st_size
        if total > MAX_BYTES:
            Path(entry).unlink(missing_ok=True)
