"""Python's `%` and `//`, as terms. The graph's own division rounds integers toward zero."""

from runner.frontend.graph.terms import Operand, Term, apply, select, term


def floor_modulo(a: Operand, b: Operand) -> Term:
    """The remainder that takes the divisor's sign."""
    rest = apply("remainder", a, b)
    return select(select(term(b) < 0, rest > 0, rest < 0), rest + b, rest)


def floor_divide(a: Operand, b: Operand) -> Term:
    a = term(a)
    return apply("floor", a / b) if a.dtype.kind == "f" else (a - floor_modulo(a, b)) / b
