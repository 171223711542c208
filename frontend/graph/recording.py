"""Records how a result follows from a few integers, so that it can be made again for others.

Readers and rewrites are plain Python on known shapes. To record them, some of the inputs' extents
are passed in as `Recorded` values, which act as the integers that they hold and note each use:

    width = n // 2      # a step: slot 1 is slot 0 // 2
    if width > 8:       # a step, and a guard: this must come out as it did

If every guard holds for other extents, the same code would take the same path. So running the few
steps gives what the code would give. A use that cannot be noted, such as `int`, `range`, hashing or
NumPy, ends the recording with no result. `@recordable` makes a whole function one step instead.
"""

import operator
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from dataclasses import fields, is_dataclass
from functools import partial, wraps
from typing import Any, Generic, NamedTuple, NoReturn, TypeVar, cast

import numpy as np

T = TypeVar("T")
FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

_LONGEST_SHAPE = 8
_FAILED = object()  # what a probe gives once it has raised
_ACTIVE: ContextVar["_Recorder | None"] = ContextVar("recorder", default=None)


class _Step(NamedTuple):
    result: int
    function: Callable[..., Any]
    operands: tuple[int, ...]


class Recording(Generic[T]):
    def __init__(self, slots: list[Any], steps: list[_Step], result: int) -> None:
        self._slots, self._steps, self._result = slots, steps, result

    def replay(self, extents: Sequence[int]) -> T | None:
        """None if the code would have taken another path for these, or raised."""
        slots: list[Any] = [*extents, *self._slots[len(extents) :]]
        try:
            for result, function, operands in self._steps:
                slots[result] = function(*[slots[n] for n in operands])
        except Exception:
            return None
        return slots[self._result]


def record(
    make: Callable[[list[int]], T], extents: Sequence[int], probe: Sequence[int]
) -> Recording[T] | None:
    """`make` must depend on nothing else that changes. None if it fails, for whatever reason.

    Each step is also tried on the extents in `probe`. What comes out the same both times is handed
    to `make` as a plain value, under a guard. So the probe decides only how widely a replay fits.
    """
    recorder = _Recorder()
    token = _ACTIVE.set(recorder)
    try:
        result = recorder.slot_of(make(recorder.given(extents, probe)))
    except Exception:
        return None
    finally:
        _ACTIVE.reset(token)
    used = {result, *(n for step in recorder.steps for n in step.operands)} - recorder.varying
    slots = [value if n in used else None for n, value in enumerate(recorder.values)]
    return Recording(slots, recorder.steps, result) if recorder.is_replayable else None


def recordable(function: FunctionT) -> FunctionT:
    """For a pure function that needs real integers or arrays. A replay calls it again."""

    @wraps(function)
    def call(*arguments: Any) -> Any:
        recorder = _ACTIVE.get()
        return recorder.call(function, *arguments) if recorder else function(*arguments)

    return cast(FunctionT, call)


def key_of(value: Hashable) -> Hashable:
    """For hashing what may hold recorded values. Those have equal keys if made in the same way."""
    recorder = _ACTIVE.get()
    if recorder and (slot := recorder.slot_of(value)) in recorder.varying:
        return recorder, slot
    return value


class Recorded:
    """A number, a range, bytes or an array that follows from the recorded extents."""

    __array_ufunc__ = None  # so that `array * recorded` comes here

    def __init__(self, recorder: "_Recorder", slot: int) -> None:
        self.recorder, self.slot = recorder, slot

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """For `isinstance`, so that code takes the path that it takes for the plain value."""
        return type(self.recorder.values[self.slot])

    def __repr__(self) -> str:
        return repr(self.recorder.values[self.slot])

    def __format__(self, specification: str) -> str:
        return format(self.recorder.values[self.slot], specification)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        self.recorder.is_replayable = False  # in case the error is caught
        raise TypeError("this use of a size cannot be recorded")

    __index__ = __int__ = __float__ = __hash__ = __array__ = __iter__ = __len__ = _refuse


def _method(function: Callable[..., Any], is_reflected: bool = False) -> Callable[..., Any]:
    def method(self: Recorded, *others: Any) -> Any:
        operands = (*others, self) if is_reflected else (self, *others)
        return self.recorder.call(function, *operands)

    return method


for _name in ("add", "sub", "mul", "floordiv", "truediv", "mod", "divmod"):
    _function = getattr(operator, _name, divmod)
    setattr(Recorded, f"__{_name}__", _method(_function))
    setattr(Recorded, f"__r{_name}__", _method(_function, is_reflected=True))
for _name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "abs", "getitem"):
    setattr(Recorded, f"__{_name}__", _method(getattr(operator, _name)))
for _name in ("shape", "dtype", "size", "start", "stop", "step"):
    setattr(Recorded, _name, property(_method(operator.attrgetter(_name))))
Recorded.__bool__ = _method(bool)  # type: ignore[attr-defined]


