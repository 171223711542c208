"""Every use of Numba's private parts. tests/kernels/test_numba_internals.py checks each of them.

`lower` runs in a worker. It turns a kernel and its argument types into LLVM bitcode that suits any
target, and that is called as C would call it.
"""

from collections import defaultdict
from functools import cache, partial
from importlib import import_module
from typing import Any, NamedTuple

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types
from numba.core import codegen, compiler, compiler_machinery, typed_passes, untyped_passes
from numba.core.imputils import RefType, iternext_impl
from numba.core.registry import cpu_target
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr

from runner.kernels.simd.ir import Builder, Value, keep_only

steps_a_counter = iternext_impl(RefType.UNTRACKED)


def declare_attribute(owner: type, name: str, result: Any) -> None:
    members = {"key": owner, f"resolve_{name}": lambda template, value: result}
    infer_getattr(type(f"_{name}", (AttributeTemplate,), members))


class Typed(NamedTuple):
    type: Any
    value: Value


def call_typed(build: Builder, function: Any, *operands: Typed) -> Typed:
    """Calls a kernel, an intrinsic or an operator from inside an intrinsic."""
    context = build.numba_context
    callee = context.typing_context.resolve_value_type(function)
    typed = context.typing_context.resolve_function_type(
        callee, tuple(x.type for x in operands), {}
    )
    values = [x.value for x in operands]
    if not isinstance(callee, types.Dispatcher):
        return Typed(typed.return_type, context.get_function(callee, typed)(build, values))
    compiled = callee.dispatcher.overloads[typed.args]
    context.add_linking_libs([compiled.library])
    return Typed(typed.return_type, context.call_internal(build, compiled.fndesc, typed, values))


class KernelCompiler(compiler.CompilerBase):
    """Only the passes that kernels need. They have no arrays, closures or references to count."""

    PASSES = (
        untyped_passes.TranslateByteCode,
        untyped_passes.FixupArgs,
        untyped_passes.GenericRewrites,
        untyped_passes.ReconstructSSA,
        typed_passes.NopythonTypeInference,
        typed_passes.PreLowerStripPhis,
        typed_passes.AnnotateTypes,
        typed_passes.NativeLowering,
        typed_passes.NoPythonBackend,
    )

    def define_pipelines(self) -> list[Any]:
        self.state.flags.nrt = self.state.targetctx.enable_nrt = False
        manager = compiler_machinery.PassManager("kernel")
        for each in self.PASSES:
            manager.add_pass(each, each.name())
        manager.finalize()
        return [manager]


def _mark_unrolled_loops(module: ir.Module) -> None:
    """The request to unroll belongs on the branch back to a loop's header. Numba writes that branch
    after `unrolled` has marked the header, so it is marked once the module is complete."""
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
            # A long loop's header starts with an EXTENDED_ARG, in a block of its own.
            if len(branches) == 1:
                branches = sources[branches[0]]
            for latch in branches[1:]:
                latch.terminator.set_metadata("llvm.loop", loop)


class _BitcodeLibrary(codegen.JITCodeLibrary):
    """Stops Numba short of machine code: its own would be for the wrong CPU, and never be run."""

    def add_ir_module(self, module: Any) -> None:
        _mark_unrolled_loops(module)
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
        machine = llvm.Target.from_default_triple().create_target_machine()
        passes.run(self._final_module, llvm.create_pass_builder(machine, tuning))

    def _finalize_final_module(self) -> None:
        self._finalized = True


@cache
def divert_numba() -> None:
    context = cpu_target.target_context
    _load_only_what_kernels_use(context)
    context.codegen()._library_class = _BitcodeLibrary
    context.codegen().set_env = lambda name, environment: None
    context.get_abi_sizeof = cache(context.get_abi_sizeof)  # it parses a module for each variable
    _remember_signatures(cpu_target.typing_context)


def _load_only_what_kernels_use(context: Any) -> None:
    """Numbers, `math`, ranges, tuples and records. The rest of Numba's library takes long to load,
    adds overloads to try for every operator, and has its runtime linked into every function."""
    for name in ("builtins", "iterators", "numbers", "rangeobj", "tupleobj"):
        import_module(f"numba.cpython.{name}")
    import_module("numba.np.arrayobj")  # has the records
    typing = context.typing_context
    math_code, math_types = map(
        import_module, ("numba.cpython.mathimpl", "numba.core.typing.mathdecl")
    )
    context.load_additional_registries = partial(context.install_registry, math_code.registry)
    typing.load_additional_registries = partial(typing.install_registry, math_types.registry)
    context.post_lowering = lambda module, library: None
    context.refresh()


def _remember_signatures(typing_context: Any) -> None:
    """Numba tries all of an operator's many overloads again at each use, and compiles a kernel
    again for each integer literal that it is called with. LLVM will fold those anyway."""
    resolve = typing_context.resolve_function_type

    @cache
    def remembered(function: Any, arguments: tuple[Any, ...]) -> Any:
        if isinstance(function, types.Dispatcher):
            arguments = tuple(
                x.literal_type if isinstance(x, types.IntegerLiteral) else x for x in arguments
            )
        return resolve(function, arguments, {})

    typing_context.resolve_function_type = lambda function, arguments, named: (
        resolve(function, arguments, named) if named else remembered(function, tuple(arguments))
    )


def lower(dispatcher: Any, signature: tuple[Any, ...], symbol: str) -> bytes:
    """`symbol` takes the arguments' leaves, and returns the kernel's int64 result, or else 0."""
    divert_numba()
    dispatcher.compile(signature)
    module = llvm.parse_assembly(dispatcher.inspect_llvm(signature))
    function = module.get_function(dispatcher.overloads[signature].fndesc.mangled_name)
    function.name = "kernel"
    wrapper = llvm.parse_assembly(_plain_wrapper(symbol, [str(x.type) for x in function.arguments]))
    wrapper.triple, wrapper.data_layout = module.triple, module.data_layout
    module.link_in(wrapper)
    keep_only(module, {symbol})
    return module.as_bitcode()


def _plain_wrapper(symbol: str, parameter_types: list[str]) -> str:
    """Numba's functions first take a place for their result, and one for an exception."""
    parameters = ", ".join(f"{kind} %a{n}" for n, kind in enumerate(parameter_types[2:]))
    return f"""
        declare i32 @kernel({", ".join(parameter_types)})
        define i64 @{symbol}({parameters}) alwaysinline {{
            %result = alloca i64
            %exception = alloca ptr
            store i64 0, ptr %result
            call i32 @kernel(ptr %result, ptr %exception, {parameters})
            %status = load i64, ptr %result
            ret i64 %status
        }}"""
