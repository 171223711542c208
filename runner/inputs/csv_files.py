"""A CSV file as an input: a sample to a row, or a time step to a row."""

import math

import numpy as np

from runner.display.text import shape_text
from runner.frontend.errors import InputError
from runner.frontend.graph.tensor import Array, is_float
from runner.frontend.source import Port
from runner.inputs.csv_text import read_table
from runner.inputs.decoding import Decoded, InputFile, along_time, call_extents, with_batch_axis

_HEADINGS_REPORTED = 12
_LARGEST_EXACT_INTEGER = 2**53  # in float64


def read_csv(file: InputFile, port: Port) -> Decoded:
    path, table = file.path, read_table(file)
    steps = ["CSV"]
    if table.skipped_lines:
        steps.append(f"{table.skipped_lines} line(s) of header skipped")
    left_out = (repr(table.header[n] or f"column {n + 1}") for n in table.other_columns)
    if names := " and ".join(left_out):
        steps.append(f"without {names}")
    rows = table.numbers(columns := table.value_columns)
    headings = tuple(table.header[n] for n in columns)
    if all(headings) and len(headings) <= _HEADINGS_REPORTED:
        steps.append(f"columns {' '.join(headings)}")
    if not rows.size or (laid_out := _laid_out(port, rows)) is None:
        raise InputError(
            f"{path} has {len(rows):,} row(s) of {rows.shape[1]:,} value(s)"
            f"{f' beside {names}' if names else ''}, but input {port.name!r} takes "
            f"{shape_text(port.shape)}: give a sample or a time step to a row, and head any other "
            "column 'time', 'index' or 'label'"
        )
    if not is_float(port.dtype) and np.abs(rows).max() >= _LARGEST_EXACT_INTEGER:
        raise InputError(f"{path} has numbers too large to be read exactly: save them as .npy")
    x, meaning = laid_out
    steps += [meaning, "as real values"] if port.quantization else [meaning]
    return Decoded(x, tuple(steps), headings=headings)


def _laid_out(port: Port, rows: Array) -> tuple[Array, str] | None:
    count, width = rows.shape
    extents = call_extents(port) if port.shape is not None else (None,)
    long_extents = [extent for extent in extents if extent != 1]
    is_open_row = long_extents == [None] and width > 1
    shape = [extent or (width if is_open_row else 0) for extent in extents]
    if math.prod(shape) == width:
        call_shape = with_batch_axis(port, rows[0].reshape(shape)).shape
        return rows.reshape(call_shape if count == 1 else (count, *call_shape)), "a sample to a row"
    if len(long_extents) == 1 and math.prod(shape) % width == 0:
        rows = rows.reshape(-1, 1)  # a flat input holds its time steps one after another
    x = along_time(port, rows)
    return None if x is None else (x, "a time step to a row")
