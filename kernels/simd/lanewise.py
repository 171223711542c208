"""Intrinsics that compute. Wherever several vectors of one type are taken, some may be scalars."""

from typing import Any

from llvmlite import ir
from numba import types

from runner.kernels.simd import ir as vectors
from runner.kernels.simd.intrinsics import Intrinsic, intrinsic, lanewise
from runner.kernels.simd.ir import (
    I1,
    I32,
    Builder,
    Form,
    Value,
    call_llvm,
    convert,
    primitive,
    shuffle,
)
from runner.kernels.simd.operators import as_vector
from runner.kernels.simd.types import ArrayType, LanesType, VectorType, element_of


@intrinsic
def splat(simd: LanesType, number: Any, like: Any) -> Intrinsic:
    """A number in every lane, with the element type of `like`."""
    form = Form(element_of(like), simd.lanes)
    return Intrinsic(form, lambda build, _, value, __: as_vector(build, value, number, form))


@intrinsic
def lane_numbers(simd: LanesType) -> Intrinsic:
    """0, 1, 2 and so on, in int32."""
    form = Form("int32", simd.lanes)
    numbers = list(range(simd.lanes)) if simd.lanes > 1 else 0
    return Intrinsic(form, lambda build, _: ir.Constant(form.type, numbers))


@intrinsic
def first_lane(x: VectorType) -> Intrinsic:
    """Lane 0, as one of Numba's scalars."""
    scalar = types.boolean if x.form.element == "bool" else getattr(types, x.form.element)
    return Intrinsic(scalar, lambda build, value: shuffle(build, value, value, [0]))


@intrinsic
def any_lane(x: VectorType) -> Intrinsic:
    """Whether any of a vector of bool holds."""
    bits = ir.IntType(x.form.lanes)
    return Intrinsic(
        types.boolean,
        lambda build, value: build.icmp_unsigned("!=", build.bitcast(value, bits), bits(0)),
    )


@intrinsic
def swap_lanes(x: VectorType, distance: Any) -> Intrinsic:
    """Lane i takes the value of lane i ^ distance. The distance must fold to a constant."""
    lanes = x.form.lanes

    def emit(build: Builder, value: Value, steps: Value) -> Value:
        for bit in (1 << power for power in range(lanes.bit_length() - 1)):
            swapped = shuffle(build, value, value, [lane ^ bit for lane in range(lanes)])
            wanted = build.icmp_unsigned("!=", build.and_(steps, steps.type(bit)), steps.type(0))
            value = build.select(wanted, swapped, value)
        return value

    return Intrinsic(x.form, emit)


