"""Each rewrite, on and off."""

import pytest

from runner.frontend.errors import OptionError
from runner.frontend.rewrites import REWRITE_NAMES
from runner.frontend.rewrites.sliding import REUSE_ROWS
from tests.frontend.rewrites.cases import CASES
from tests.support.rewriting import assert_same_results, op_names, rewritten


def test_every_rewrite_has_a_case():
    """Those of sliding windows take many calls, and are in test_streams.py."""
    assert {case.rewrite for case in CASES.values()} == REWRITE_NAMES - {REUSE_ROWS, "shift_states"}


def test_an_unknown_name_cannot_be_skipped():
    with pytest.raises(OptionError, match="'fold_bais' is not a rewrite"):
        rewritten(CASES["bias"].graph(), skip={"fold_bais"})


@pytest.mark.parametrize("name", CASES)
def test_the_rewrite_fires_unless_skipped(name):
    case = CASES[name]
    graph, fired = rewritten(case.graph(), **case.options)
    assert fired[case.rewrite]
    assert op_names(graph) == case.ops
    assert not rewritten(case.graph(), skip={case.rewrite}, **case.options).fired[case.rewrite]


@pytest.mark.parametrize("name", CASES)
def test_results_are_the_same_on_and_off(name):
    case = CASES[name]
    graph = case.graph()
    on, off = (rewritten(graph, skip=skip, **case.options) for skip in (set(), {case.rewrite}))
    assert_same_results(graph, on.graph, off.graph)


def test_dense_layers_and_the_norm_between_them_are_reshaped_only_at_the_ends():
    graph = rewritten(CASES["layer_norm_between_dense_layers"].graph(), for_host=True).graph
    names = [type(node.op).__name__ for node in graph.nodes]
    assert names == ["Reshape", "Conv", "Standardize", "Conv", "Reshape"]
