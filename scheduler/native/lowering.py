"""Numba's part: a kernel and its argument types become LLVM bitcode that suits any target."""

from functools import cache
from importlib import import_module
from typing import Any

import llvmlite.binding as llvm
from numba.core import codegen
from numba.core.registry import cpu_target

from runner.kernels.arguments import Variant
from runner.kernels.simd.loops import mark_unrolled_loops
from runner.kernels.simd.types import numba_type
from runner.scheduler.native.linking import keep_only, target_machine


class _BitcodeLibrary(codegen.JITCodeLibrary):
    """Stops Numba short of machine code: its own would be for the wrong CPU, and never be run."""

    def add_ir_module(self, module: Any) -> None:
        mark_unrolled_loops(module)
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """Only tidies up, which then need not be done for every layer that uses the kernel."""
        passes = llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_global_dead_code_eliminate_pass()
        for _ in range(2):
            passes.add_sroa_pass()
            passes.add_instruction_combine_pass()
            passes.add_simplify_cfg_pass()
        tuning = llvm.create_pipeline_tuning_options()
        passes.run(self._final_module, llvm.create_pass_builder(target_machine(), tuning))

    def _finalize_final_module(self) -> None:
        self._finalized = True


@cache
def _divert_numba() -> None:
    context = cpu_target.target_context
    context.refresh()
    context.codegen()._library_class = _BitcodeLibrary
    context.codegen().set_env = lambda name, environment: None


def lower(variant: Variant, symbol: str) -> bytes:
    """Runs in a worker. The module defines `symbol` alone, with all of its parts inlined."""
    _divert_numba()
    dispatcher = getattr(import_module(variant.function.module), variant.function.name)
    signature = tuple(map(numba_type, variant.types))
    dispatcher.compile(signature)
    module = llvm.parse_assembly(dispatcher.inspect_llvm(signature))
    module.get_function(dispatcher.overloads[signature].fndesc.mangled_name).name = symbol
    keep_only(module, {symbol})
    return module.as_bitcode()
