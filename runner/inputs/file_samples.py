"""Samples that lie in many files, read a batch at a time."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from runner.codegen.progress import listener
from runner.display.text import shape_text
from runner.frontend.errors import InputError
from runner.frontend.graph.tensor import Array
from runner.frontend.source import Port
from runner.inputs.decoding import Decoded
from runner.inputs.feeds import as_samples, fit
from runner.inputs.files import IMAGE_KINDS
from runner.inputs.folders import FileList
from runner.inputs.notes import note, steps_text
from runner.inputs.workers import local_threads

MAX_BYTES_AT_ONCE = 2**32

# A batch is small enough for Ctrl-C and for memory, and large enough to hide its overhead.
BATCH_SECONDS = 0.1
BATCH_BYTES = 2**21
# Quicker images, and other files, are mostly Python's work, over which threads only take turns.
_SECONDS_WORTH_THREADS = 5e-4


class FileBatch(NamedTuple):
    arrays: list[Array]  # for each input, with a leading axis of samples
    files: Array  # the number of each sample's file
    steps: Counter[str]


class FileSamples:
    """Each file of a list is read as if it had been given in the list's place.

    The files of several lists pair by name. Whatever else was given goes with each of them.
    """

    def __init__(
        self,
        ports: Sequence[Port],
        given: Sequence[Any],
        decode: Callable[[Sequence[Any]], list[Decoded]],
        threads: int,
    ) -> None:
        self._ports, self._given, self._decode, self._threads = ports, list(given), decode, threads
        self._steps: Counter[str] = Counter()
        self._first: list[Decoded] = []

    @property
    def files(self) -> FileList:
        return next(each for each in self._given if isinstance(each, FileList))

    def keep(self, is_wanted: Callable[[str], bool]) -> None:
        """Leaves out the files with other names."""
        self._given = [
            x.only(list(filter(is_wanted, x.names))) if isinstance(x, FileList) else x
            for x in self._given
        ]

    def first(self) -> FileBatch:
        self._require_pairs()
        return self._read(range(1))

    def batches(self, most_files: int) -> Iterator[FileBatch]:
        self.first()  # so that the next is timed without imports
        began = time.perf_counter()
        trial = self._read(range(1))
        seconds, count = time.perf_counter() - began, len(self.files.names)
        file_bytes = max(1, sum(x.nbytes for x in trial.arrays))
        is_image = any(kind in trial.steps for kind in IMAGE_KINDS)
        threads = self._threads if is_image and seconds > _SECONDS_WORTH_THREADS else 1
        limits = (most_files, BATCH_SECONDS / seconds, BATCH_BYTES / file_bytes, count / threads)
        size = max(1, int(min(limits)))
        spans = (range(start, min(start + size, count)) for start in range(0, count, size))
        with local_threads(self._read, threads) as workers:
            for _, batch in workers.in_order(spans):
                self._steps += batch.steps
                yield batch

    def read_all(self) -> tuple[list[Array], list[Path]]:
        """The arrays, and each sample's file."""
        report, count = listener.get(), len(self.files.names)
        contents = [bytearray() for _ in self._ports]  # joining arrays would take twice the memory
        numbers: list[int] = []
        for batch in self.batches(count):
            for content, x in zip(contents, batch.arrays, strict=True):
                content += x.tobytes()
            numbers += batch.files.tolist()
            expected = sum(map(len, contents)) * count // (numbers[-1] + 1)
            if expected > MAX_BYTES_AT_ONCE:
                raise InputError(
                    f"the {count:,} files would take {expected:,} bytes as arrays, and only `eval` "
                    f"takes over {MAX_BYTES_AT_ONCE:,}: give fewer"
                )
            report("Reading files", numbers[-1] + 1, count)
        arrays = [
            np.frombuffer(content, x.dtype).reshape(len(numbers), *x.shape[1:])
            for content, x in zip(contents, batch.arrays, strict=True)
        ]
        return arrays, list(map(self.files.path, numbers))

    def summary(self) -> str:
        """Notes what was done to the files, once they have been read."""
        folder, names, left_out, is_one_folder = self.files
        parts = [f"{len(names):,} file(s)", steps_text(self._steps, len(names))]
        if left_out:
            parts.append(f"{left_out:,} other file(s) left out")
        return note(f"{folder if is_one_folder else 'Inputs'}: {', '.join(filter(None, parts))}")

    def _require_pairs(self) -> None:
        first, *others = (each for each in self._given if isinstance(each, FileList))
        for other in others:
            if len(other.names) != len(first.names):
                counts = f"{len(first.names):,} and {len(other.names):,}"
                raise InputError(f"the inputs are given {counts} files, which cannot be paired")
            if not (first.is_one_folder and other.is_one_folder):
                continue
            for ours, theirs in zip(first.names, other.names, strict=True):
                if Path(ours).with_suffix("") != Path(theirs).with_suffix(""):
                    raise InputError(
                        f"{first.folder / ours} would be paired with {other.folder / theirs}: "
                        "give a sample's files one name"
                    )

    def _read(self, numbers: range) -> FileBatch:
        files = [self._read_file(number) for number in numbers]
        inputs = zip(*([each.array for each in file] for file in files), strict=True)
        return FileBatch(
            [np.concatenate(arrays) for arrays in inputs],
            np.repeat(numbers, [len(file[0].array) for file in files]),
            Counter(step for file in files for each in file for step in each.steps),
        )

    def _read_file(self, number: int) -> list[Decoded]:
        """In the inputs' types, with a leading axis of samples."""
        given = [x.path(number) if isinstance(x, FileList) else x for x in self._given]
        try:
            decoded = self._decode(given)
            arrays = as_samples(fit(self._ports, [each.array for each in decoded]))
            decoded = [each._replace(array=x) for each, x in zip(decoded, arrays, strict=True)]
            self._first = self._first or decoded
            self._require_like_first(decoded)
        except InputError as error:
            if (path := str(self.files.path(number))) in str(error):
                raise
            raise InputError(f"{path}: {error}") from error
        return decoded

    def _require_like_first(self, decoded: Sequence[Decoded]) -> None:
        for ours, first in zip(decoded, self._first, strict=True):
            if not len(ours.array):
                raise InputError("it has no samples")
            if ours.array.shape[1:] != first.array.shape[1:]:
                raise InputError(
                    f"it gives {shape_text(ours.array.shape[1:])} and {self.files.names[0]} gives "
                    f"{shape_text(first.array.shape[1:])}, but samples must have one size"
                )
            if ours.sample_rate != first.sample_rate and ours.sample_rate and first.sample_rate:
                raise InputError(
                    f"it is at {ours.sample_rate:,} Hz and {self.files.names[0]} at "
                    f"{first.sample_rate:,} Hz, but a model knows one rate"
                )
            if ours.headings != first.headings and sorted(ours.headings) == sorted(first.headings):
                raise InputError(f"its columns are in another order than in {self.files.names[0]}")
