"""A model as TFLite's ops over tensors, before anything is named or packed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from runner.frontend.graph.tensor import Shape, Tensor
from runner.frontend.writers.patterns import integers


@dataclass
class BuiltinOp:
    name: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    options: dict[str, Any]  # by their names in the `tflite` package
    layer: str


@dataclass
class OpList:
    """A reshape is written only once some op needs that shape, so each tensor of the graph is held
    by a tensor of the file that may have another."""

    layer: str = ""  # the one whose ops are being added
    ops: list[BuiltinOp] = field(default_factory=list)
    _holders: dict[Tensor, Tensor] = field(default_factory=dict)
    _reshaped: dict[tuple[Tensor, Shape], Tensor] = field(default_factory=dict)

    def held(self, x: Tensor) -> Tensor:
        return self._holders.get(x, x)

    def same(self, y: Tensor, x: Tensor) -> None:
        """y has the stored values of x."""
        self._holders[y] = self.held(x)

    def shaped(self, x: Tensor, shape: Sequence[int] | None = None) -> Tensor:
        """By default in the shape that the graph gives it."""
        held, shape = self.held(x), x.shape if shape is None else tuple(shape)
        if held.shape == shape:
            return held
        if held.is_constant:
            return replace(held, shape=shape, data=held.values.reshape(shape))
        if (held, shape) not in self._reshaped:
            self._reshaped[held, shape] = self.copied(held, shape)
        return self._reshaped[held, shape]

    def copied(self, x: Tensor, shape: Shape) -> Tensor:
        return self.add("RESHAPE", [x, integers(shape)], x, shape, NewShape=shape)

    def add(
        self,
        name: str,
        inputs: Sequence[Tensor],
        like: Tensor,
        shape: Sequence[int] | None = None,
        **options: Any,
    ) -> Tensor:
        """An op whose result is a new tensor, by default of the shape of `like`."""
        y = Tensor(like.shape if shape is None else tuple(shape), like.dtype, like.quantization)
        self.ops.append(BuiltinOp(name, tuple(inputs), (y,), options, self.layer))
        return y

    def needed_for(self, outputs: Mapping[str, Tensor]) -> list[BuiltinOp]:
        needed, kept = set(outputs.values()), []
        for op in reversed(self.ops):
            if not needed.isdisjoint(op.outputs):
                needed.update(op.inputs)
                kept.append(op)
        return kept[::-1]
