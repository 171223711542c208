"""Runs the two sides of a comparison, and finds which of their tensors belong together."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from runner.commands.comparison.difference import Traced, in_layout
from runner.display.text import shape_text
from runner.frontend.errors import InputError
from runner.frontend.graph.graph import Graph
from runner.frontend.graph.tensor import Array, Tensor, is_float
from runner.frontend.quantizer.equalization import EQUALIZED
from runner.frontend.source import Port
from runner.inputs.array_files import starts_as_archive, stored_arrays
from runner.inputs.feeds import Call, as_array, one_by_one, real_values
from runner.inputs.reader import InputReader
from runner.model import Feeds, Model

Trace = dict[str, Traced]


def is_dump(path: Path) -> bool:
    return path.suffix.lower() in (".npy", ".npz") or starts_as_archive(path)


def read_dump(dump: str | os.PathLike[str] | Mapping[str, ArrayLike]) -> dict[str, Array]:
    if isinstance(dump, Mapping):
        return {name: as_array(x) for name, x in dump.items()}
    stored = stored_arrays(dump)
    if not isinstance(stored, dict):
        raise InputError(f"{dump} does not name its tensor: a dump must be a .npz file")
    return {name: array.read() for name, array in stored.items()}


def inputs_for_both(first: Model, second: Model, feeds: Feeds) -> tuple[list[Array], list[Array]]:
    if len(first.inputs) != len(second.inputs):
        counts = f"{len(first.inputs)} and {len(second.inputs)}"
        raise InputError(f"the models take different numbers of inputs, {counts}")
    twins = _counterparts(first.inputs, second.inputs)
    arrays = _read_for_either(first, second, twins, feeds)
    ours, theirs = [], {}
    for port, x in zip(first.inputs, arrays, strict=True):
        twin = twins[port.name]
        owner = next(
            (p for p in (port, twin) if p.quantization and x.dtype.name == p.dtype.name), None
        )
        ours.append(_in_layout_of(port, twin, _on_scale_of(port, owner, x)))
        theirs[twin.name] = _in_layout_of(twin, port, _on_scale_of(twin, owner, x))
    return ours, [theirs[port.name] for port in second.inputs]


def _read_for_either(
    first: Model, second: Model, twins: Mapping[str, Port], feeds: Feeds
) -> list[Array]:
    """Files need suit only one model: an int8 twin's scale may say how pixels are scaled."""
    try:
        return list(first.read(feeds).arrays.values())
    except InputError as error:
        ports = [replace(twins[port.name], name=port.name) for port in first.inputs]
        pixels = first.compiler.options.pixels or second.compiler.options.pixels
        try:
            return list(InputReader(ports, pixels).read(feeds).arrays.values())
        except InputError:
            raise error from None


def _on_scale_of(port: Port, owner: Port | None, x: Array) -> Array:
    """Values quantized for `owner` go as real ones to a port that has another scale, or none."""
    if owner and (port.dtype, port.quantization) != (owner.dtype, owner.quantization):
        return real_values(x, owner.quantization)
    return x


def _in_layout_of(port: Port, twin: Port, x: Array) -> Array:
    """Moves the channels of an image that suits the twin, if the port has them elsewhere."""
    image, twin_image = ((p.shape or ())[1:] for p in (port, twin))
    if len(image) == 3 and x.shape[-3:] == twin_image != image:
        for moved in (np.moveaxis(x, -1, -3), np.moveaxis(x, -3, -1)):
            if moved.shape[-3:] == image:
                return moved
    return x


def _counterparts(ours: Sequence[Port], theirs: Sequence[Port]) -> dict[str, Port]:
    """By name, and those that are left by position."""
    names = {port.name for port in ours}
    named = {port.name: port for port in theirs if port.name in names}
    left = (port.name for port in ours if port.name not in named)
    return named | dict(zip(left, (p for p in theirs if p.name not in names), strict=False))


