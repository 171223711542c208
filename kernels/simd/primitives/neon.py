"""Primitives for AArch64."""

from runner.kernels.simd.ir import Value, call, call_llvm
from runner.kernels.simd.primitives import Site


def dot(site: Site, sums: Value, a: Value, b: Value) -> Value | None:
    elements = tuple(form.element for form in site.operands[1:])
    if elements == ("int8", "int8") and site.result.lanes == 4 and site.target.byte_dot:
        return call(site.build, "llvm.aarch64.neon.sdot.v4i32.v16i8", sums.type, sums, a, b)
    return None


def round_even(site: Site, x: Value) -> Value:
    return call_llvm(site.build, "roundeven", x.type, [x.type], x)


def round_to_int(site: Site, x: Value) -> Value:
    return site.build.fptosi(round_even(site, x), site.result.type)
