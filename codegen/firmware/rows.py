"""A program's table in its form for flash, which stays small however finely layers are cut.

The calls of one routine share a function. A row names that function, and holds in 16-bit cells only
the operands that differ between its calls. The function returns the row to go on with.
"""

from collections import defaultdict
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from runner.codegen.program import NUMBER, OPERAND, Program


class OperandCells(NamedTuple):
    """An operand: `lowest`, plus what its cells of the row hold."""

    region: int
    lowest: int
    cells: int


class RowFormat(NamedTuple):
    routine: str
    columns: tuple[OperandCells, ...]
    # Whether one more column says where to go if the routine returns 1, in bytes from the table's
    # start. After a fault that is past the table's end, by the call's number, counted from 1.
    branches: bool
    first_layer: int


class Rows(NamedTuple):
    formats: list[RowFormat]
    cells: np.ndarray
    starts: list[int]  # of each call's row, in bytes


_CELL = np.dtype("<u2")
_WIDE_COLUMN = OperandCells(NUMBER, 0, 2)


def compact_rows(program: Program) -> Rows:
    calls = program.calls
    cuts = [call.operands for call in calls[1:]]
    operands = np.split(np.frombuffer(program.operands, OPERAND), cuts)
    alike: dict[tuple[str, bool, tuple[int, ...]], list[int]] = defaultdict(list)
    for number, call in enumerate(calls):
        branches = bool(call.fault) or call.jump is not None
        alike[call.routine, branches, tuple(operands[number]["region"].tolist())].append(number)

    formats: list[RowFormat] = []
    rows: list[list[int]] = [[] for _ in calls]
    for (routine, branches, regions), numbers in alike.items():
        values = np.array([operands[number]["offset"] for number in numbers])
        widths = [_cells_to_hold(span) for span in np.ptp(values, 0).tolist()]
        columns = tuple(map(OperandCells, regions, values.min(0).tolist(), widths))
        for number, row in zip(numbers, values.tolist(), strict=True):
            rows[number] = [len(formats), *_cells(columns, row)]
            if branches:
                rows[number] += [0, 0]  # set below, once every row has its place
        if branches:
            columns += (_WIDE_COLUMN,)
        formats.append(RowFormat(routine, columns, branches, calls[numbers[0]].layer))

    *starts, end = accumulate((len(row) * _CELL.itemsize for row in rows), initial=0)
    for number, call in enumerate(calls):
        if call.fault or call.jump is not None:
            target = end + number + 1 if call.jump is None else (*starts, end)[call.jump]
            rows[number][-2:] = _cells((_WIDE_COLUMN,), [target])
    return Rows(formats, np.array([cell for row in rows for cell in row], _CELL), starts)


def _cells_to_hold(largest: int) -> int:
    return 0 if largest == 0 else 1 if largest < 2**16 else 2


def _cells(columns: tuple[OperandCells, ...], values: list[int]) -> list[int]:
    return [
        ((value - column.lowest) >> (16 * cell)) & 0xFFFF
        for column, value in zip(columns, values, strict=True)
        for cell in range(column.cells)
    ]
