"""If a new Numba fails one of these, kernels/simd/numba_internals.py needs to follow it."""

import ctypes
import inspect
from types import SimpleNamespace

import llvmlite.binding as llvm
import numpy as np
import pytest
from numba.core import codegen, compiler
from numba.core.base import BaseContext
from numba.core.registry import cpu_target
from numba.core.typing import Context as TypingContext

from runner.codegen.routines import Routine, compiled_routines, lowered_kernels, routine_symbol
from runner.kernels.arguments import Address, Scratch, Varying
from runner.kernels.simd.loops import unrolled
from runner.kernels.simd.numba_internals import KernelCompiler
from runner.kernels.simd.types import kernel
from runner.kernels.targets.hosts import host_target
from runner.scheduler.loader import Code


@pytest.mark.parametrize(
    ("owner", "name", "parameters"),
    [
        (codegen.JITCodeLibrary, "add_ir_module", 2),
        (codegen.JITCodeLibrary, "_optimize_functions", 2),
        (codegen.JITCodeLibrary, "_optimize_final_module", 1),
        (codegen.JITCodeLibrary, "_finalize_final_module", 1),
        (codegen.JITCPUCodegen, "set_env", 3),
        (BaseContext, "call_internal", 5),
        (BaseContext, "load_additional_registries", 1),
        (BaseContext, "post_lowering", 3),
        (TypingContext, "load_additional_registries", 1),
        (BaseContext, "get_abi_sizeof", 2),
        (BaseContext, "add_linking_libs", 2),
    ],
)
def test_numba_still_has_the_method(owner, name, parameters):
    assert len(inspect.signature(getattr(owner, name)).parameters) == parameters


def test_numba_still_runs_the_passes_that_kernels_need_in_that_order():
    state = SimpleNamespace(func_ir=None, flags=compiler.Flags())
    usual = [each for each, _ in compiler.DefaultPassBuilder.define_nopython_pipeline(state).passes]
    assert [each for each in usual if each in KernelCompiler.PASSES] == list(KernelCompiler.PASSES)


def test_numba_still_makes_libraries_of_the_class_that_it_is_told():
    assert cpu_target.target_context.codegen()._library_class is codegen.JITCodeLibrary


@kernel
def weighted_sum(values, count, scale):
    total = 0
    for index in unrolled(count):
        total += values[index] * scale
    return total


ROUTINE = Routine.of(weighted_sum, (Address(Scratch(), "int64"), 3, Varying(0)))


def test_a_lowered_kernel_still_asks_for_its_loop_to_be_unrolled():
    (bitcode,) = lowered_kernels([ROUTINE.variant]).values()
    assert "llvm.loop.unroll.full" in str(llvm.parse_bitcode(bitcode))


def test_numba_still_passes_arguments_and_results_as_it_did():
    name, values = routine_symbol(ROUTINE, host_target()), np.array([1, 20, 300])
    code = Code(compiled_routines({name: ROUTINE}, host_target()))
    operands = np.array([values.ctypes.data, 2])
    routine = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(code.addresses[name])
    assert routine(operands.ctypes.data) == 642
