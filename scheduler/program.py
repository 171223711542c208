"""A program: a plan as machine code and plain data. This is what the cache holds."""

import json
from dataclasses import dataclass, fields
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from runner.frontend.graph.tensor import Array, Shape

ALIGNMENT = 64

# What a word is relative to. From CONSTANTS on, each is one block of constants.
NOTHING, ARENA, SCRATCH, CONSTANTS = range(4)


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def aligned_bytes(size: int) -> Array:
    raw = np.zeros(size + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + size]


def named_dtype(name: str) -> np.dtype:
    if name == "bfloat16":
        import ml_dtypes  # noqa: F401 (registers the name with NumPy)
    return np.dtype(name)


class Slot(NamedTuple):
    """An input, output or state in the arena."""

    name: str
    offset: int
    shape: Shape
    dtype: str


class LayerSummary(NamedTuple):
    name: str
    ops: str  # the source ops that it does the work of
    kernel: str
    shape: Shape
    macs: int
    live_bytes: int


class Call(NamedTuple):
    routine: str
    words: int  # where its words start
    layer: int
    fault: str
    thread: int
    successors: tuple[int, ...]  # the calls that wait for this one, if there are threads


@dataclass(frozen=True)
class Program:
    arena_bytes: int
    threads: int
    scratch_bytes: int  # of each thread, if there are several
    cycles: int  # a rough estimate for one run
    inputs: list[Slot]
    outputs: list[Slot]
    states: list[Slot]
    layers: list[LayerSummary]
    calls: list[Call]
    executor: str
    entry: str
    routines: list[str]
    # The rest are arrays of bytes, and are stored as they are.
    objects: list[Array]  # one for each of `routines`
    constants: list[Array]
    initial_states: list[Array]
    words: list[Array]  # two arrays of int64: the values, and what each is relative to

    def to_bytes(self) -> bytes:
        header = {field.name: getattr(self, field.name) for field in fields(self)}
        blobs = [blob for name in _BLOBS for blob in header[name]]
        header |= {name: [blob.nbytes for blob in header[name]] for name in _BLOBS}
        text = json.dumps(header).encode()
        return b"".join([len(text).to_bytes(8, "little"), text, *(blob.data for blob in blobs)])

    @classmethod
    def from_bytes(cls, data: memoryview) -> "Program":
        position = 8 + int.from_bytes(data[:8], "little")
        header: dict[str, Any] = json.loads(bytes(data[8:position]))
        for name in _BLOBS:
            for number, size in enumerate(header[name]):
                header[name][number] = np.frombuffer(data, np.uint8, size, position)
                position += size
        header |= records_from_json(header, _RECORDS)
        header["constants"] = packed_together(header["constants"])
        return cls(**header)


_BLOBS = ("objects", "constants", "initial_states", "words")
_RECORDS: dict[str, Any] = {
    "inputs": Slot,
    "outputs": Slot,
    "states": Slot,
    "layers": LayerSummary,
    "calls": Call,
}


def records_from_json(header: dict[str, Any], records: dict[str, Any]) -> dict[str, Any]:
    """The named lists of NamedTuples, which JSON had made into lists of lists."""
    return {
        name: [
            record(*(tuple(x) if isinstance(x, list) else x for x in row)) for row in header[name]
        ]
        for name, record in records.items()
    }


def as_bytes(array: Array) -> Array:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def packed_together(blocks: list[Array]) -> list[Array]:
    """Aligned copies, side by side in the order of use, which suits the processor's prefetcher."""
    sizes = [aligned(block.nbytes) for block in blocks]
    memory, start, copies = aligned_bytes(sum(sizes)), 0, []
    for block, size in zip(blocks, sizes, strict=True):
        copies.append(memory[start : start + block.nbytes])
        copies[-1][:] = as_bytes(block)
        start += size
    return copies


_in_use: WeakValueDictionary[bytes, Array] = WeakValueDictionary()


def shared_copies(by_digest: dict[bytes, Array]) -> list[Array]:
    """Aligned copies, of which the process has one each: a model's sizes share their weights."""
    known = ((_in_use.get(digest), digest, block) for digest, block in by_digest.items())
    return [
        _in_use.setdefault(digest, *packed_together([block])) if copy is None else copy
        for copy, digest, block in known
    ]
