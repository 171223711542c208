"""What a rule is: a named function from a node to the tensor that replaces its output, or None.

    @rewrite(Reshape)
    def merge_reshapes(reshape: Site[Reshape]) -> Tensor | None:
        inner = reshape.producer(reshape.input, Reshape)
        return inner.input if inner else None

A rule adds nodes with `site.build` and changes none. Its result needs the right values in the right
order; the driver restores the shape and the quantization.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any, Generic, TypeVar

from runner.frontend.graph.builder import Builder
from runner.frontend.graph.graph import Node, OpT
from runner.frontend.graph.op import Op
from runner.frontend.graph.ops.moves import Reshape
from runner.frontend.graph.tensor import Tensor

OtherOp = TypeVar("OtherOp", bound=Op)


@dataclass(slots=True)
class Site(Generic[OpT]):
    """A node as a rule sees it. Everything upstream of it has been rewritten already."""

    op: OpT
    inputs: tuple[Tensor, ...]
    output: Tensor
    build: Builder
    producers: Mapping[Tensor, Node[Any]]
    reader_counts: Mapping[Tensor, int]

    @property
    def input(self) -> Tensor:
        return self.inputs[0]

    def is_shared(self, tensor: Tensor) -> bool:
        """Whether several nodes read this. Being a result of the graph counts as one."""
        return self.reader_counts[tensor] > 1

    def producer(self, tensor: Tensor, kind: type[OtherOp]) -> Node[OtherOp] | None:
        node = self.producers.get(tensor)
        return node if node and type(node.op) is kind else None

    def sole_producer(self, tensor: Tensor, kind: type[OtherOp]) -> Node[OtherOp] | None:
        """The producer, if nothing else needs its output, so that absorbing it removes it."""
        node = self.producer(tensor, kind)
        return node if node and not self.is_shared(tensor) else None

    def behind_reshape(self, tensor: Tensor) -> Tensor:
        """The tensor that this one is an unshared view of, or else itself."""
        reshape = self.sole_producer(tensor, Reshape)
        return reshape.input if reshape else tensor

    def add(self, op: Op, *inputs: Tensor, like: Tensor | None = None) -> Tensor:
        """Adds an op whose output has the type and scale of `like`, by default the site's."""
        like = like or self.output
        uniform = (
            like.quantization if like.quantization and like.quantization.axis is None else None
        )
        return self.build.add(op, *inputs, dtype=like.dtype, quantization=uniform)

    def view(self, tensor: Tensor, like: Tensor) -> Tensor:
        """The same bytes with the shape and quantization of `like`, even if that is none."""
        if (tensor.shape, tensor.quantization) == (like.shape, like.quantization):
            return tensor
        view = replace(like, data=None)
        self.build.nodes.append(Node(Reshape(like.shape), (tensor,), (view,)))
        return view


Replace = Callable[[Site[Any]], Tensor | None]


@dataclass(frozen=True)
class Rule:
    name: str
    kinds: tuple[type[Op], ...]
    replace: Replace


def rewrite(*kinds: type[Op]) -> Callable[[Replace], Rule]:
    """Makes a function a rule for ops of these types."""
    return lambda function: Rule(function.__name__, kinds, function)


def rules_in(*modules: ModuleType) -> tuple[Rule, ...]:
    """The modules' rules. They are tried in the order in which they are written."""
    return tuple(x for module in modules for x in vars(module).values() if isinstance(x, Rule))
