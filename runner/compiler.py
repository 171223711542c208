"""A model file's programs, from the disk cache where they can be, or else compiled.

The cache also has an index per model, which says what the file takes and gives and which other
files it reads. With that, a warm start needs neither a reader nor Numba.
"""

import math
import os
import threading
from collections import ChainMap
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from runner import system
from runner.codegen import cache
from runner.codegen.cores import usable_cores
from runner.codegen.program import Program
from runner.codegen.stored import read_program, read_record, write_program, write_record
from runner.collector import collector_paused
from runner.frontend.errors import InputError, ModelError
from runner.frontend.graph.tensor import Array, Shape, Tensor
from runner.frontend.source import Port, Source
from runner.held_files import HeldFiles
from runner.kernels.targets import find_target
from runner.kernels.targets.hosts import host_target
from runner.options import Options

if TYPE_CHECKING:
    from runner.frontend.graph.graph import Graph
    from runner.planner.plan import Plan
    from runner.resizing import Resizer


SHARED_CONSTANT_BYTES = 4096
TRIAL_EXTENT = 64  # of an open axis: one that strides and windows are likely to fit


class Signature(NamedTuple):
    """The inputs' shapes, and their values where known, since a few may decide other shapes."""

    shapes: Mapping[str, Shape]
    values: Mapping[str, Array]


@dataclass(frozen=True)
class Index:
    format: str
    arithmetic: str
    files: dict[str, str]  # the digest of each, by its path from the model's folder
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    deciding_inputs: tuple[str, ...] = ()


def _retyped(ports: Sequence[Port], tensors: Mapping[str, Tensor]) -> tuple[Port, ...]:
    pairs = ((port, tensors[port.name]) for port in ports)
    return tuple(replace(port, dtype=x.dtype, quantization=x.quantization) for port, x in pairs)


