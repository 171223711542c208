"""Elementwise expressions, which include casts and quantization."""

import math
from typing import Any

import numpy as np

from runner.frontend.graph.ops.elementwise import TRANSCENDENTAL_COST, Elementwise, ExpressionStep
from runner.frontend.graph.tensor import Shape, Tensor, compute_dtype, dense_strides, name_of
from runner.kernels.arguments import FloatExtent, Lanes, Static
from runner.kernels.elementwise.expression import LookupTable, Strided
from runner.kernels.elementwise.loop import plan_nest, row_axes, strided_loop
from runner.kernels.elementwise.respelling import respelled_for_x86
from runner.kernels.layer import Band, Launch, Layer
from runner.kernels.registry import Place, register

MOST_LANES = 128
_ARITHMETIC = {"add", "subtract", "multiply", "divide"}


def lanes_for(layer: Layer[Any], itemsize: int) -> Lanes:
    """As many elements of this size as fill a vector register."""
    return Lanes(max(1, layer.target.lanes * 4 // itemsize) if layer.target.lanes > 1 else 1)


def is_ragged(length: int, simd: Lanes) -> bool:
    """Whether short lines end in part of a vector. Those are slow in place: the next line's load
    overlaps that store, and has to wait for it."""
    return length < 16 * simd.lanes and length % simd.lanes > 0


@register(Elementwise, Place(layout="any"))
def elementwise(layer: Layer[Elementwise]) -> list[Launch]:
    output, tables, dtypes = layer.output, layer.op.tables, _value_types(layer)
    operands = [
        LookupTable(layer.address(x), x.size) if number in tables else _operand(layer, number, x)
        for number, x in enumerate(layer.inputs)
    ]
    # Wider than 32 bits is rare and brief, so it takes two registers and leaves the rest whole.
    simd = lanes_for(layer, min(4, max(compute_dtype(dtype).itemsize for dtype in dtypes)))
    destination = Strided(layer.address(output), layer.strides(output))
    expression = spelled_out(layer)
    nest = plan_nest(simd, expression, operands, destination, output.shape)
    # A resizable layer's code must not depend on the extents that change.
    line = math.prod(output.shape[-1:]) if layer.resizable else nest.line
    if (vectors := _vectors_at_once(layer, simd, line)) > 1:
        simd = Lanes(vectors * simd.lanes)
        nest = plan_nest(simd, expression, operands, destination, output.shape)
    lead = row_axes(output.shape)
    by_rows = [
        x for x in (*layer.inputs, output) if _aligned(x, output)[:lead] == output.shape[:lead]
    ]
    bands = {x: Band(nest.rows) for x in by_rows}
    same = tuple(x for x in layer.inputs if (x.size, x.nbytes) == (output.size, output.nbytes))
    if is_ragged(nest.line, simd) and nest.line < output.size and not layer.target.is_device:
        same = ()
    return [Launch(strided_loop, call, nest.rows, bands, in_place=same) for call in nest.calls]


def _value_types(layer: Layer[Elementwise]) -> list[np.dtype]:
    return [x.dtype for x in layer.inputs] + [step.dtype for step in layer.op.steps]


def spelled_out(layer: Layer[Elementwise]) -> Static:
    """The expression, as `evaluate` takes it on this target."""
    steps, dtypes = layer.op.steps, _value_types(layer)
    spelled = tuple(
        (_function(layer, step, dtypes), step.operands, layer.element(step.dtype)) for step in steps
    )
    if layer.target.primitives == "x86":
        spelled = respelled_for_x86(layer, spelled)
    return Static((name_of(compute_dtype(dtypes[-1] if steps else dtypes[0])), spelled))


def _vectors_at_once(layer: Layer[Elementwise], simd: Lanes, line: int) -> int:
    """The steps of a long expression wait for one another, and other vectors fill those waits."""
    is_long = layer.op.cost >= TRANSCENDENTAL_COST and not layer.op.tables
    if layer.target.is_device or simd.lanes == 1 or not is_long:
        return 1
    most = min(layer.target.registers // 4, MOST_LANES // simd.lanes)
    for vectors in (8, 4, 2):
        turns, rest = divmod(line, vectors * simd.lanes)
        if vectors <= most and (turns >= 4 or (turns and not rest)):
            return vectors
    return 1


def _function(layer: Layer[Elementwise], step: ExpressionStep, dtypes: list[np.dtype]) -> str:
    if step.function == "lookup":
        table, index = layer.inputs[step.operands[0]], dtypes[step.operands[1]]
        if index == np.uint8 and table.size == table.nbytes == 256 and table.dtype.kind in "iu":
            return "lookup_byte"
    return step.function


def _aligned(x: Tensor, output: Tensor) -> Shape:
    return (1,) * (output.rank - x.rank) + x.shape


def scalar_operand(op: Elementwise, number: int, x: Tensor) -> Any:
    """For a constant of one element. A factor or an offset may follow from the input's size."""
    value = x.values.astype(compute_dtype(x.dtype)).ravel()[0]
    uses = {step.function for step in op.steps if number in step.operands}
    return FloatExtent(value) if value.dtype == np.float32 and uses <= _ARITHMETIC else value


def _operand(layer: Layer[Elementwise], number: int, x: Tensor) -> Any:
    output = layer.output
    if x.is_constant and x.size == 1:
        return scalar_operand(layer.op, number, x)
    shape = _aligned(x, output)
    address, strides = layer.address(x), (0,) * (output.rank - x.rank) + layer.strides(x)
    ragged = output.rank > 1 and output.shape[-1] % layer.target.lanes and output.shape[-1] < 64
    ragged = ragged and not layer.target.is_device  # where the repeats would take flash
    if x.is_constant and ragged and x.size == shape[-1] and output.shape[-2] * x.size <= 2**16:
        # Per-channel values repeated along the width let a line be a whole row of few channels.
        shape = (*shape[:-2], *output.shape[-2:])
        address, strides = layer.constant(np.broadcast_to(x.values, shape)), dense_strides(shape)
    return Strided(address, tuple(0 if n == 1 else s for n, s in zip(shape, strides, strict=True)))
