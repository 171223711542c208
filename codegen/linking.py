"""LLVM's part: calls to lowered kernels, with constants for arguments, become an object file."""

from collections.abc import Collection, Iterable
from functools import cache
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir

from runner.kernels.simd.ir import I8, I32, Builder, keep_only
from runner.kernels.simd.primitives import define_primitives
from runner.kernels.targets.target import Target

POINTER = I8.as_pointer()


@cache
def _initialize() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


def target_machine(target: Target, code_model: str = "small") -> Any:
    _initialize()
    relocation = "static" if target.is_device or code_model == "large" else "pic"
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, 3, relocation, code_model, abiname=target.abi
    )


def loadable_object(module: Any, target: Target) -> bytes:
    """On Windows, a frame of over a page calls the stack probe. The loader has no room for the stub
    that a direct call needs, so such code takes the large model, which calls through a register."""
    code = target_machine(target).emit_object(module)
    return target_machine(target, "large").emit_object(module) if b"__chkstk" in code else code


def call_libraries_indirectly(module: ir.Module) -> None:
    """Loaded code may lie too far from memcpy and its kin for a direct call."""
    fails_on_conflict = I32(1)
    flag = module.add_metadata([fails_on_conflict, "RtLibUseGOT", I32(1)])
    module.add_named_metadata("llvm.module.flags", flag)


def linked_module(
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
    needed = tuple(function.name for function in module.functions if function.is_declaration)
    module.link_in(retargeted(llvm.parse_assembly(define_primitives(needed, target), context)))
    keep_only(module, exported)
    return module


def _pass_builder(target: Target) -> Any:
    """Kernels are written in vectors and say which loops to unroll, so LLVM need not guess."""
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_unrolling = tuning.loop_vectorization = tuning.loop_interleaving = False
    tuning.slp_vectorization = False
    return llvm.create_pass_builder(target_machine(target), tuning)


def optimize_fully(module: Any, target: Target) -> None:
    builder = _pass_builder(target)
    builder.getModulePassManager().run(module, builder)


def optimize_routine(module: Any, target: Target) -> None:
    """Compiles in a fifth less time than `optimize_fully`. A routine becomes one function, so it
    needs only the part of LLVM's pipeline that works within a function."""
    builder, inlining = _pass_builder(target), llvm.create_new_module_pass_manager()
    inlining.add_ipsccp_pass()
    inlining.add_always_inliner_pass()
    inlining.add_global_dead_code_eliminate_pass()
    inlining.add_simplify_cfg_pass()
    inlining.run(module, builder)
    for function in module.functions:
        if not function.is_declaration:
            builder.getFunctionPassManager().run(function, builder)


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
