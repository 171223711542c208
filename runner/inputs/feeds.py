"""Arrays as people save them, made into what a model takes. What is ambiguous is refused."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from runner.display.text import shape_text
from runner.frontend.errors import InputError
from runner.frontend.graph.tensor import Array, Quantization, Shape, is_float, value_range
from runner.frontend.source import Port

# How many of a sample's values may lie far outside a quantized input's range: the larger of these.
_SHARE_FAR_OUTSIDE, _COUNT_FAR_OUTSIDE = 0.03, 3
# Adding 0.5 itself would carry the float32 just below a half up to 1.
_UNDER_HALF = np.nextafter(np.float32(0.5), np.float32(0))

Call = tuple[Array, ...]  # one sample of each input


def in_port_order(ports: Sequence[Port], feeds: Any) -> Sequence[Any]:
    """The feeds may be given by name, or in the order of the ports."""
    names = [port.name for port in ports]
    if isinstance(feeds, Mapping):
        if set(feeds) != set(names):
            raise InputError(f"the model takes the inputs {names}, but was given {list(feeds)}")
        feeds = [feeds[name] for name in names]
    elif not isinstance(feeds, tuple):
        feeds = (feeds,)
    if len(feeds) != len(names):
        raise InputError(f"the model takes {len(names)} inputs {names}, but was given {len(feeds)}")
    return feeds


def as_array(feed: Any) -> Array:
    try:
        return np.asarray(feed)
    except (ValueError, TypeError, RuntimeError) as error:  # the last is PyTorch's
        raise InputError(f"an input is not an array: {error}") from error


def converted(port: Port, x: Array, samples: int = 1) -> Array:
    """The values in the port's type."""
    if x.dtype.newbyteorder("=") == port.dtype or not x.size:
        return x.astype(port.dtype, copy=False)
    given = _given_text(port.name, port.dtype, x.dtype)
    if not (is_float(x.dtype) or x.dtype.kind in "iub"):
        raise InputError(f"{given}, which is not a type of real numbers")
    if is_float(port.dtype):
        return _to_float(port, x, given)
    if is_float(x.dtype):
        x = x.astype(np.promote_types(x.dtype, np.float32), copy=False)
        if not np.isfinite(x).all():
            raise InputError(f"{given} with NaN or infinity in it")
        if port.quantization:
            _require_near_range(port, x.reshape(samples, -1))
            return _quantized(port, x)
        if (x != np.rint(x)).any():
            raise InputError(f"{given} with fractions in it, and the model has no scale for them")
    elif port.quantization and x.dtype.itemsize == port.dtype.itemsize:
        raise InputError(
            f"{given}, which could be pixels or quantized values: give real values as floats, "
            f"or quantized ones as {port.dtype}"
        )
    low, high = value_range(port.dtype)
    if not low <= int(x.min()) <= int(x.max()) <= high:
        raise InputError(f"{given} from {x.min()} to {x.max()}, outside {low} to {high}")
    return x.astype(port.dtype)


@lru_cache
def _given_text(name: str, taken: np.dtype, given: np.dtype) -> str:
    """Cached, since a type's name takes longer to find than a small array does to convert."""
    return f"input {name!r} takes {taken}, but was given {given.name}"


def _to_float(port: Port, x: Array, given: str) -> Array:
    if x.dtype.kind in "iu" and x.dtype.itemsize <= 2:
        raise InputError(f"{given}: scale raw pixels or samples as in training, and give floats")
    try:
        with np.errstate(over="raise"):
            return x.astype(port.dtype)
    except FloatingPointError:
        raise InputError(f"{given} with values too large for {port.dtype}") from None


