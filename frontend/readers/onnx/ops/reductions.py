"""Reductions and softmax."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

import numpy as np

from runner.frontend.compose import reductions, shapes
from runner.frontend.graph.builder import Builder
from runner.frontend.graph.op import normalize_axis
from runner.frontend.graph.ops.axes import ReduceKind
from runner.frontend.graph.tensor import Tensor
from runner.frontend.graph.terms import Operand, Term, apply, clip, term
from runner.frontend.readers.onnx.ops.moves import flatten
from runner.frontend.readers.onnx.registry import op
from runner.frontend.readers.onnx.tensors import converted

# Reduces an operand over the op's axes, which stay with extent 1.
Over = Callable[[ReduceKind, Operand], Term]


def _in_floats(function: str, x: Term) -> Term:
    return apply(function, x if x.dtype.kind == "f" else x.cast(np.float32)).cast(x.dtype)


def _log_sum_exp(over: Over, x: Term) -> Term:
    largest = float(np.finfo(np.float32).max)
    shift = clip(over("max", x), -largest, largest)
    return _in_floats("log", over("sum", _in_floats("exp", x - shift))) + shift


REDUCTIONS: dict[str, Callable[[Over, Term], Term]] = {
    "ReduceL1": lambda over, x: over("sum", abs(x)),
    "ReduceL2": lambda over, x: _in_floats("sqrt", over("sum", x * x)),
    "ReduceLogSum": lambda over, x: _in_floats("log", over("sum", x)),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": lambda over, x: over("max", x),
    "ReduceMean": lambda over, x: over("mean", x),
    "ReduceMin": lambda over, x: over("min", x),
    "ReduceProd": lambda over, x: over("product", x),
    "ReduceSum": lambda over, x: over("sum", x),
    "ReduceSumSquare": lambda over, x: over("sum", x * x),
}


def over_axes(build: Builder, axes: Sequence[int], kind: ReduceKind, operand: Operand) -> Term:
    x = term(operand).tensor or build.elementwise(term(operand))
    if not axes:
        return term(x)
    return term(reductions.reduce(build, kind, x, axes))


def _reduce(
    formula: Callable[[Over, Term], Term],
    build: Builder,
    x: Tensor,
    axes: Tensor | None = None,
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Tensor:
    listed = build.integers(axes) if axes and axes.size else ()
    reduced = listed if listed or noop_with_empty_axes else range(x.rank)
    result = formula(partial(over_axes, build, reduced), term(x))
    y = converted(build, result, x.dtype)
    return y if keepdims else shapes.squeeze(build, y, reduced)


def _arg_reduce(
    kind: Literal["max", "min"],
    build: Builder,
    x: Tensor,
    *,
    axis: int = 0,
    keepdims: int = 1,
    select_last_index: int = 0,
) -> Tensor:
    last = bool(select_last_index)
    return reductions.arg_reduce(build, kind, x, axis, bool(keepdims), np.int64, last)


def softmax(log: bool, build: Builder, x: Tensor, *, axis: int = -1) -> Tensor:
    return reductions.softmax(build, x, axis, log)


def flattened_softmax(log: bool, build: Builder, x: Tensor, *, axis: int = 1) -> Tensor:
    """Before opset 13, the axis and all those after it count as one."""
    rows = flatten(build, x, axis=normalize_axis(axis, x.rank))
    return build.reshape(softmax(log, build, rows), x.shape)


for name, formula in REDUCTIONS.items():
    op(name)(partial(_reduce, formula))
op("ArgMax")(partial(_arg_reduce, "max"))
op("ArgMin")(partial(_arg_reduce, "min"))
for name, log in (("Softmax", False), ("LogSoftmax", True)):
    op(name)(partial(flattened_softmax, log))
    op(name, since=13)(partial(softmax, log))
