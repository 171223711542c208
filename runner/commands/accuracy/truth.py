"""The right answers: labels or targets in an array or a file, or the subfolders of a folder."""

import os
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import numpy as np

from runner.frontend.errors import InputError, OptionError
from runner.frontend.graph.tensor import Array
from runner.inputs.array_files import StoredArray
from runner.inputs.csv_text import CsvTable, read_table
from runner.inputs.decoding import InputFile
from runner.inputs.feeds import as_array
from runner.inputs.file_samples import FileSamples
from runner.inputs.files import open_file
from runner.inputs.folders import FileList, is_system_file

_CLASSES_NAMED = 5


class NamedLabels(NamedTuple):
    """Labels that are the names of classes."""

    labels: list[str]
    choices: list[str]  # sorted
    source: Path


def read_truth(
    truth: Any, keyword: str, files: FileList | None
) -> StoredArray | Array | NamedLabels:
    """One entry for each sample, or for each of `files`. `keyword` is "labels" or "targets"."""
    if files and truth is None:
        return _subfolder_labels(files)
    if not isinstance(truth, str | os.PathLike):
        return as_array(truth)
    opened = open_file(Path(truth))
    if isinstance(opened, dict):
        if len(opened) > 1 and keyword not in opened:
            raise InputError(
                f"{truth} has the arrays {list(opened)}, and none is named {keyword!r}"
            )
        return opened.get(keyword) or next(iter(opened.values()))
    if not isinstance(opened, InputFile):
        return opened
    if opened.kind != "CSV":
        raise InputError(f"{keyword} must be in a .npy, .npz or .csv file, unlike {truth}")
    table = read_table(opened)
    order = _rows_of_files(table, files) if files and table.key_columns else range(len(table.lines))
    columns = table.label_columns or table.value_columns
    if keyword == "labels" and len(columns) == 1 and table.has_only_words(columns[0]):
        texts = table.texts(columns[0])
        return NamedLabels([texts[row] for row in order], sorted(set(texts)), table.path)
    return table.numbers(columns)[order]


def _rows_of_files(table: CsvTable, files: FileList) -> list[int]:
    """The table's rows may be in any order, so a column must name the files."""
    rows: dict[str, int | None] = {}
    for column in table.key_columns:
        for row, text in enumerate(table.texts(column)):
            key = text.replace("\\", "/")
            rows[key] = row if rows.get(key, row) == row else None
    chosen: dict[int, str] = {}
    for name in files.names:
        path = PurePath(name)
        keys = (name, f"{files.folder.name}/{name}", path.name, path.stem)
        found = next((rows[key] for key in keys if key in rows), None)
        if found is None or found in chosen:
            raise InputError(f"{table.path} needs one row that names {files.folder / name} alone")
        chosen[found] = name
    return list(chosen)


def keep_subfolders(samples: object) -> FileSamples:
    """Leaves out the files that lie beside the classes' subfolders."""
    if isinstance(samples, FileSamples) and samples.files.is_one_folder:
        samples.keep(lambda name: "/" in name)
        if samples.files.names:
            return samples
    raise OptionError("give labels or targets, or one folder with a subfolder for each class")


def _subfolder_labels(files: FileList) -> NamedLabels:
    entries = (entry for entry in files.folder.iterdir() if not is_system_file(entry.name))
    folders = sorted(entry.name for entry in entries if entry.is_dir())
    own = {name: name for name in folders}  # so that files share their label's text
    return NamedLabels([own[name.partition("/")[0]] for name in files.names], folders, files.folder)


def numbered(
    named: NamedLabels, classes: int | None, class_names: Sequence[str]
) -> tuple[Array, list[str]]:
    """The labels as numbers, and the classes' names. `classes` is the model's count, if known."""
    numbers = dict(zip(named.choices, _class_numbers(named, classes, class_names), strict=True))
    are_numbers = all(name.isdecimal() and int(name) == n for name, n in numbers.items())
    names = list(class_names) or ([] if are_numbers else named.choices)
    return np.array([numbers[label] for label in named.labels]), names


def _class_numbers(
    named: NamedLabels, classes: int | None, class_names: Sequence[str]
) -> Sequence[int]:
    known, choices = [_plain(name) for name in class_names], named.choices
    unknown = [name for name in choices if known.count(_plain(name)) != 1]
    if not unknown:
        return [known.index(_plain(name)) for name in choices]
    if all(name.isdecimal() and int(name) < (classes or 2**31) for name in choices):
        return [int(name) for name in choices]
    if class_names:
        raise InputError(f"{named.source} has {unknown[0]!r}, which is not one of the class names")
    if classes not in (None, len(choices)):
        listed = ", ".join(choices[:_CLASSES_NAMED])
        if len(choices) > _CLASSES_NAMED:
            listed += ", ..."
        raise InputError(
            f"the model has {classes} classes, but {named.source} has {len(choices)} ({listed}): "
            "say which is which with --class-names, or name each by its class's number"
        )
    return range(len(choices))  # in sorted order, as Keras and torchvision number them


def _plain(name: str) -> str:
    return name.casefold().replace("_", " ").strip()
