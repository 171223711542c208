"""Elementwise expressions on a microcontroller, where a loop's own instructions count."""

from dataclasses import replace
from typing import Any

import numpy as np

from runner.frontend.graph.ops.elementwise import FUNCTIONS, Elementwise
from runner.kernels.arguments import Lanes, Static
from runner.kernels.elementwise.compute import elementwise
from runner.kernels.elementwise.expression import Strided, evaluate, line_start
from runner.kernels.elementwise.respelling import respelled_for_device
from runner.kernels.estimates import CALL, TURN, Work, device_of, fetch_cycles
from runner.kernels.layer import Cost, Launch, Layer
from runner.kernels.registry import Place, register
from runner.kernels.simd.loops import span, unrolled
from runner.kernels.simd.memory import registers, store_part
from runner.kernels.simd.scalar import opaque
from runner.kernels.simd.types import Simd, kernel

_LONGEST_TURN = 48  # instructions, up to which a loop is unrolled
_SHORTEST_UNROLLED = 16  # turns. Fewer would not win back the wait for the longer code.


@kernel
def _run_vectors(
    simd: Simd,
    expression: Any,
    operands: Any,
    output: Strided,
    start: Any,
    vectors: int,
    count: int,
) -> None:
    """All are computed before any is stored, so that their loads can come in a row."""
    row, plane, line, element = start
    results = registers(evaluate(simd, expression, operands, start, count, 0))
    for index in unrolled(vectors):
        position = (row, plane, line, element + index * simd.lanes)
        results[index] = evaluate(simd, expression, operands, position, count, 0)
    for index in unrolled(vectors):
        position = (row, plane, line, element + index * simd.lanes)
        store_part(line_start(output, position), results[index], count)


@kernel
def unrolled_loop(
    simd: Simd,
    expression: Any,
    operands: Any,
    output: Strided,
    extents: tuple[int, int, int],
    rows_adjoin: int,
    unroll: int,
    first: int,
    last: int,
) -> None:
    """`strided_loop`, counting in 32 bits."""
    planes, lines, length = extents
    turn_length = unroll * simd.lanes
    has_rest = length % turn_length > 0
    if rows_adjoin:
        length, last = length * (last - first) & 2**31 - 1, first + 1
    for row in span(first, last):
        for plane in span(0, planes):
            for line in span(0, lines):
                for turn in span(0, length // turn_length):
                    # Hidden, it is added to each pointer once, and not to each vector's number.
                    element = (
                        opaque(np.int32(turn * turn_length)) if unroll > 1 else turn * turn_length
                    )
                    start = (row, plane, line, np.int64(element))
                    _run_vectors(simd, expression, operands, output, start, unroll, simd.lanes)
                rest = length % turn_length if has_rest else 0
                for turn in span(0, (rest + simd.lanes - 1) // simd.lanes):
                    element = length - rest + turn * simd.lanes
                    start = (row, plane, line, element)
                    _run_vectors(simd, expression, operands, output, start, 1, length - element)


def as_unrolled(layer: Layer[Any], launch: Launch, work: Work) -> Launch:
    """From a launch of `strided_loop`, and the work for one of its vectors."""
    device, (simd, *_, (planes, lines, length), _) = device_of(layer), launch.arguments
    vectors = -(-length // simd.lanes)
    turns, size = launch.rows * planes * lines * vectors, work.instructions
    fitting = (n for n in (4, 2) if n * size <= _LONGEST_TURN and n * _SHORTEST_UNROLLED <= turns)
    unroll = next((n for n in fitting if n <= vectors or launch.arguments[-1]), 1)
    code = CALL.plus(work, unroll + (length % (unroll * simd.lanes) > 0)).code_bytes(device)
    line = TURN.plus(work.plus(TURN, 1 / unroll), vectors).cycles(device)
    per_call = CALL.cycles(device) + fetch_cycles(device, code)
    cost = Cost(planes * lines * line, per_call, code_bytes=round(code))
    return replace(launch, function=unrolled_loop, arguments=(*launch.arguments, unroll), cost=cost)


@register(Elementwise, Place("device", layout="any"))
def elementwise_unrolled(layer: Layer[Elementwise]) -> list[Launch]:
    steps, launches = layer.op.steps, []
    operations = sum(FUNCTIONS[step.function].cost for step in steps if step.function != "cast")
    loads = sum(x.size > 1 for x in layer.inputs)
    dtypes = [x.dtype for x in layer.inputs] + [step.dtype for step in steps]
    for launch in elementwise(layer):
        simd, expression, *rest = launch.arguments
        if any(dtype.itemsize > 4 for dtype in dtypes):
            simd = Lanes(1)  # Helium has no 64-bit lanes
        result, spelled = expression.value
        spelled = respelled_for_device(layer, spelled, simd.lanes)
        arguments = (simd, Static((result, spelled)), *rest)
        work = Work(0.6 * operations, loads, 1, 1)
        launches.append(as_unrolled(layer, replace(launch, arguments=arguments), work))
    return launches
