"""Gives each node of a float graph a type to compute in, and each tensor its encoding.

The result is a *stored graph*: its ops still mean what they mean on floats, of the real values that
their operands stand for, and round to their result's encoding. A writer finds the integer ops.
"""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from runner.frontend.errors import OptionError
from runner.frontend.graph.graph import Graph, Node, SourceLayer
from runner.frontend.graph.ops.axes import Gather, Interpolate, MatMul, Reduce, Softmax
from runner.frontend.graph.ops.elementwise import Elementwise
from runner.frontend.graph.ops.moves import Broadcast, Concat, Pad, Reshape, Slice, Transpose
from runner.frontend.graph.ops.windows import Clamp, Conv, Pool
from runner.frontend.graph.tensor import Array, Quantization, Tensor, constant, value_range
from runner.frontend.quantized.encoding import Encoding
from runner.frontend.rewrites.conv_traits import has_constant_filters
from runner.frontend.rewrites.expressions import is_clamp, scalar

INT8, INT16, FLOAT32 = map(np.dtype, ("int8", "int16", "float32"))
CONVERT = Elementwise(())  # the same real values, stored in another way
MOVES = (Broadcast, Concat, Gather, Pad, Reshape, Slice, Transpose)

Range = tuple[float, float]
# The inputs and outputs that are integers: their encodings, or only their types.
Ports = Mapping[str, Encoding | np.dtype]
# The integer types in which a format has an op for a float node.
Support = Callable[[Node[Any]], Collection[np.dtype]]

_NARROWEST_RANGE = 1e-6
# Integer kernels cannot scale a result up by more than this, and it would hold no more detail.
_MOST_REFINEMENT = 64


def has_filters(node: Node[Any]) -> bool:
    return has_constant_filters(node) and len(node.inputs) == 3


def is_conversion(node: Node[Any]) -> bool:
    """To or from integers. The same op also widens a float16 input."""
    return node.op == CONVERT and bool(node.input.quantization or node.output.quantization)


def require_float_filters(graph: Graph, precision: str) -> None:
    if not any(has_constant_filters(n) for n in graph.nodes if n.input.dtype == FLOAT32):
        raise OptionError(f"precision {precision} needs a model with float32 layers of weights")


def functions_of(node: Node[Any]) -> tuple[str, ...]:
    steps = node.op.steps if isinstance(node.op, Elementwise) else ()
    return tuple(step.function for step in steps)


def picks_values(node: Node[Any]) -> bool:
    """Whether each result is one of the operands' values, so rounding before or after is alike."""
    op = node.op
    if isinstance(op, Pool | Reduce):
        return op.kind in ("max", "min")
    return isinstance(op, MOVES) or (isinstance(op, Elementwise) and is_clamp(op))


def keeps_scale(node: Node[Any]) -> bool:
    return picks_values(node) or isinstance(node.op, Pool | Interpolate)


def encoding_for(bounds: Range, dtype: np.dtype) -> Encoding:
    """The finest that spans the bounds and zero. int16 is symmetric, as kernels expect."""
    below, above = max(-bounds[0], 0), max(bounds[1], 0)
    if dtype == INT16:
        return Encoding(dtype, _scale(max(below, above, _NARROWEST_RANGE) / 32767))
    if below + above < _NARROWEST_RANGE:
        below, above = 0, _NARROWEST_RANGE
    zero = 255 * below / (below + above)
    # Half a step may be missing, where covering it would take a whole one.
    scale, steps_below = min(
        (max(below / max(n, 0.5), above / max(255 - n, 0.5)), n)
        for n in (math.floor(zero), min(math.ceil(zero), 255))
    )
    return Encoding(dtype, _scale(scale), steps_below - 128)


def _scale(value: float) -> float:
    """As a file holds it."""
    return float(max(np.float32(value), np.finfo(np.float32).tiny))


def _steps(values: Array, encoding: Encoding) -> Array:
    """From the zero point."""
    low, high = (end - encoding.zero_point for end in value_range(encoding.dtype))
    steps = np.asarray(values * np.float32(1 / encoding.scale))
    return np.rint(np.clip(steps, low, high, out=steps), out=steps)


def rounded(values: Array, like: Tensor) -> Array:
    """The nearest real values that the tensor can hold."""
    if not like.quantization:
        return values
    steps = _steps(values, Encoding.of(like))
    steps *= np.float32(like.quantization.scale)
    return steps


def scales_of(x: Tensor) -> Array:
    assert x.quantization
    return np.array(x.quantization.scales)


def as_real(x: Tensor) -> Tensor:
    """A new tensor for the real values. A constant's scales run along its first axis."""
    if not x.quantization:
        return replace(x)
    if not x.is_constant:
        return Tensor(x.shape, FLOAT32)
    return constant(((x.values.T.astype(float) - x.zero_point) * scales_of(x).squeeze()).T, FLOAT32)


