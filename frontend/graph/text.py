"""A graph as a listing for people: a line per node, ending in the layers that it came from."""

from collections import Counter
from dataclasses import fields, is_dataclass
from textwrap import indent
from typing import Any

from runner.frontend.graph.graph import Graph, Node
from runner.frontend.graph.ops.control import Control
from runner.frontend.graph.ops.elementwise import Activation, Elementwise
from runner.frontend.graph.ops.windows import Clamp, Rescale, Sweep
from runner.frontend.graph.tensor import Tensor

_INFIX = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "less": "<", "equal": "=="}
_UNLISTED = ("shape", "bodies", "captured")
_MAX_LAYERS_NAMED = 2


def graph_text(graph: Graph) -> str:
    names = {x: name for name, x in graph.inputs.items()}
    names.update({state.current: f"state{number}" for number, state in enumerate(graph.states)})
    lines = [f"input {name}: {_type_text(x)}" for x, name in names.items()]
    names.update({x: f"t{number}" for number, x in enumerate(graph.producers)})

    def named(x: Tensor) -> str:
        return names.get(x) or _constant_text(x)

    for node in graph.nodes:
        results = ", ".join(f"{names[x]}: {_type_text(x)}" for x in node.outputs)
        lines.append(f"{results} = {_op_text(node, list(map(named, node.inputs)))}{_origin(node)}")
        if isinstance(node.op, Control):
            lines += [indent(graph_text(body), "    ") for body in node.op.bodies]
    lines += [f"output {name} = {named(x)}" for name, x in graph.outputs.items()]
    lines += [f"next {named(state.current)} = {named(state.updated)}" for state in graph.states]
    return "\n".join(lines)


def _type_text(x: Tensor) -> str:
    return f"{x.dtype}{list(x.shape)}"


def _constant_text(x: Tensor) -> str:
    if x.size != 1:
        return _type_text(x)
    return format(x.values.item(), ".6g" if x.is_float else "")


def _op_text(node: Node[Any], operands: list[str]) -> str:
    op = node.op
    if isinstance(op, Elementwise) and op.conversion:
        return f"{op.conversion}({', '.join(operands)})"
    if isinstance(op, Elementwise):
        return _expression_text(op, operands)
    assert is_dataclass(op)
    settings = [
        f"{field.name}={_setting_text(value)}"
        for field in fields(op)
        if (value := getattr(op, field.name)) != field.default and field.name not in _UNLISTED
    ]
    return f"{type(op).__name__}({', '.join(operands + settings)})"


def _setting_text(value: object) -> str:
    match value:
        case Sweep(size, stride, dilation, before, after):
            parts = (
                f" stride {stride}" if stride > 1 else "",
                f" dilation {dilation}" if dilation > 1 else "",
                f" pad {before}+{after}" if before or after else "",
            )
            return f"{size}{''.join(parts)}"
        case Clamp(low, high):
            return f"{low:g}..{high:g}"
        case Activation(expression, inputs):
            operands = [_constant_text(x) if x.is_constant else "y" for x in inputs]
            return _expression_text(expression, operands)
        case Rescale():
            return value.rounding.value
        case range():
            return f"{value.start}:{value.stop}" + (f":{value.step}" if value.step != 1 else "")
        case tuple():
            return f"({', '.join(map(_setting_text, value))})"
    return str(value)


def _expression_text(op: Elementwise, operands: list[str]) -> str:
    """A value that is used twice gets a name, so that the text is no longer than the steps."""
    uses = Counter(number for step in op.steps for number in step.operands)
    texts = list(operands)
    definitions: list[str] = []
    for step in op.steps:
        arguments = [texts[number] for number in step.operands]
        if step.function in _INFIX:
            text = f"({f' {_INFIX[step.function]} '.join(arguments)})"
        else:
            function = step.dtype if step.function == "cast" else step.function
            text = f"{function}({', '.join(arguments)})"
        if uses[len(texts)] > 1:
            definitions.append(f"v{len(definitions)} = {text}")
            text = f"v{len(definitions) - 1}"
        texts.append(text)
    result = texts[-1] if op.steps else f"copy({texts[0]})"
    return f"{result} where {', '.join(definitions)}" if definitions else result


def _origin(node: Node[Any]) -> str:
    names = [layer.name for layer in node.layers]
    if len(names) > _MAX_LAYERS_NAMED:
        names[_MAX_LAYERS_NAMED:] = [f"{len(names) - _MAX_LAYERS_NAMED} more"]
    return f"  # {', '.join(names)}" if names else ""
