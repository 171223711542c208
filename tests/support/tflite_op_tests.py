"""Turns a function that writes some ops into tests against both engines, for each type."""

from functools import partial

import numpy as np
import pytest

from tests.support.tflite_engines import assert_matches_engine
from tests.support.tflite_writer import Writer

# Each decorated case as a function of a Writer, by name. The fuzzer starts from these.
WRITERS = {}


def matches_engines(*, tflm="", litert="", names=(None,), quick=()):
    """`tflm` and `litert` list the types to try. The function takes (writer, dtype[, name]).

    The default suite runs the first type of the names in `quick`, or with True of every name.
    """
    pairs = [("tflm", t) for t in tflm.split()] + [("litert", t) for t in litert.split()]
    cases = [
        pytest.param(
            *pair,
            name,
            id="-".join(filter(None, (name, *pair))),
            marks=[] if pair == pairs[0] and (quick is True or name in quick) else pytest.mark.slow,
        )
        for name in names
        for pair in pairs
    ]

    def decorate(write):
        def write_case(w, dtype, name):
            write(w, np.dtype(dtype), *filter(None, [name]))

        for _, dtype, name in (case.values for case in cases):
            label = "-".join(filter(None, (write.__name__, name, dtype)))
            WRITERS[label] = partial(write_case, dtype=dtype, name=name)

        @pytest.mark.parametrize(("arithmetic", "dtype", "name"), cases)
        def test(arithmetic, dtype, name, tmp_path):
            write_case(w := Writer.seeded(), dtype, name)
            assert_matches_engine(w, tmp_path, arithmetic)

        return test

    return decorate


# The usual sets of types.
MICRO = "int8 int16 float32"
ALL = "int8 uint8 int16 float32"
