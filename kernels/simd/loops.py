"""Two kinds of `range`.

LLVM unrolls `unrolled(n)` whole, once n is a constant, and no other loop. `span(first, last)`
counts in 32 bits, which on a microcontroller takes half the registers and instructions.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model

from runner.kernels.simd.intrinsics import Intrinsic, intrinsic
from runner.kernels.simd.ir import I32, I64, Builder, Value, call_llvm
from runner.kernels.simd.numba_internals import steps_a_counter


class _CounterType(types.SimpleIteratorType):
    def __init__(self, is_unrolled: bool) -> None:
        self.is_unrolled = is_unrolled
        super().__init__("Unrolled" if is_unrolled else "Span", types.int64)


@register_model(_CounterType)
class _CounterModel(models.StructModel):
    def __init__(self, known: Any, counter: _CounterType) -> None:
        number = types.int64 if counter.is_unrolled else types.int32
        fields = [("position", types.EphemeralPointer(number)), ("stop", number)]
        super().__init__(known, counter, fields)


def _counter(build: Builder, start: Value, stop: Value) -> Value:
    """It holds the last value given out, so that LLVM sees one variable that steps at the end."""
    with build.goto_entry_block():
        position = build.alloca(start.type)
    build.store(build.sub(start, start.type(1)), position)
    counter = ir.LiteralStructType([position.type, stop.type])(None)
    return build.insert_value(build.insert_value(counter, position, 0), stop, 1)


@intrinsic
def unrolled(count: Any) -> Intrinsic:
    return Intrinsic(_CounterType(True), lambda build, stop: _counter(build, I64(0), stop))


@intrinsic
def span(first: Any, last: Any) -> Intrinsic:
    def emit(build: Builder, *bounds: Value) -> Value:
        return _counter(build, *(build.trunc(bound, I32) for bound in bounds))

    return Intrinsic(_CounterType(False), emit)


@lower_builtin("iternext", _CounterType)
@steps_a_counter
def _advance(context: Any, build: Builder, signature: Any, values: Any, result: Any) -> None:
    if signature.args[0].is_unrolled:
        request = build.module.add_metadata(["llvm.loop.unroll.full"])
        loop = ir.MDValue(build.module, [], str(len(build.module.metadata)))
        loop.operands = (loop, request)  # LLVM tells loops apart by a node that refers to itself
        build.block.unrolled_loop = loop
    position, stop = (build.extract_value(values[0], field) for field in range(2))
    current = build.add(build.load(position), stop.type(1), flags=["nsw"])
    build.store(current, position)
    result.set_valid(build.icmp_signed("<", current, stop))
    result.yield_(build.sext(current, I64))


@intrinsic
def keep_loops_apart() -> Intrinsic:
    """Follows a loop that ends the body of an unrolled one, and makes no code. Without it, LLVM
    would merge the two loops' branches, and lose the request to unroll."""
    return Intrinsic(None, lambda build: call_llvm(build, "sideeffect", ir.VoidType(), []))


@intrinsic
def item_of(items: types.BaseTuple, index: Any) -> Intrinsic:
    """`items[index]` in an unrolled loop. Numba's own branches can keep LLVM from unrolling it."""

    def emit(build: Builder, values: Value, wanted: Value) -> Value:
        item = build.extract_value(values, 0)
        for number in range(1, len(items)):
            is_wanted = build.icmp_signed("==", wanted, wanted.type(number))
            item = build.select(is_wanted, build.extract_value(values, number), item)
        return item

    return Intrinsic(types.unliteral(items[0]), emit)


@intrinsic
def lesser(a: Any, b: Any) -> Intrinsic:
    """`min` in 32 bits, as `span` counts."""

    def emit(build: Builder, *numbers: Value) -> Value:
        words = [build.trunc(number, I32) for number in numbers]
        return build.sext(call_llvm(build, "smin", I32, [I32], *words), I64)

    return Intrinsic(types.int64, emit)
