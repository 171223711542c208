"""The code around a firmware's kernels: its entry points, and a function for each kind of step.

Workers run this without loading Numba.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from llvmlite import ir

from runner.kernels.simd.ir import I8, I32, I64, Value, hidden
from runner.kernels.targets import Target
from runner.mcu.image import FUNCTION_PREFIX, Entries
from runner.scheduler.native import linking
from runner.scheduler.native.glue import kernel_arguments
from runner.scheduler.native.linking import POINTER, call_kernel, new_function

NUMBER, ARENA, CONSTANTS = "number", "arena", "constants"

_CELL = ir.IntType(16)
_ROW = _CELL.as_pointer()


class Column(NamedTuple):
    """A run-time argument of a kernel: `lowest`, plus what its cells of the step's row hold."""

    region: str  # what it is an offset into
    lowest: int
    cells: int


class Function(NamedTuple):
    kernel: str
    leaves: tuple[Any, ...]  # as in a Routine
    columns: tuple[Column, ...]


class Restore(NamedTuple):
    """A state's first value. If all of its bytes are alike, one is stored."""

    state: int
    initial: int
    stored_bytes: int
    state_bytes: int


class Source(NamedTuple):
    functions: list[Function]
    constants: bytes
    table: int  # where it starts among the constants
    step_count: int
    restores: list[Restore]


class Helper(NamedTuple):
    """A function that LLVM calls for an instruction that the core lacks."""

    kernel: str
    operands: Sequence[str]  # integer types, which the kernel takes as int64
    bits: int  # of each result
    results: Sequence[tuple[int, ...]]  # for each, the kernel's further arguments


def compile_firmware(
    name: str,
    source: Source,
    restore_kernel: str,
    helpers: Mapping[str, Helper],
    kernels: list[bytes],
    target: Target,
) -> bytes:
    module, entries = ir.Module(), Entries.named(name)
    blob = ir.Constant(ir.ArrayType(I8, len(source.constants)), bytearray(source.constants))
    variable = ir.GlobalVariable(module, blob.type, "constants")
    variable.initializer, variable.global_constant, variable.align = blob, True, 8
    constants = variable.bitcast(POINTER)

    step = _define_step(module, entries.step, source.functions, constants)
    _define_runs(module, entries, step, constants, source)
    _define_reset(module, entries.reset, restore_kernel, constants, source.restores)
    for symbol, helper in helpers.items():
        _define_helper(module, symbol, helper)

    local = [*helpers, *(f"{FUNCTION_PREFIX}{n}" for n in range(len(source.functions)))]
    optimized = linking.optimized_module(module, kernels, {*entries, *local}, target)
    # Any sooner, LLVM would drop the helpers: nothing calls them until it picks instructions.
    linking.keep_only(optimized, entries)
    code = linking.target_machine(target).emit_object(optimized)
    # Bare-metal GCC writes no such note, and its linker warns if only some objects have one.
    return b".comment.unused".join(code.rsplit(b".note.GNU-stack", 1))


def _define_function(module: ir.Module, name: str, function: Function, constants: Value) -> Value:
    """Takes the arena and a row's cells. Gives the next row, or null after a fault."""
    build = new_function(module, name, _ROW, POINTER, _ROW)
    build.function.attributes.add("noinline")
    arena, cells = build.function.args
    words = []
    for column in function.columns:
        word = I32(column.lowest)
        for cell in range(column.cells):
            word = build.add(word, build.shl(build.zext(build.load(cells), I32), I32(16 * cell)))
            cells = build.gep(cells, [I32(1)])
        base = {ARENA: arena, CONSTANTS: constants}.get(column.region)
        # Left in sight, an offset would join the kernel's own, which then fit no instruction.
        words.append(hidden(build, build.gep(base, [word])) if base else build.sext(word, I64))
    pending = iter(words)
    arguments = kernel_arguments(function.leaves, lambda kind: next(pending))
    status = call_kernel(build, function.kernel, arguments)
    build.ret(build.select(build.icmp_signed("==", status, I64(0)), cells, _ROW(None)))
    return build.function


def _define_step(
    module: ir.Module, name: str, functions: list[Function], constants: Value
) -> Value:
    """Runs the step of one row. An emulator tells the layers apart by stopping here."""
    build = new_function(module, name, _ROW, POINTER, _ROW)
    build.function.attributes.add("noinline")
    arena, row = build.function.args
    cells, never = build.gep(row, [I32(1)]), build.append_basic_block()
    switch = build.switch(build.load(row), never)
    ir.IRBuilder(never).unreachable()
    for number, function in enumerate(functions):
        callee = _define_function(module, f"{FUNCTION_PREFIX}{number}", function, constants)
        case = ir.IRBuilder(build.append_basic_block())
        case.ret(case.call(callee, [arena, cells]))
        switch.add_case(_CELL(number), case.block)
    return build.function


def _define_runs(
    module: ir.Module, entries: Entries, step: Value, constants: Value, source: Source
) -> None:
    build = new_function(module, entries.try_run, I32, POINTER)
    table = build.bitcast(build.gep(constants, [I32(source.table)]), _ROW)
    entry = build.block
    test, body, done, failed = (build.append_basic_block() for _ in range(4))
    build.branch(test)
    build.position_at_end(test)
    row, count = build.phi(_ROW), build.phi(I32)
    build.cbranch(build.icmp_unsigned("<", count, I32(source.step_count)), body, done)
    build.position_at_end(body)
    next_row, next_count = build.call(step, [build.function.args[0], row]), build.add(count, I32(1))
    build.cbranch(build.icmp_unsigned("==", next_row, _ROW(None)), failed, test)
    for phi, start, again in ((row, table, next_row), (count, I32(0), next_count)):
        phi.add_incoming(start, entry)
        phi.add_incoming(again, body)
    ir.IRBuilder(done).ret(I32(0))
    ir.IRBuilder(failed).ret(next_count)

    run = new_function(module, entries.run, ir.VoidType(), POINTER)
    run.call(build.function, run.function.args)
    run.ret_void()


def _define_reset(
    module: ir.Module, name: str, kernel: str, constants: Value, restores: list[Restore]
) -> None:
    build = new_function(module, name, ir.VoidType(), POINTER)
    for state, initial, stored_bytes, state_bytes in restores:
        destination = build.gep(build.function.args[0], [I32(state)])
        origin = build.gep(constants, [I32(initial)])
        call_kernel(
            build, kernel, (destination, origin, I64(int(stored_bytes > 1)), I64(state_bytes))
        )
    build.ret_void()


def _define_helper(module: ir.Module, name: str, helper: Helper) -> None:
    each = ir.IntType(helper.bits)
    results = ir.LiteralStructType([each] * len(helper.results))
    types = [ir.IntType(int(operand.split("int")[1])) for operand in helper.operands]
    build = new_function(module, name, results, *types)
    operands = [
        (build.zext if operand.startswith("u") else build.sext)(value, I64)
        for operand, value in zip(helper.operands, build.function.args, strict=True)
    ]
    packed = results(None)
    for number, further in enumerate(helper.results):
        result = call_kernel(build, helper.kernel, [*operands, *map(I64, further)])
        packed = build.insert_value(packed, build.trunc(result, each), number)
    build.ret(packed)