def _require_near_range(port: Port, samples: Array) -> None:
    """Clipping a few values is normal. Clipping many by far means that the scale is another one."""
    low, high = real_range(port)
    margin, size = (high - low) / 2, samples.shape[1]
    far = np.count_nonzero((samples < low - margin) | (samples > high + margin), axis=1)
    if far.max() > max(_SHARE_FAR_OUTSIDE * size, min(_COUNT_FAR_OUTSIDE, size // 2)):
        worst = samples[far.argmax()]
        given = f"sample {far.argmax()} has" if len(samples) > 1 else "was given"
        raise InputError(
            f"input {port.name!r} holds values from {low:.4g} to {high:.4g}, but {given} values "
            f"from {worst.min():.4g} to {worst.max():.4g}: scale them as in training"
        )


def _quantized(port: Port, x: Array) -> Array:
    """As the model's own quantize layer would: in float32, with ties away from zero."""
    assert port.quantization
    with np.errstate(over="ignore"):
        steps = x.astype(np.float32, copy=False) / np.float32(port.quantization.scale)
    rounded = np.trunc(steps + np.copysign(_UNDER_HALF, steps))
    rounded = rounded.astype(np.promote_types(port.dtype, np.float32), copy=False)
    rounded += port.quantization.zero_point
    return np.clip(rounded, *value_range(port.dtype)).astype(port.dtype)


def real_values(x: ArrayLike, quantization: Quantization | None) -> Array:
    """What a tensor's values stand for, as float64."""
    values = np.asarray(x, np.float64)
    if not quantization:
        return values
    scales, zero_points = (
        np.reshape(part, [-1 if axis == quantization.axis else 1 for axis in range(values.ndim)])
        for part in (quantization.scales, quantization.zero_points)
    )
    return (values - zero_points) * scales


def real_range(port: Port) -> tuple[float, float]:
    """What an integer input's lowest and highest values stand for."""
    low, high = real_values(value_range(port.dtype), port.quantization).tolist()
    return low, high


def matches(declared: Sequence[int | None], shape: Shape) -> bool:
    return len(declared) == len(shape) and all(
        d in (None, n) for d, n in zip(declared, shape, strict=True)
    )


def _sample_shape(port: Port, shape: Shape) -> Shape | None:
    """The shape of one call's input, with the batch axis that it may lack."""
    if port.shape is None or matches(port.shape, shape):
        return shape
    return (1, *shape) if matches(port.shape, (1, *shape)) else None


def _mismatch(port: Port, shape: Shape, has_samples: bool = False) -> InputError:
    problem = f"input {port.name!r} takes {shape_text(port.shape)}"
    if has_samples:
        problem += " after an axis of samples"
    problem += f", but was given {shape_text(shape)}"
    if port.shape and len(port.shape) == 4 and len(shape) >= 3:
        first, middle, last = shape[-3:]
        if matches(port.shape[1:], (middle, last, first)):
            problem += ": that looks like channels first (NCHW), and the model has them last (NHWC)"
        elif matches(port.shape[1:], (last, first, middle)):
            problem += ": that looks like channels last (NHWC), and the model has them first (NCHW)"
    return InputError(problem)


class Fitted(NamedTuple):
    """Inputs in the model's shapes and types."""

    arrays: list[Array]
    has_samples: bool = False  # each has a leading axis of samples
    samples_are_batch: bool = False  # that axis was given in place of the batch axis


def as_samples(fitted: Fitted) -> list[Array]:
    """With a leading axis of samples, even for one call."""
    return [x if fitted.has_samples else x[None] for x in fitted.arrays]


def one_by_one(samples: Sequence[Array], purpose: str) -> list[Call]:
    if not len(samples[0]):
        raise InputError(f"there are no samples to {purpose}")
    return [tuple(x[number, ...] for x in samples) for number in range(len(samples[0]))]


def fit_samples(ports: Sequence[Port], arrays: Sequence[Array]) -> Fitted:
    fitted = []
    for port, x in zip(ports, arrays, strict=True):
        shape = _sample_shape(port, x.shape[1:]) if x.ndim else None
        if shape is None:
            raise _mismatch(port, x.shape, has_samples=True)
        fitted.append(converted(port, x, len(x)).reshape(len(x), *shape))
    if len({len(x) for x in fitted}) != 1:
        raise InputError(
            f"the inputs must have one number of samples, not {[len(x) for x in fitted]}"
        )
    return Fitted(fitted, True, all(a.ndim < b.ndim for a, b in zip(arrays, fitted, strict=True)))


def as_one_batch(ports: Sequence[Port], arrays: Sequence[Array]) -> list[Port] | None:
    """The ports with the arrays' first extents, if some open batch is not the file's usual one."""
    resized = [
        replace(port, shape=(len(x), *port.shape[1:]))
        if port.has_open_batch and port.shape and x.ndim == len(port.shape)
        else port
        for port, x in zip(ports, arrays, strict=True)
    ]
    fits = all(_sample_shape(p, x.shape) is not None for p, x in zip(resized, arrays, strict=True))
    return resized if fits and resized != list(ports) else None


def fit(ports: Sequence[Port], arrays: Sequence[Array]) -> Fitted:
    """One call's inputs, or else those of several."""
    shapes = [_sample_shape(port, x.shape) for port, x in zip(ports, arrays, strict=True)]
    if None not in shapes:
        return Fitted(
            [converted(p, x).reshape(s) for p, x, s in zip(ports, arrays, shapes, strict=True)]
        )
    for port, x, shape in zip(ports, arrays, shapes, strict=True):
        if shape is None and (not x.ndim or _sample_shape(port, x.shape[1:]) is None):
            raise _mismatch(port, x.shape)
    return fit_samples(ports, arrays)
