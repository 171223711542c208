"""Layers between a dequantize and a quantize come to run on the integers.

A dequantize moves down, past the ops that only move or pick elements, until a layer takes its
integers and gives floats. A quantize moves up, until it meets that layer and has it give integers.

    dequantize -> Transpose -> Conv -> Transpose -> quantize    becomes
    Transpose -> Conv -> Transpose

Accumulators are scaled in float32 and rounded half to even, as in ONNX Runtime's QLinearConv.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from runner.frontend.compose import pooling
from runner.frontend.graph.graph import Graph, Node
from runner.frontend.graph.op import Op
from runner.frontend.graph.ops.axes import Gather, Reduce, around
from runner.frontend.graph.ops.elementwise import Elementwise
from runner.frontend.graph.ops.moves import Broadcast, Concat, Pad, Reshape, Slice, Transpose
from runner.frontend.graph.ops.sliding import SlidingWindow
from runner.frontend.graph.ops.windows import (
    MAX_FACTOR,
    Clamp,
    Conv,
    Pool,
    Rescale,
    Rounding,
    filter_gains,
)
from runner.frontend.graph.recording import recordable
from runner.frontend.graph.tensor import Array, Quantization, Shape, Tensor, constant, value_range
from runner.frontend.graph.terms import clip, term
from runner.frontend.quantized.encoding import dequantize
from runner.frontend.rewrites.conv_traits import is_padded
from runner.frontend.rewrites.expressions import applied_to, is_byte, is_clamp, only_input
from runner.frontend.rewrites.rule import Site, rewrite

# A sum of more bytes than this may not be exact in float32.
MAX_AVERAGED = 2**16
MAX_MOVES_PASSED = 8


def conversion_of(node: Node[Any]) -> str | None:
    return node.op.conversion if isinstance(node.op, Elementwise) else None


def has_conversions(graph: Graph) -> bool:
    return any(map(conversion_of, graph.nodes))


class Dequantization(NamedTuple):
    """What a float tensor is made from. The arrays have extent 1 wherever they do not vary."""

    integers: Tensor
    shape: Shape  # of the floats, which may have been reshaped since
    scales: Array
    zero_points: Array

    @classmethod
    def of(cls, x: Tensor, producers: Mapping[Tensor, Node[Any]]) -> "Dequantization | None":
        """None for other floats, and for scales that are not known or not usable."""
        node = _producer_behind(x, producers, Reshape)
        if node is None or conversion_of(node) != "dequantize":
            return None
        integers, *parameters = node.inputs
        if len(parameters) != 2 or not all(p.is_constant for p in parameters):
            return None
        reshape = Reshape(x.shape)
        zero_points, scales = (_moved(p.values, integers.shape, reshape) for p in parameters)
        is_usable = np.all((scales >= 0) & (scales < math.inf))
        return cls(integers, x.shape, scales, zero_points) if is_usable else None

    @property
    def is_uniform(self) -> bool:
        return self.scales.size == self.zero_points.size == 1

    @property
    def like(self) -> Tensor:
        """A new tensor for the integers: of the floats' shape, with the first scale."""
        first = Quantization.per_tensor(self.scales.flat[0], self.zero_points.flat[0])
        return Tensor(self.shape, self.integers.dtype, first)

    def stored(self, site: Site[Any]) -> Tensor:
        x, like = self.integers, self.like
        if x.is_constant:
            return replace(like, data=x.values.reshape(self.shape), name=x.name)
        return site.view(x, like)


def _dequantized(site: Site[Any], integers: Tensor, *parameters: Array) -> Tensor:
    shaped = (p.squeeze() if p.size == 1 else p for p in parameters)
    return dequantize(site.build, integers, *shaped, fold=False)


def _producer_behind(
    x: Tensor, producers: Mapping[Tensor, Node[Any]], *moves: type[Op]
) -> Node[Any] | None:
    node = producers.get(x)
    for _ in range(MAX_MOVES_PASSED):
        if node and isinstance(node.op, moves):
            node = producers.get(node.input)
    return node


@recordable
def _moved(parameter: Array, shape: Shape, move: Op, *others: Array) -> Array:
    """Scales or zero points that follow their tensor, with extent 1 wherever they do not vary."""
    if parameter.size == 1 and isinstance(move, Reshape):
        return parameter.reshape((1,) * len(move.shape))
    values = np.asarray(move.fold(np.broadcast_to(parameter, shape), *others))
    for axis in reversed(range(values.ndim)):
        first = values[(slice(None),) * axis + (slice(1),)]
        if not values.strides[axis] or (values == first).all():
            values = first
    return values


def _source(site: Site[Any], x: Tensor) -> Dequantization | None:
    return Dequantization.of(x, site.producers)


def _uniform_bytes(site: Site[Any], x: Tensor) -> Dequantization | None:
    """What integer kernels take as their input."""
    source = _source(site, x)
    return source if source and source.is_uniform and is_byte(source.integers) else None


