"""The operations that instruction sets spell differently.

Numba aborts on another CPU's intrinsics, so kernels only declare these, and the linker adds the
target's version. `portable` defines all that are used on every target. A target's module may define
a function of the same name, and return None for the types that it has nothing better for.
"""

from functools import cache
from importlib import import_module
from typing import NamedTuple

from llvmlite import ir

from runner.kernels.simd.ir import PRIMITIVE_PREFIX, Builder, Form
from runner.kernels.targets.target import Target


class PrimitiveBody(NamedTuple):
    """One primitive's body being written."""

    build: Builder
    target: Target
    result: Form
    operands: tuple[Form, ...]


@cache
def define_primitives(symbols: tuple[str, ...], target: Target) -> str:
    """A module that defines those of `symbols` that are primitives."""
    versions = [import_module(f"{__name__}.{name}") for name in (target.primitives, "portable")]
    module = ir.Module()
    for symbol in symbols:
        if not symbol.startswith(PRIMITIVE_PREFIX):
            continue
        name, *spelled = symbol.removeprefix(PRIMITIVE_PREFIX).split(".")
        result, *operands = map(Form.parse, spelled)
        signature = ir.FunctionType(result.type, [form.type for form in operands])
        function = ir.Function(module, signature, symbol)
        function.attributes.add("alwaysinline")
        body = PrimitiveBody(
            ir.IRBuilder(function.append_basic_block()), target, result, tuple(operands)
        )
        writers = (getattr(version, name) for version in versions if hasattr(version, name))
        results = (write(body, *function.args) for write in writers)
        body.build.ret(next(value for value in results if value is not None))
    return str(module)
