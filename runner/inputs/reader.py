"""The one way in for feeds: arrays, files and folders, for every command and function."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from runner.codegen.cores import usable_cores
from runner.frontend.errors import InputError, OptionError
from runner.frontend.graph.tensor import Array
from runner.frontend.source import Port
from runner.inputs.array_files import StoredArray
from runner.inputs.decoding import Decoded, InputFile, blaming
from runner.inputs.feeds import as_array, as_samples, fit, fit_samples, in_port_order
from runner.inputs.file_samples import FileSamples
from runner.inputs.files import IMAGE_KINDS, Opened, decode, open_files, require_in_order
from runner.inputs.folders import FileList, list_folder
from runner.inputs.hops import in_hops
from runner.inputs.notes import note
from runner.inputs.pixels import Pixels, parse_pixels


class Inputs(NamedTuple):
    arrays: dict[str, Array]  # in the model's order
    notes: Sequence[str] = ()  # what was done to the files
    files: Sequence[Path] = ()  # each sample's, if they came from several


class InputReader:
    def __init__(
        self, ports: Sequence[Port], pixels: str | None = None, threads: int | None = None
    ) -> None:
        self._ports, self._names = ports, [port.name for port in ports]
        self._pixels = Pixels() if pixels is None else parse_pixels(pixels)
        self._threads = threads

    def read(self, feeds: Any) -> Inputs:
        """Arrays are left as they are, and files become arrays. `feeds.fit` checks both."""
        given, by_port = self._given(feeds)
        if samples := self._file_samples(given, by_port):
            arrays, files = samples.read_all()
            return Inputs(self._named(arrays), [samples.summary()], files)
        opened = self._opened(given, by_port)
        decoded = self._decoded(opened)
        return Inputs(self._named([each.array for each in decoded]), _noted(opened, decoded))

    def read_samples(self, feeds: Any) -> list[Array]:
        """In the inputs' shapes and types, after a leading axis of samples."""
        opened = self.open_samples(feeds)
        if isinstance(opened, FileSamples):
            arrays = opened.read_all()[0]
            opened.summary()
            return arrays
        arrays = [x.read() if isinstance(x, StoredArray) else x for x in opened]
        return fit_samples(self._ports, arrays).arrays

    def open_samples(self, feeds: Any) -> FileSamples | list[StoredArray | Array]:
        """As `read_samples`, but what can be read a batch at a time is not read yet."""
        given, by_port = self._given(feeds)
        if samples := self._file_samples(given, by_port):
            return samples
        opened = self._opened(given, by_port)
        if not any(isinstance(each, InputFile) for each in opened):
            return [x for x in opened if not isinstance(x, InputFile)]
        decoded = self._decoded(opened)
        _noted(opened, decoded)
        return list(as_samples(fit(self._ports, [each.array for each in decoded])))

    def _named(self, arrays: Sequence[Array]) -> dict[str, Array]:
        return dict(zip(self._names, arrays, strict=True))

    def _given(self, feeds: Any) -> tuple[list[Any], bool]:
        """Arrays, paths and lists of files, and whether there is one for each input in turn.

        If not, they are paths as on the command line, where a .npz file may serve several inputs.
        """
        if isinstance(feeds, tuple) and len(feeds) == 1 and isinstance(feeds[0], Mapping | list):
            feeds = feeds[0]
        paths = [feeds] if _is_path(feeds) else feeds
        if not _are_paths(paths):
            return [_listed(feed) for feed in in_port_order(self._ports, feeds)], True
        if len(self._ports) == 1:
            return [_listed(paths)], True
        require_in_order([Path(path) for path in paths], self._names)
        return [_listed(path) for path in paths], False

    def _file_samples(self, given: Sequence[Any], by_port: bool) -> FileSamples | None:
        if not any(isinstance(each, FileList) for each in given):
            return None
        read_one = partial(self._open_and_decode, by_port=by_port)
        return FileSamples(self._ports, given, read_one, self._threads or usable_cores())

    def _open_and_decode(self, given: Sequence[Any], by_port: bool) -> list[Decoded]:
        return self._decoded(self._opened(given, by_port))

    def _opened(self, given: Sequence[Any], by_port: bool) -> Sequence[Opened | Array]:
        if not by_port:
            return open_files(self._ports, given)
        return [
            open_files([port], [feed])[0] if isinstance(feed, Path) else feed
            for port, feed in zip(self._ports, given, strict=True)
        ]

    def _decoded(self, opened: Sequence[Opened | Array]) -> list[Decoded]:
        files = [each for each in opened if isinstance(each, InputFile)]
        if files and self._pixels != Pixels() and not any(f.kind in IMAGE_KINDS for f in files):
            raise OptionError(f"pixels scales images, and would not change {files[0].path}")
        decoded = [
            decode(each, port, self._pixels)
            if isinstance(each, InputFile)
            else Decoded(each.read() if isinstance(each, StoredArray) else each, ())
            for port, each in zip(self._ports, opened, strict=True)
        ]
        return [
            each._replace(array=in_hops(port, each.array))
            for port, each in zip(self._ports, decoded, strict=True)
        ]


def _noted(opened: Sequence[Opened | Array], decoded: Sequence[Decoded]) -> list[str]:
    return [
        note(f"{file.path}: {', '.join(each.steps)}")
        for file, each in zip(opened, decoded, strict=True)
        if isinstance(file, InputFile)
    ]


def _is_path(feed: object) -> bool:
    return isinstance(feed, str | os.PathLike)


def _are_paths(feed: object) -> bool:
    return isinstance(feed, list | tuple) and bool(feed) and all(map(_is_path, feed))


def _listed(feed: Any) -> Array | Path | FileList:
    if _is_path(feed):
        if not os.fspath(feed):
            raise InputError("an input's path is empty")
        with blaming(path := Path(feed)):
            return list_folder(path) if path.is_dir() else path
    if not _are_paths(feed):
        return as_array(feed)
    if len(feed) == 1:
        return _listed(feed[0])
    names, left_out = [], 0
    for each in map(_listed, feed):
        if isinstance(each, FileList):
            names += [str(each.folder / name) for name in each.names]
            left_out += each.left_out
        else:
            names.append(str(each))
    return FileList(Path(), names, left_out, is_one_folder=False)