@rewrite(Broadcast, Gather, Pad, Pool, Reduce, Slice, Transpose)
def dequantize_later(site: Site[Op]) -> Tensor | None:
    """A move, or a maximum, works on the integers. Scales for each channel move with them."""
    source, op, others = _source(site, site.input), site.op, site.inputs[1:]
    if source is None:
        return None
    if isinstance(op, Pad):
        if op.fill or not source.is_uniform:
            return None
        op = replace(op, fill=int(source.zero_points.item()))
    elif isinstance(op, Pool | Reduce):
        has_clamp = isinstance(op, Pool) and op.clamp != Clamp()
        if op.kind != "max" or has_clamp or not source.is_uniform:
            return None
    if not source.is_uniform and not all(x.is_constant for x in others):
        return None

    def moved(values: Array) -> Array:
        if values.size == 1:
            return values
        return _moved(values, site.input.shape, op, *(x.values for x in others))

    integers = site.build.add(op, source.stored(site), *others)
    return _dequantized(site, integers, moved(source.scales), moved(source.zero_points))


@rewrite(Conv)
def multiply_integers(conv: Site[Conv]) -> Tensor | None:
    """Of 8-bit operands, if each filter has one scale and all have one zero point."""
    x, weights = _uniform_bytes(conv, conv.input), _byte_filters(conv)
    if x is None or weights is None:
        return None
    factors = np.resize(x.scales * weights.scales, conv.output.shape[3])
    return _integer_conv(conv, conv.op, x, weights.stored(conv), _bias(conv, factors), factors)


@rewrite(Conv)
def multiply_wide_integers(conv: Site[Conv]) -> Tensor | None:
    """Of 16-bit activations too, where no input could carry a sum past 32 bits. The bias might,
    so it stays float."""
    x, weights = _source(conv, conv.input), _byte_filters(conv)
    if not (x and weights and x.is_uniform and x.integers.dtype in (np.int16, np.uint16)):
        return None
    filters = weights.stored(conv)
    if not filters.is_constant or filter_gains(filters.values, filters.zero_point).max() >= 2**15:
        return None
    factors = np.resize(x.scales * weights.scales, conv.output.shape[3])
    return _integer_conv(conv, conv.op, x, filters, conv.inputs[2], factors)


def _byte_filters(conv: Site[Conv]) -> Dequantization | None:
    weights = _source(conv, conv.inputs[1])
    if weights is None or not is_byte(weights.integers) or len(conv.inputs) > 3:
        return None
    is_per_filter = weights.zero_points.size == 1 and weights.scales.shape[1:] == (1, 1, 1)
    return weights if is_per_filter else None


def _bias(conv: Site[Conv], factors: Array) -> Tensor:
    """int32 where it can join the accumulators, and otherwise the floats that it is."""
    bias = conv.inputs[2]
    if bias.is_constant and not bias.values.any():
        return constant(np.zeros(bias.shape, np.int32))
    source = _source(conv, bias)
    if source is None or source.integers.dtype != np.int32 or source.zero_points.any():
        return bias
    return source.stored(conv) if np.allclose(source.scales, factors, rtol=1e-6, atol=0) else bias


def _integer_conv(
    site: Site[Any], op: Conv, x: Dequantization, weights: Tensor, bias: Tensor, factors: Array
) -> Tensor | None:
    if not np.all(factors < MAX_FACTOR):
        return None
    op = replace(op, rescale=Rescale(tuple(factors.tolist()), Rounding.FLOAT))
    return site.add(op, x.stored(site), weights, bias)


@rewrite(Elementwise, Pool, Reduce)
def average_integers(site: Site[Any]) -> Tensor | None:
    """Where every average has one divisor, the integers are summed, and the scale divides."""
    if isinstance(site.op, Reduce):
        return _mean_of_integers(site)
    pool = _pool_with_one_divisor(site)
    x = _uniform_bytes(site, pool.input) if pool else None
    if pool is None or x is None:
        return None
    # This is a depthwise layer of ones, which can take on the quantization after it too.
    rows, columns, channels = pool.op.rows, pool.op.columns, site.output.shape[3]
    if rows.size * columns.size > MAX_AVERAGED:
        return None
    share = np.float32(1 / (rows.size * columns.size))
    ones = np.broadcast_to(np.int8(1), (channels, rows.size, columns.size, 1))
    weights = constant(ones, None, Quantization.per_tensor(float(share)))
    op, bias = Conv(rows, columns, channels, pool.op.clamp), constant(np.zeros(channels, np.int32))
    return _integer_conv(site, op, x, weights, bias, np.resize(x.scales * share, channels))


