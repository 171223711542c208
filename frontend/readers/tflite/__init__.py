"""The TFLite reader."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from runner.frontend.errors import OptionError, UnsupportedError, require
from runner.frontend.graph.builder import Builder
from runner.frontend.graph.tensor import Tensor
from runner.frontend.readers.packed_types import PackedType
from runner.frontend.readers.selection import unsupported_among
from runner.frontend.readers.tflite import micro, ops  # noqa: F401 (ops fills the registry)
from runner.frontend.readers.tflite.entry import (
    cut_to_outputs,
    entry_index,
    ops_inside,
    port_name,
    tensor_wiring,
)
from runner.frontend.readers.tflite.layer import (
    ANY,
    INTEGERS,
    REGISTRY,
    data_type,
    translate_operator,
)
from runner.frontend.readers.tflite.model_file import (
    Operator,
    Subgraph,
    read_signatures,
    read_subgraphs,
)
from runner.frontend.readers.tflite.row_updates import SET_ITEM
from runner.frontend.readers.tflite.schema import has_unknown_options
from runner.frontend.readers.tflite.translation import Translation
from runner.frontend.source import Port, Request, Source

# Each op's name, and the element types that it takes.
SUPPORTED_OPS = {name: REGISTRY[name].types for name in sorted(REGISTRY) if name != SET_ITEM}


def read(path: Path, request: Request) -> Source:
    subgraphs, signatures = list(read_subgraphs(path)), read_signatures(path)
    # From the whole file, so that a part of it gives the same values.
    known = [op for subgraph in subgraphs for op in subgraph.operators if op.name in SUPPORTED_OPS]
    entry = entry_index(signatures, request.signature)
    if request.outputs:
        subgraphs[entry] = cut_to_outputs(subgraphs, subgraphs[entry], request.outputs)
    main = subgraphs[entry]

    def problems(operator: Operator) -> list[str]:
        pairs = [(operator, main), *ops_inside(operator, subgraphs)]
        return [problem for pair in pairs if (problem := _unsupported(*pair))]

    unsupported = unsupported_among(
        (tensor_wiring(op, main), problems(op)) for op in main.operators
    )
    engine = _choose_arithmetic(known, request.arithmetic)
    require(len(set(main.inputs)) == len(main.inputs), "an input is listed twice")
    inputs = tuple(_ports(main, main.inputs, "input"))
    outputs = tuple(_ports(main, main.outputs, "output", request.outputs))
    if not unsupported:
        for x, port in zip((*main.inputs, *main.outputs), (*inputs, *outputs), strict=True):
            if x.dtype.name not in (*ANY, "uint64") or x in main.packed:
                role = "input" if x in main.inputs else "output"
                raise UnsupportedError(
                    f"{role} {port.name!r} has an element type that is not supported"
                )

    def translate(build: Builder) -> dict[str, Tensor]:
        translation = Translation(build, subgraphs, engine, translate_operator)
        results = translation.run_model(entry, [build.inputs[port.name] for port in inputs])
        return {port.name: result for port, result in zip(outputs, results, strict=True)}

    return Source(
        format="tflite",
        arithmetic=engine,
        files=(path,),
        inputs=inputs,
        outputs=outputs,
        translate=translate,
        op_counts=Counter(operator.name for operator in main.operators),
        signatures=tuple(signatures),
        unsupported=unsupported,
    )


def _unsupported(operator: Operator, subgraph: Subgraph) -> str | None:
    name = operator.name
    if name not in SUPPORTED_OPS:
        return name
    for x in filter(None, (*operator.inputs, *operator.outputs)):
        if x in subgraph.unsupported:
            return f"{name} with {subgraph.unsupported[x]}"
    if has_unknown_options(operator.record):
        return f"{name} with options from a newer schema"
    if (dtype := data_type(operator)) not in ("", *SUPPORTED_OPS[name]):
        return f"{name} on {dtype}"
    for x in operator.outputs:
        if x in subgraph.packed and not _stays_in_range(operator, subgraph.packed[x]):
            return f"{name} to {subgraph.packed[x].name}"
    return None


def _stays_in_range(operator: Operator, packed: PackedType) -> bool:
    """QUANTIZE saturates to a type of under 8 bits, and the ops for any type only move values."""
    read = (x for x in operator.inputs if x and x.dtype.name not in INTEGERS)
    only_moves = SUPPORTED_OPS[operator.name] == ANY and operator.name != "CAST"
    return operator.name == "QUANTIZE" or (
        only_moves and all(operator.packed.get(x) == packed for x in read)
    )


def _choose_arithmetic(operators: Sequence[Operator], asked: str | None) -> str:
    obstacles = sorted({problem for op in operators if (problem := micro.obstacle(op))})
    if asked not in (None, "tflm", "litert"):
        raise OptionError(f"a TFLite model's arithmetic is 'tflm' or 'litert', not {asked!r}")
    if asked == "tflm" and obstacles:
        raise OptionError(
            f"TFLite Micro cannot run {', '.join(obstacles)}; use arithmetic 'litert'"
        )
    return asked or ("litert" if obstacles else "tflm")


def _ports(
    main: Subgraph, tensors: Sequence[Tensor], role: str, names: Sequence[str] = ()
) -> Iterator[Port]:
    is_fixed = not any(None in _open_shape(main, x) for x in main.inputs)
    for position, x in enumerate(tensors):
        name = names[position] if names else port_name(main, tensors, position, role)
        # Converters write an empty shape for a scalar, but also for one that they do not know.
        is_known = x.shape or role == "input"
        shape = x.shape if is_fixed else _open_shape(main, x)
        has_open_batch = bool(shape) and min(main.signatures[x][:1], default=0) < 0
        yield Port(name, shape if is_known else None, x.dtype, x.quantization, has_open_batch)


def _open_shape(main: Subgraph, x: Tensor) -> tuple[int | None, ...]:
    """An open batch has the stored extent, as on a device, until an input with another is given."""
    open_axes = {axis for axis, extent in enumerate(main.signatures[x]) if axis and extent < 0}
    return tuple(None if axis in open_axes else extent for axis, extent in enumerate(x.shape))
