"""Tensors: a shape, an element type, and for constants the values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from runner.frontend.graph.recording import recordable

Array = NDArray[Any]
Shape = tuple[int, ...]


@cache
def is_float(dtype: np.dtype) -> bool:
    """Whether this is a floating-point type. NumPy's own test leaves out bfloat16."""
    return dtype.kind == "f" or dtype.name == "bfloat16"


@cache
def compute_dtype(dtype: np.dtype) -> np.dtype:
    """16-bit floats are for storage: kernels widen them on loading and narrow them on storing."""
    return np.dtype(np.float32) if is_float(dtype) and dtype.itemsize == 2 else dtype


@cache
def value_range(dtype: np.dtype) -> tuple[float, float]:
    if is_float(dtype):
        return -math.inf, math.inf
    if dtype.kind == "b":
        return 0, 1
    return np.iinfo(dtype).min, np.iinfo(dtype).max


@cache
def name_of(dtype: np.dtype) -> str:
    """NumPy works `dtype.name` out anew each time, which shows in the time to plan."""
    return dtype.name


def named_dtype(name: str) -> np.dtype:
    """The package that has bfloat16 takes half a second to import, so only its users pay."""
    if name == "bfloat16":
        import ml_dtypes  # noqa: F401 (registers the name with NumPy)
    return np.dtype(name)


@recordable
def as_shape(extents: Sequence[int]) -> Shape:
    """In Python's integers, where some may be NumPy's."""
    return tuple(map(int, extents))


@recordable
def single_value(values: Array) -> Any:
    return values.item()


@recordable
def broadcast_shape(*shapes: Shape) -> Shape | None:
    """None if they do not broadcast."""
    distinct = set(shapes) - {()}
    try:
        return distinct.pop() if len(distinct) == 1 else np.broadcast_shapes(*shapes)
    except ValueError:
        return None


@recordable
@lru_cache(maxsize=1024)
def dense_strides(shape: Shape) -> Shape:
    """Row-major strides, in elements."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(frozen=True)
class Quantization:
    """real = scale * (integer - zero point), with one pair in all, or one per index of `axis`."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int | None = None

    @classmethod
    def per_tensor(cls, scale: float, zero_point: int = 0) -> "Quantization":
        return cls((float(scale),), (int(zero_point),))

    @property
    def scale(self) -> float:
        return self.scales[0]

    @property
    def zero_point(self) -> int:
        return self.zero_points[0]


@dataclass(eq=False, slots=True)
class Tensor:
    """A value in a graph. Tensors are compared by identity, and are written once.

    A tensor is never changed. It is not frozen, nor are nodes and terms, because planning makes
    thousands of them and frozen ones take three times as long to make.
    """

    shape: Shape
    dtype: np.dtype
    quantization: Quantization | None = None
    data: Array | None = field(default=None, repr=False)
    name: str = ""
    rank: int = field(init=False, repr=False)
    size: int = field(init=False, repr=False)
    nbytes: int = field(init=False, repr=False)
    is_constant: bool = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.rank, self.size = len(self.shape), math.prod(self.shape)
        self.nbytes = self.size * self.dtype.itemsize
        self.is_constant = self.data is not None

    @property
    def is_float(self) -> bool:
        return is_float(self.dtype)

    @property
    def zero_point(self) -> int:
        """The stored value that stands for a real zero."""
        return self.quantization.zero_point if self.quantization else 0

    @property
    def values(self) -> Array:
        """A constant's values."""
        assert self.data is not None, "not a constant"
        return self.data


def constant(
    values: ArrayLike,
    dtype: DTypeLike | None = None,
    quantization: Quantization | None = None,
    name: str = "",
) -> Tensor:
    """A constant tensor that shares the memory of `values`, which may be a mapped file."""
    data = _read_only(values, dtype)
    return Tensor(data.shape, data.dtype, quantization, data, name)


@recordable
def _read_only(values: ArrayLike, dtype: DTypeLike | None) -> Array:
    data = np.asarray(values, dtype).view()
    data.setflags(write=False)
    return data
