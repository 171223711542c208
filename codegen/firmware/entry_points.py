"""The code around a firmware's kernels: its entry points, and a function for each kind of step.

Workers run this without loading Numba.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from hashlib import sha256
from itertools import cycle
from typing import Any, NamedTuple

from llvmlite import ir

from runner.codegen import linking
from runner.codegen.firmware.helium import with_fenced_comparisons
from runner.codegen.firmware.names import FUNCTION_PREFIX, Entries
from runner.codegen.firmware.rows import RowFormat, Rows
from runner.codegen.firmware.stack import report_frames, with_frame_bytes
from runner.codegen.glue import KernelCall
from runner.codegen.linking import POINTER, new_function
from runner.codegen.program import ARENA, BANKS, CONSTANTS
from runner.frontend.graph.ops.camera import POINTER_ROOM
from runner.kernels.simd.ir import I8, I32, I64, Form, Value, call, keep_only, unknown
from runner.kernels.targets.target import Target
from runner.planner.allocation import bank_at

_CELL = ir.IntType(16)
_ROW = _CELL.as_pointer()


class Restore(NamedTuple):
    """Bytes of state, and their first values. Of a pattern that repeats, one is stored."""

    offset: int
    size: int
    initial: bytes


class FirmwareParts(NamedTuple):
    name: str
    rows: Rows
    routines: Mapping[str, KernelCall]
    constants: bytes
    restore_kernel: str
    restores: list[Restore]
    reader_offset: int | None  # in the arena, if the image is fed by rows
    bank_starts: tuple[int, ...]

    @property
    def fingerprint(self) -> tuple[object, ...]:
        """All of it, in a form whose repr leaves nothing out."""
        arrays = (sha256(data).digest() for data in (self.rows.cells.tobytes(), self.constants))
        return (*self._replace(rows=self.rows.formats, constants=b""), *arrays)  # type: ignore[arg-type]


class Helper(NamedTuple):
    """A function that LLVM calls for an instruction that the core lacks. See helpers.py."""

    operands: Sequence[str]
    result: str
    kernels: Sequence[KernelCall]  # one for each result


class Compiled(NamedTuple):
    code: bytes
    frame_bytes: dict[str, int]  # by function
    uses_fpu: bool  # or Helium, which is turned on with it


def compile_firmware(
    contents: FirmwareParts, helpers: Mapping[str, Helper], kernels: list[bytes], target: Target
) -> Compiled:
    module, entries, rows = ir.Module(), Entries.named(contents.name), contents.rows
    constants = _define_bytes(module, "constants", contents.constants, max(8, target.alignment))
    table = _define_bytes(module, entries.table, rows.cells.tobytes(), 2)
    banks = len(contents.bank_starts)
    functions = [
        _define_function(module, n, row, contents.routines[row.routine], constants, table, banks)
        for n, row in enumerate(rows.formats)
    ]
    step = _define_step(module, entries.step, functions)
    word = I32 if target.is_device else I64
    _define_runs(module, entries, step, table, rows.cells.nbytes, banks, word)
    _define_reset(module, entries.reset, contents.restore_kernel, contents.restores, banks)
    if contents.reader_offset is not None:
        _define_run_rows(module, entries, contents.reader_offset, contents.bank_starts)
    for symbol, helper in helpers.items():
        _define_helper(module, symbol, helper)
    if not target.is_device:  # LLVM aligns spilled vectors only where it has a frame pointer
        for function in functions:
            set.add(function.attributes, '"frame-pointer"="all"')
    report_frames(module)
    local = [*helpers, *(function.name for function in functions)]
    linked = linking.linked_module(module, kernels, {*entries, *local}, target)
    linking.optimize_fully(linked, target)
    # Any sooner, LLVM would drop the helpers: nothing calls them until it picks instructions.
    keep_only(linked, entries)
    if target.has("mve.fp"):
        linked = with_fenced_comparisons(linked)
    if not target.has_fpu:
        _fuse_multiply_adds(linked)
    elif target.is_device:
        target = _without_unused_fpu(linked, target)
    emit = partial(linking.target_machine(target).emit_object, linked)
    return Compiled(*with_frame_bytes(emit), target.has_fpu)


def _fuse_multiply_adds(module: Any) -> None:
    """In software too they then round once, as on the host."""
    for function in module.functions:
        if function.name == "llvm.fmuladd.f32":
            function.name = "llvm.fma.f32"


def _without_unused_fpu(module: Any, target: Target) -> Target:
    """LLVM also moves integers through the FPU, which the user's project may have left off."""
    has_floats = any(re.search(r"\bfloat\b", str(function)) for function in module.functions)
    if has_floats or target.has("mve.fp"):
        return target
    features = f"{target.features},-fpregs" if target.has("dsp") else target.features
    return replace(target, features=features, has_fpu=False)


def _define_bytes(module: ir.Module, name: str, content: bytes, alignment: int) -> Value:
    blob = ir.Constant(ir.ArrayType(I8, len(content)), bytearray(content))
    variable = ir.GlobalVariable(module, blob.type, name)
    variable.initializer, variable.global_constant, variable.align = blob, True, alignment
    return variable.bitcast(POINTER)


