"""LLVM's part: calls to lowered kernels, with constants for arguments, become an object file."""

from collections.abc import Collection, Iterable
from functools import cache
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir

from runner.kernels.simd.ir import I8, I32, I64, Builder, Form, Value, call
from runner.kernels.simd.primitives import define_primitives
from runner.kernels.targets import Target

POINTER = I8.as_pointer()


@cache
def _initialize() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


def target_machine(target: Target | None = None) -> Any:
    _initialize()
    if target is None:
        return llvm.Target.from_default_triple().create_target_machine()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, 3, "static" if target.is_device else "pic", "small"
    )


def keep_only(module: Any, exported: Collection[str]) -> None:
    """Makes every other definition internal, so that it can be inlined and dropped."""
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and not value.name.startswith("llvm."):
            value.linkage = "external" if value.name in exported else "internal"


def constant_argument(leaf: Any) -> Value:
    """A scalar of a launch's arguments. Those that only carry a type are passed as null."""
    if isinstance(leaf, int):
        return I64(int(leaf))
    if isinstance(leaf, np.generic):
        return (
            I8(int(leaf)) if leaf.dtype == bool else Form(leaf.dtype.name, 1).constant(leaf.item())
        )
    return ir.Constant(POINTER, None)


def call_kernel(build: Builder, symbol: str, arguments: Iterable[Value]) -> Value:
    """Calls a lowered kernel as Numba would, and gives its int64 result, or 0 if it has none."""
    with build.goto_entry_block():
        result, exception = build.alloca(I64), build.alloca(POINTER)
    build.store(I64(0), result)
    call(build, symbol, I32, result, exception, *arguments)
    return build.load(result)


def optimized_module(
    glue: ir.Module, kernels: Iterable[bytes], exported: Collection[str], target: Target
) -> Any:
    machine = target_machine(target)

    def retargeted(module: Any) -> Any:
        module.triple, module.data_layout = target.triple, str(machine.target_data)
        return module

    context = llvm.create_context()
    module = retargeted(llvm.parse_assembly(str(glue), context))
    for bitcode in kernels:
        module.link_in(retargeted(llvm.parse_bitcode(bitcode, context)))
    needed = [function.name for function in module.functions if function.is_declaration]
    module.link_in(retargeted(llvm.parse_assembly(define_primitives(needed, target), context)))
    keep_only(module, exported)

    # Kernels are written in vectors and say which loops to unroll, so LLVM need not guess.
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_unrolling = tuning.loop_vectorization = tuning.loop_interleaving = False
    tuning.slp_vectorization = False
    builder = llvm.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(module, builder)
    return module


def emit_object(
    glue: ir.Module, kernels: Iterable[bytes], exported: Collection[str], target: Target
) -> bytes:
    return target_machine(target).emit_object(optimized_module(glue, kernels, exported, target))


def new_function(
    module: ir.Module, name: str, result: Any, *parameters: Any, aligns_stack: bool = False
) -> Builder:
    """A function whose loops LLVM will not turn into calls of memset or memcpy."""
    function = ir.Function(module, ir.FunctionType(result, parameters), name)
    function.attributes.add("nounwind")
    set.add(function.attributes, '"no-builtins"')  # llvmlite's own `add` knows no string attributes
    if aligns_stack:  # LLVM aligns spilled vectors only where it has a frame pointer
        set.add(function.attributes, '"frame-pointer"="all"')
    return ir.IRBuilder(function.append_basic_block())
