"""Builds a graph for one input signature, inferring shapes and folding shape arithmetic as it goes.

A reader runs once per signature, so every tensor that it sees has a known shape, and a shape that
the file computes (Shape, Gather, Concat, then Reshape) is a constant by the time it is needed.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from runner.frontend import limits
from runner.frontend.errors import (
    LimitError,
    ModelError,
    UnsupportedError,
    ValuesNeededError,
    require,
    require_within_limit,
)
from runner.frontend.graph import counts
from runner.frontend.graph.graph import Evaluate, Graph, Node, SourceLayer, State
from runner.frontend.graph.op import Op, folded
from runner.frontend.graph.ops.moves import Reshape, Slice, Transpose
from runner.frontend.graph.recording import recordable
from runner.frontend.graph.tensor import Array, Quantization, Tensor, as_shape, constant
from runner.frontend.graph.terms import MAX_STREAMS, Term, cut, flatten


def check_limits(tensor: Tensor) -> Tensor:
    shape = tensor.shape
    if tensor.rank > limits.MAX_RANK:
        raise LimitError(f"rank {tensor.rank} is over {limits.MAX_RANK}")
    if shape and min(shape) < 0:
        raise ModelError(f"the shape {shape} is negative")
    if (tensor.nbytes or max(shape)) > limits.MAX_TENSOR_BYTES:
        raise LimitError(f"a tensor of {shape} is over 2 GiB")
    return tensor


@recordable
def _is_dense(values: Array) -> bool:
    return values.flags.c_contiguous


@recordable
def _integers_in(values: Array) -> tuple[int, ...]:
    return tuple(map(int, values.ravel()))


class Builder:
    def __init__(
        self,
        inputs: Mapping[str, Tensor],
        evaluate: Evaluate,
        feeds: Mapping[str, Array] | None = None,
    ) -> None:
        self.inputs = {name: check_limits(tensor) for name, tensor in inputs.items()}
        self.evaluate = evaluate
        self.nodes: list[Node[Any]] = []
        self.states: list[State] = []
        self.source_tensors: dict[str, Tensor] = {}
        self.counts: dict[Tensor, counts.Count] = {}  # of those whose length depends on data
        self.layers: tuple[SourceLayer, ...] = ()
        # The inputs whose values were asked for. They become part of the signature.
        self.deciding_inputs: set[str] = set()
        self._feeds = feeds or {}
        self._folded_bytes = 0
        self._unfolded: set[Tensor] = set()
        self._unlisted_ops = 0  # in bodies, those that were tried and dropped too
        self.is_nested = False  # whether ops go into the body of a loop or a branch

    @contextmanager
    def layer(self, name: str, op: str) -> Iterator[None]:
        """Nodes added inside belong to this source layer, and errors name it."""
        outer, self.layers = self.layers, (SourceLayer(name, op),)
        try:
            yield
        except ModelError as error:
            raise type(error)(f"layer {name!r} ({op}): {error}") from error
        finally:
            self.layers = outer

    @contextmanager
    def nested(self) -> Iterator[list[Node[Any]]]:
        """Nodes added inside end up in this list, and not in the graph."""
        body: list[Node[Any]] = []
        start, outer, named = len(self.nodes), self.is_nested, self.source_tensors
        self.is_nested, self.source_tensors = True, {}
        try:
            yield body
        finally:
            body += self.nodes[start:]
            del self.nodes[start:]
            self.is_nested, self.source_tensors = outer, named
            self.count_work(1 + len(body))

    def count_work(self, ops: int) -> None:
        """Work that leaves no node in the graph counts against its limit too."""
        self._unlisted_ops += ops
        self.require_room(0)

    def add_several(self, op: Op, *inputs: Tensor) -> tuple[Tensor, ...]:
        """Adds an op with several outputs."""
        outputs = op.infer(*inputs)
        assert isinstance(outputs, tuple)
        if not self.counts.keys().isdisjoint(inputs):
            raise counts.refusal()
        self.require_room(1)
        self.nodes.append(Node(op, inputs, tuple(map(check_limits, outputs)), self.layers))
        return outputs

    def add(
        self,
        op: Op,
        *inputs: Tensor,
        dtype: DTypeLike | None = None,
        quantization: Quantization | None = None,
        fold: bool = True,
    ) -> Tensor:
        """Adds an op with one output. `dtype` and `quantization` replace what the op infers."""
        output = op.infer(*inputs)
        assert isinstance(output, Tensor)
        if dtype is not None and np.dtype(dtype) != output.dtype:
            output = replace(output, dtype=np.dtype(dtype), quantization=None)
        if quantization is not None:
            output = replace(output, quantization=quantization)
        if not check_limits(output).size:
            return constant(np.empty(output.shape, output.dtype), None, output.quantization)
        if self.counts and not self.counts.keys().isdisjoint(inputs):
            self.counts[output] = counts.count_of_result(op, inputs, output, self.counts)
        may_fold = fold and all(x.is_constant for x in inputs)
        if may_fold and (known := self._folded(op, inputs, output)):
            return known
        if all(map(self.is_fixed, inputs)):
            self._unfolded.add(output)
        self.require_room(1)
        self.nodes.append(Node(op, inputs, (output,), self.layers))
        return output

    def with_count(self, x: Tensor, count: counts.Count | None) -> Tensor:
        """The same values, of which `count` says how many are in use. With None, all are."""
        alias = Tensor(x.shape, x.dtype, x.quantization)
        self.require_room(1)
        self.nodes.append(Node(Reshape(x.shape), (x,), (alias,), self.layers))
        if count:
            self.counts[alias] = count
        return alias

    def is_fixed(self, x: Tensor) -> bool:
        """Whether x is a constant, or will be once the rewrites have folded it."""
        return x.is_constant or x in self._unfolded

    def _folded(self, op: Op, inputs: Sequence[Tensor], output: Tensor) -> Tensor | None:
        """A few bytes of file can ask for many large constants, so all but views are counted."""
        is_dense = _is_dense(inputs[0].values)
        if not (isinstance(op, Slice | Transpose) or (isinstance(op, Reshape) and is_dense)):
            self._folded_bytes += output.nbytes
        fits = self._folded_bytes <= limits.MAX_FOLDED_BYTES
        require_within_limit(fits, "the constants that the model computes are over 2 GiB")
        values = folded(op, *(x.values for x in inputs))
        return None if values is None else constant(values, output.dtype, output.quantization)

    def require_room(self, count: int) -> None:
        """Refuses a graph that cannot take this many more ops, before time goes into them."""
        fits = len(self.nodes) + self._unlisted_ops + count <= limits.MAX_OPS
        require_within_limit(fits, "the graph has over {:,} ops", limits.MAX_OPS)

    def elementwise(
        self, result: Term, dtype: DTypeLike | None = None, quantization: Quantization | None = None
    ) -> Tensor:
        """Computes an expression, cast to `dtype` if that is given."""
        result = cut(result, MAX_STREAMS, self.elementwise)
        op, inputs = flatten(result if dtype is None else result.cast(dtype))
        return self.add(op, *inputs, dtype=dtype or result.dtype, quantization=quantization)

    def reshape(
        self, x: Tensor, shape: Sequence[int], quantization: Quantization | None = None
    ) -> Tensor:
        """One extent may be -1. With `quantization`, the same stored values get a new meaning."""
        extents = list(as_shape(shape))
        if extents.count(-1) == 1:
            # Beside an extent of 0, it is what it would be if the zeros were ones.
            size = math.prod(filter(None, x.shape)) if 0 in extents else x.size
            extents[extents.index(-1)] = size // max(1, -math.prod(filter(None, extents)))
        if tuple(extents) == x.shape and quantization in (None, x.quantization):
            return x
        return self.add(Reshape(tuple(extents)), x, quantization=quantization)

    def value(self, tensor: Tensor) -> Array:
        """The values of a tensor that decides a shape or an attribute."""
        if tensor.is_constant:
            return tensor.values
        if tensor in self.counts:
            raise counts.refusal()
        graph = Graph({}, {"value": tensor}, tuple(self.nodes)).without_dead_nodes()
        read = {tensor, *(x for node in graph.nodes for x in node.inputs)}
        leaves = {x for x in read if not x.is_constant and x not in graph.producers}
        inputs = {name: x for name, x in self.inputs.items() if x in leaves}
        if len(inputs) < len(leaves) or any(x.size > limits.MAX_DECIDING_ELEMENTS for x in leaves):
            raise UnsupportedError("a shape depends on computed data, so no plan can be made")
        if missing := sorted(inputs.keys() - self._feeds.keys()):
            raise ValuesNeededError(missing[0])
        self.deciding_inputs.update(inputs)
        feeds = {name: self._feeds[name] for name in inputs}
        if not graph.nodes:
            return np.array(*feeds.values())
        return self.evaluate(replace(graph, inputs=inputs), feeds)["value"]

    def integers(self, tensor: Tensor) -> tuple[int, ...]:
        return _integers_in(self.value(tensor))

    def keep_state(self, current: Tensor, updated: Tensor, initial: Array) -> None:
        """`current` is a new Tensor that no node produces."""
        same = (current.shape, current.dtype) == (updated.shape, updated.dtype)
        require(same and initial.shape == current.shape, "a state changes its shape or type")
        self.states.append(State(check_limits(current), updated, initial.astype(current.dtype)))

    def finish(self, outputs: Mapping[str, Tensor]) -> Graph:
        nodes, states = tuple(self.nodes), tuple(self.states)
        return Graph(self.inputs, dict(outputs), nodes, states, self.source_tensors)