def calls_of(model: Model, arrays: Sequence[Array]) -> list[Call]:
    fitted, has_samples, _ = model.fit(tuple(arrays))
    return one_by_one(fitted, "compare on") if has_samples else [tuple(fitted)]


def graph_of(model: Model, calls: Sequence[Call]) -> Graph:
    return model.compiler.graph(model.signature(calls[0]))


def named_tensors(graph: Graph) -> dict[str, Tensor]:
    return {**graph.inputs, **graph.source_tensors, **graph.outputs}


def equalized_names(first: Graph, second: Graph) -> dict[str, str]:
    """The first's name and the second's, for each tensor that `convert` equalized in just one."""
    ours, theirs = named_tensors(first), named_tensors(second)
    by_stem = {name.removesuffix(EQUALIZED): name for name in theirs}
    stems = {name: name.removesuffix(EQUALIZED) for name in ours if name not in theirs}
    return {name: by_stem[stem] for name, stem in stems.items() if stem in by_stem}


def _traces(model: Model, calls: Sequence[Call]) -> Iterator[Trace]:
    names = [port.name for port in model.inputs]
    tensors = named_tensors(graph_of(model, calls))
    model.reset()
    for call in calls:
        feeds = dict(zip(names, call, strict=True))
        arrays = model.trace(feeds)
        if model.compiler.target.is_device:  # a trace is always the host's
            arrays |= model.run(feeds)
        yield {name: Traced(x, tensors[name].quantization) for name, x in arrays.items()}


def with_model(
    first: Model,
    ours: Sequence[Call],
    second: Model,
    theirs: Sequence[Call],
    renamed: Mapping[str, str],
) -> Iterator[tuple[Trace, Trace]]:
    """`renamed` has the second's names for some of the first's tensors."""
    if len(ours) != len(theirs):
        raise InputError(f"the models read the inputs as {len(ours)} and {len(theirs)} samples")
    outputs = {n: port.name for n, port in _counterparts(first.outputs, second.outputs).items()}
    for trace, other in zip(_traces(first, ours), _traces(second, theirs), strict=True):
        other |= {name: other[its_name] for name, its_name in renamed.items() if its_name in other}
        # Integers with a scale found at run time cannot be set beside real values.
        found = {
            name: other[name]
            for name, value in trace.items()
            if name in other
            and other[name].array.size == value.array.size
            and other[name].is_real == value.is_real
        }
        yield trace, found | {name: other[its_name] for name, its_name in outputs.items()}


def with_dump(
    model: Model, calls: Sequence[Call], dump: Mapping[str, Array]
) -> Iterator[tuple[Trace, Trace]]:
    for number, trace in enumerate(_traces(model, calls)):
        names = [name for name in dump if name in trace]
        if not set(names) - {port.name for port in model.inputs}:
            raise InputError(
                f"the dump names no tensor that the model computes, such as {list(trace)[-1]!r}"
            )
        yield trace, {n: _from_dump(n, dump[n], trace[n], number, len(calls)) for n in names}


def _from_dump(name: str, dumped: Array, ours: Traced, sample: int, samples: int) -> Traced:
    """Its integers are on the model's scale, and its floats are real values."""
    dtype, shape = ours.array.dtype, ours.array.shape
    is_reinterpreted = dumped.dtype.name in (f"u{dtype}", f"{dtype}"[1:])  # as uint8 for int8
    if dumped.dtype.kind not in "fiub" or is_reinterpreted:
        raise InputError(f"tensor {name!r} is {dtype}, but the dump has {dumped.dtype.name}")
    if samples > 1 and dumped.shape[:1] == (samples,):
        dumped = dumped[sample, ...]
    elif samples > 1:
        raise InputError(f"there are {samples} samples, but not on axis 0 of the dump's {name!r}")
    if (laid_out := in_layout(dumped, shape)) is None:
        given = shape_text(dumped.shape)
        raise InputError(f"tensor {name!r} is {shape_text(shape)}, but the dump has {given}")
    return Traced(laid_out, None if is_float(dumped.dtype) else ours.quantization)
