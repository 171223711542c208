"""Constants by their contents, so that work on weights is not done again for each input size."""

import hashlib
import weakref
from collections.abc import Callable, Hashable
from functools import wraps
from typing import NamedTuple, TypeVar

import numpy as np

from runner.frontend.graph.tensor import Array, Shape

T = TypeVar("T")

_DIGESTS: dict[int, bytes] = {}  # of the arrays that others are views of, by `id`


class ContentKey(NamedTuple):
    digest: bytes  # of the array that owns the bytes
    offset: int
    dtype: np.dtype
    shape: Shape
    strides: Shape


def content_key(values: Array) -> ContentKey:
    """Arrays with equal keys are equal. A view of an array that was seen before costs no reading,
    so neither may be written to afterwards."""
    owner = values
    while isinstance(owner.base, np.ndarray) and owner.base.flags.forc:
        owner = owner.base
    if not owner.flags.forc:
        values = owner = owner.copy()
    if id(owner) not in _DIGESTS:
        _DIGESTS[id(owner)] = hashlib.sha256(owner.ravel("A").view(np.uint8).data).digest()
        weakref.finalize(owner, _DIGESTS.pop, id(owner), None)
    is_whole = values.nbytes == owner.nbytes and values.flags.forc
    offset = 0 if is_whole else values.ctypes.data - owner.ctypes.data
    return ContentKey(_DIGESTS[id(owner)], offset, values.dtype, values.shape, values.strides)


def remembered(fact: Callable[..., T]) -> Callable[..., T]:
    """For a small fact about a constant, the first argument, that takes a pass over it to find."""
    known: dict[Hashable, T] = {}

    @wraps(fact)
    def recall(values: Array, *others: Hashable) -> T:
        if (key := (content_key(values), others)) not in known:
            known[key] = fact(values, *others)
        return known[key]

    return recall
