"""The code around a kernel that makes it a routine. Workers run this without loading Numba."""

from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from runner.codegen import linking
from runner.kernels.simd.ir import I8, I32, I64, Builder, Form, Value, call
from runner.kernels.targets.target import Target

# Stand for the leaves of a kernel's arguments that are not compiled in.
ADDRESS, INTEGER, FLOAT, PARAMETER = "address", "integer", "float", "parameter"


class KernelCall(NamedTuple):
    symbol: str
    leaves: tuple[Any, ...]  # as in a Routine

    def emit(self, build: Builder, next_operand: Callable[[str], Value]) -> Value:
        """Gives the kernel's result. `next_operand` gives the leaves that vary, in turn."""
        arguments = [next_operand(x) if isinstance(x, str) else _constant(x) for x in self.leaves]
        return call(build, self.symbol, I64, *arguments)


def _constant(leaf: Any) -> Value:
    """A leaf that only carries a type is passed as null."""
    if leaf is None:
        return linking.POINTER(None)
    if isinstance(leaf, int):
        return I64(leaf)
    element, content = leaf
    value = np.frombuffer(content, element).item()
    return I8(int(value)) if element == "bool" else Form(element, 1).constant(value)


def compile_routine(name: str, kernel: KernelCall, bitcode: bytes, target: Target) -> bytes:
    """For the host: `int64 routine(int64 *operands)`, or else one that takes two parameters."""
    build = linking.new_function(ir.Module(), name, I64, I64, I64, aligns_stack=True)
    positions = count()

    def next_operand(kind: str) -> Value:
        if kind == PARAMETER:
            return build.function.args[next(positions)]
        operands = build.inttoptr(build.function.args[0], I64.as_pointer())
        value = build.load(build.gep(operands, [I64(next(positions))]))
        if kind == FLOAT:
            return build.bitcast(build.trunc(value, I32), ir.FloatType())
        return build.inttoptr(value, linking.POINTER) if kind == ADDRESS else value

    build.ret(kernel.emit(build, next_operand))
    linking.call_libraries_indirectly(build.module)
    module = linking.linked_module(build.module, [bitcode], {name}, target)
    linking.optimize_routine(module, target)
    return linking.loadable_object(module, target)
