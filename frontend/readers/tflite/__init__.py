"""The TFLite reader."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from runner.frontend.errors import OptionError, UnsupportedError, require
from runner.frontend.graph.builder import Builder
from runner.frontend.graph.tensor import Tensor
from runner.frontend.readers.tflite import micro, ops  # noqa: F401 (ops fills the registry)
from runner.frontend.readers.tflite.layer import ANY, REGISTRY, data_type
from runner.frontend.readers.tflite.model_file import Operator, Subgraph, read_subgraphs
from runner.frontend.readers.tflite.translation import Translation
from runner.frontend.source import Port, Source

# Each op's name, and the element types that it takes.
SUPPORTED_OPS = {name: REGISTRY[name].types for name in sorted(REGISTRY)}


def read(path: Path, arithmetic: str | None = None) -> Source:
    subgraphs = read_subgraphs(path)
    operators = [operator for subgraph in subgraphs for operator in subgraph.operators]
    if unsupported := [problem for operator in operators if (problem := _unsupported(operator))]:
        raise UnsupportedError.listing(unsupported)
    engine = _choose_arithmetic(operators, arithmetic)
    main = subgraphs[0]
    require(len(set(main.inputs)) == len(main.inputs), "an input is listed twice")
    inputs, outputs = _ports(main)

    def translate(build: Builder) -> dict[str, Tensor]:
        translation = Translation(build, subgraphs, engine)
        results = translation.run_model([build.inputs[port.name] for port in inputs])
        return {port.name: result for port, result in zip(outputs, results, strict=True)}

    counts = Counter(operator.name for operator in main.operators)
    return Source("tflite", engine, (path,), inputs, outputs, translate, op_counts=counts)


def _unsupported(operator: Operator) -> str | None:
    if operator.name not in REGISTRY:
        return operator.name
    dtype = data_type(operator)
    return None if dtype in ("", *SUPPORTED_OPS[operator.name]) else f"{operator.name} on {dtype}"


def _choose_arithmetic(operators: Sequence[Operator], asked: str | None) -> str:
    obstacles = sorted({problem for op in operators if (problem := micro.obstacle(op))})
    if asked not in (None, "tflm", "litert"):
        raise OptionError(f"a TFLite model's arithmetic is 'tflm' or 'litert', not {asked!r}")
    if asked == "tflm" and obstacles:
        raise OptionError(
            f"TFLite Micro cannot run {', '.join(obstacles)}; use arithmetic 'litert'"
        )
    return asked or ("litert" if obstacles else "tflm")


def _ports(main: Subgraph) -> tuple[tuple[Port, ...], tuple[Port, ...]]:
    def port(tensor: Tensor, fallback: str, shape: tuple[int | None, ...] | None) -> Port:
        name = main.names[tensor] if tensor.name else fallback
        if tensor.dtype.name not in ANY:
            raise UnsupportedError(f"{name!r} has an element type that is not supported")
        return Port(name, shape, tensor.dtype, tensor.quantization)

    def open_shape(tensor: Tensor) -> tuple[int | None, ...]:
        """An open batch is pinned to the stored extent, as on a device."""
        open_axes = {axis for axis, n in enumerate(main.signatures[tensor]) if axis and n < 0}
        return tuple(None if axis in open_axes else n for axis, n in enumerate(tensor.shape))

    inputs = tuple(port(x, f"input_{i}", open_shape(x)) for i, x in enumerate(main.inputs))
    is_fixed = not any(None in open_shape(x) for x in main.inputs)
    # Converters write an empty shape for a scalar, but also for a shape that they do not know.
    shapes = [(x.shape if is_fixed else open_shape(x)) or None for x in main.outputs]
    return inputs, tuple(port(x, f"output_{i}", shapes[i]) for i, x in enumerate(main.outputs))
