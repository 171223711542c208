"""Primitives for AVX2 and AVX-512."""

from collections.abc import Callable
from functools import partial

from llvmlite import ir

from runner.kernels.simd.ir import I8, I32, Form, Value, call, call_llvm, shuffle, unknown
from runner.kernels.simd.primitives import PrimitiveBody, host

widen_half, narrow_half, round_even = host.widen_half, host.narrow_half, host.round_even


class _BrainFloat(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"


def _fills_a_register(body: PrimitiveBody) -> bool:
    return body.result.lanes == body.target.lanes and body.result.bits == 32


def _by_registers(body: PrimitiveBody, write: Callable[..., Value], *operands: Value) -> Value:
    """For vectors that take several registers. `write` takes a body for one, and its operands."""
    build, lanes, parts = body.build, body.target.lanes, []
    one = body._replace(result=Form(body.result.element, lanes))
    for start in range(0, body.result.lanes, lanes):
        picks = range(start, start + lanes)
        parts.append(write(one, *(shuffle(build, x, x, picks) for x in operands)))
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [shuffle(build, a, b, range(2 * a.type.count)) for a, b in pairs]
    return parts[0]


def dot(body: PrimitiveBody, sums: Value, a: Value, b: Value) -> Value | None:
    if not _fills_a_register(body):
        return None
    build, target, bits = body.build, body.target, 32 * body.result.lanes
    elements = tuple(form.element.removesuffix("_truncated") for form in body.operands[1:])
    if elements == ("uint8", "int8") and target.byte_dot:
        return call(build, f"llvm.x86.avx512.vpdpbusd.{bits}", sums.type, sums, a, b)
    if elements == ("int16", "int8"):
        b, elements = build.sext(b, a.type), ("int16", "int16")
    if elements == ("int16", "int16") and target.byte_dot:
        return call(build, f"llvm.x86.avx512.vpdpwssd.{bits}", sums.type, sums, a, b)
    if elements == ("int16", "int16"):
        name = "llvm.x86.avx512.pmaddw.d.512" if bits == 512 else "llvm.x86.avx2.pmadd.wd"
        # LLVM would reorder a tile's sums, and then have to spill them.
        return unknown(build, build.add(sums, call(build, name, sums.type, a, b)), "v")
    if elements == ("bfloat16", "bfloat16") and target.has("avx512bf16"):
        a, b = (build.bitcast(x, ir.VectorType(_BrainFloat(), 32)) for x in (a, b))
        return call(build, "llvm.x86.avx512bf16.dpbf16ps.512", sums.type, sums, a, b)
    return None


def multiply_high(
    body: PrimitiveBody,
    x: Value,
    multiplier: Value,
    addend: Value,
    away: bool = False,
    doubles: bool = False,
) -> Value | None:
    """`vpmuldq` multiplies the even lanes, so the odd ones take a second turn."""
    if body.result.lanes > body.target.lanes:
        one_register = partial(multiply_high, away=away, doubles=doubles)
        return _by_registers(body, one_register, x, multiplier, addend)
    if not _fills_a_register(body):
        return None
    build, lanes = body.build, body.result.lanes
    pairs = Form("int64", lanes // 2)
    half = pairs.constant(32)
    sums = []
    for parity in (0, 1):
        picks = [lane // 2 * 2 + parity for lane in range(lanes)] if parity else range(lanes)
        a, b = (build.bitcast(shuffle(build, v, v, picks), pairs.type) for v in (x, multiplier))
        product = build.mul(*(build.ashr(build.shl(v, half), half) for v in (a, b)))
        total = build.add(product, shuffle(build, addend, addend, range(parity, lanes, 2)))
        if away:
            total = build.sub(total, build.and_(a, pairs.constant(2**31)))
        # A constant multiplier would outgrow `vpmuldq` if doubled, so the sum is shifted down.
        total = build.lshr(total, pairs.constant(31)) if doubles else total
        sums.append(build.bitcast(total, x.type))
    word = 0 if doubles else 1
    picks = [lane // 2 * 2 + word + lane % 2 * lanes for lane in range(lanes)]
    return shuffle(build, sums[0], sums[1], picks)


def multiply_high_away(
    body: PrimitiveBody, x: Value, multiplier: Value, addend: Value
) -> Value | None:
    return multiply_high(body, x, multiplier, addend, away=True)


def multiply_doubling(body: PrimitiveBody, x: Value, y: Value) -> Value | None:
    return multiply_high(body, x, y, body.result.of("int64").constant(2**30), doubles=True)


def multiply_add_floor(body: PrimitiveBody, a: Value, b: Value, c: Value) -> Value:
    """floor(a * b + c) as int32, with no rounding before the floor. Only AVX-512 has this."""
    build, down = body.build, I32(9)
    total = call(build, "llvm.x86.avx512.vfmadd.ps.512", a.type, a, b, c, down)
    unmasked = (body.result.constant(0), ir.IntType(16)(-1))
    return call(
        build, "llvm.x86.avx512.mask.cvtps2dq.512", body.result.type, total, *unmasked, down
    )


def _look_up_by_rows(body: PrimitiveBody, address: Value, indices: Value) -> Value:
    """`vpshufb` picks from a row of 16 bytes, and gives 0 for a negative index.

    An index falls by 16 from row to row, so it picks from every row up to its own. Each row is
    first xored with the one before, so the xor of all the picks leaves just the entry. Indices over
    127 are negative, so the upper half of the table takes a second pass, with their sign flipped.
    """
    build, signed = body.build, Form("int8", 32)
    rows = host.table_registers(body, address, ir.VectorType(I8, 16))
    entries = zeros = signed.constant(0)
    for half, flip in ((rows[:8], 0), (rows[8:], -128)):
        picks, previous = build.xor(indices, signed.constant(flip)), zeros
        for row in half:
            doubled = shuffle(build, row, row, range(32))
            difference, previous = build.xor(doubled, previous), doubled
            picked = call(build, "llvm.x86.avx2.pshuf.b", signed.type, difference, picks)
            entries = build.xor(entries, picked)
            picks = call_llvm(
                build, "ssub.sat", signed.type, [signed.type], picks, signed.constant(16)
            )
    return entries


def look_up_bytes(body: PrimitiveBody, address: Value, indices: Value) -> Value | None:
    build, lanes = body.build, body.result.lanes
    if lanes == 32 and not body.target.has("avx512vbmi"):
        return _look_up_by_rows(body, address, indices)
    if not body.target.has("avx512vbmi") or not 1 < lanes <= 64:
        return None
    register = ir.VectorType(I8, 64)
    quarters = host.table_registers(body, address, register)
    padded = shuffle(build, indices, indices, [lane % lanes for lane in range(64)])
    low, high = (
        call(build, "llvm.x86.avx512.vpermi2var.qi.512", register, first, padded, second)
        for first, second in (quarters[:2], quarters[2:])
    )
    entries = build.select(build.icmp_signed("<", padded, ir.Constant(register, None)), high, low)
    return shuffle(build, entries, entries, range(lanes))


def narrow_bfloat(body: PrimitiveBody, x: Value) -> Value | None:
    if not body.target.has("avx512bf16") or body.result.lanes != 16:
        return None
    narrow = ir.VectorType(_BrainFloat(), 16)
    rounded = call(body.build, "llvm.x86.avx512bf16.cvtneps2bf16.512", narrow, x)
    return body.build.bitcast(rounded, body.result.type)


def round_to_int(body: PrimitiveBody, x: Value) -> Value:
    return call_llvm(body.build, "lrint", body.result.type, [body.result.type, x.type], x)


def scale_by_power(body: PrimitiveBody, x: Value, power: Value) -> Value | None:
    def write(one: PrimitiveBody, a: Value, b: Value) -> Value:
        every_lane, usual_rounding = ir.IntType(16)(-1), I32(4)
        name = "llvm.x86.avx512.mask.scalef.ps.512"
        return call(one.build, name, a.type, a, b, a, every_lane, usual_rounding)

    if not body.target.has("avx512f") or body.result.lanes < 16:
        return None
    return _by_registers(body, write, x, body.build.sitofp(power, x.type))


def pause(body: PrimitiveBody) -> Value:
    call(body.build, "llvm.x86.sse2.pause", ir.VoidType())
    return body.result.constant(0)
