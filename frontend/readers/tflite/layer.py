"""The registry of ops, and what an op's function is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import tflite

from runner.frontend.errors import UnsupportedError
from runner.frontend.graph.builder import Builder
from runner.frontend.graph.ops.windows import Clamp
from runner.frontend.graph.tensor import Tensor
from runner.frontend.quantized.encoding import Encoding
from runner.frontend.readers.tflite.model_file import Operator

if TYPE_CHECKING:
    from runner.frontend.readers.tflite.translation import Translation

FLOAT = ("float32",)
QUANTIZED = ("int8", "uint8", "int16")
INTEGERS = ("int32", "int64")
ANY = (*FLOAT, "float16", *QUANTIZED, *INTEGERS, "uint32", "bool")

_FUSED_ACTIVATIONS = {
    tflite.ActivationFunctionType.NONE: Clamp(),
    tflite.ActivationFunctionType.RELU: Clamp(low=0),
    tflite.ActivationFunctionType.RELU_N1_TO_1: Clamp(-1, 1),
    tflite.ActivationFunctionType.RELU6: Clamp(0, 6),
}


@dataclass(frozen=True)
class Layer:
    """One operator of the file, while it is being translated."""

    translation: "Translation"
    operator: Operator

    @property
    def build(self) -> Builder:
        return self.translation.build

    @property
    def is_litert(self) -> bool:
        return self.translation.arithmetic == "litert"

    @property
    def output(self) -> Tensor:
        """The first output, as the file declares it."""
        return self.operator.outputs[0]

    @property
    def encoding(self) -> Encoding:
        return Encoding.of(self.output)

    def options(self, kind: type) -> Any:
        return self.operator.options(kind)

    def clamp(self, options: Any) -> Clamp:
        """The fused activation, in the output's stored values."""
        real = fused_activation(options)
        return real if self.output.is_float else self.encoding.clamp(real)


def fused_activation(options: Any) -> Clamp:
    code = options.FusedActivationFunction()
    if code not in _FUSED_ACTIVATIONS:
        raise UnsupportedError(f"fused activation {code} is not supported")
    return _FUSED_ACTIVATIONS[code]


# Takes the layer, then its inputs. An input that a file may leave out has a default of None.
Translate = Callable[..., Tensor | Sequence[Tensor]]
TranslateT = TypeVar("TranslateT", bound=Translate)


@dataclass(frozen=True)
class Entry:
    translate: Translate
    types: tuple[str, ...]  # empty for an op that handles no numbers
    data_input: int  # the input whose element type must be one of `types`


REGISTRY: dict[str, Entry] = {}


def reads(
    name: str, types: tuple[str, ...], data_input: int = 0
) -> Callable[[TranslateT], TranslateT]:
    def register(translate: TranslateT) -> TranslateT:
        REGISTRY[name] = Entry(translate, types, data_input)
        return translate

    return register
