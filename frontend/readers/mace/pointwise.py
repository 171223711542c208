"""Activations and the other ops that work element by element."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from runner.frontend.compose import activations, shapes
from runner.frontend.compose.division import floor_divide
from runner.frontend.compose.normalization import affine, along, batch_norm
from runner.frontend.errors import require
from runner.frontend.graph.tensor import Tensor, compute_dtype
from runner.frontend.graph.terms import Term, apply, clip, term
from runner.frontend.quantized import arithmetic
from runner.frontend.readers.mace.registry import MaceCall, op
from runner.frontend.readers.mace.schema import (
    BFLOAT16,
    ELTWISE_FUNCTIONS,
    DataFormat,
    Eltwise,
    meaning,
)


def activate(
    call: MaceCall,
    x: Term,
    *,
    activation: str = "NOOP",
    max_limit: float = 0,
    activation_coefficient: float = 0,
    leakyrelu_coefficient: float = 0,  # its name up to v0.13
    hardsigmoid_alpha: float = 0,
    hardsigmoid_beta: float = 0,
) -> Term:
    coefficient = activation_coefficient or leakyrelu_coefficient
    functions: dict[str, Callable[[Term], Term]] = {
        "NOOP": term,
        "RELU": activations.relu,
        "RELUX": lambda x: clip(x, 0, max_limit),
        "LEAKYRELU": lambda x: activations.leaky_relu(x, coefficient),
        "ELU": lambda x: activations.elu(x, coefficient),
        "TANH": activations.tanh,
        "SIGMOID": activations.sigmoid,
        "HARDSIGMOID": lambda x: activations.hard_sigmoid(x, hardsigmoid_alpha, hardsigmoid_beta),
    }
    return meaning(functions, activation, "the activation")(x)


def per_channel(call: MaceCall, values: Tensor, x: Tensor) -> Tensor:
    return along(call.build, values, x, call.channel_axis(x))


@op("Activation")
def activation(
    call: MaceCall, x: Tensor, slopes: Tensor | None = None, *, activation: str = ""
) -> Term:
    if activation == "PRELU" and slopes:
        return activations.leaky_relu(x, per_channel(call, slopes, x))
    return call.using(activate, term(x))


@op("BiasAdd")
def bias_add(call: MaceCall, x: Tensor, bias: Tensor) -> Term:
    return term(x) + per_channel(call, bias, x)


@op("BatchNorm")
def normalize(
    call: MaceCall,
    x: Tensor,
    scale: Tensor,
    offset: Tensor,
    *moments: Tensor,
    epsilon: float = 1e-4,
) -> Term:
    if moments:
        mean, variance = moments
        y = batch_norm(call.build, x, call.channel_axis(x), scale, offset, mean, variance, epsilon)
    else:
        y = affine(term(x), per_channel(call, scale, x), per_channel(call, offset, x))
    return call.using(activate, y)


@op("AddN")
def add_n(call: MaceCall, first: Tensor, *others: Tensor) -> Term:
    return reduce(Term.__add__, others, term(first))


@op("Cast")
def cast(call: MaceCall, x: Tensor) -> Term:
    dtype = call.output_dtype()
    if dtype.name == BFLOAT16:  # MACE truncates
        return (term(x).cast(np.float32).bitcast(np.int32) & -(2**16)).bitcast(np.float32)
    return term(x).cast(dtype).cast(compute_dtype(dtype))


@op("Eltwise", as_stored=True)
def eltwise(
    call: MaceCall,
    *inputs: Tensor,
    type: int = Eltwise.NONE,
    coeff: Sequence[float] = (),
    scalar_input: float = 1,
    scalar_input_index: int = 1,
) -> Tensor | Term:
    require(len(inputs) in (1, 2), f"it has {len(inputs)} inputs")
    are_fixed = len(inputs) == 2 and all(map(call.has_fixed_scale, inputs))
    if are_fixed and type in (Eltwise.SUM, Eltwise.SUBTRACT) and not coeff:
        combine = arithmetic.add if type == Eltwise.SUM else arithmetic.subtract
        first, second = call.using(_aligned, *inputs)
        return combine(call.build, first, second, call.encoding())
    first, *rest = (call.real(x) for x in inputs)
    if rest:
        a, b = map(term, call.using(_aligned, first, *rest))
    elif (
        type == Eltwise.POWER
        and scalar_input_index
        and first.is_float
        and scalar_input in activations.SIMPLE_POWERS
    ):
        return activations.SIMPLE_POWERS[scalar_input](term(first))
    else:
        a, b = term(first), term(np.array(scalar_input).astype(first.dtype))
        is_unary = type in (Eltwise.NEGATE, Eltwise.ABS, Eltwise.CLIP, Eltwise.SIGN, Eltwise.NONE)
        a, b = (a, b) if scalar_input_index or is_unary else (b, a)
    return _combine(type, a, b, coeff)


def _combine(kind: int, a: Term, b: Term, coeff: Sequence[float]) -> Term:
    match kind:
        case Eltwise.SUM if coeff:
            return a * coeff[0] + b * coeff[1]
        case Eltwise.NEGATE | Eltwise.ABS:
            return apply(ELTWISE_FUNCTIONS[Eltwise(kind)], a)
        case Eltwise.SQUARED_DIFFERENCE:
            return activations.SIMPLE_POWERS[2](a - b)
        case Eltwise.EQUAL | Eltwise.NOT_EQUAL:
            equal = apply("equal", a, b)
            return (equal if kind == Eltwise.EQUAL else ~equal).cast(np.int32)
        case Eltwise.FLOOR_DIVIDE:  # MACE floors C's quotient, which for integers is truncated
            return floor_divide(a, b) if a.dtype.kind == "f" else a / b
        case Eltwise.CLIP:
            return clip(a, *coeff)
        case Eltwise.SIGN:
            return activations.sign(a)
        case Eltwise.NONE:
            return a
    return apply(meaning(ELTWISE_FUNCTIONS, kind, "the Eltwise type"), a, b)


def _aligned(
    call: MaceCall, a: Tensor, b: Tensor, *, has_data_format: int = 0
) -> tuple[Tensor, Tensor]:
    """MACE's exceptions to NumPy's broadcasting, all for an operand of rank 4 and a smaller one."""

    def align(x: Tensor, other: Tensor) -> Tensor:
        if other.rank != 4 or x.rank in (0, 4):
            return x
        if x.rank == 1:
            is_per_channel = has_data_format and call.layout == DataFormat.NCHW
            return per_channel(call, x, other) if is_per_channel else x
        if not has_data_format:
            return call.build.reshape(x, x.shape + (1,) * (4 - x.rank))
        if call.is_from_nchw(other):
            image = call.build.reshape(x, (1,) * (4 - x.rank) + x.shape)
            return shapes.transpose(call.build, image, shapes.NCHW_TO_NHWC)
        return x

    return align(a, b), align(b, a)
