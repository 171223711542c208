"""The ops that combine elements along an axis, as MACE's."""

from dataclasses import replace
from typing import Any

import numpy as np

from runner.frontend.graph.graph import Node
from runner.frontend.graph.ops.axes import ArgReduce, Interpolate, MatMul, Reduce, Softmax, around
from runner.frontend.graph.ops.quantized_softmax import QuantizedSoftmax
from runner.frontend.graph.tensor import Shape, Tensor
from runner.frontend.graph.terms import term
from runner.frontend.readers.mace.schema import BILINEAR_RULES, REDUCE_KINDS, DataFormat
from runner.frontend.rewrites.axes import with_rank
from runner.frontend.writers.mace.layers import Emitter, are_float32, lowers
from runner.frontend.writers.mace.pointwise import emit_term
from runner.frontend.writers.patterns import resize_rule

_REDUCE_TYPES = {kind: code for code, kind in REDUCE_KINDS.items()}
_RESIZE_MODES = {
    **{rule: {"coordinate_transformation_mode": code} for code, rule in BILINEAR_RULES.items()},
    "align_corners": {"align_corners": 1},
}


def _emit_arithmetic(out: Emitter, kind: str, node: Node[Any], **arguments: Any) -> None:
    emit = out.emit if are_float32(*node.inputs, node.output) else out.emit_stored
    emit(kind, node.inputs, node.output, **arguments)


@lowers(MatMul)
def emit_matmul(out: Emitter, node: Node[MatMul]) -> None:
    a, b = node.inputs
    if a.shape[0] != b.shape[0] and are_float32(a, b):  # MACE repeats only an operand of rank 2
        a, b = (out.reshaped(x, x.shape[1:]) if x.shape[0] == 1 else x for x in (a, b))
    _emit_arithmetic(out, "MatMul", Node(node.op, (a, b), node.outputs))


@lowers(Reduce)
def emit_reduce(out: Emitter, node: Node[Reduce]) -> None:
    code = _REDUCE_TYPES[node.op.kind]
    _emit_arithmetic(out, "Reduce", node, reduce_type=code, axis=[node.op.axis], keepdims=1)


@lowers(Softmax)
def emit_softmax(out: Emitter, node: Node[Softmax]) -> None:
    x = node.input
    if not are_float32(x, node.output):
        out.emit_stored("Softmax", [x], node.output, use_log=node.op.log)
        return
    with out.shaped(node.output, with_rank(x.shape, 2)) as y:  # MACE has none of rank 1
        x = out.reshaped(x, y.shape)
        if node.op.log:
            _emit_log_softmax(out, x, y)
        else:
            out.emit("Softmax", [x], y, use_log=False)


def _emit_log_softmax(out: Emitter, x: Tensor, y: Tensor) -> None:
    """MACE takes the logarithm of each probability, so small ones give -inf. Only the largest is
    used here: the others lie as far below it as their inputs do."""

    def largest(values: Tensor) -> Tensor:
        op = Reduce("max", x.rank - 1)
        node = Node(op, (values,), (op.infer(values),))
        emit_reduce(out, node)
        return node.output

    logarithms = out.emit("Softmax", [x], replace(y), use_log=True)
    emit_term(out, term(x) - largest(x) + largest(logarithms), y)


@lowers(QuantizedSoftmax)
def emit_quantized_softmax(out: Emitter, node: Node[QuantizedSoftmax]) -> None:
    out.emit_stored("Softmax", node.inputs, node.output)


@lowers(ArgReduce)
def emit_arg_reduce(out: Emitter, node: Node[ArgReduce]) -> None:
    op, x = node.op, node.input
    # MACE steps wrongly along the first axis, so that one is made the second.
    leading = (1,) if op.axis == 0 and x.rank > 1 else ()
    arguments = {"axis": op.axis + len(leading), "argmin": op.kind == "min", "keepdims": 1}
    if op.last_on_ties != (op.kind == "max"):
        arguments["runner_last_on_ties"] = op.last_on_ties
    is_plain = are_float32(node.input) and node.output.dtype == np.int32
    emit = out.emit if is_plain else out.emit_stored
    with out.shaped(node.output, leading + node.output.shape) as y:
        emit("ArgMax", [out.reshaped(x, leading + x.shape)], y, **arguments)


@lowers(Interpolate)
def emit_interpolate(out: Emitter, node: Node[Interpolate]) -> None:
    x, y, axis = node.input, node.output, node.op.axis
    rule = resize_rule(node, _RESIZE_MODES) if are_float32(x, y) else None
    if rule is None:
        out.emit_stored("ResizeBilinear", node.inputs, y, runner_axis=axis)
        return

    def as_image(shape: Shape) -> Shape:
        before, extent, after = around(shape, axis)
        return shape if len(shape) == 4 and axis in (1, 2) else (before, extent, 1, after)

    with out.shaped(y, as_image(y.shape)) as image:
        mode = _RESIZE_MODES[rule]
        inputs, size = [out.reshaped(x, as_image(x.shape))], image.shape[1:3]
        out.emit("ResizeBilinear", inputs, image, size=size, data_format=DataFormat.AUTO, **mode)