class Compiler:
    def __init__(self, path: Path, options: Options) -> None:
        self.path = path
        self.options = options
        self.target = find_target(options.target)
        self._folder = (path if path.is_dir() else path.parent).absolute()
        self._index_key = cache.digest(cache.package_digest(), path.absolute(), options.of_ports)
        self._source: Source | None = None
        # What kernels have made of the weights, which serves the plans of every input size.
        self._packed: ChainMap[Hashable, Any] = ChainMap()
        self._resizer: Resizer | None = None
        self._locks: dict[int, threading.RLock] = {}
        if index := self._cached_index():
            self.index, self._held = index, HeldFiles(self._files(index))
        else:
            self._make_index()

    def _cached_index(self) -> Index | None:
        index = read_record(self._index_key, Index)
        try:
            digests = list(map(cache.file_digest, self._files(index))) if index else None
            return index if index and digests == list(index.files.values()) else None
        except OSError:
            return None

    @property
    def lock(self) -> threading.RLock:
        """For whoever compiles. A forked child gets its own: the holder may not have come along."""
        return self._locks.setdefault(os.getpid(), threading.RLock())

    @property
    def files(self) -> dict[str, Path]:
        """Every file of the model, by its path from the model's folder."""
        return dict(zip(self.index.files, self._files(self.index), strict=True))

    def _files(self, index: Index) -> list[Path]:
        return [self._folder / name for name in index.files]

    def _open(self, readable: Callable[[Path], Path]) -> tuple[Source, list[str]]:
        """The opened model, and the digests of its files."""
        from runner.frontend.readers.detect import read_model
        from runner.frontend.streams import with_front, with_hop

        options = self.options
        source = read_model(readable(self.path), options.request)
        if options.front:
            front = read_model(readable(options.front))
            front = with_hop(front, options.hop) if options.hop else front
            source = with_front(source, front, options.time_axis)
        elif options.hop:
            source = with_hop(source, options.hop, options.time_axis)
        return source, [cache.file_digest(file) for file in dict.fromkeys(source.files)]

    def _make_index(self) -> None:
        source, found = self._open(Path)
        names = (system.path_from(self._folder, file) for file in dict.fromkeys(source.files))
        digests = dict(zip(names, found, strict=True))
        self._source, self._held = source, HeldFiles(source.files)
        self.index = Index(source.format, source.arithmetic, digests, source.inputs, source.outputs)
        if self.options.quantized_io:
            graph = self.graph(self.declared_signature(open_extent=1))
            inputs, outputs = (
                _retyped(source.inputs, graph.inputs),
                _retyped(source.outputs, graph.outputs),
            )
            self.index = replace(self.index, inputs=inputs, outputs=outputs)
        if self.options.outputs:
            self._describe_chosen_outputs()
        write_record(self._index_key, self.index)

    def _describe_chosen_outputs(self) -> None:
        """If the model does not take a trial size, they stay as the reader gave them."""
        with suppress(InputError, ModelError):
            tensors = self.graph(self.declared_signature(TRIAL_EXTENT)).outputs
            outputs = _retyped(self.index.outputs, tensors)
            if self.has_fixed_shapes:
                outputs = tuple(replace(port, shape=tensors[port.name].shape) for port in outputs)
            self.index = replace(self.index, outputs=outputs)

    @property
    def source(self) -> Source:
        """The opened file. Its weights are mapped, so they must not have been written to since."""
        is_intact = not self._held.were_written_to()
        if is_intact and self._source is None:
            source, digests = self._open(self._held.readable)
            self._source = source if digests == list(self.index.files.values()) else None
        if self._source is None or not is_intact:
            raise ModelError(f"{self.path} has changed since it was loaded; load it again")
        return self._source

    @property
    def has_fixed_shapes(self) -> bool:
        return all(port.shape is not None and None not in port.shape for port in self.index.inputs)

    def declared_signature(self, open_extent: int | None = None) -> Signature:
        """The file's own shapes, with a batch of 1 where it leaves that open."""
        shapes = {}
        for port in self.index.inputs:
            if port.shape is None or (None in port.shape[1:] and not open_extent):
                raise InputError(f"the shape of input {port.name!r} is open: give sample inputs")
            shapes[port.name] = tuple(open_extent or 1 if n is None else n for n in port.shape)
        return Signature(shapes, {})

    def graph(self, signature: Signature) -> "Graph":
        """The file's graph, before any rewrite."""
        from runner.pipeline import translate

        graph, deciding = translate(self.source, self.options, *signature)
        if not deciding <= set(self.index.deciding_inputs):
            names = tuple(sorted(deciding.union(self.index.deciding_inputs)))
            self.index = replace(self.index, deciding_inputs=names)
            write_record(self._index_key, self.index)
        return graph

    def may_split(self, batch: Signature) -> bool:
        """Whether inputs with a longer open batch than the file stores may run as samples.

        They may if that gives the same result, and must if the model cannot take the batch whole.
        """

        def find() -> bool:
            from runner.pipeline import may_split

            return may_split(self.source, self.options, *batch)

        return self._remembered(batch, "may split", find)

    def sums_floats(self, signature: Signature) -> bool:
        """If not, every target's kernels give the same results."""

        def find() -> bool:
            from runner.pipeline import sums_floats

            return sums_floats(self.plan(signature).graph)

        return self._remembered(signature, "sums floats", find)

    def _remembered(self, signature: Signature, question: str, find: Callable[[], bool]) -> bool:
        key = self.disk_key(signature, question)
        if (answer := read_record(key, bool)) is None:
            write_record(key, answer := find())
        return answer

    def plan(self, signature: Signature, traced: bool = False) -> "Plan":
        from runner.advice import advice
        from runner.pipeline import plan_graph, plan_trace, translate
        from runner.planner.budget import NothingFits

        def plan_with(options: Options) -> "Plan":
            graph = translate(self.source, options, *signature).graph
            return plan_graph(graph, self.source, options)

        try:
            return (plan_trace if traced else plan_graph)(
                self.graph(signature), self.source, self.options
            )
        except NothingFits as error:
            error.advise(advice(error, self.options, plan_with))
            raise

    def key(self, signature: Signature, traced: bool = False) -> tuple[Any, ...]:
        """What tells this model's programs apart."""
        known = (name for name in self.index.deciding_inputs if name in signature.values)
        return (
            traced,
            *signature.shapes.values(),
            *((name, signature.values[name].tobytes()) for name in known),
        )

    def disk_key(self, signature: Signature, *kind: object) -> str:
        """Planning may find inputs that decide a shape, so ask again before writing an entry."""
        context = (cache.package_digest(), self.options, self.target, host_target(), usable_cores())
        return cache.digest(context, list(self.index.files.values()), self.key(signature), kind)

    def _cached(self, signature: Signature, kind: object, build: Callable[[], Program]) -> Program:
        if (program := read_program(self.disk_key(signature, kind))) is None:
            is_later_size = self._resizer is not None  # which mostly finds its routines cached
            if not is_later_size:
                from runner.codegen.workers import warm_up

                warm_up()
            program = build()
            write_program(self.disk_key(signature, kind), program, kind == "resizable")
        return program

    def program(self, signature: Signature, traced: bool = False) -> Program:
        return self._cached(signature, traced, lambda: self._build(self.plan(signature, traced)))

    def first_of_many_sizes(self, signature: Signature) -> Program:
        """The first size gets code of its own, as it is often the only one. The resizable code is
        compiled with it, so that no later size has to wait for the compiler."""
        if program := read_program(self.disk_key(signature, False)):
            return program
        if read_record(self._resized_key, bool):
            return self._resizable_program(signature)
        self._resizable_program(signature)
        self._packed = ChainMap()
        return self.program(signature)

    def later_size(self, signature: Signature) -> Program:
        if not cache.touch(self._resized_key):
            write_record(self._resized_key, True)
        return self._resizable_program(signature)

    def drop_idle_weights(self) -> None:
        """Forgets the packed constants that no plan has used since the last call of this."""
        self._packed = ChainMap({}, self._packed.maps[0])

    @property
    def _resized_key(self) -> str:
        """Of a note that this model has met several sizes in one process, and so may again."""
        return self.disk_key(Signature({}, {}), "resized")

    def _resizable_program(self, signature: Signature) -> Program:
        """A little slower than `program`, but its routines serve inputs of other sizes too."""

        @collector_paused()
        def build() -> Program:
            from runner.pipeline import plan_graph, plan_rewritten
            from runner.resizing import Resizer

            source, options = self.source, self.options
            self._resizer = self._resizer or Resizer(source, options, signature.shapes)
            if graph := self._resizer.graph(signature.shapes):
                return self._build(plan_rewritten(graph, options, self._packed))
            return self._build(plan_graph(self.graph(signature), source, options, self._packed))

        return self._cached(signature, "resizable", build)

    def _build(self, plan: "Plan") -> Program:
        from runner.codegen.host import build_program
        from runner.scheduler.native import missing_routines

        shares_from = math.inf if self.has_fixed_shapes else SHARED_CONSTANT_BYTES
        return build_program(plan, shares_from, along=missing_routines())

    def firmware(self, signature: Signature, name: str) -> Program:
        def build() -> Program:
            from runner.codegen.firmware.build import build_firmware

            return build_firmware(self.plan(signature), name)

        return self._cached(signature, ("firmware", name), build)
