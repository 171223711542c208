"""The one elementwise op: a fused expression over broadcast inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from runner.frontend.errors import ModelError, require
from runner.frontend.graph.op import Op
from runner.frontend.graph.tensor import Array, Tensor, compute_dtype


def _divide(a: Array, b: Array) -> Array:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


class Function(NamedTuple):
    arity: int
    # Given where NumPy's result is the kernel's, so that shape arithmetic needs no compiler.
    fold: Callable[..., Array] | None = None


# Operands share one type, which is also the result's, unless a comment says otherwise.
# Integers wrap on overflow. kernels/elementwise/functions.py has a function of each name.
FUNCTIONS = {
    "add": Function(2, np.add),
    "subtract": Function(2, np.subtract),
    "multiply": Function(2, np.multiply),
    "divide": Function(2, _divide),  # integers round toward zero, and x / 0 is 0
    "remainder": Function(2, np.fmod),  # takes the sign of the dividend
    "minimum": Function(2, np.minimum),
    "maximum": Function(2, np.maximum),
    "power": Function(2),
    "leaky_relu": Function(2),  # x, slope
    "negate": Function(1, np.negative),
    "absolute": Function(1, np.abs),
    "sqrt": Function(1, np.sqrt),
    "exp": Function(1),
    "log": Function(1),
    "tanh": Function(1),
    "sigmoid": Function(1),
    "erf": Function(1),
    "sin": Function(1),
    "cos": Function(1),
    "floor": Function(1, np.floor),
    "ceil": Function(1, np.ceil),
    "round_even": Function(1, np.rint),
    "round_away": Function(1),
    "equal": Function(2, np.equal),  # comparisons give bool
    "less": Function(2, np.less),
    "less_equal": Function(2, np.less_equal),
    "bit_and": Function(2, np.bitwise_and),  # on integers and on bool
    "bit_or": Function(2, np.bitwise_or),
    "bit_xor": Function(2, np.bitwise_xor),
    "bit_not": Function(1, np.invert),
    "shift_left": Function(2, np.left_shift),
    "shift_right": Function(2, np.right_shift),
    "leading_zeros": Function(1),
    "high_multiply": Function(2),  # int16, int32: a * b / 2^(bits - 1), half up, saturating
    "rounding_shift": Function(2),  # x / 2^n, rounded half away from zero
    "select": Function(3, np.where),  # a bool, the value if true, the value if false
    "cast": Function(1),  # to the step's type: floats truncate and saturate, integers wrap
    "bitcast": Function(1),  # to the step's type, of the same width
    "lookup": Function(2),  # a constant rank-1 input that is not broadcast, an index (clamped)
}


class Step(NamedTuple):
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

    steps: tuple[Step, ...]

    @property
    def tables(self) -> frozenset[int]:
        """The inputs that are looked up in."""
        return frozenset(step.operands[0] for step in self.steps if step.function == "lookup")

    def infer(self, *inputs: Tensor) -> Tensor:
        tables = self.tables
        for table in (inputs[index] for index in tables):
            require(table.is_constant and table.rank == 1 and table.size, "bad lookup table")
        shapes = [x.shape for index, x in enumerate(inputs) if index not in tables]
        try:
            shape = np.broadcast_shapes(*shapes)
        except ValueError:
            raise ModelError(f"the shapes {shapes} do not broadcast") from None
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


def _cast(x: Array, dtype: np.dtype) -> Array:
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return x.astype(dtype)
    limits = np.iinfo(dtype)
    x = np.nan_to_num(x.astype(np.float64))
    inside = np.maximum(x, limits.min).astype(dtype)
    return np.where(x >= limits.max, dtype.type(limits.max), inside)
