"""The table of op functions, and how a file's op becomes a call of one.

A function takes the builder, then the op's inputs in the order of the JSON format, then its
attributes, under the names that `program.canonical` gives. Paddle lets a tensor stand in for most
attributes, so each parameter's annotation says what it wants, and it is converted to that. Without
one, `x` is a tensor and any other a number. A parameter named `lod` gets the sequence offsets of
the op's input.

It returns a tensor or a term, a list for a slot that holds several, or a tuple with one item for
each slot.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from runner.frontend.errors import ModelError, UnsupportedError, require
from runner.frontend.graph.builder import Builder
from runner.frontend.graph.recording import recordable
from runner.frontend.graph.tensor import Array, Tensor, as_shape
from runner.frontend.graph.terms import Term
from runner.frontend.readers.paddle.codes import AsStored, real
from runner.frontend.readers.paddle.json_program import PREFIX
from runner.frontend.readers.paddle.program import element_type

Ints = tuple[int, ...]
Floats = tuple[float, ...]
Number = Tensor | float  # one value, which may be computed at run time

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

# Input slots that only matter in training. A function may list one, to hold its place in JSON.
_TRAINING_SLOTS = {"seed", "momentum", "in_accum", "in_state", "dropout_state"}
# Unknown attributes are common, and harmless but for these, which change the result when set.
_REFUSED_ATTRIBUTES = {
    *("fuse_activation", "fuse_residual_connection", "fuse_relu_before_depthwise_conv"),
    *("fuse_with_relu", "fuse_scale", "fuse_scaleact", "fuse_brelu"),
    *("scale_activation_type", "fused_reshape2_shape"),
    *("padding_weights", "quantize_weight_bits", "trainable_statistics", "decimals"),
    *(f"fused_{move}_{slot}" for move in ("reshape", "transpose") for slot in ("x", "y", "out")),
}
_REFUSED_UNLESS_ONE = ("head_number", "fused_output_scale", "context_stride")


@dataclass(frozen=True)
class OpFunction:
    function: Callable[..., Any]
    outputs: tuple[str, ...]  # the slots of a tuple's items

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        _, *after_builder = inspect.signature(self.function).parameters.values()
        return {parameter.name: parameter for parameter in after_builder}

    def name_slots(self, slots: Mapping[str | int, Any]) -> dict[str, Any]:
        """Gives input slots their parameters' names, and drops those that do not matter."""
        order = dict(enumerate(self.parameters))
        named = {order.get(k, str(k)) if isinstance(k, int) else k: v for k, v in slots.items()}
        if unknown := named.keys() - self.parameters.keys() - _TRAINING_SLOTS:
            raise UnsupportedError(f"its input {min(unknown)!r} is not supported")
        return {name: value for name, value in named.items() if name not in _TRAINING_SLOTS}

    def __call__(
        self, build: Builder, inputs: Mapping[str, list[Tensor]], attributes: Mapping[str, Any]
    ) -> Any:
        refused = [name for name in _REFUSED_ATTRIBUTES if attributes.get(name)]
        refused += [name for name in _REFUSED_UNLESS_ONE if attributes.get(name, 1) != 1]
        if refused:
            raise UnsupportedError(f"its attribute {min(refused)!r} is not supported")
        arguments = {}
        for name, parameter in self.parameters.items():
            wanted = parameter.annotation
            if wanted is parameter.empty:
                wanted = Tensor if name == "x" else float
            if name in inputs:
                arguments[name] = _from_tensors(build, wanted, inputs[name])
            elif name in attributes and wanted not in _TENSORS:
                arguments[name] = _from_attribute(wanted, attributes[name])
            elif parameter.default is parameter.empty:
                raise ModelError(f"its input or attribute {name!r} is missing")
        result = self.function(build, **arguments)
        return build.elementwise(result) if isinstance(result, Term) else result


OPS: dict[str, OpFunction] = {}


def op(names: str, json: str | None = None, outputs: str = "") -> Callable[[FunctionT], FunctionT]:
    """Registers a function under its ProgramDesc names, and its JSON names if those differ."""

    def register(function: FunctionT) -> FunctionT:
        in_json = (PREFIX + name for name in (names if json is None else json).split())
        for name in (*names.split(), *in_json):
            OPS[name] = OpFunction(function, tuple(outputs.split()))
        return function

    return register


_TENSORS = (Tensor, Tensor | None, AsStored, list[Tensor])


def _from_tensors(build: Builder, wanted: Any, values: list[Tensor]) -> Any:
    if wanted == list[Tensor]:
        return [real(build, value) for value in values]
    if wanted in (*_TENSORS, Number):
        require(len(values) == 1, f"a slot holds {len(values)} tensors in place of one")
        return values[0] if wanted == AsStored else real(build, values[0])
    return _from_attribute(wanted, _joined([build.value(real(build, x)) for x in values]))


@recordable
def _joined(arrays: list[Array]) -> tuple[Any, ...]:
    return tuple(np.concatenate(arrays, axis=None).tolist())


def _from_attribute(wanted: Any, value: Any) -> Any:
    items = value if isinstance(value, tuple) else (value,)
    if wanted == Ints:
        return as_shape(items)
    if wanted == Floats:
        return items
    require(len(items) == 1, f"an attribute holds {len(items)} values in place of one")
    if wanted in (np.dtype, np.dtype | None):
        return None if items[0] == -1 else element_type(items[0])
    return int(items[0]) if wanted is int else items[0]
