"""Paddle's ops, against what real Paddle gave (see paddle_recordings/record.py)."""

import pytest

from tests.support.paddle_programs import assert_matches_recording, recorded_cases, unpack

# The others compile many kernels each.
QUICK = {"paddle2/sequences", "paddle2/quantized", "paddle2/padded_tags", "paddle3/lookups"}
CASES = [pytest.param(x, marks=() if x in QUICK else pytest.mark.slow) for x in recorded_cases()]


@pytest.mark.parametrize("case", CASES)
def test_outputs_equal_paddles(case, tmp_path):
    assert_matches_recording(unpack(case, tmp_path))
