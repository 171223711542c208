"""Elementwise expressions, written with Python's operators.

    build.elementwise(clip(term(x) * 0.2 + 0.5, 0, 1))

A Python number takes the type of the other operands; tensors and arrays keep their own, and types
never mix without a `cast`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from runner.frontend.errors import ModelError, require
from runner.frontend.graph.ops.elementwise import FUNCTIONS, Elementwise, ExpressionStep
from runner.frontend.graph.tensor import Tensor, compute_dtype, constant, name_of, value_range

Operand: TypeAlias = "Term | Tensor | np.ndarray | np.generic | float"


# An expression that reads more tensors runs out of registers, and takes long to compile.
MAX_STREAMS = 8


@dataclass(eq=False, slots=True)
class Term:
    """A tensor, or a function of other terms."""

    dtype: np.dtype
    tensor: Tensor | None = None
    function: str = ""
    operands: tuple["Term", ...] = ()

    __array_ufunc__ = None  # so that `array * term` comes here

    def cast(self, dtype: DTypeLike) -> "Term":
        dtype = np.dtype(dtype)
        return self if dtype == self.dtype else Term(dtype, None, "cast", (self,))

    def bitcast(self, dtype: DTypeLike) -> "Term":
        return Term(np.dtype(dtype), None, "bitcast", (self,))

    def __add__(self, other: Operand) -> "Term":
        return apply("add", self, other)

    def __radd__(self, other: float) -> "Term":
        return apply("add", other, self)

    def __sub__(self, other: Operand) -> "Term":
        return apply("subtract", self, other)

    def __rsub__(self, other: float) -> "Term":
        return apply("subtract", other, self)

    def __mul__(self, other: Operand) -> "Term":
        return apply("multiply", self, other)

    def __rmul__(self, other: float) -> "Term":
        return apply("multiply", other, self)

    def __truediv__(self, other: Operand) -> "Term":
        return apply("divide", self, other)

    def __rtruediv__(self, other: float) -> "Term":
        return apply("divide", other, self)

    def __neg__(self) -> "Term":
        return apply("negate", self)

    def __abs__(self) -> "Term":
        return apply("absolute", self)

    def __lt__(self, other: Operand) -> "Term":
        return apply("less", self, other)

    def __le__(self, other: Operand) -> "Term":
        return apply("less_equal", self, other)

    def __gt__(self, other: Operand) -> "Term":
        return apply("less", other, self)

    def __ge__(self, other: Operand) -> "Term":
        return apply("less_equal", other, self)

    def __and__(self, other: Operand) -> "Term":
        return apply("bit_and", self, other)

    def __or__(self, other: Operand) -> "Term":
        return apply("bit_or", self, other)

    def __invert__(self) -> "Term":
        return apply("bit_not", self)

    def __lshift__(self, other: Operand) -> "Term":
        return apply("shift_left", self, other)

    def __rshift__(self, other: Operand) -> "Term":
        return apply("shift_right", self, other)


def _is_number(operand: Operand) -> bool:
    return operand.__class__ in (bool, int, float)  # a recorded size counts, and NumPy's do not


def term(operand: Operand) -> Term:
    if isinstance(operand, Term):
        return operand
    tensor = operand if isinstance(operand, Tensor) else constant(operand)
    return Term(compute_dtype(tensor.dtype), tensor)


def _of_one_type(function: str, operands: tuple[Operand, ...]) -> tuple[Term, ...]:
    dtypes = {compute_dtype(term(x).dtype) for x in operands if not _is_number(x)}
    if len(dtypes) != 1:
        raise ModelError(f"{function} cannot mix {' and '.join(sorted(map(str, dtypes)))}")
    dtype = dtypes.pop()
    low, high = value_range(dtype)

    def typed(x: Operand) -> Term:
        if not (_is_number(x) and isinstance(x, int | float)):
            return term(x)
        require(dtype.kind == "f" or low <= x <= high, "{} is not a {} value", x, dtype)
        with np.errstate(over="ignore"):
            return term(constant(x, dtype))

    return tuple(map(typed, operands))


def apply(function: str, *operands: Operand) -> Term:
    """One of FUNCTIONS, on operands of one type."""
    facts = FUNCTIONS[function]
    assert facts.arity == len(operands)
    terms = _of_one_type(function, operands)
    dtype = compute_dtype(terms[0].dtype)
    require(name_of(dtype) in facts.types, "{} is not defined for {}", function, dtype)
    return Term(np.dtype(bool) if facts.gives_bool else dtype, None, function, terms)


def minimum(a: Operand, b: Operand) -> Term:
    return apply("minimum", a, b)


def maximum(a: Operand, b: Operand) -> Term:
    return apply("maximum", a, b)


def clip(x: Operand, low: float, high: float) -> Term:
    """Bounds that the type cannot exceed cost nothing."""
    x = term(x)
    lowest, highest = value_range(x.dtype)
    x = maximum(x, low) if low > lowest else x
    return minimum(x, high) if high < highest else x


def select(condition: Operand, if_true: Operand, if_false: Operand) -> Term:
    choices = _of_one_type("select", (if_true, if_false))
    dtype = compute_dtype(choices[0].dtype)
    return Term(dtype, None, "select", (term(condition).cast(bool), *choices))


def lookup(table: np.ndarray, index: Operand) -> Term:
    require(term(index).dtype.kind in "iu", "a table's index must be an integer")
    return Term(compute_dtype(table.dtype), None, "lookup", (term(table), term(index)))


def _in_order(result: Term) -> list[Term]:
    """Each term once, after its operands."""
    ordered: dict[Term, None] = {}
    pending = [result]
    while pending:
        unseen = [x for x in pending[-1].operands if x not in ordered]
        pending.extend(reversed(unseen))
        if not unseen:
            ordered[pending.pop()] = None
    return list(ordered)


def cut(result: Term, most: int, store: Callable[[Term], Tensor]) -> Term:
    """The same value from at most about `most` computed tensors, with parts of it stored first."""
    terms = _in_order(result)
    if len(terms) <= 2 * most:
        return result
    kept: dict[Term, Term] = {}
    streams: dict[Term, set[Tensor]] = {}
    for x in terms:
        kept[x] = replace(x, operands=tuple(kept[y] for y in x.operands))
        streams[x] = {x.tensor} if x.tensor and not x.tensor.is_constant else set()
        streams[x].update(*(streams[y] for y in x.operands))
        if len(streams[x]) >= most and x is not result:
            stored = store(kept[x])
            kept[x], streams[x] = term(stored), {stored}
    return kept[result]


def flatten(result: Term) -> tuple[Elementwise, tuple[Tensor, ...]]:
    """The op and its inputs. A term that is used twice is computed once."""
    ordered = _in_order(result)
    tensors = dict.fromkeys(x.tensor for x in ordered if x.tensor is not None)
    inputs = {tensor: number for number, tensor in enumerate(tensors)}
    numbers = {x: inputs[x.tensor] for x in ordered if x.tensor is not None}
    steps: list[ExpressionStep] = []
    for x in ordered:
        if x.tensor is None:
            numbers[x] = len(inputs) + len(steps)
            steps.append(ExpressionStep(x.function, tuple(numbers[y] for y in x.operands), x.dtype))
    return Elementwise(tuple(steps)), tuple(inputs)


def unflatten(op: Elementwise, inputs: tuple[Operand, ...]) -> Term:
    """An op's expression over other operands, which is how expressions are fused."""
    values = [term(x) for x in inputs]
    for step in op.steps:
        operands = tuple(values[index] for index in step.operands)
        values.append(Term(step.dtype, None, step.function, operands))
    return values[-1] if op.steps else values[0]
