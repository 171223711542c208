import numpy as np
import pytest

from runner.frontend.graph.ops.windows import Rescale, Rounding
from runner.frontend.rewrites.channel_bounds import channel_bounds
from runner.scheduler.evaluation import evaluate
from tests.frontend.rewrites.cases.shared import IMAGE, pruned
from tests.support.rewriting import assert_same_results, random_feeds, rewritten
from tests.support.sketch import Sketch


def channel_counts(graph):
    return [node.output.shape[3] for node in graph.nodes]


def test_the_channels_left_are_a_multiple_of_16():
    build = Sketch()
    graph = build.graph(pruned(build, build.quantized_input(*IMAGE), depthwise_pad=0))
    assert channel_counts(rewritten(graph).graph) == [16, 16, 4]


def test_a_constant_channel_stays_if_padding_makes_its_border_differ():
    build = Sketch()
    weights = build.rng.integers(-127, 128, (64, 1, 1, 4))
    weights[8:] = 0
    bias = np.where(np.arange(64) < 40, 9000, 0)  # from 40 on, the zero point, as in the padding
    y = build.conv(build.quantized_input(*IMAGE), 64, weights=weights, bias=bias)
    graph = build.graph(build.conv(y, size=3, pad=1))
    folded = rewritten(graph).graph
    assert channel_counts(folded) == [48, 4]
    assert_same_results(graph, folded)


def test_channels_that_are_an_output_stay():
    build = Sketch()
    y = pruned(build, build.quantized_input(*IMAGE), depthwise_pad=0)
    assert not rewritten(build.graph(y, build.nodes[0].output)).fired


@pytest.mark.parametrize("rounding", [Rounding.DOUBLE, Rounding.SINGLE, Rounding.FLOAT])
def test_the_bounds_hold_for_sums_on_either_side_of_ties(rounding):
    build, filters = Sketch(), 512
    factors = np.resize([2.0**-33, 1e-4, 1 / 64, 0.1, 0.25, 0.3, 0.5, 1.5], filters)
    ties = (build.rng.integers(-100, 100, filters) + 0.5) / factors
    bias = (ties + build.rng.integers(-2, 3, filters)).clip(-(2**30), 2**30).astype(np.int32)
    weights, rescale = np.zeros((filters, 1, 1, 4)), Rescale(tuple(factors), rounding)
    x = build.quantized_input(1, 1, 1, 4)
    y = build.conv(x, filters, weights=weights, bias=bias, rescale=rescale)
    graph = build.graph(y)
    low, high = channel_bounds(graph)[y]
    values = evaluate(graph, random_feeds(graph))["y0"]
    assert ((low <= values) & (values <= high)).all()
    assert (low == high).any()
