"""The function around a kernel that makes it a routine. Workers run this without loading Numba."""

from typing import Any

import numpy as np
from llvmlite import ir

from runner.kernels.simd.ir import I64
from runner.kernels.targets import Target
from runner.scheduler.native import linking

ADDRESS, INTEGER = "address", "integer"


def glue_for(name: str, specialised: tuple[Any, ...], kernel: str) -> ir.Module:
    build = linking.new_function(ir.Module(), name, I64, I64.as_pointer())
    arguments, used = [], 0
    for leaf in specialised:
        if leaf in (ADDRESS, INTEGER):
            word = build.load(build.gep(build.function.args[0], [I64(used)]))
            arguments.append(build.inttoptr(word, linking.POINTER) if leaf == ADDRESS else word)
            used += 1
        else:
            scalar = np.frombuffer(leaf[1], leaf[0])[0] if isinstance(leaf, tuple) else leaf
            arguments.append(linking.constant_argument(scalar))
    build.ret(linking.call_kernel(build, kernel, arguments))
    return build.module


def compile_routine(
    name: str, specialised: tuple[Any, ...], kernel: str, bitcode: bytes, target: Target
) -> bytes:
    return linking.emit_object(glue_for(name, specialised, kernel), [bitcode], {name}, target)
