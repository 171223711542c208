"""What can be passed to a kernel. This module does not need Numba, so the linker can use it.

An argument is an int, a NumPy scalar, an Address, a Static, a Lanes, a `@kernel` function, or a
tuple or NamedTuple of these. Numba types a kernel once for each structure of arguments; LLVM then
specialises it for their values.
"""

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from runner.frontend.graph.tensor import Array, Tensor, name_of

TRUNCATED_BFLOAT16 = "bfloat16_truncated"
_INTEGER = ("scalar", "int64")


@dataclass(eq=False)
class Block:
    """Constant bytes that are stored with the program: packed weights and tables."""

    data: Array

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.data.reshape(-1).view(np.uint8).data).hexdigest()


@dataclass(frozen=True)
class Scratch:
    """The working memory of the launch that names it."""


@dataclass(unsafe_hash=True, slots=True)  # like a Tensor, it is never changed, but is not frozen
class Address:
    """A pointer to elements of type `element`, `offset` bytes into its owner."""

    owner: Tensor | Block | Scratch
    element: str
    offset: int = 0

    def __add__(self, elements: int) -> "Address":
        moved = self.offset + elements * element_bytes(self.element)
        return Address(self.owner, self.element, moved)


@dataclass(frozen=True)
class Static:
    """A value that is part of a kernel's type, such as an element type or an expression."""

    value: Hashable


@dataclass(frozen=True)
class Lanes:
    """How many elements a vector has. In a kernel, `simd.lanes` is a constant."""

    lanes: int


class Varying(int):
    """An integer that is passed at run time, so that one routine serves all of its values."""


class Parameter(int):
    """The next of a routine's own two parameters, for one that takes those in place of operands."""


class Extent(int):
    """An integer that follows from the size of the model's input. A resizable plan passes it at run
    time, so that a new size needs no new code; any other compiles it in."""


class FloatExtent(np.float32):
    """A float that may follow from the size of the input, and is passed as an Extent is."""


class FunctionName(NamedTuple):
    module: str
    name: str


@cache
def element_bytes(element: str) -> int:
    return 2 if element.startswith("bfloat16") else np.dtype(element).itemsize


def leaves(arguments: tuple[Any, ...]) -> list[Any]:
    """The scalars of the arguments, in the order that Numba passes them."""
    found: list[Any] = []
    describe(arguments, found)
    return found


def describe(arguments: tuple[Any, ...], found: list[Any]) -> tuple[Any, ...]:
    """Their types, as plain data that another process can turn into Numba types. Their leaves are
    added to `found` on the way."""
    types: list[Any] = []
    for item in arguments:
        if isinstance(item, int):
            types.append(_INTEGER)
        elif isinstance(item, tuple):
            name = None if type(item) is tuple else _name_of(type(item))
            types.append(("tuple", name, describe(item, found)))
            continue
        else:
            types.append(_describe_leaf(item))
        found.append(item)
    return tuple(types)


def _describe_leaf(argument: Any) -> tuple[Any, ...]:
    if isinstance(argument, Address):
        return ("pointer", argument.element, isinstance(argument.owner, Block))
    if isinstance(argument, np.generic):
        return ("scalar", name_of(argument.dtype))
    if isinstance(argument, Static):
        return ("static", argument.value)
    if isinstance(argument, Lanes):
        return ("lanes", argument.lanes)
    return ("function", _name_of(argument))


@cache
def _name_of(function: Any) -> FunctionName:
    return FunctionName(function.__module__, function.__name__)


class Variant(NamedTuple):
    """A kernel for one structure of arguments."""

    function: FunctionName
    types: tuple[Any, ...]

    @classmethod
    def of(cls, function: Any, arguments: tuple[Any, ...]) -> "Variant":
        return cls.with_leaves(function, arguments)[0]

    @classmethod
    def with_leaves(cls, function: Any, arguments: tuple[Any, ...]) -> tuple["Variant", list[Any]]:
        found: list[Any] = []
        return cls(_name_of(function), describe(arguments, found)), found
