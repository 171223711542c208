"""Elementwise ops of several tensors."""

import operator
from collections.abc import Callable
from functools import partial, reduce

from runner.frontend.compose.division import floor_divide, floor_modulo
from runner.frontend.errors import require
from runner.frontend.graph.builder import Builder
from runner.frontend.graph.tensor import Tensor
from runner.frontend.graph.terms import Term, apply, maximum, minimum, select, term
from runner.frontend.readers.paddle.registry import op

# The name in ProgramDesc, the name in JSON if it differs, and the function.
_FUNCTIONS: list[tuple[str, str | None, Callable[[Term, Term], Term]]] = [
    ("elementwise_add fusion_elementwise_add_activation", "add", operator.add),
    ("elementwise_sub fusion_elementwise_sub_activation", "subtract", operator.sub),
    ("elementwise_mul fusion_elementwise_mul_activation", "multiply", operator.mul),
    ("elementwise_div fusion_elementwise_div_activation", "divide", operator.truediv),
    ("elementwise_max", "maximum", maximum),
    ("elementwise_min", "minimum", minimum),
    ("elementwise_pow", None, partial(apply, "power")),
    ("elementwise_mod", "remainder", floor_modulo),
    ("elementwise_floordiv", "floor_divide", floor_divide),
    ("equal", None, partial(apply, "equal")),
    ("not_equal", None, lambda x, y: ~apply("equal", x, y)),
    ("less_than", None, operator.lt),
    ("less_equal", None, operator.le),
    ("greater_than", None, operator.gt),
    ("greater_equal", None, operator.ge),
    ("logical_and", None, lambda x, y: x.cast(bool) & y.cast(bool)),
    ("logical_or", None, lambda x, y: x.cast(bool) | y.cast(bool)),
    ("logical_xor", None, lambda x, y: apply("bit_xor", x.cast(bool), y.cast(bool))),
    ("bitwise_and", None, operator.and_),
    ("bitwise_or", None, operator.or_),
    ("bitwise_xor", None, partial(apply, "bit_xor")),
]


def _binary(
    function: Callable[[Term, Term], Term], build: Builder, x: Tensor, y: Tensor, axis: int = -1
) -> Tensor:
    """The operand of lower rank starts at `axis` of the other; with -1, they end together."""
    rank = max(x.rank, y.rank)

    def aligned(tensor: Tensor) -> Term:
        if axis == -1 or tensor.rank in (0, rank):
            return term(tensor)
        shape = (*tensor.shape, *[1] * rank)
        fits = 0 <= axis < rank and set(shape[rank - axis :]) == {1}
        require(fits, f"{x.shape} and {y.shape} do not line up at axis {axis}")
        return term(build.reshape(tensor, shape[: rank - axis]))

    return build.elementwise(function(aligned(x), aligned(y)))


for _names, _json_names, _function in _FUNCTIONS:
    op(_names, _json_names)(partial(_binary, _function))


@op("sum", json="add_n")
def add_all(build: Builder, x: list[Tensor]) -> Tensor:
    return build.elementwise(reduce(operator.add, map(term, x)))


@op("where")
def where(build: Builder, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return build.elementwise(select(condition, x, y))