def _define_function(
    module: ir.Module,
    number: int,
    row: RowFormat,
    kernel: KernelCall,
    constants: Value,
    table: Value,
    banks: int,
) -> Value:
    """Takes the RAM and a row's cells, and gives the row to go on with.

    The RAM is the arena's address, or with several banks that of an array of their addresses.
    """
    build = new_function(module, f"{FUNCTION_PREFIX}{number}", _ROW, POINTER, _ROW)
    build.function.attributes.add("noinline")
    ram, cells = build.function.args
    bases = {ARENA: ram, CONSTANTS: constants}
    if banks > 1:
        addresses = build.bitcast(ram, POINTER.as_pointer())
        bases |= {BANKS[n]: build.load(build.gep(addresses, [I32(n)])) for n in range(banks)}
    operands = []
    for column in row.columns:
        value = I32(column.lowest)
        for cell in range(column.cells):
            value = build.add(value, build.shl(build.zext(build.load(cells), I32), I32(16 * cell)))
            cells = build.gep(cells, [I32(1)])
        base = bases.get(column.region)
        # Left in sight, an offset would join the kernel's own, which then fit no instruction.
        operands.append(
            unknown(build, build.gep(base, [value])) if base else build.sext(value, I64)
        )
    pending = iter(operands)
    status = kernel.emit(build, lambda kind: next(pending))
    if row.branches:
        elsewhere = build.bitcast(build.gep(table, [operands[-1]]), _ROW)
        cells = build.select(build.icmp_signed("==", status, I64(0)), cells, elsewhere)
    build.ret(cells)
    return build.function


def _define_step(module: ir.Module, name: str, functions: list[Value]) -> Value:
    """Runs the call of one row. An emulator tells the layers apart by stopping here."""
    build = new_function(module, name, _ROW, POINTER, _ROW)
    build.function.attributes.add("noinline")
    ram, row = build.function.args
    if not functions:  # it must still have an address of its own
        build.ret(row)
        return build.function
    cells, never = build.gep(row, [I32(1)]), build.append_basic_block()
    switch = build.switch(build.load(row), never)
    ir.IRBuilder(never).unreachable()
    for number, function in enumerate(functions):
        case = ir.IRBuilder(build.append_basic_block())
        case.ret(case.call(function, [ram, cells]))
        switch.add_case(_CELL(number), case.block)
    return build.function


def _define_runs(
    module: ir.Module,
    entries: Entries,
    step: Value,
    table: Value,
    table_bytes: int,
    banks: int,
    word: Any,
) -> None:
    """`try_run` gives how far past the table's end the last step went, which names a fault."""
    build = new_function(module, entries.try_run, I32, *[POINTER] * banks)
    build.function.attributes.add("noinline")
    ram = build.function.args[0]
    if banks > 1:
        addresses = build.alloca(POINTER, banks)
        for number, bank in enumerate(build.function.args):
            build.store(bank, build.gep(addresses, [I32(number)]))
        ram = build.bitcast(addresses, POINTER)
    first = build.bitcast(table, _ROW)
    end = build.add(build.ptrtoint(table, word), word(table_bytes))
    entry, (test, body, done) = build.block, (build.append_basic_block() for _ in range(3))
    build.branch(test)
    build.position_at_end(test)
    row = build.phi(_ROW)
    address = build.ptrtoint(row, word)
    build.cbranch(build.icmp_unsigned("<", address, end), body, done)
    build.position_at_end(body)
    row.add_incoming(first, entry)
    row.add_incoming(build.call(step, [ram, row]), body)
    build.branch(test)
    build.position_at_end(done)
    build.ret(build.trunc(build.sub(address, end), I32))

    run = new_function(module, entries.run, ir.VoidType(), *[POINTER] * banks)
    run.call(build.function, run.function.args)
    run.ret_void()


def _define_run_rows(
    module: ir.Module, entries: Entries, reader_offset: int, bank_starts: Sequence[int]
) -> None:
    """Leaves the function and its context where the layer that asks for rows finds them."""
    build = new_function(module, entries.run_rows, I32, *[POINTER] * (len(bank_starts) + 2))
    *arenas, function, context = build.function.args
    bank = bank_at(bank_starts, reader_offset)
    for number, pointer in enumerate((function, context)):
        offset = reader_offset - bank_starts[bank] + number * POINTER_ROOM
        place = build.gep(arenas[bank], [I32(offset)])
        build.store(pointer, build.bitcast(place, POINTER.as_pointer()), align=4)
    build.ret(build.call(module.get_global(entries.try_run), arenas))


def _define_reset(
    module: ir.Module, name: str, kernel: str, restores: list[Restore], banks: int
) -> None:
    """State lies in the first bank."""
    build = new_function(module, name, ir.VoidType(), *[POINTER] * banks)
    for number, (offset, size, initial) in enumerate(restores):
        destination = build.gep(build.function.args[0], [I32(offset)])
        origin = _define_bytes(module, f"initial_{number}", initial, 1)
        call(build, kernel, I64, destination, origin, I64(len(initial)), I64(size))
    build.ret_void()


def _define_helper(module: ir.Module, name: str, helper: Helper) -> None:
    result, forms = Form(helper.result, 1), [Form(operand, 1) for operand in helper.operands]
    results = ir.LiteralStructType([result.type] * len(helper.kernels))
    build = new_function(module, name, results, *(form.type for form in forms))
    operands = [
        (build.sext if form.is_signed else build.zext)(build.bitcast(x, ir.IntType(form.bits)), I64)
        for form, x in zip(forms, build.function.args, strict=True)
    ]
    pending, packed = cycle(operands), results(None)
    for number, kernel in enumerate(helper.kernels):
        bits = build.trunc(kernel.emit(build, lambda kind: next(pending)), ir.IntType(result.bits))
        packed = build.insert_value(packed, build.bitcast(bits, result.type), number)
    build.ret(packed)
