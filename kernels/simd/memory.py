"""Loads and stores. No intrinsic touches a byte outside the elements that it names."""

from typing import Any

from llvmlite import ir
from numba import types

from runner.kernels.arguments import element_bytes
from runner.kernels.simd.intrinsics import Intrinsic, intrinsic
from runner.kernels.simd.ir import (
    I8,
    I32,
    I64,
    Builder,
    Form,
    Value,
    call_llvm,
    convert,
    primitive,
    shuffle,
    splat,
    unknown,
)
from runner.kernels.simd.types import ArrayType, LanesType, PointerType, VectorType, element_of

MAX_REGISTERS = 64


def _computed(pointer: PointerType, lanes: int) -> Form:
    form = Form(pointer.element, lanes)
    return form.of("float32") if form.is_short_float else form


def _stored(pointer: PointerType, lanes: int) -> Form:
    return Form("uint8" if pointer.element == "bool" else pointer.element, lanes)


def _first_lanes(build: Builder, count: Value, lanes: int) -> Value:
    index = I32 if lanes <= 16 else I8
    count = build.select(build.icmp_signed("<", count, I64(lanes)), count, I64(lanes))
    positions = ir.Constant(ir.VectorType(index, lanes), list(range(lanes)))
    return build.icmp_unsigned("<", positions, splat(build, build.trunc(count, index), lanes))


