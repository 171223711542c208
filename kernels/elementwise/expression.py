"""Strings an expression's functions together while its kernel is typed."""

from typing import Any, NamedTuple

from numba import types

from runner.kernels.arguments import Static
from runner.kernels.elementwise.functions import ON_FLOATS, ON_INTEGERS
from runner.kernels.simd import lanewise
from runner.kernels.simd.intrinsics import Intrinsic, intrinsic, members
from runner.kernels.simd.ir import Builder, Form, Value
from runner.kernels.simd.lanewise import cast, lane_numbers, maximum, minimum
from runner.kernels.simd.memory import (
    load_alternate,
    load_indexed,
    load_part,
    load_repeated,
    look_up_bytes,
)
from runner.kernels.simd.numba_internals import Typed, call_typed
from runner.kernels.simd.types import (
    LanesType,
    Pointer,
    Simd,
    StaticType,
    Vector,
    element_of,
    kernel,
)

ARGUMENT = Static("argument")


class Strided(NamedTuple):
    """An operand in memory, with a stride for each axis of the loop nest."""

    data: Pointer
    strides: tuple[int, ...]


class LookupTable(NamedTuple):
    data: Pointer
    size: int


@kernel
def line_start(operand: Strided, position: tuple[int, ...]) -> Pointer:
    """The operand's element at a position, given as (row, plane, line, element)."""
    row, plane, line, element = position
    strides = operand.strides
    return operand.data + (
        row * strides[0] + plane * strides[1] + line * strides[2] + element * strides[3]
    )


@kernel
def fetch(simd: Simd, operand: Strided, position: tuple[int, ...], count: int) -> Vector:
    start, stride = line_start(operand, position), operand.strides[3]
    if stride == 1:
        return load_part(simd, start, count)
    if stride == 0:
        return load_repeated(simd, start)
    if stride == 2 and simd.lanes > 1:
        return load_alternate(simd, start, count)
    return load_indexed(start, lane_numbers(simd) * stride, count)


@kernel
def look_up(table: LookupTable, index: Vector) -> Vector:
    return load_indexed(table.data, minimum(maximum(cast(index, "int32"), 0), table.size - 1), 64)


@kernel
def look_up_byte(table: LookupTable, index: Vector) -> Vector:
    return look_up_bytes(table.data, index)


_LOOKUPS = {"lookup": look_up, "lookup_byte": look_up_byte}


def _apply(build: Builder, name: str, element: str, operands: list[Typed]) -> Typed:
    if name in _LOOKUPS:
        return call_typed(build, _LOOKUPS[name], *operands)
    if name not in ("cast", "bitcast"):
        functions = ON_FLOATS if operands[-1].type.form.is_float else ON_INTEGERS
        return call_typed(build, functions[name], *operands)
    converted = call_typed(build, getattr(lanewise, name), *operands, _static(build, element))
    if converted.type.form.is_short_float:
        return call_typed(build, cast, converted, _static(build, "float32"))
    return converted


def _static(build: Builder, element: str) -> Typed:
    return Typed(StaticType(element), build.numba_context.get_dummy_value())


@intrinsic
def evaluate(
    simd: LanesType, expression: StaticType, operands: Any, position: Any, count: Any, argument: Any
) -> Intrinsic:
    """One vector of results. The expression is (the result's type, steps); see Elementwise.
    An operand that is ARGUMENT stands for the vector `argument`."""
    element, steps = expression.value

    def emit(
        build: Builder, lanes: Value, _: Value, packed: Value, where: Value, n: Value, given: Value
    ) -> Value:
        width = Typed(simd, lanes)

        def fetched(operand: Typed) -> Typed:
            if isinstance(operand.type, StaticType):
                return Typed(argument, given)
            if not isinstance(operand.type, types.BaseTuple):
                like = _static(build, element_of(operand.type))
                return call_typed(build, lanewise.splat, width, operand, like)
            if operand.type.instance_class is LookupTable:
                return operand
            return call_typed(
                build, fetch, width, operand, Typed(position, where), Typed(types.int64, n)
            )

        values = [fetched(operand) for operand in members(build, Typed(operands, packed))]
        for name, numbers, step_element in steps:
            values.append(_apply(build, name, step_element, [values[number] for number in numbers]))
        return values[-1 if steps else 0].value

    return Intrinsic(Form(element, simd.lanes), emit)
