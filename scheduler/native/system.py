"""Words that the executor needs and no kernel does: calls by address, atomics and a clock."""

from typing import Any

from llvmlite import ir
from numba import types

from runner.kernels.simd.ir import I1, I8, I64, Builder, Form, Value, call, call_llvm, primitive
from runner.kernels.simd.types import PointerType
from runner.kernels.simd.words import Word, word


@word
def call_address(address: Any, argument: Any) -> Word:
    """Calls `int64 function(int64)`, such as a routine."""
    function = ir.FunctionType(I64, [I64]).as_pointer()
    return Word(types.int64, lambda build, at, x: build.call(build.inttoptr(at, function), [x]))


@word
def words_at(address: Any) -> Word:
    return Word(PointerType("int64"), lambda build, at: build.inttoptr(at, I64.as_pointer()))


@word
def copy_bytes(destination: Any, source: Any, count: Any) -> Word:
    def emit(build: Builder, to: Value, origin: Value, size: Value) -> None:
        pointers = [build.inttoptr(address, I8.as_pointer()) for address in (to, origin)]
        call_llvm(
            build,
            "memcpy",
            ir.VoidType(),
            [*(p.type for p in pointers), I64],
            *pointers,
            size,
            I1(0),
        )

    return Word(None, emit)


@word
def ticks() -> Word:
    """The processor's counter, whose rate is steady but unknown."""
    return Word(types.int64, lambda build: call(build, "llvm.readcyclecounter", I64))


@word
def pause() -> Word:
    """Tells the processor that this is a waiting loop."""
    return Word(types.int64, lambda build: primitive(build, "pause", Form("int64", 1)))


@word
def atomic_load(place: PointerType) -> Word:
    return Word(types.int64, lambda build, at: build.load_atomic(at, "acquire", 8))


@word
def atomic_store(place: PointerType, value: Any) -> Word:
    return Word(None, lambda build, at, new: build.store_atomic(new, at, "release", 8))


@word
def atomic_add(place: PointerType, amount: Any) -> Word:
    return Word(None, lambda build, at, n: build.atomic_rmw("add", at, n, "acq_rel"))


@word
def compare_and_swap(place: PointerType, expected: Any, value: Any) -> Word:
    """Whether the place held `expected`, and so now holds `value`."""

    def emit(build: Builder, at: Value, old: Value, new: Value) -> Value:
        return build.extract_value(build.cmpxchg(at, old, new, "acq_rel", "acquire"), 1)

    return Word(types.boolean, emit)