def _read_masked(build: Builder, address: Value, form: Form, mask: Value) -> Value:
    address = build.bitcast(address, form.type.as_pointer())
    arguments = (address, I32(form.bits // 8), mask, form.constant(0))
    return call_llvm(build, "masked.load", form.type, (form.type, address.type), *arguments)


def _read(
    build: Builder, pointer: PointerType, address: Value, form: Form, count: Value = None
) -> Value:
    if count is not None and form.lanes > 1:
        return _read_masked(build, address, form, _first_lanes(build, count, form.lanes))
    address = build.bitcast(address, form.type.as_pointer())
    loaded = build.load(address, align=element_bytes(pointer.element))
    if pointer.is_constant:
        loaded.set_metadata("invariant.load", build.module.add_metadata([]))
    return loaded


def _loading(simd: LanesType, pointer: PointerType) -> Intrinsic:
    stored, computed = _stored(pointer, simd.lanes), _computed(pointer, simd.lanes)

    def emit(build: Builder, _: Value, address: Value, count: Value = None) -> Value:
        return convert(
            build, _read(build, pointer, address, stored, count), stored, computed.element
        )

    return Intrinsic(computed, emit)


@intrinsic
def load(simd: LanesType, pointer: PointerType) -> Intrinsic:
    """A vector from memory. 16-bit floats are widened to float32."""
    return _loading(simd, pointer)


@intrinsic
def load_part(simd: LanesType, pointer: PointerType, count: Any) -> Intrinsic:
    """`load` of the first `count` lanes, at least one. The others are zero."""
    return _loading(simd, pointer)


@intrinsic
def load_between(simd: LanesType, pointer: PointerType, first: Any, last: Any) -> Intrinsic:
    """`load` of lanes `first` up to `last`, which may lie beyond it. The others are zero."""
    stored, computed = _stored(pointer, simd.lanes), _computed(pointer, simd.lanes)

    def emit(build: Builder, _: Value, address: Value, start: Value, stop: Value) -> Value:
        numbers = ir.Constant(stored.of("int32").type, list(range(simd.lanes)))
        start, stop = (splat(build, build.trunc(x, I32), simd.lanes) for x in (start, stop))
        mask = build.and_(
            build.icmp_signed(">=", numbers, start), build.icmp_signed("<", numbers, stop)
        )
        return convert(build, _read_masked(build, address, stored, mask), stored, computed.element)

    return Intrinsic(computed, emit)


@intrinsic
def load_alternate(simd: LanesType, pointer: PointerType, count: Any) -> Intrinsic:
    """`load_part` of every other element. Those in between are read too, and dropped."""
    double = _loading(LanesType(2 * simd.lanes), pointer)

    def emit(build: Builder, lanes: Value, address: Value, count: Value) -> Value:
        count = build.select(build.icmp_signed("<", count, I64(simd.lanes)), count, I64(simd.lanes))
        spanned = double.emit(build, lanes, address, build.sub(build.add(count, count), I64(1)))
        return shuffle(build, spanned, spanned, range(0, 2 * simd.lanes, 2))

    return Intrinsic(_computed(pointer, simd.lanes), emit)


@intrinsic
def load_stored(simd: LanesType, pointer: PointerType, count: Any) -> Intrinsic:
    """`load_part` that leaves 16-bit floats as they are."""
    form = _stored(pointer, simd.lanes)
    return Intrinsic(form, lambda build, _, address, n: _read(build, pointer, address, form, n))


@intrinsic
def load_repeated(simd: LanesType, pointer: PointerType) -> Intrinsic:
    """One element in every lane."""
    one = _loading(LanesType(1), pointer)
    return Intrinsic(
        _computed(pointer, simd.lanes),
        lambda build, *values: splat(build, one.emit(build, *values), simd.lanes),
    )


@intrinsic
def load_indexed(pointer: PointerType, indices: VectorType, count: Any) -> Intrinsic:
    """pointer[indices] in the first `count` lanes."""
    lanes = indices.form.lanes
    stored, computed = _stored(pointer, lanes), _computed(pointer, lanes)

    def emit(build: Builder, address: Value, offsets: Value, count: Value) -> Value:
        offsets = convert(build, offsets, indices.form, "int32")
        if lanes == 1:
            loaded = build.load(build.gep(address, [offsets]))
            return convert(build, loaded, stored, computed.element)
        # For Helium, LLVM would fold a base that steps into the offsets, and lose its loop's end.
        address = unknown(build, address)
        addresses = build.gep(address, [I32(0)])  # llvmlite cannot build one from a vector
        addresses.indices, addresses.type = [offsets], ir.VectorType(address.type, lanes)
        arguments = (
            addresses,
            I32(stored.bits // 8),
            _first_lanes(build, count, lanes),
            stored.constant(0),
        )
        loaded = call_llvm(
            build, "masked.gather", stored.type, (stored.type, addresses.type), *arguments
        )
        return convert(build, loaded, stored, computed.element)

    return Intrinsic(computed, emit)


@intrinsic
def look_up_bytes(table: PointerType, indices: VectorType) -> Intrinsic:
    """table[indices], for a constant table of 256 bytes and uint8 indices."""
    form = indices.form.of(table.element)

    def emit(build: Builder, address: Value, picks: Value) -> Value:
        operands = (Form("int64", 1), build.ptrtoint(address, I64)), (indices.form, picks)
        return primitive(build, "look_up_bytes", form, *operands)

    return Intrinsic(form, emit)


def _storing(pointer: PointerType, vector: VectorType) -> Intrinsic:
    lanes = vector.form.lanes
    stored = _stored(pointer, lanes)

    def emit(build: Builder, address: Value, value: Value, count: Value = None) -> None:
        value = convert(build, value, vector.form, pointer.element)
        value = convert(build, value, vector.form.of(pointer.element), stored.element)
        address = build.bitcast(address, stored.type.as_pointer())
        if count is None or lanes == 1:
            build.store(value, address, align=element_bytes(pointer.element))
        elif pointer.element in ("float32", "float64"):
            masked(build, address, value, count)
        else:
            # LLVM's x86 back end stores all the wide bytes if a narrowing store has one lane.
            with build.if_else(build.icmp_signed("==", count, I64(1))) as (single, several):
                with single:
                    first = build.bitcast(address, stored.scalar.as_pointer())
                    build.store(build.extract_element(value, I32(0)), first, align=1)
                with several:
                    masked(build, address, value, count)

    def masked(build: Builder, address: Value, value: Value, count: Value) -> None:
        arguments = (value, address, I32(stored.bits // 8), _first_lanes(build, count, lanes))
        call_llvm(build, "masked.store", ir.VoidType(), (stored.type, address.type), *arguments)

    return Intrinsic(None, emit)


@intrinsic
def store(pointer: PointerType, vector: VectorType) -> Intrinsic:
    """Writes a vector, cast to the pointer's type."""
    return _storing(pointer, vector)


@intrinsic
def store_part(pointer: PointerType, vector: VectorType, count: Any) -> Intrinsic:
    """`store` of the first `count` lanes, at least one."""
    return _storing(pointer, vector)


@intrinsic
def prefetch(pointer: PointerType) -> Intrinsic:
    """Asks for a line to be brought to the second-level cache. The address need not be valid."""

    def emit(build: Builder, address: Value) -> None:
        line, for_reading_data = build.bitcast(address, I8.as_pointer()), (I32(0), I32(2), I32(1))
        call_llvm(build, "prefetch", ir.VoidType(), [line.type], line, *for_reading_data)

    return Intrinsic(None, emit)


def _depth(pointer: PointerType) -> int:
    return max(1, 4 // element_bytes(pointer.element))


@intrinsic
def dot_depth(pointer: PointerType) -> Intrinsic:
    """How many of these elements make a group: the 32 bits that one lane of `dot` consumes."""
    return Intrinsic(types.int64, lambda build, _: I64(_depth(pointer)))


@intrinsic
def in_groups(simd: LanesType, pointer: PointerType) -> Intrinsic:
    """The lanes of a vector that holds one group of these elements for each lane of `simd`."""
    return Intrinsic(LanesType(simd.lanes * _depth(pointer)), lambda build, lanes, _: lanes)


@intrinsic
def load_groups(simd: LanesType, pointer: PointerType) -> Intrinsic:
    """A whole vector exactly as stored, for `dot`. `simd` comes from `in_groups`."""
    form = _stored(pointer, simd.lanes)
    return Intrinsic(form, lambda build, _, address: _read(build, pointer, address, form))


@intrinsic
def load_repeated_group(simd: LanesType, pointer: PointerType) -> Intrinsic:
    """The group at an address, once for each lane of `simd`."""
    form = _stored(pointer, simd.lanes * _depth(pointer))
    group = Form("int32" if _depth(pointer) > 1 else pointer.element, 1)

    def emit(build: Builder, _: Value, address: Value) -> Value:
        return primitive(
            build, "repeat_group", form, (group, _read(build, pointer, address, group))
        )

    return Intrinsic(form, emit)


@intrinsic
def reinterpret(pointer: PointerType, like: Any) -> Intrinsic:
    """The same address, as a writable pointer to the element type of `like`."""
    result = PointerType(element_of(like))
    return Intrinsic(
        result, lambda build, address, _: build.bitcast(address, result.stored.as_pointer())
    )


@intrinsic
def is_same_place(a: PointerType, b: PointerType) -> Intrinsic:
    return Intrinsic(types.boolean, lambda build, x, y: build.icmp_unsigned("==", x, y))


@intrinsic
def registers(like: Any) -> Intrinsic:
    """An array of MAX_REGISTERS values of the type of `like`, not yet set.

    Only the host may keep pointers in one: indexing it takes them for 8 bytes on any target.
    """

    def emit(build: Builder, value: Value) -> Value:
        with build.goto_entry_block():
            array = build.alloca(ir.ArrayType(value.type, MAX_REGISTERS))
        return build.gep(array, [I32(0), I32(0)])

    return Intrinsic(ArrayType(types.unliteral(like)), emit)
