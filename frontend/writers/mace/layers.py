"""A model as MACE's ops over the graph's tensors, before anything is named or packed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from runner.frontend.graph.graph import Node
from runner.frontend.graph.op import Op
from runner.frontend.graph.ops.moves import Reshape, Transpose
from runner.frontend.graph.tensor import Shape, Tensor
from runner.frontend.writers.patterns import integers


@dataclass(frozen=True)
class MaceLayer:
    name: str
    type: str
    inputs: tuple[Tensor, ...]
    output: Tensor
    arguments: Mapping[str, Any]

    @property
    def on_stored_values(self) -> bool:
        return "runner_stored_values" in self.arguments


@dataclass(frozen=True)
class Layers:
    inputs: Mapping[str, Tensor]
    outputs: Mapping[str, Tensor]
    layers: Sequence[MaceLayer]
    # What the source model calls its tensors. Others are named after their layers.
    names: Mapping[Tensor, str]


@dataclass
class Emitter:
    """Collects the layers that stand for one node."""

    name: str
    layers: list[MaceLayer] = field(default_factory=list)

    def emit(self, kind: str, inputs: Sequence[Tensor], output: Tensor, **arguments: Any) -> Tensor:
        self.layers.append(MaceLayer(self.name, kind, tuple(inputs), output, arguments))
        return output

    def emit_stored(
        self, kind: str, inputs: Sequence[Tensor], output: Tensor, **arguments: Any
    ) -> Tensor:
        """An op that MACE's own rules for types and scales do not describe."""
        return self.emit(kind, inputs, output, **arguments, runner_stored_values=1)

    def emit_move(
        self, kind: str, inputs: Sequence[Tensor], output: Tensor, **arguments: Any
    ) -> Tensor:
        """An op that copies values. In MACE they keep their scale, and 16-bit floats widen."""
        sources = inputs if kind == "Concat" else inputs[:1]
        is_plain = all(x.quantization == output.quantization for x in sources)
        is_narrow = output.is_float and output.dtype != np.float32
        emit = self.emit if is_plain and not is_narrow else self.emit_stored
        return emit(kind, inputs, output, **arguments)

    def reshape(self, x: Tensor, output: Tensor, **arguments: Any) -> Tensor:
        if not output.rank:  # MACE takes an empty `dim` for a missing one
            return self.emit_move("Squeeze", [x], output)
        inputs = [x, integers(output.shape)]
        return self.emit_move("Reshape", inputs, output, dim=output.shape, **arguments)

    def reshaped(self, x: Tensor, shape: Shape) -> Tensor:
        y = Reshape(shape).infer(x)
        if x.is_constant:
            return replace(y, data=x.values.reshape(shape))
        return x if shape == x.shape else self.reshape(x, y)

    @contextmanager
    def shaped(self, output: Tensor, shape: Shape) -> Iterator[Tensor]:
        """Gives a tensor to compute in this shape, which then becomes the output."""
        stand_in = output if shape == output.shape else replace(output, shape=shape)
        yield stand_in
        if stand_in is not output:
            self.reshape(stand_in, output)

    def copied(self, x: Tensor) -> Tensor:
        y = replace(x, data=None)
        if x.rank:  # Micro has no Identity
            return self.emit_move("Concat", [x], y, axis=0)
        return self.emit_move("Identity", [x], y)

    def transposed(self, x: Tensor, order: tuple[int, ...]) -> Tensor:
        y = Transpose(order).infer(x)
        if x.is_constant:
            return replace(y, data=x.values.transpose(order))
        return self.emit_move("Transpose", [x], y, dims=order)


Lowering = Callable[[Emitter, Node[Any]], None]
LoweringT = TypeVar("LoweringT", bound=Lowering)
LOWERINGS: dict[type[Op], Lowering] = {}


def lowers(kind: type[Op]) -> Callable[[LoweringT], LoweringT]:
    def register(function: LoweringT) -> LoweringT:
        LOWERINGS[kind] = function
        return function

    return register


def are_float32(*tensors: Tensor) -> bool:
    """Whether MACE's float arithmetic is theirs. Constants may be stored in 16 bits."""
    return all(
        x.dtype == np.float32 or (x.is_constant and x.is_float and x.dtype.itemsize == 2)
        for x in tensors
    )
