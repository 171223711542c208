"""A model's local functions."""

from collections.abc import Iterable
from functools import cache

import onnx
import onnx.inliner

from runner.frontend import limits
from runner.frontend.errors import require


def inlined(model: onnx.ModelProto) -> onnx.ModelProto:
    """Ops are counted first: thirty functions that each call the next twice make a billion."""
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}
    entered = set()

    @cache
    def ops_in_call(key: tuple[str, str, str]) -> int:
        require(key not in entered, f"the function {key[1]!r} calls itself")
        entered.add(key)
        return 1 + ops_in(functions[key].node) if key in functions else 1

    def ops_in(nodes: Iterable[onnx.NodeProto]) -> int:
        return sum(
            ops_in_call((node.domain, node.op_type, node.overload))
            + sum(ops_in(attribute.g.node) for attribute in node.attribute)
            for node in nodes
        )

    fits = ops_in(model.graph.node) <= limits.MAX_OPS
    require(fits, f"with its functions inlined, the graph has over {limits.MAX_OPS:,} ops")
    return onnx.inliner.inline_local_functions(model)
