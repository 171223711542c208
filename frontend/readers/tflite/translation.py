"""Walks a file's subgraphs, calling each op's function."""

import inspect
from collections.abc import Sequence
from functools import cache

import numpy as np

from runner.frontend.errors import ModelError, require
from runner.frontend.graph.builder import Builder
from runner.frontend.graph.tensor import Array, Tensor
from runner.frontend.readers.tflite.layer import REGISTRY, Layer
from runner.frontend.readers.tflite.model_file import Operator, Subgraph


class Translation:
    """One pass over a model, for one input signature."""

    def __init__(self, build: Builder, subgraphs: Sequence[Subgraph], arithmetic: str) -> None:
        self.build = build
        self.subgraphs = subgraphs
        self.arithmetic = arithmetic
        # Memory between calls, keyed by a variable tensor or by a resource variable's name.
        self.initial_values: dict[Tensor | str, Array] = {}
        self.variables: dict[Tensor | str, Tensor] = {}
        self._at_start: dict[Tensor | str, Tensor] = {}
        self._entered: list[int] = []

    def run_model(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        outputs = self.run_subgraph(0, inputs)
        for key, current in self._at_start.items():
            self.build.keep_state(current, self.variables[key], self.initial_values[key])
        return outputs

    def run_subgraph(self, index: int, inputs: Sequence[Tensor]) -> list[Tensor]:
        require(0 <= index < len(self.subgraphs), f"subgraph {index} does not exist")
        require(index not in self._entered, f"subgraph {index} calls itself")
        subgraph = self.subgraphs[index]
        require(len(inputs) == len(subgraph.inputs), f"subgraph {index} has other inputs")
        values = dict(zip(subgraph.inputs, inputs, strict=True))

        def value(declared: Tensor) -> Tensor:
            if declared in subgraph.variables:
                return self.read_variable(declared, declared)
            known = declared in values or declared.is_constant or not declared.size
            require(known, f"tensor {subgraph.names[declared]!r} is read before it is written")
            if declared.size or declared in values:
                return values.get(declared, declared)
            return Tensor(
                declared.shape, declared.dtype, data=np.empty(declared.shape, declared.dtype)
            )

        self._entered.append(index)
        for operator in subgraph.operators:
            name = subgraph.names[operator.outputs[0]] if operator.outputs else operator.name
            with self.build.layer(name, operator.name):
                results = self._run_operator(operator, [x and value(x) for x in operator.inputs])
            for declared, result in zip(operator.outputs, results, strict=True):
                values[declared] = result
                if index == 0 and declared.dtype != object:
                    self.build.source_tensors[subgraph.names[declared]] = result
        self._entered.pop()
        return [value(declared) for declared in subgraph.outputs]

    def read_variable(self, key: Tensor | str, declared: Tensor) -> Tensor:
        if key not in self.variables:
            cleared = np.full(declared.shape, declared.zero_point, declared.dtype)
            initial = self.initial_values.setdefault(key, cleared)
            current = Tensor(initial.shape, initial.dtype, declared.quantization)
            self.variables[key] = self._at_start[key] = current
        return self.variables[key]

    def _run_operator(self, operator: Operator, inputs: list[Tensor | None]) -> list[Tensor]:
        _check_operands(operator)
        result = REGISTRY[operator.name].translate(Layer(self, operator), *inputs)
        results = [result] if isinstance(result, Tensor) else result
        expected = len(operator.outputs)
        require(len(results) == expected, f"it has {expected} outputs, not {len(results)}")
        return list(map(self._as_declared, results, operator.outputs))

    def _as_declared(self, result: Tensor, declared: Tensor) -> Tensor:
        """Ops that only move values may give them a new scale."""
        require(result.dtype == declared.dtype, f"it gives {result.dtype}, not {declared.dtype}")
        return self.build.reshape(result, result.shape, declared.quantization)


@cache
def _signature(name: str) -> inspect.Signature:
    return inspect.signature(REGISTRY[name].translate)


def _check_operands(operator: Operator) -> None:
    signature = _signature(operator.name)
    try:
        bound = signature.bind(operator, *operator.inputs)
    except TypeError:
        raise ModelError(f"it cannot have {len(operator.inputs)} inputs") from None
    for name, given in bound.arguments.items():
        parameter = signature.parameters[name]
        is_optional = parameter.default is None or "None" in str(parameter.annotation)
        is_absent = None in given if isinstance(given, tuple) else given is None
        require(is_optional or not is_absent, f"its input {name!r} is missing")
