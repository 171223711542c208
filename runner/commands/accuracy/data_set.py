"""Samples and their right answers, a batch at a time."""

from collections.abc import Callable, Generator, Iterator, Sequence
from typing import NamedTuple

from runner.commands.accuracy.workers import Batch
from runner.frontend.errors import InputError
from runner.frontend.graph.tensor import Array
from runner.inputs.array_files import StoredArray
from runner.inputs.file_samples import FileSamples

Column = StoredArray | Array  # with samples on axis 0


class Part(NamedTuple):
    inputs: Batch
    truth: Array
    name_of: Callable[[int], str]  # a sample, by its place in this part
    done: int  # how many of the data set's samples or files have come so far


def first_sample(samples: FileSamples | Sequence[Column]) -> Batch:
    if isinstance(samples, FileSamples):
        return tuple(x[:1] for x in samples.first().arrays)
    if not all(map(_length, samples)):
        raise InputError("there are no samples")
    return tuple(next(_batches(column, 1)) for column in samples)


def counts_of(samples: FileSamples | Sequence[Column]) -> list[int]:
    """Of each input's samples, or of the files, whose samples share an answer."""
    if isinstance(samples, FileSamples):
        return [len(samples.files.names)]
    return list(map(_length, samples))


def checked_count(samples: FileSamples | Sequence[Column], truth: Column, keyword: str) -> int:
    counts = counts_of(samples)
    if set(counts) != {_length(truth)}:
        given = " and ".join(f"{count:,}" for count in counts)
        unit = "files" if isinstance(samples, FileSamples) else "samples on axis 0"
        raise InputError(f"there are {given} {unit}, but {_length(truth):,} {keyword}")
    return counts[0]


def parts(
    samples: FileSamples | Sequence[Column], truth: Column, size: int
) -> Generator[Part, None, None]:
    if isinstance(samples, FileSamples):
        return _parts_of_files(
            samples, truth.read() if isinstance(truth, StoredArray) else truth, size
        )
    return _parts_of_arrays(samples, truth, size)


def _parts_of_files(samples: FileSamples, truth: Array, size: int) -> Generator[Part, None, None]:
    def names(numbers: Array) -> Callable[[int], str]:
        return lambda place: str(samples.files.path(numbers[place]))

    for arrays, numbers, _ in samples.batches(size):
        yield Part(tuple(arrays), truth[numbers], names(numbers), int(numbers[-1]) + 1)
    samples.summary()


def _parts_of_arrays(
    columns: Sequence[Column], truth: Column, size: int
) -> Generator[Part, None, None]:
    def names(start: int) -> Callable[[int], str]:
        return lambda place: f"sample {start + place}"

    done = 0
    for *inputs, answers in zip(*(_batches(x, size) for x in (*columns, truth)), strict=True):
        start, done = done, done + len(answers)
        yield Part(tuple(inputs), answers, names(start), done)


def _length(column: Column) -> int:
    return column.shape[0] if column.shape else 0


def _batches(column: Column, size: int) -> Iterator[Array]:
    if isinstance(column, StoredArray):
        return column.batches(size)
    return (column[start : start + size] for start in range(0, len(column), size))