def stored_as(x: Tensor, encoding: Encoding | None) -> Tensor:
    """A new tensor like float x."""
    if encoding is None:
        return replace(x)
    if x.is_constant:
        values = _steps(x.values, encoding) + encoding.zero_point
        return constant(values, encoding.dtype, encoding.quantization)
    return Tensor(x.shape, encoding.dtype, encoding.quantization)


def stored_number(real: float, like: Tensor) -> float:
    return Encoding.of(like).clamp(Clamp(real)).low if like.quantization else real


def with_bias(x: Tensor, weights: Tensor, real: Array) -> tuple[Tensor, ...]:
    """The inputs of an integer layer."""
    scales = tuple(map(_scale, scales_of(x) * scales_of(weights)))
    dtype, limit = (np.int32, 2**30) if x.dtype == INT8 else (np.int64, 2**46)
    steps = np.rint(real / np.array(scales)).clip(-limit, limit)
    return x, weights, constant(steps, dtype, Quantization(scales, (0,) * len(scales), 0))


@dataclass(frozen=True)
class Storage:
    """All that is known of how a graph's values may be stored."""

    graph: Graph
    ranges: Mapping[np.dtype, Mapping[Tensor, Range]]  # for each integer type
    filters: Mapping[Node[Any], Tensor]  # the int8 weights

    def encoding(self, x: Tensor, dtype: np.dtype) -> Encoding:
        if not x.is_constant:
            return encoding_for(self.ranges[dtype][x], dtype)
        finite = x.values[np.isfinite(x.values)]
        return encoding_for((float(finite.min(initial=0)), float(finite.max(initial=0))), dtype)

    def node_types(
        self, support: Support, usual: np.dtype, wider: Mapping[Tensor, np.dtype]
    ) -> dict[Node[Any], np.dtype]:
        """Those of the nodes that compute on integers.

        A tensor stays wide only if its readers are too, so they take at least int16. A layer with
        filters is always worth a conversion. Another op is integer only between integer ones.
        """
        wider, types = dict(wider), {}
        integers, measured = set(self.graph.inputs.values()), self.ranges[usual].keys()
        for node in self.graph.nodes:
            floats = {x for x in node.inputs if x.is_float and not x.is_constant}
            reads_wide = not floats.isdisjoint(wider)
            dtype = wider.get(node.output, INT16 if reads_wide else usual)
            if reads_wide and keeps_scale(node):
                wider[node.output] = dtype
            is_worth_it = node in self.filters if has_filters(node) else floats <= integers
            are_measured = floats and measured >= floats | {y for y in node.outputs if y.is_float}
            if is_worth_it and are_measured and dtype in support(node):
                types[node] = dtype
                integers.add(node.output)
        wanted = set(self.graph.results)
        for node in reversed(self.graph.nodes):
            if node.output.is_float and node.output not in wanted and not has_filters(node):
                types.pop(node, None)
            if node in types:
                wanted.update(node.inputs)
        return types

    def stored_graph(
        self,
        types: Mapping[Node[Any], np.dtype],
        ports: Ports,
    ) -> tuple[Graph, dict[Node[Any], Node[Any]]]:
        """With it, the float node that each of its nodes stands for."""
        build = _Assembly(self)
        inputs = {name: build.input(x, ports.get(name)) for name, x in self.graph.inputs.items()}
        origins = {build.add(node, types.get(node, FLOAT32)): node for node in self.graph.nodes}
        outputs = {name: build.output(x, ports.get(name)) for name, x in self.graph.outputs.items()}
        names = {n: build.made[x] for n, x in self.graph.source_tensors.items() if x in build.made}
        return Graph(inputs, outputs, tuple(build.nodes), source_tensors=names), origins


