"""`unrolled(n)`: a `range(n)` that LLVM unrolls whole, once n is a constant. No other loop is."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_model

from runner.kernels.simd.ir import I64, Builder, Value
from runner.kernels.simd.words import Word, word


class _CounterType(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("Unrolled", types.int64)


@register_model(_CounterType)
class _CounterModel(models.StructModel):
    def __init__(self, known: Any, counter: _CounterType) -> None:
        fields = [("position", types.EphemeralPointer(types.int64)), ("stop", types.int64)]
        super().__init__(known, counter, fields)


@word
def unrolled(count: Any) -> Word:
    def emit(build: Builder, stop: Value) -> Value:
        position = cgutils.alloca_once_value(build, I64(0))
        return cgutils.make_anonymous_struct(build, [position, stop])

    return Word(_CounterType(), emit)


@lower_builtin("iternext", _CounterType)
@iternext_impl(RefType.UNTRACKED)
def _advance(context: Any, build: Builder, signature: Any, values: Any, result: Any) -> None:
    request = build.module.add_metadata(["llvm.loop.unroll.full"])
    loop = build.block.unrolled_loop = ir.MDValue(build.module, [], str(len(build.module.metadata)))
    loop.operands = (loop, request)  # LLVM tells loops apart by a node that refers to itself
    position, stop = (build.extract_value(values[0], field) for field in range(2))
    current = build.load(position)
    build.store(build.add(current, I64(1), flags=["nsw"]), position)
    result.set_valid(build.icmp_signed("<", current, stop))
    result.yield_(current)


def mark_unrolled_loops(module: ir.Module) -> None:
    """The request to unroll belongs on the branch back to a loop's header. Numba writes that branch
    after the code above has run, so it is marked once the module is complete."""
    for block in (block for function in module.functions for block in function.blocks):
        for successor in block.terminator.operands:
            if loop := getattr(successor, "unrolled_loop", None):
                block.terminator.set_metadata("llvm.loop", loop)