def _pool_with_one_divisor(site: Site[Any]) -> Site[Pool] | Node[Pool] | None:
    """An average that has no padding, or that the site makes count its padding."""
    if isinstance(site.op, Pool):
        return site if site.op.kind == "average" and not is_padded(site.op) else None
    pool, factor = site.producer(site.input, Pool), site.inputs[-1]
    if pool is None or pool.op.kind != "average" or pool.op.clamp != Clamp():
        return None
    if [step.function for step in site.op.steps] != ["multiply"] or not factor.is_constant:
        return None
    share = pooling.real_share(pool.input, pool.output, pool.op.rows, pool.op.columns)
    return pool if np.array_equal(factor.values, share) else None


def _mean_of_integers(mean: Site[Reduce]) -> Tensor | None:
    """Not over the last axis: that is a normalization, which needs the floats anyway."""
    _, count, channels = around(mean.input.shape, mean.op.axis)
    x = _uniform_bytes(mean, mean.input)
    if x is None or mean.op.kind != "mean" or count > MAX_AVERAGED or channels == 1:
        return None
    sums = mean.build.add(Reduce("sum", mean.op.axis), x.stored(mean), dtype=np.int32)
    return _dequantized(mean, sums, x.scales / count, x.zero_points * count)


def _applied(node: Site[Elementwise] | Node[Elementwise], values: Array) -> Array:
    """What an expression whose other inputs are constants makes of these values of its first."""
    results = node.op.fold(values, *(x.values for x in node.inputs[1:]))
    assert results is not None
    return results.ravel()


def _stored(quantize: Site[Elementwise], *reals: float) -> list[int]:
    with np.errstate(over="ignore"):
        return _applied(quantize, np.array(reals, np.float32)).tolist()


@rewrite(Elementwise)
def cancel_conversions(quantize: Site[Elementwise]) -> Tensor | None:
    """A dequantize and a quantize go, if together they give every value back."""
    source = _source(quantize, quantize.input) if quantize.op.conversion == "quantize" else None
    dtype = quantize.output.dtype
    if not (source and source.is_uniform and source.integers.dtype == dtype and dtype.itemsize < 4):
        return None
    low, high = value_range(dtype)
    values = np.arange(low, high + 1).astype(dtype)
    with np.errstate(over="ignore"):
        reals = (values - source.zero_points.ravel()) * source.scales.ravel()
    return source.integers if np.array_equal(_applied(quantize, reals), values) else None


@rewrite(Elementwise)
def quantize_earlier(quantize: Site[Elementwise]) -> Tensor | None:
    """Ahead of a move, which then copies integers, and of a clamp that follows an integer layer."""
    node = quantize.producers.get(quantize.input)
    if quantize.op.conversion != "quantize" or node is None or quantize.is_shared(node.output):
        return None
    match node.op:
        case Reshape() | Transpose() | Gather():
            return quantize.add(node.op, applied_to(quantize, node.input), *node.inputs[1:])
        case SlidingWindow() if quantize.output.quantization:  # whose zero point it starts from
            return quantize.add(node.op, applied_to(quantize, node.input))
        case Concat():
            return quantize.add(node.op, *(applied_to(quantize, part) for part in node.inputs))
        case Pad(amounts, fill):
            op = Pad(amounts, *_stored(quantize, fill))
            return quantize.add(op, applied_to(quantize, node.input))
        case Elementwise() if _clamps_an_integer_layer(quantize, node):
            bounds = _applied(node, np.array([-math.inf, math.inf], np.float32))
            stored = clip(applied_to(quantize, node.input), *_stored(quantize, *bounds))
            return stored.tensor or quantize.build.elementwise(stored)
    return None


def _clamps_an_integer_layer(site: Site[Any], node: Node[Elementwise]) -> bool:
    """Other floats may be NaN, which a clamp lets through."""
    x = node.input
    if not is_clamp(node.op) or only_input(node) is not x or x in node.inputs[1:]:
        return False
    layer = _producer_behind(x, site.producers, Reshape, Transpose, Gather)
    return bool(layer and isinstance(layer.op, Conv) and layer.op.rescale)


@rewrite(Elementwise)
def fuse_quantization(quantize: Site[Elementwise]) -> Tensor | None:
    """A convolution that makes floats of integers can itself round to as many bits as it reads."""
    is_wanted = quantize.op.conversion == "quantize"
    conv = quantize.sole_producer(quantize.input, Conv) if is_wanted else None
    if conv is None or conv.op.rescale is None or quantize.output.quantization is None:
        return None
    x, weights, bias = conv.inputs
    if quantize.output.dtype.itemsize > x.dtype.itemsize:
        return None
    scale = quantize.output.quantization.scale
    factors = np.array(conv.op.rescale.factors) / scale
    if not np.all(factors < MAX_FACTOR):
        return None
    if bias.is_float:
        bias = quantize.build.elementwise(term(bias) / scale)
    rescale = Rescale(tuple(factors.astype(np.float32).tolist()), Rounding.FLOAT)
    op = replace(conv.op, clamp=Clamp(*_stored(quantize, *conv.op.clamp)), rescale=rescale)
    return quantize.add(op, x, weights, bias)
