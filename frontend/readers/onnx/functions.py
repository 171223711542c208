"""A model's local functions."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache

from runner.frontend import limits
from runner.frontend.errors import UnsupportedError, require
from runner.frontend.readers.onnx import onnx_package
from runner.proto.onnx_pb2 import FunctionProto, ModelProto, NodeProto

Key = tuple[str, str, str]  # a function's domain, name and overload


def inlined(model: ModelProto) -> ModelProto:
    """Ops are counted first: thirty functions that each call the next twice make a billion."""
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}
    entered = set()

    @cache
    def ops_in_call(key: Key) -> int:
        require(key not in entered, f"the function {key[1]!r} calls itself")
        entered.add(key)
        return 1 + ops_in(functions[key].node) if key in functions else 1

    def ops_in(nodes: Iterable[NodeProto]) -> int:
        return sum(
            ops_in_call((node.domain, node.op_type, node.overload))
            + sum(ops_in(attribute.g.node) for attribute in node.attribute)
            for node in nodes
        )

    fits = ops_in(model.graph.node) <= limits.MAX_OPS
    require(fits, f"with its functions inlined, the graph has over {limits.MAX_OPS:,} ops")
    _spell_out_defaults(model, functions)
    imported = {entry.domain for entry in model.opset_import}
    needed = {entry.domain: entry for f in model.functions for entry in f.opset_import}
    model.opset_import.extend(entry for domain, entry in needed.items() if domain not in imported)
    return onnx_package.inline_functions(model)


def nested_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            for graph in (attribute.g, *attribute.graphs):
                yield from nested_nodes(graph.node)


def _spell_out_defaults(model: ModelProto, functions: Mapping[Key, FunctionProto]) -> None:
    """The inliner ignores a function's default attributes, so each call is given them."""
    left_out: set[tuple[Key | None, str]] = set()  # by some call, and with no default
    passed_on: set[tuple[Key | None, str]] = set()  # to an attribute that has a default
    for caller, nodes in [(None, model.graph.node), *((k, f.node) for k, f in functions.items())]:
        for node in nested_nodes(nodes):
            if (key := (node.domain, node.op_type, node.overload)) not in functions:
                continue
            given = {attribute.name: attribute for attribute in node.attribute}
            left_out.update((key, name) for name in functions[key].attribute if name not in given)
            for default in functions[key].attribute_proto:
                if default.name in given:
                    passed_on.add((caller, given[default.name].ref_attr_name))
                else:
                    node.attribute.append(default)
    if unset := sorted(name for _, name in left_out & passed_on):
        raise UnsupportedError(f"a function passes on its unset attribute {unset[0]!r}")
