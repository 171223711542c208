"""The disk cache. It is disposable: whatever goes wrong with it is a miss, never a failure.

An entry is its SHA-256, then its bytes. It is written under another name and then renamed, so a
reader sees all of it or none. The least recently used entries go when the cache outgrows its bound.
"""

import hashlib
import os
import random
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite
import numpy as np

from runner import __path__ as package_path
from runner.scheduler.files import written_whole

MAX_BYTES = 2**30
_DIGEST_BYTES = 32


def digest(*parts: object) -> str:
    """A key for values whose `repr` says all that matters about them."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _source_files() -> Iterator[Path]:
    for folder, subfolders, names in os.walk(package_path[0], followlinks=True):
        subfolders[:] = sorted(set(subfolders) - {"__pycache__"})
        yield from (Path(folder, name) for name in sorted(names) if name.endswith(".py"))


@cache
def package_digest() -> str:
    """Changes with any of Runner's sources, and with the libraries that shape its code."""
    sources = hashlib.sha256(b"".join(path.read_bytes() for path in _source_files())).hexdigest()
    return digest(sources, llvmlite.__version__, np.__version__)


def directory() -> Path:
    if chosen := os.environ.get("RUNNER_CACHE_DIR"):
        return Path(chosen) / "entries"
    import platformdirs

    return platformdirs.user_cache_path("arena-runner") / "entries"


def read(key: str) -> memoryview | None:
    path = directory() / key
    try:
        entry = memoryview(path.read_bytes())
    except OSError:
        return None
    with suppress(OSError):
        path.touch()
    payload = entry[_DIGEST_BYTES:]
    return payload if _checksum(key, payload) == entry[:_DIGEST_BYTES] else None


def _checksum(key: str, payload: bytes | memoryview) -> bytes:
    checksum = hashlib.sha256(key.encode())
    checksum.update(payload)
    return checksum.digest()


def write(key: str, payload: bytes) -> None:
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
    entries = sorted(((p.stat(), p) for p in directory().iterdir()), key=lambda e: -e[0].st_mtime)
    total = 0
    for status, path in entries:
        total += status.st_size
        if total > MAX_BYTES:
            path.unlink(missing_ok=True)
