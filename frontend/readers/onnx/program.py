"""Parses an ONNX graph into steps, each bound to its op's function and decoded attributes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, partial
from graphlib import CycleError, TopologicalSorter
from inspect import Parameter
from typing import Any

import numpy as np

from runner.frontend import limits
from runner.frontend.errors import ModelError, UnsupportedError, require
from runner.frontend.graph.tensor import Tensor, constant
from runner.frontend.readers.onnx import onnx_package, registry
from runner.frontend.readers.onnx.functions import nested_nodes
from runner.frontend.readers.onnx.tensors import TensorLoader
from runner.frontend.readers.signatures import check_inputs, signature_of
from runner.proto.onnx_pb2 import AttributeProto, GraphProto, ModelProto, NodeProto

OLDEST_OPSET, NEWEST_OPSET = 7, 29


@dataclass(frozen=True)
class ParsedNode:
    name: str
    op_type: str
    function: Callable[..., Any]
    inputs: tuple[str, ...]  # an empty name is an input left out
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any]

    @property
    def reads(self) -> set[str]:
        """Its inputs, and whatever its subgraphs name."""
        names = set(self.inputs)
        for body in self.attributes.values():
            if isinstance(body, Body):
                own = {*body.inputs, *(name for step in body.steps for name in step.outputs)}
                names |= set(body.outputs).union(*(step.reads for step in body.steps)) - own
        return names - {""}


@dataclass(frozen=True)
class Body:
    """A graph or a subgraph, in running order."""

    constants: Mapping[str, Tensor]
    steps: Sequence[ParsedNode]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


class GraphParser:
    def __init__(self, model: ModelProto, loader: TensorLoader) -> None:
        self.opsets = {_domain(entry.domain): entry.version for entry in model.opset_import}
        self.model, self.loader = model, loader
        self.unsupported: dict[tuple[str, ...], str] = {}  # what each node lacks, by its outputs
        if self.opsets.get("", 0) > NEWEST_OPSET:
            raise UnsupportedError(f"opset {self.opsets['']} is newer than {NEWEST_OPSET}")

    def body(self, graph: GraphProto) -> Body:
        require(len(graph.node) <= limits.MAX_OPS, f"the graph has over {limits.MAX_OPS:,} ops")
        if graph.sparse_initializer:
            raise UnsupportedError("sparse initializers are not supported")
        steps = [step for node in graph.node if (step := self._step(node))]
        # A model that is refused for its ops should say so, whatever types its weights have.
        stored = () if self.unsupported else graph.initializer
        constants = {tensor.name: self.loader.load(tensor) for tensor in stored}
        inputs, outputs = (tuple(x.name for x in side) for side in (graph.input, graph.output))
        return Body(constants, _in_running_order(steps), inputs, outputs)

    def problems_in(self, node: NodeProto) -> list[str]:
        """What a parsed node and its subgraphs lack."""
        keys = (tuple(inner.output) for inner in nested_nodes([node]))
        return [self.unsupported[key] for key in keys if key in self.unsupported]

    def _step(self, node: NodeProto) -> ParsedNode | None:
        domain, op_type, outputs = _domain(node.domain), op_type_of(node), tuple(node.output)
        require(domain in self.opsets, f"the model imports no opset for {op_type}")
        opset = self.opsets[domain]
        function = registry.find(op_type, opset)
        if function is None:
            self.unsupported[outputs] = op_type
            return None
        if not domain and _is_outdated(op_type, opset):
            self.unsupported[outputs] = f"{op_type} (opset {opset}; the oldest is {OLDEST_OPSET})"
            return None
        parameters = signature_of(function).parameters
        attributes = {attribute.name: self._decode(attribute) for attribute in node.attribute}
        unreadable = [name for name, value in attributes.items() if value is None]
        for name, parameter in parameters.items():
            group = parameter.annotation
            if isinstance(group, type) and issubclass(group, registry.Group):
                members = [field.name for field in fields(group) if field.name in attributes]
                attributes[name] = group(**{member: attributes.pop(member) for member in members})
        if unknown := attributes.keys() - parameters.keys():
            self.unsupported[outputs] = f"{op_type} (attribute {min(unknown)})"
            return None
        if unreadable:
            raise ModelError(f"the attribute {unreadable[0]!r} of {op_type} has the wrong type")
        for name, value in attributes.items():
            if parameters[name].kind is not Parameter.KEYWORD_ONLY:
                attributes[name] = _as_tensor(value)
        if "output_count" in parameters:
            is_last_left_out = outputs[-1:] == ("",)
            attributes["output_count"] = len(outputs) - 1 if is_last_left_out else len(outputs)
        if "declared_type" in parameters:
            attributes["declared_type"] = partial(self._element_type, tuple(node.input))
        name = node.name or next(filter(None, outputs), op_type)
        subject = f"layer {name!r} ({op_type})"
        check_inputs(function, node.input, subject, **attributes)
        return ParsedNode(name, op_type, function, tuple(node.input), outputs, attributes)

    def _element_type(self, names: Sequence[str], position: int) -> int:
        name = names[position]
        return self._stated_types.get(name) or self._inferred_types.get(name, 0)

    @cached_property
    def _stated_types(self) -> dict[str, int]:
        return _element_types(self.model.graph)

    @cached_property
    def _inferred_types(self) -> dict[str, int]:
        """The last resort, since inferring copies the model."""
        return _element_types(onnx_package.infer_types(self.model).graph)

    def _decode(self, attribute: AttributeProto) -> Any:
        """None for a type that no supported op takes."""
        problem = f"the attribute {attribute.name!r} is left to a caller, but is in no function"
        require(not attribute.ref_attr_name, problem)
        match attribute.type:
            case AttributeProto.FLOAT:
                return attribute.f
            case AttributeProto.INT:
                return attribute.i
            case AttributeProto.STRING:
                return attribute.s.decode()
            case AttributeProto.TENSOR:
                return self.loader.load(attribute.t)
            case AttributeProto.GRAPH:
                return self.body(attribute.g)
            case AttributeProto.FLOATS:
                return tuple(attribute.floats)
            case AttributeProto.INTS:
                return tuple(attribute.ints)
            case AttributeProto.STRINGS:
                return tuple(text.decode() for text in attribute.strings)
        return None


def _element_types(main: GraphProto) -> dict[str, int]:
    types, graphs = {}, [main]
    for graph in graphs:
        values = (*graph.input, *graph.value_info, *graph.output)
        types.update({value.name: value.type.tensor_type.elem_type for value in values})
        types.update({tensor.name: tensor.data_type for tensor in graph.initializer})
        for node in (node for node in graph.node if node.op_type == "Constant"):
            types.update(zip(node.output, (a.t.data_type for a in node.attribute), strict=False))
        graphs += (a.g for node in graph.node for a in node.attribute if a.HasField("g"))
    return types


def _as_tensor(value: Any) -> Tensor:
    """Numbers in attributes are float32 or int64."""
    array = np.asarray(value)
    return constant(array, np.float32 if array.dtype.kind == "f" and array.size else np.int64)


def op_type_of(node: NodeProto) -> str:
    domain = _domain(node.domain)
    return f"{domain}.{node.op_type}" if domain else node.op_type


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _is_outdated(op_type: str, opset: int) -> bool:
    """Whether the op was redefined between this opset and the oldest that is supported."""
    return opset < OLDEST_OPSET and onnx_package.last_redefined(op_type, OLDEST_OPSET) > opset


def _in_running_order(steps: Sequence[ParsedNode]) -> Sequence[ParsedNode]:
    """The format demands this order, but tools that edit graphs often break it."""
    producers = {name: index for index, step in enumerate(steps) for name in step.outputs}
    needs = {
        index: {producers[name] for name in step.reads if name in producers}
        for index, step in enumerate(steps)
    }
    if all(earlier < index for index in needs for earlier in needs[index]):
        return steps
    try:
        return [steps[index] for index in TopologicalSorter(needs).static_order()]
    except CycleError as error:
        raise ModelError(f"the graph has a cycle at {steps[error.args[1][0]].name!r}") from None
