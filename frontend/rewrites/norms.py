"""The five layers that make a layer norm, or the four of an RMS norm, become one."""

from typing import Any, NamedTuple

import numpy as np

from runner.frontend.graph.ops.axes import Reduce, around
from runner.frontend.graph.ops.elementwise import Elementwise
from runner.frontend.graph.ops.moves import Reshape
from runner.frontend.graph.ops.transformers import Standardize
from runner.frontend.graph.tensor import Tensor
from runner.frontend.graph.terms import Term, term, unflatten
from runner.frontend.rewrites.expressions import computed, edited, operand_orders, scalar
from runner.frontend.rewrites.rule import Site, rewrite


@rewrite(Elementwise)
def fuse_norm(site: Site[Elementwise]) -> Tensor | None:
    """What follows the division, such as a scale and a bias, stays an expression."""
    if site.output.shape[-1:] <= (1,) or not site.output.size:
        return None
    rows = _Rows(site)

    def edit(number: int, step: Term) -> Term:
        return rows.standardized(step) or step

    result = edited(site, edit)
    has_found_one = bool(site.build.nodes)
    return computed(site, result) if has_found_one else None


class _RowsOf(NamedTuple):
    tensor: Tensor
    are_centred: bool  # each has lost its mean


class _Rows:
    """Finds statistics of the rows of the site's output, looking through earlier layers."""

    def __init__(self, site: Site[Any]) -> None:
        self._site, self._shape = site, site.output.shape

    def standardized(self, step: Term) -> Term | None:
        if step.function not in ("divide", "multiply") or step.dtype != np.float32:
            return None
        for values, other in operand_orders(step):
            if other.tensor is None or not self._is_one_per_row(other.tensor):
                continue
            deviation = (
                other if step.function == "divide" else self._denominator_of_reciprocal(other)
            )
            spread = self._squared_and_epsilon(deviation) if deviation else None
            rows = self._rows(values)
            if spread and rows and rows == self._rows(spread[0]):
                x, centres = rows
                return term(self._add(Standardize(spread[1], centres), x))
        return None

    def _add(self, op: Standardize, x: Tensor) -> Tensor:
        """In the shape of the layer before if it can be, so that reshapes around a norm cancel."""
        build = self._site.build
        if x.shape[-1:] != self._shape[-1:]:
            x = build.reshape(x, self._shape)
        return build.reshape(build.add(op, x), self._shape)

    def _is_one_per_row(self, x: Tensor) -> bool:
        return x.shape == (*self._shape[:-1], 1)

    def _unreshaped(self, x: Tensor) -> Tensor:
        reshape = self._site.producer(x, Reshape)
        return reshape.input if reshape else x

    def _step(self, x: Term, function: str) -> Term | None:
        """The step that gives x, here or in an earlier layer, if it is of this function."""
        if x.tensor and (node := self._site.producer(self._unreshaped(x.tensor), Elementwise)):
            x = unflatten(node.op, node.inputs)
        return x if x.function == function and x.dtype == np.float32 else None

    def _denominator_of_reciprocal(self, x: Term) -> Term | None:
        step = self._step(x, "divide")
        return step.operands[1] if step and scalar(step.operands[0].tensor) == 1 else None

    def _squared_and_epsilon(self, deviation: Term) -> tuple[Term, float] | None:
        """For sqrt(mean(squared^2) + epsilon)."""
        root = self._step(deviation, "sqrt")
        total = root and self._step(root.operands[0], "add")
        for mean, other in operand_orders(total) if total else ():
            squares, epsilon = self._averaged(mean), scalar(other.tensor)
            if squares and epsilon is not None and (squared := self._base(term(squares))):
                return squared, epsilon
        return None

    def _base(self, square: Term) -> Term | None:
        step = self._step(square, "multiply")
        if step and step.operands[0] is step.operands[1]:
            return step.operands[0]
        step = self._step(square, "power")
        return step.operands[0] if step and scalar(step.operands[1].tensor) == 2 else None

    def _averaged(self, mean: Term) -> Tensor | None:
        """The tensor of whose rows this is the mean."""
        node = mean.tensor and self._site.producer(self._unreshaped(mean.tensor), Reduce)
        if not node or node.op.kind != "mean" or node.output.dtype != np.float32:
            return None
        fits = around(node.input.shape, node.op.axis) == around(self._shape, len(self._shape) - 1)
        is_one_per_row = mean.tensor and mean.tensor.shape[-1:] in ((), (1,))
        return self._unreshaped(node.input) if fits and is_one_per_row else None

    def _rows(self, values: Term) -> _RowsOf | None:
        step = self._step(values, "subtract")
        if step and (x := self._whole(step.operands[0])) and self._averaged(step.operands[1]) is x:
            return _RowsOf(x, are_centred=True)
        return _RowsOf(x, are_centred=False) if (x := self._whole(values)) else None

    def _whole(self, values: Term) -> Tensor | None:
        x, y = values.tensor, self._site.output
        if x is None or (x.dtype, x.size, x.shape[-1:]) != (np.float32, y.size, y.shape[-1:]):
            return None
        return self._unreshaped(x)