class _Recorder:
    def __init__(self) -> None:
        self.values: list[Any] = []  # by slot
        self.probes: list[Any] = []
        self.varying: set[int] = set()  # the extents' slots, and those that steps fill
        self.steps: list[_Step] = []
        self.is_replayable = True
        # These three find a slot that exists already.
        self._of_values: dict[Hashable, int] = {}
        self._of_steps: dict[Hashable, int] = {}  # by function and operands
        self._of_sizes: dict[str, int] = {}  # the first that came out so, and so for the probe
        self._handed_out: dict[int, Any] = {}  # by slot: what the recorded code got for it
        self._kept_alive: list[Any] = []  # so that no identity is used twice

    def given(self, extents: Sequence[int], probe: Sequence[int]) -> list[int]:
        slots = [self._new_slot(*pair, is_fixed=False) for pair in zip(extents, probe, strict=True)]
        return list(map(self._result, slots))

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        operands = tuple(map(self.slot_of, arguments))
        if self.varying.isdisjoint(operands):
            return function(*arguments)
        slot = self._step(function, operands)
        if slot not in self._handed_out:
            self._handed_out[slot] = self._result(slot)
        return _own_copy(self._handed_out[slot])

    def slot_of(self, value: Any) -> int:
        """Tuples, records and the like that hold recorded values are built by steps."""
        if type(value) is Recorded:
            return value.slot
        value = _own_copy(value)
        key = _key_of_value(value)
        if key not in self._of_values:
            self._kept_alive.append(value)
            build, parts = _taken_apart(value)
            operands = tuple(map(self.slot_of, parts))
            if not self.varying.isdisjoint(operands):
                self._of_values[key] = self._step(build, operands)
            else:
                # Equal shapes and ops share a slot, so a model's repeated blocks share their steps.
                shared = (build, operands) if _compares_by_value(type(value)) else key
                if shared not in self._of_values:
                    self._of_values[shared] = self._new_slot(value, value, is_fixed=True)
                self._of_values[key] = self._of_values[shared]
        return self._of_values[key]

    def _new_slot(self, value: Any, probe: Any, is_fixed: bool) -> int:
        slot = len(self.values)
        self.values.append(value)
        self.probes.append(probe)
        if not is_fixed:
            self.varying.add(slot)
        return slot

    def _step(self, function: Callable[..., Any], operands: tuple[int, ...]) -> int:
        if (key := (function, operands)) not in self._of_steps:
            # It stays False if the step raises, even if the recorded code catches the error.
            was_replayable, self.is_replayable = self.is_replayable, False
            value = function(*[self.values[n] for n in operands])
            self.is_replayable = was_replayable
            probe = _probed(function, [self.probes[n] for n in operands])
            self._of_steps[key] = self._new_slot(value, probe, is_fixed=False)
            self.steps.append(_Step(self._of_steps[key], function, operands))
        return self._of_steps[key]

    def _result(self, slot: int) -> Any:
        """What the recorded code gets for a step's value."""
        value, probe, made = self.values[slot], self.probes[slot], Recorded(self, slot)
        if not _is_same(value, probe):
            if _is_size(value) and _is_size(probe):
                # Most sizes are worked out many times over, and then need only one set of steps.
                first = self._of_sizes.setdefault(repr((value, probe)), slot)
                if first != slot:
                    self._step(_require_same, (slot, first))
                    return self._result(first)
            if isinstance(value, tuple | list):
                parts = [self.call(operator.getitem, made, n) for n in range(len(value))]
                self._step(_require_same, (self._step(len, (slot,)), self.slot_of(len(value))))
                return _taken_apart(value)[0](*parts)
            if type(value) in (int, float, range, bytes, np.ndarray):
                return made
        self._step(_require_same, (slot, self.slot_of(value)))
        return value


def _key_of_value(value: Any) -> Hashable:
    """Sizes, and constants that could hold a shape, go by value. The rest go by identity."""
    if type(value) in (int, range):
        return repr(value)
    if type(value) is np.ndarray and value.size <= _LONGEST_SHAPE and not value.flags.writeable:
        return value.dtype, value.shape, value.tobytes()
    return id(value)


def _compares_by_value(kind: type) -> bool:
    return issubclass(kind, tuple) or (is_dataclass(kind) and kind.__eq__ is not object.__eq__)


def _is_size(value: Any) -> bool:
    """An extent, a shape, a slice's range, or the bytes of a constant that holds such."""
    is_shape = type(value) is tuple and all(type(n) is int for n in value)
    return is_shape or type(value) in (int, range, bytes)


def _taken_apart(value: Any) -> tuple[Callable[..., Any], Sequence[Any]]:
    """A function, and the arguments from which it makes the value."""
    kind = type(value)
    if kind in (tuple, list):
        return (_tuple if kind is tuple else _list), value
    if isinstance(value, tuple):
        return kind, value
    if kind is dict:
        return _dict, list(value.items())
    if kind is slice:
        return kind, (value.start, value.stop, value.step)
    if is_dataclass(kind):
        # Equal steps are merged, but two tensors of one shape are two: each gets its own function.
        make = kind if _compares_by_value(kind) else partial(kind)
        return make, [getattr(value, field.name) for field in fields(kind) if field.init]
    return kind, ()


def _own_copy(value: Any) -> Any:
    """The recorded code may yet change a list."""
    return value.copy() if type(value) in (list, dict) else value


def _tuple(*parts: Any) -> tuple[Any, ...]:
    return parts


def _list(*parts: Any) -> list[Any]:
    return list(parts)


def _dict(*items: tuple[Any, Any]) -> dict[Any, Any]:
    return dict(items)


def _probed(function: Callable[..., Any], operands: list[Any]) -> Any:
    try:
        return _FAILED if any(x is _FAILED for x in operands) else function(*operands)
    except Exception:
        return _FAILED


def _is_same(a: Any, b: Any) -> bool:
    if type(a) is not type(b):
        return False
    if type(a) is np.ndarray:
        return (a.shape, a.dtype) == (b.shape, b.dtype) and a.tobytes() == b.tobytes()
    if isinstance(a, tuple | list):
        return len(a) == len(b) and all(map(_is_same, a, b))
    # Equal ranges may still differ in `stop`, and equal floats in the sign of zero.
    return repr(a) == repr(b) if type(a) in (range, float) else a == b


def _require_same(a: Any, b: Any) -> None:
    if a is not b and not _is_same(a, b):
        raise ValueError("another path")