class _Assembly:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self.nodes: list[Node[Any]] = []
        self.made: dict[Tensor, Tensor] = {}  # each float tensor, as its producer stores it
        self._converted: dict[tuple[Tensor, Encoding | None], Tensor] = {}
        self._layers: tuple[SourceLayer, ...] = ()

    def input(self, x: Tensor, port: Encoding | np.dtype | None) -> Tensor:
        encoding = self._storage.encoding(x, port) if isinstance(port, np.dtype) else port
        self.made[x] = stored_as(x, encoding)
        return self.made[x]

    def output(self, x: Tensor, port: Encoding | np.dtype | None) -> Tensor:
        return self._in_type(x, port) if isinstance(port, np.dtype) else self._in_encoding(x, port)

    def add(self, node: Node[Any], dtype: np.dtype) -> Node[Any]:
        self._layers = node.layers
        result: Encoding | None = None
        if dtype == FLOAT32:
            inputs = [self._in_encoding(x, None) for x in node.inputs]
        elif keeps_scale(node):
            result = self._shared_encoding(node, dtype)
            others = None if isinstance(node.op, Gather | Interpolate) else result  # or tables
            inputs = [
                self._in_encoding(x, others if n else result) for n, x in enumerate(node.inputs)
            ]
        else:
            inputs = self._operands(node, dtype)
            result = self._result(node, inputs, dtype) if node.output.is_float else None
        outputs = tuple(stored_as(y, result) for y in node.outputs)
        self.made.update(zip(node.outputs, outputs, strict=True))
        self.nodes.append(Node(node.op, tuple(inputs), outputs, node.layers))
        return self.nodes[-1]

    def _in_encoding(self, x: Tensor, encoding: Encoding | None) -> Tensor:
        if x.is_constant:
            return stored_as(x, encoding)
        made, wanted = self.made[x], stored_as(x, encoding)
        if (made.dtype, made.quantization) == (wanted.dtype, wanted.quantization):
            return made
        if (x, encoding) not in self._converted:
            self._converted[x, encoding] = wanted
            self.nodes.append(Node(CONVERT, (made,), (wanted,), self._layers))
        return self._converted[x, encoding]

    def _encoding_in(self, x: Tensor, dtype: np.dtype) -> Encoding:
        made = self.made.get(x, x)
        return Encoding.of(made) if made.dtype == dtype else self._storage.encoding(x, dtype)

    def _in_type(self, x: Tensor, dtype: np.dtype) -> Tensor:
        return self._in_encoding(x, self._encoding_in(x, dtype))

    def _shared_encoding(self, node: Node[Any], dtype: np.dtype) -> Encoding:
        """The one operand's, unless constants or other operands bring values of their own."""
        (x, *others) = (x for x in node.inputs if x.is_float and not x.is_constant)
        joins = others or isinstance(node.op, Concat) or (isinstance(node.op, Pad) and node.op.fill)
        has_bounds = isinstance(node.op, Elementwise) and not _are_idle_at_zero(node)
        if joins or has_bounds:
            return self._storage.encoding(node.output, dtype)
        return self._encoding_in(x, dtype)

    def _operands(self, node: Node[Any], dtype: np.dtype) -> list[Tensor]:
        if not has_filters(node):
            return [self._in_type(x, dtype) for x in node.inputs]
        x, weights = self._in_type(node.input, dtype), self._storage.filters[node]
        return list(with_bias(x, weights, node.inputs[2].values))

    def _result(self, node: Node[Any], inputs: list[Tensor], dtype: np.dtype) -> Encoding:
        functions, levels = functions_of(node), 2 ** (8 * dtype.itemsize)
        # Kernels fix the encodings of these.
        if functions == ("tanh",) or (dtype == INT16 and _gives_shares(node)):
            return Encoding(dtype, 2 / levels)
        if _gives_shares(node):
            return Encoding(dtype, 1 / levels, -levels // 2)
        if lossless := _after_scalar(node, inputs):
            return lossless
        own = self._storage.encoding(node.output, dtype)
        if isinstance(node.op, Conv | MatMul) or functions == ("multiply",):
            step = math.prod(scales_of(x).max() for x in inputs[:2])
        else:
            is_sum = functions in (("add",), ("subtract",))
            step = max(Encoding.of(x).scale for x in inputs if is_sum or not x.is_constant)
        return replace(own, scale=_scale(max(own.scale, step / _MOST_REFINEMENT)))


def _are_idle_at_zero(clamp: Node[Elementwise]) -> bool:
    """Whether its constants are bounds that leave a zero as it is."""
    if any(x.is_constant and x.size > 1 for x in clamp.inputs):
        return False
    zeros = (x.values if x.is_constant else np.zeros((), FLOAT32) for x in clamp.inputs)
    return not np.any(clamp.op.fold(*zeros))


def _gives_shares(node: Node[Any]) -> bool:
    return isinstance(node.op, Softmax) or functions_of(node) == ("sigmoid",)


def _after_scalar(node: Node[Any], inputs: list[Tensor]) -> Encoding | None:
    """The encoding in which x * c or x + c has the stored values of x, and so is not rounded."""
    functions, numbers = functions_of(node), [scalar(x) for x in node.inputs]
    if len(numbers) != 2 or numbers.count(None) != 1:
        return None
    place = numbers.index(None)
    x, number = Encoding.of(inputs[place]), numbers[1 - place]
    if functions == ("multiply",) and 0 < number < math.inf:
        return replace(x, scale=_scale(x.scale * number))
    shifted = x.zero_point - number / x.scale
    if functions == ("add",) and x.dtype == INT8 and -128 <= shifted <= 127:
        return replace(x, zero_point=round(shifted))
    return None
