"""The function around a kernel that makes it a routine. Workers run this without loading Numba."""

from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np
from llvmlite import ir

from runner.kernels.simd.ir import I64, Value
from runner.kernels.targets import Target
from runner.scheduler.native import linking

ADDRESS, INTEGER, PARAMETER = "address", "integer", "parameter"


def kernel_arguments(
    specialised: tuple[Any, ...], next_word: Callable[[str], Value]
) -> list[Value]:
    """A routine's leaves as IR. `next_word` gives those that are not constants, in turn."""

    def argument(leaf: Any) -> Value:
        if isinstance(leaf, str):
            return next_word(leaf)
        scalar = np.frombuffer(leaf[1], leaf[0])[0] if isinstance(leaf, tuple) else leaf
        return linking.constant_argument(scalar)

    return list(map(argument, specialised))


def glue_for(name: str, specialised: tuple[Any, ...], kernel: str) -> ir.Module:
    build = linking.new_function(ir.Module(), name, I64, I64, I64, aligns_stack=True)
    positions = count()

    def next_word(kind: str) -> Value:
        if kind == PARAMETER:
            return build.function.args[next(positions)]
        words = build.inttoptr(build.function.args[0], I64.as_pointer())
        word = build.load(build.gep(words, [I64(next(positions))]))
        return build.inttoptr(word, linking.POINTER) if kind == ADDRESS else word

    build.ret(linking.call_kernel(build, kernel, kernel_arguments(specialised, next_word)))
    return build.module


def compile_routine(
    name: str, specialised: tuple[Any, ...], kernel: str, bitcode: bytes, target: Target
) -> bytes:
    return linking.emit_object(glue_for(name, specialised, kernel), [bitcode], {name}, target)
