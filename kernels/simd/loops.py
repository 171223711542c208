"""Two kinds of `range`.

LLVM unrolls `unrolled(n)` whole, once n is a constant, and no other loop. `span(first, last)`
counts in 32 bits, which on a microcontroller takes half the registers and instructions.
"""

from collections import defaultdict
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_model

from runner.kernels.simd.ir import I32, I64, Builder, Value
from runner.kernels.simd.words import Word, word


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
    position = cgutils.alloca_once_value(build, build.sub(start, start.type(1)))
    return cgutils.make_anonymous_struct(build, [position, stop])


@word
def unrolled(count: Any) -> Word:
    return Word(_CounterType(True), lambda build, stop: _counter(build, I64(0), stop))


@word
def span(first: Any, last: Any) -> Word:
    def emit(build: Builder, *bounds: Value) -> Value:
        return _counter(build, *(build.trunc(bound, I32) for bound in bounds))

    return Word(_CounterType(False), emit)


@lower_builtin("iternext", _CounterType)
@iternext_impl(RefType.UNTRACKED)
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


def mark_unrolled_loops(module: ir.Module) -> None:
    """The request to unroll belongs on the branch back to a loop's header. Numba writes that branch
    after the code above has run, so it is marked once the module is complete."""
    sources: dict[Any, list[Any]] = defaultdict(list)  # of each block, the way into it first
    reached = [function.blocks[0] for function in module.functions if function.blocks]
    for block in reached:
        for successor in (x for x in block.terminator.operands if isinstance(x, ir.Block)):
            if not sources[successor]:
                reached.append(successor)
            sources[successor].append(block)
    for block in reached:
        if loop := getattr(block, "unrolled_loop", None):
            branches = sources[block]
            if (
                len(branches) == 1
            ):  # a long loop's header starts with an EXTENDED_ARG, a block apart
                branches = sources[branches[0]]
            for latch in branches[1:]:
                latch.terminator.set_metadata("llvm.loop", loop)