@intrinsic
def join_halves(a: VectorType, b: VectorType) -> Intrinsic:
    """The lower lanes of a, and the upper lanes of b."""
    lanes = a.form.lanes
    picks = [lane if lane < lanes // 2 else lanes + lane for lane in range(lanes)]
    return Intrinsic(a.form, lambda build, x, y: shuffle(build, x, y, picks) if lanes > 1 else x)


@intrinsic
def zip_half(a: VectorType, b: VectorType, upper: Any) -> Intrinsic:
    """Lanes of a and b in turn, from their lower halves or their upper."""
    lanes = a.form.lanes

    def emit(build: Builder, x: Value, y: Value, half: Value) -> Value:
        zipped = [lane // 2 + lane % 2 * lanes for lane in range(2 * lanes)]
        low, high = shuffle(build, x, y, zipped[:lanes]), shuffle(build, x, y, zipped[lanes:])
        return build.select(build.icmp_unsigned("!=", half, half.type(0)), high, low)

    return Intrinsic(a.form, emit)


@intrinsic
def cast(x: VectorType, like: Any) -> Intrinsic:
    """To the element type of `like`. Floats truncate and saturate to integers; integers wrap."""
    element = element_of(like)
    return Intrinsic(
        x.form.of(element), lambda build, value, _: convert(build, value, x.form, element)
    )


@intrinsic
def bitcast(x: VectorType, like: Any) -> Intrinsic:
    """The same bits as elements of another type, and so in another count if the widths differ."""
    one = Form(element_of(like), 1)
    form = Form(one.element, x.form.lanes * x.form.bits // one.bits)
    return Intrinsic(form, lambda build, value, _: build.bitcast(value, form.type))


@intrinsic
def element_bits(x: VectorType) -> Intrinsic:
    return Intrinsic(types.int64, lambda build, _: vectors.I64(x.form.bits))


@intrinsic
def holds_floats(x: VectorType) -> Intrinsic:
    return Intrinsic(types.boolean, lambda build, _: I1(x.form.is_float))


@intrinsic
def select(condition: Any, a: Any, b: Any) -> Intrinsic:
    """a where the condition (a vector of bool, or one bool) holds, else b."""
    form, pair = lanewise(lambda build, form, *operands: operands, a, b)
    return Intrinsic(form, lambda build, test, *values: build.select(test, *pair(build, *values)))


def _generic(build: Builder, name: str, *operands: Value) -> Value:
    return call_llvm(build, name, operands[0].type, [operands[0].type], *operands)


def _extreme(name: str, symbol: str, a: Any, b: Any) -> Intrinsic:
    def emit(build: Builder, form: Form, x: Value, y: Value) -> Value:
        if form.is_float:
            return build.select(build.fcmp_ordered(symbol, y, x), y, x)
        return _generic(build, ("s" if form.is_signed else "u") + name, x, y)

    return lanewise(emit, a, b)


@intrinsic
def minimum(a: Any, b: Any) -> Intrinsic:
    """A NaN in `a` is kept, so that a clamp does not hide one."""
    return _extreme("min", "<", a, b)


@intrinsic
def maximum(a: Any, b: Any) -> Intrinsic:
    return _extreme("max", ">", a, b)


@intrinsic
def absolute(x: VectorType) -> Intrinsic:
    def emit(build: Builder, form: Form, value: Value) -> Value:
        if form.is_float:
            return _generic(build, "fabs", value)
        return _generic(build, "abs", value, I1(0)) if form.is_signed else value

    return lanewise(emit, x)


@intrinsic
def copy_sign(magnitude: Any, sign: Any) -> Intrinsic:
    return lanewise(lambda build, _, *values: _generic(build, "copysign", *values), magnitude, sign)


@intrinsic
def square_root(x: VectorType) -> Intrinsic:
    return lanewise(lambda build, _, value: _generic(build, "sqrt", value), x)


@intrinsic
def leading_zeros(x: VectorType) -> Intrinsic:
    return lanewise(lambda build, _, value: _generic(build, "ctlz", value, I1(0)), x)


@intrinsic
def multiply_add(a: Any, b: Any, c: Any) -> Intrinsic:
    """a * b + c, fused where the processor can."""

    def emit(build: Builder, form: Form, x: Value, y: Value, z: Value) -> Value:
        return (
            _generic(build, "fmuladd", x, y, z) if form.is_float else build.add(build.mul(x, y), z)
        )

    return lanewise(emit, a, b, c)


@intrinsic
def interleave(parts: ArrayType) -> Intrinsic:
    """Groups for `dot`: for each i, element i of parts[0], parts[1]... to fill 32 bits."""
    form = parts.item.form
    depth = max(1, 32 // form.bits)

    def emit(build: Builder, array: Value) -> Value:
        values = [build.load(build.gep(array, [I32(index)])) for index in range(depth)]
        zipped = [lane // 2 + lane % 2 * form.lanes for lane in range(2 * form.lanes)]
        while len(values) > 1:
            pairs = [
                shuffle(build, a, b, zipped) for a, b in zip(values[::2], values[1::2], strict=True)
            ]
            wider = vectors.vector_type(ir.IntType(2 * pairs[0].type.element.width), form.lanes)
            values = [build.bitcast(pair, wider) for pair in pairs]
        return build.bitcast(values[0], Form(form.element, form.lanes * depth).type)

    return Intrinsic(Form(form.element, form.lanes * depth), emit)


def primitive_intrinsic(name: str, result: Form, *operands: VectorType) -> Intrinsic:
    """The intrinsic for a function of `primitives`, which documents it."""
    forms = [operand.form for operand in operands]
    return Intrinsic(
        result,
        lambda build, *values: primitive(build, name, result, *zip(forms, values, strict=True)),
    )


@intrinsic
def dot(sums: VectorType, a: VectorType, b: VectorType) -> Intrinsic:
    return primitive_intrinsic("dot", sums.form, sums, a, b)


@intrinsic
def multiply_high(x: VectorType, multiplier: VectorType, addend: VectorType) -> Intrinsic:
    return primitive_intrinsic("multiply_high", x.form, x, multiplier, addend)


@intrinsic
def multiply_high_away(x: VectorType, multiplier: VectorType, addend: VectorType) -> Intrinsic:
    return primitive_intrinsic("multiply_high_away", x.form, x, multiplier, addend)


@intrinsic
def multiply_doubling(x: VectorType, y: VectorType) -> Intrinsic:
    return primitive_intrinsic("multiply_doubling", x.form, x, y)


@intrinsic
def shift_left_rounding(x: VectorType, counts: VectorType) -> Intrinsic:
    return primitive_intrinsic("shift_left_rounding", x.form, x, counts)


@intrinsic
def multiply_add_floor(a: VectorType, b: VectorType, c: VectorType) -> Intrinsic:
    return primitive_intrinsic("multiply_add_floor", a.form.of("int32"), a, b, c)


@intrinsic
def scale_by_power(x: VectorType, power: VectorType) -> Intrinsic:
    return primitive_intrinsic("scale_by_power", x.form, x, power)


@intrinsic
def round_even(x: VectorType) -> Intrinsic:
    return primitive_intrinsic("round_even", x.form, x)


@intrinsic
def round_to_int(x: VectorType) -> Intrinsic:
    return primitive_intrinsic("round_to_int", x.form.of("int32"), x)
