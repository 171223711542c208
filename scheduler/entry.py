"""A program as a built-in function of Python, since overhead is most of a small model's time.

It takes a tuple of arrays. If they are just what the program takes, and its instance is free, it
runs and returns the results. Otherwise it returns None, and Python takes the long way.
"""

from runner.kernels.simd.types import Pointer, kernel
from runner.scheduler import job as field
from runner.scheduler.native.system import (
    atomic_load,
    atomic_store,
    call_address,
    compare_and_swap,
    copy_bytes,
    words_at,
)

# Words of a Python object, then of a tuple and of NumPy's PyArrayObject, whose layout is its ABI.
HEADER = object.__basicsize__ // 8
TYPE, TUPLE_SIZE, TUPLE_ITEMS = HEADER - 1, HEADER, tuple.__basicsize__ // 8
DATA, RANK, SHAPE, DTYPE, FLAGS = (HEADER + word for word in (0, 1, 2, 5, 6))
C_CONTIGUOUS = 1


@kernel
def _is_like(x: Pointer, view: Pointer) -> bool:
    rank = view[RANK] & 0xFFFFFFFF
    if x[TYPE] != view[TYPE] or x[DTYPE] != view[DTYPE] or x[RANK] & 0xFFFFFFFF != rank:
        return False
    for axis in range(rank):
        if words_at(x[SHAPE])[axis] != words_at(view[SHAPE])[axis]:
            return False
    return x[FLAGS] & C_CONTIGUOUS != 0


@kernel
def _copy_inputs(door: Pointer, arrays: Pointer) -> bool:
    if arrays[TUPLE_SIZE] != door[field.DOOR_INPUT_COUNT]:
        return False
    for number in range(arrays[TUPLE_SIZE]):
        x, port = words_at(arrays[TUPLE_ITEMS + number]), door + (field.DOOR_INPUTS + 2 * number)
        if not _is_like(x, words_at(port[0])):
            return False
        copy_bytes(words_at(port[0])[DATA], x[DATA], port[1])
    return True


@kernel
def enter(door_array: int, arrays: int) -> int:
    door = words_at(words_at(door_array)[DATA])
    if not compare_and_swap(door + field.IN_USE, 0, 1):
        return call_address(door[field.CALL_OBJECT], door[field.DECLINE])
    answer = door[field.DECLINE]
    if not atomic_load(door + field.RESERVED) and _copy_inputs(door, words_at(arrays)):
        thread = call_address(door[field.RELEASE_GIL], 0)
        if not call_address(door[field.EXECUTOR], door[field.JOB]):
            answer = door[field.COLLECT]
        call_address(door[field.ACQUIRE_GIL], thread)
    result = call_address(door[field.CALL_OBJECT], answer)
    atomic_store(door + field.IN_USE, 0)
    return result
