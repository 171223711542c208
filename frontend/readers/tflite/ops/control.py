"""Resource variables, and ops that call other subgraphs. All calls are inlined."""

import tflite

from runner.frontend.errors import UnsupportedError
from runner.frontend.graph.tensor import Tensor
from runner.frontend.graph.terms import select
from runner.frontend.readers.tflite.layer import ANY, BOOL, Layer, reads


@reads("VAR_HANDLE", ())
def variable_handle(layer: Layer) -> Tensor:
    """A tensor that is never computed, and only carries the variable's name."""
    options = layer.options(tflite.VarHandleOptions)
    return Tensor((), layer.output.dtype, name=repr((options.Container(), options.SharedName())))


@reads("READ_VARIABLE", ())
def read_variable(layer: Layer, handle: Tensor) -> Tensor:
    return layer.translation.variables.read(handle.name, layer.output)


@reads("ASSIGN_VARIABLE", ANY, data_input=1)
def assign_variable(layer: Layer, handle: Tensor, value: Tensor) -> list[Tensor]:
    layer.translation.variables.values[handle.name] = value
    return []


@reads("CALL_ONCE", ())
def call_once(layer: Layer) -> list[Tensor]:
    """What the subgraph assigns is the state that a reset restores."""
    translation = layer.translation
    translation.run_subgraph(layer.options(tflite.CallOnceOptions).InitSubgraphIndex(), [])
    translation.variables.start_from_assigned()
    return []


@reads("IF", BOOL)
def branch(layer: Layer, condition: Tensor, *inputs: Tensor) -> list[Tensor]:
    """Unless the condition is a constant, both branches run, and it picks between their results."""
    translation, options = layer.translation, layer.options(tflite.IfOptions)
    branches = (options.ThenSubgraphIndex(), options.ElseSubgraphIndex())
    if condition.is_constant:
        return translation.run_subgraph(branches[not layer.integer(condition)], inputs)
    before = dict(translation.variables.values)
    if_true, if_false = (translation.run_subgraph(index, inputs) for index in branches)
    if translation.variables.values != before:
        raise UnsupportedError("a branch that uses variables is not supported")
    if [x.shape for x in if_true] != [x.shape for x in if_false]:
        raise UnsupportedError("its branches give different shapes, so no plan can be made")
    holds = layer.build.reshape(condition, ())
    pairs = zip(if_true, if_false, strict=True)
    return [layer.build.elementwise(select(holds, a, b), a.dtype) for a, b in pairs]


@reads("WHILE", ())
def loop(layer: Layer, *inputs: Tensor) -> list[Tensor]:
    """Unrolled, which takes a condition that only counts."""
    translation, options = layer.translation, layer.options(tflite.WhileOptions)
    values = list(inputs)
    while True:
        (condition,) = translation.run_subgraph(options.CondSubgraphIndex(), values)
        if not condition.is_constant:
            raise UnsupportedError("its count of turns depends on data, so no plan can be made")
        if not layer.integer(condition):
            return values
        values = translation.run_subgraph(options.BodySubgraphIndex(), values)
