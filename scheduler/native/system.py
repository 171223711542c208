"""Words that the executor needs and no kernel does: calls by address, atomics and a clock."""

from typing import Any

from llvmlite import ir
from numba import types

from runner.kernels.simd.ir import I1, I8, I64, Builder, Value, call, call_llvm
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
