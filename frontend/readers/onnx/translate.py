"""Runs a parsed graph's steps on the builder."""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from runner.frontend.errors import UnsupportedError, require
from runner.frontend.graph.builder import Builder
from runner.frontend.graph.tensor import Tensor, compute_dtype
from runner.frontend.graph.terms import Term
from runner.frontend.readers.onnx.program import Body, Step
from runner.frontend.readers.onnx.quantization import Dequantized, Value, real
from runner.frontend.readers.onnx.registry import Quantized
from runner.frontend.readers.onnx.tensors import converted
from runner.frontend.source import Port

Scope = ChainMap[str, Value]


def translate(body: Body, outputs: Sequence[Port], build: Builder) -> dict[str, Tensor]:
    values = _run_body(build, body, Scope(dict(build.inputs)))
    results = {}
    for port, value in zip(outputs, values, strict=True):
        with build.layer(port.name, "DequantizeLinear"):
            results[port.name] = result = real(build, value)
        problem = f"output {port.name!r} is declared {port.dtype} but comes out {result.dtype}"
        require(result.dtype == port.dtype, problem)
    return results


def _run_body(build: Builder, body: Body, outer: Scope) -> list[Value]:
    scope = outer.new_child(dict(body.constants))
    for step in body.steps:
        with build.layer(step.name, step.op_type):
            results = _run_step(build, step, scope)
            if any(step.outputs[len(results) :]):
                raise UnsupportedError(f"only {len(results)} of its outputs can be computed")
            for name, value in zip(step.outputs, results, strict=False):
                scope[name] = value
                stored = value.integers if isinstance(value, Dequantized) else value
                if name and not stored.is_constant:
                    build.source_tensors[name] = real(build, value)
    return [_look_up(scope, name) for name in body.outputs]


def _look_up(scope: Scope, name: str) -> Value:
    require(name in scope, f"nothing produces the tensor {name!r}")
    return scope[name]


def _run_step(build: Builder, step: Step, scope: Scope) -> Sequence[Value]:
    inputs = [_look_up(scope, name) if name else None for name in step.inputs]
    mode = step.definition.quantized
    moved = None
    if mode is Quantized.MOVES and isinstance(inputs[0], Dequantized) and inputs[0].axis is None:
        moved, inputs[0] = inputs[0], inputs[0].tagged(build)
    if mode is not Quantized.AWARE:
        inputs = [x and real(build, x) for x in inputs]
    result = step.definition.function(build, *inputs, **step.attributes)
    if isinstance(result, Body):
        return _run_body(build, result, scope)
    parts = result if isinstance(result, Sequence) else [result]
    results = [_stored(build, x, inputs) if isinstance(x, Term) else x for x in parts]
    if moved:
        return [replace(moved, integers=x) if x.quantization else x for x in results]
    return results


def _stored(build: Builder, result: Term, inputs: Sequence[Any]) -> Tensor:
    floats = (x.dtype for x in inputs if isinstance(x, Tensor) and x.is_float)
    dtype = next((dtype for dtype in floats if compute_dtype(dtype) == result.dtype), result.dtype)
    return converted(build, result, dtype)
