"""Ops that slide a window over an NHWC image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Literal, NamedTuple

import numpy as np

from runner.frontend.errors import require, require_within_limit
from runner.frontend.graph.contents import remembered
from runner.frontend.graph.op import Op
from runner.frontend.graph.ops.elementwise import Activation
from runner.frontend.graph.tensor import Array, Tensor, value_range
from runner.frontend.integers import ceil_div

MAX_WINDOW_REACH = 2**24
LARGEST_FLOAT = float(np.finfo(np.float32).max)
MAX_FACTOR = 2**30  # of a Rescale
_EXACT_BITS = 8  # of a filter's largest weight, as in binomial blurs


@dataclass(frozen=True)
class Sweep:
    """How a window moves along one axis. Padding is always explicit."""

    size: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def reach(self) -> int:
        """The inputs that one window spans."""
        return (self.size - 1) * self.dilation + 1

    @property
    def is_padded(self) -> bool:
        return bool(self.before or self.after)

    @property
    def is_identity(self) -> bool:
        return self.size == self.stride == self.dilation == 1 and not self.is_padded

    def outputs(self, extent: int) -> int:
        require(min(self.size, self.stride, self.dilation) >= 1, "invalid window {}", self)
        require(min(self.before, self.after) >= 0, "negative padding in {}", self)
        largest = max(self.reach, self.stride, self.dilation, self.before, self.after)
        require_within_limit(largest <= MAX_WINDOW_REACH, "the window {} is too large", self)
        padded = self.before + extent + self.after
        if not extent and padded < self.reach:
            return 0
        require(padded >= self.reach, f"a window of {self.reach} does not fit in {padded} inputs")
        return (padded - self.reach) // self.stride + 1

    def padded_same(self, extent: int) -> "Sweep":
        """With TensorFlow's SAME padding: ceil(extent / stride) outputs, the odd cell after."""
        require(self.stride >= 1, f"invalid window {self}")
        total = max(0, (ceil_div(extent, self.stride) - 1) * self.stride + self.reach - extent)
        return replace(self, before=total // 2, after=total - total // 2)


@remembered
def filter_gains(weights: Array, zero_point: int) -> Array:
    """For each filter of integers, the most that its sum can be for inputs of size 1."""
    return np.abs(weights.astype(np.int64) - zero_point).sum((1, 2, 3))


class Clamp(NamedTuple):
    """Bounds on a result, in its stored values: the fused form of ReLU and its kin."""

    low: float = -math.inf
    high: float = math.inf

    @property
    def is_open(self) -> bool:
        """Whether every finite float32 passes. TFLite's layers stop the infinities; layers that a
        rewrite merges do so once, at their end."""
        return self.low <= -LARGEST_FLOAT and self.high >= LARGEST_FLOAT

    def within(self, dtype: np.dtype) -> "Clamp":
        low, high = value_range(dtype)
        return Clamp(min(max(self.low, low), high), max(min(self.high, high), low))


class Rounding(Enum):
    """How an integer accumulator is scaled down. Engines differ in this, and in little else."""

    DOUBLE = "double"  # a Q31 multiply rounds half up, then a shift rounds half away from zero
    SINGLE = "single"  # a Q31 multiply and a shift, with one rounding, half up
    WIDE = "wide"  # a 64-bit accumulator times a Q15 multiplier, rounded half up (int16 models)
    FLOAT = "float"  # a float32 multiply, rounded half to even if the output is an integer


@dataclass(frozen=True)
class Rescale:
    """Accumulator to output: input scale * weight scale / output scale, per output channel.

    The reader works the factors out, since each engine does so in its own precision.
    """

    factors: tuple[float, ...]
    rounding: Rounding


@dataclass(frozen=True)
class Conv(Op):
    """Convolution: x [N, H, W, C], weights [O, KH, KW, C / groups], bias [O], optional residual.

    Groups cover depthwise, height 1 covers 1-D, and a 1x1 window covers dense layers.

    Floats give clamp(sum + bias + residual). Integers accumulate (x - zero point) * (weight - zero
    point) + bias. Without `rescale` that is the output, in int32 or int64. With it the output is
    clamp(rescaled + zero point); under Rounding.FLOAT the output may be float32, and a float bias
    is added after the multiply. Weights and bias need not be constants.
    """

    rows: Sweep = Sweep()
    columns: Sweep = Sweep()
    groups: int = 1
    clamp: Clamp = Clamp()
    rescale: Rescale | None = None
    activation: Activation | None = None  # comes last. Only the host's last rewrite sets it.

    @property
    def is_pointwise(self) -> bool:
        return self.rows.is_identity and self.columns.is_identity

    def infer(self, x: Tensor, weights: Tensor, bias: Tensor, *residual: Tensor) -> Tensor:
        require(x.rank == weights.rank == 4, "cannot convolve {} with {}", x.shape, weights.shape)
        batch, height, width, channels = x.shape
        filters, *window, depth = weights.shape
        require(window == [self.rows.size, self.columns.size], "the weights do not fit the window")
        require(
            self.groups >= 1 and depth * self.groups == channels > 0 and filters % self.groups == 0,
            "weights {} in {} groups do not fit the input {}",
            weights.shape,
            self.groups,
            x.shape,
        )
        require(bias.shape == (filters,), f"a bias of {bias.shape} does not fit {filters} filters")
        require(x.is_float == weights.is_float, "cannot multiply {} by {}", x.dtype, weights.dtype)
        for tensor in (x, weights):
            zero_points = tensor.quantization.zero_points if tensor.quantization else (0,)
            low, high = value_range(tensor.dtype)
            require(len(set(zero_points)) == 1, "zero points differ between channels")
            require(low <= tensor.zero_point <= high, "a zero point is outside {}", tensor.dtype)
        if self.rescale:
            factors = self.rescale.factors
            require(len(factors) == filters, f"{len(factors)} scales do not fit {filters} filters")
            require(
                all(0 <= f < MAX_FACTOR for f in factors), "a quantization scale is out of range"
            )
        shape = (batch, self.rows.outputs(height), self.columns.outputs(width), filters)
        require(all(r.shape == shape and x.is_float for r in residual), "the residual does not fit")
        return Tensor(shape, x.dtype if x.is_float or self.rescale else np.dtype(np.int32))

    def macs(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int:
        return outputs[0].size * math.prod(inputs[1].shape[1:])


@remembered
def has_exact_filter(weights: Array) -> bool:
    """Whether some float filter sums whole numbers with no rounding, as masks and Sobel's do.

    Its weights are whole, or are few multiples of one power of two. Results that are exact may be
    compared or rounded later, so nothing that adds a rounding error may touch such a filter.
    """
    filters = weights.reshape(len(weights), -1).astype(np.float32, copy=False)
    largest = np.abs(filters).max(1, keepdims=True)
    steps = np.ldexp(filters, np.maximum(_EXACT_BITS - np.frexp(largest)[1], 0))
    return bool(((steps == np.rint(steps)) & (largest > 0)).all(1).any())


@dataclass(frozen=True)
class Pool(Op):
    """The largest or the average of each window. Padding never counts.

    An integer average is that of the stored values, rounded half away from zero.
    """

    kind: Literal["max", "average"]
    rows: Sweep
    columns: Sweep
    clamp: Clamp = Clamp()

    def infer(self, x: Tensor) -> Tensor:
        require(x.rank == 4, f"cannot pool the shape {x.shape}")
        batch, height, width, channels = x.shape
        shape = (batch, self.rows.outputs(height), self.columns.outputs(width), channels)
        return Tensor(shape, x.dtype, x.quantization)
