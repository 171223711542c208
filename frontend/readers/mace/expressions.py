"""Elementwise expressions as text, for the `runner_expression` argument.

"multiply float32 0 1; tanh float32 2" is tanh(a * b): each step is a function, its result's type
and its operands, which are numbered from the op's inputs on through the steps.
"""

from collections.abc import Sequence

from runner.frontend.errors import require
from runner.frontend.graph.ops.elementwise import FUNCTIONS, Elementwise
from runner.frontend.graph.tensor import Tensor, compute_dtype
from runner.frontend.graph.terms import Term, apply, lookup, select, term
from runner.frontend.readers.mace.schema import TYPE_CODES, meaning

_DTYPES = {dtype.name: dtype for dtype in TYPE_CODES}


def spell(op: Elementwise) -> str:
    steps = ((step.function, step.dtype.name, *map(str, step.operands)) for step in op.steps)
    return "; ".join(map(" ".join, steps))


def parse(text: str, inputs: Sequence[Tensor]) -> Term:
    """Rebuilt through the terms' own checks, since the text may be damaged."""
    values = [term(x) for x in inputs]
    for step in filter(None, text.split("; ")):
        function, type_name, *numbers = step.split()
        dtype = meaning(_DTYPES, type_name, "the data type")
        arity = meaning(FUNCTIONS, function, "the function").arity
        known = len(numbers) == arity and all(0 <= int(n) < len(values) for n in numbers)
        require(known, f"the step {step!r} has the wrong operands")
        first, *others = (values[int(number)] for number in numbers)
        if function == "cast":
            value = first.cast(dtype)
        elif function == "bitcast":
            require(first.dtype.itemsize == dtype.itemsize, f"the step {step!r} changes the width")
            value = first.bitcast(dtype)
        elif function == "lookup":
            require(first.tensor and first.tensor.is_constant, "a table must be a constant")
            value = lookup(inputs[int(numbers[0])].values, *others)
        else:
            value = (
                select(first, *others) if function == "select" else apply(function, first, *others)
            )
        require(compute_dtype(value.dtype) == compute_dtype(dtype), f"{step!r} has the wrong type")
        values.append(value)
    return values[-1] if text else values[0]
