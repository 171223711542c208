"""The one elementwise op: a fused expression over broadcast inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from runner.frontend.errors import ModelError, require
from runner.frontend.graph.op import Op
from runner.frontend.graph.tensor import Array, Tensor, broadcast_shape, compute_dtype


def _divide(a: Array, b: Array) -> Array:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def round_away(x: Array) -> Array:
    """C's `round`."""
    fraction, whole = np.modf(x)
    return np.where(np.abs(fraction) >= 0.5, whole + np.sign(x), whole)


def _high_multiply(a: Array, b: Array) -> Array:
    bits = 8 * a.itemsize - 1
    return np.minimum((a.astype(np.int64) * b + 2 ** (bits - 1)) >> bits, 2**bits - 1)


def _rounding_shift(x: Array, count: Array) -> Array:
    mask = (x.dtype.type(1) << count) - 1
    return (x >> count) + ((x & mask) > (mask >> 1) + (x < 0))


_FLOAT32 = frozenset({"float32"})
_FLOATS = _FLOAT32 | {"float64"}
_INTEGERS = frozenset(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
_NUMBERS = _FLOATS | _INTEGERS
_BITS = _INTEGERS | {"bool"}
_ANY = _NUMBERS | {"bool"}

TRANSCENDENTAL_COST = 16


class Function(NamedTuple):
    arity: int
    types: frozenset[str] = _NUMBERS  # of its operands
    # Given where NumPy's result is the kernel's, so that shapes and tables need no compiler.
    fold: Callable[..., Array] | None = None
    cost: int = 1  # rough instructions for a vector of elements
    commutes: bool = False
    gives_bool: bool = False


_TRANSCENDENTAL = ("exp", "expm1", "log", "log1p", "tanh", "sigmoid", "erf", "erfc", "sin", "cos")

# Operands share one type, which is also the result's, unless a comment says otherwise.
# Integers wrap on overflow. kernels/elementwise/functions.py has a function of each name.
FUNCTIONS = {
    "add": Function(2, _NUMBERS, np.add, commutes=True),
    "subtract": Function(2, _NUMBERS, np.subtract),
    "multiply": Function(2, _NUMBERS, np.multiply, commutes=True),
    "divide": Function(2, _NUMBERS, _divide, cost=6),  # integers round toward zero, and x / 0 is 0
    "remainder": Function(2, _NUMBERS, np.fmod, cost=6),  # takes the sign of the dividend
    "minimum": Function(2, _ANY, np.minimum, commutes=True),
    "maximum": Function(2, _ANY, np.maximum, commutes=True),
    "power": Function(2, cost=TRANSCENDENTAL_COST),
    "leaky_relu": Function(2, _FLOATS),  # x, slope
    "negate": Function(1, _NUMBERS, np.negative),
    "absolute": Function(1, _NUMBERS, np.abs),
    "sqrt": Function(1, _FLOATS, np.sqrt, cost=6),
    **dict.fromkeys(_TRANSCENDENTAL, Function(1, _FLOAT32, cost=TRANSCENDENTAL_COST)),
    "floor": Function(1, _FLOATS, np.floor),
    "ceil": Function(1, _FLOATS, np.ceil),
    "round_even": Function(1, _FLOATS, np.rint),
    "round_away": Function(1, _FLOATS, round_away, cost=4),
    "equal": Function(2, _ANY, np.equal, gives_bool=True),
    "less": Function(2, _ANY, np.less, gives_bool=True),
    "less_equal": Function(2, _ANY, np.less_equal, gives_bool=True),
    "bit_and": Function(2, _BITS, np.bitwise_and),
    "bit_or": Function(2, _BITS, np.bitwise_or),
    "bit_xor": Function(2, _BITS, np.bitwise_xor),
    "bit_not": Function(1, _BITS, np.invert),
    "shift_left": Function(2, _INTEGERS, np.left_shift),
    "shift_right": Function(2, _INTEGERS, np.right_shift),
    "leading_zeros": Function(1, _INTEGERS),
    # a * b / 2^(bits - 1), rounded half up, and saturating.
    "high_multiply": Function(2, frozenset({"int16", "int32"}), _high_multiply, cost=6),
    # x / 2^n, rounded half away from zero.
    "rounding_shift": Function(2, _INTEGERS, _rounding_shift, cost=4),
    "select": Function(3, _ANY, np.where),  # a bool, the value if true, the value if false
    "cast": Function(1, _ANY),  # to the step's type: floats truncate and saturate, integers wrap
    "bitcast": Function(1, _NUMBERS, cost=0),  # to the step's type, of the same width
    # A constant rank-1 input that is not broadcast, and an index, which is clamped.
    "lookup": Function(2, _ANY, cost=6),
}


class ExpressionStep(NamedTuple):
    """One function of earlier values. Values are numbered: the inputs first, then the steps."""

    function: str
    operands: tuple[int, ...]
    dtype: np.dtype


@dataclass(frozen=True)
class Elementwise(Op):
    """The last step is the result; with no step, the first input is. Inputs broadcast as in NumPy.

    Steps see stored values and ignore quantization: a reader spells out its engine's arithmetic.
    16-bit floats are float32 inside the expression; a cast to one rounds, then widens again.
    """

    steps: tuple[ExpressionStep, ...]
    # Set where the steps do nothing but convert the first input; see quantized/encoding.py. An
    # expression that a rewrite edits, or fuses with another, is no longer a named conversion.
    conversion: Literal["quantize", "dequantize"] | None = None

    @cached_property
    def functions(self) -> frozenset[str]:
        return frozenset(step.function for step in self.steps)

    @property
    def cost(self) -> int:
        return sum(FUNCTIONS[step.function].cost for step in self.steps)

    @property
    def tables(self) -> frozenset[int]:
        """The inputs that are looked up in."""
        if "lookup" not in self.functions:
            return frozenset()
        return frozenset(step.operands[0] for step in self.steps if step.function == "lookup")

    def infer(self, *inputs: Tensor) -> Tensor:
        tables = self.tables
        for table in (inputs[index] for index in tables):
            require(table.is_constant and table.rank == 1 and table.size, "bad lookup table")
        shapes = [x.shape for index, x in enumerate(inputs) if index not in tables]
        if (shape := broadcast_shape(*shapes)) is None:
            raise ModelError(f"the shapes {shapes} do not broadcast")
        return Tensor(shape, self.steps[-1].dtype if self.steps else inputs[0].dtype)

    def fold(self, *arrays: Array) -> Array | None:
        values = [array.astype(compute_dtype(array.dtype), copy=False) for array in arrays]
        for step in self.steps:
            operands = [values[index] for index in step.operands]
            fold = FUNCTIONS[step.function].fold
            if fold is None and step.function != "cast":
                return None
            with np.errstate(all="ignore"):
                result = fold(*operands) if fold else _cast(operands[0], step.dtype)
            values.append(np.asarray(result).astype(compute_dtype(step.dtype), copy=False))
        return values[-1] if self.steps else values[0]


@dataclass(frozen=True)
class Activation:
    """A float32 expression that another op applies to its results before it stores them. Its one
    computed input stands for those. The others have one value, or one for each channel."""

    expression: Elementwise
    inputs: tuple[Tensor, ...]


def _cast(x: Array, dtype: np.dtype) -> Array:
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return x.astype(dtype)
    limits = np.iinfo(dtype)
    x = np.nan_to_num(x.astype(np.float64))
    inside = np.maximum(x, limits.min).astype(dtype)
    return np.where(x >= limits.max, dtype.type(limits.max), inside)
