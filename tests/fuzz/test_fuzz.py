"""Damaged files either run, inside their arena, or are refused with one of Runner's errors."""

from collections import Counter
from contextlib import closing

import pytest

from tests.fuzz.campaign import campaign
from tests.fuzz.seeds import FORMATS
from tests.fuzz.victim import OUTCOMES, Victim


@pytest.fixture(scope="module")
def victim():
    with closing(Victim()) as victim:
        yield victim


@pytest.mark.parametrize(
    ("count", "quick"), [(40, True), pytest.param(300, False, marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("kind", FORMATS)
def test_mutants_run_or_are_refused(victim, kind, count, quick, tmp_path):
    outcomes = dict(campaign(victim, kind, range(count), tmp_path, quick))
    assert not {place: outcome for place, outcome in outcomes.items() if outcome not in OUTCOMES}
    counts = Counter(outcomes.values())
    assert min(counts["ran"], counts["refused"]) >= count / 20
