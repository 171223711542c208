"""Patterns that look like a rewrite's, where applying it would be wrong or slower."""

import numpy as np
import pytest

from runner.frontend.compose import activations, shapes
from runner.frontend.graph.ops.windows import Clamp, Pool
from runner.frontend.graph.terms import clip, maximum, term
from runner.frontend.quantized.encoding import dequantize
from tests.frontend.rewrites.cases.loops import projected_recurrence
from tests.frontend.rewrites.cases.pools import HALVING, scaled_then_pooled
from tests.frontend.rewrites.cases.shared import pruned
from tests.support.rewriting import rewritten
from tests.support.sketch import Sketch


def image(build):
    return build.input(1, 4, 4, 4)


LEFT_ALONE = {
    "scale after a clamp": lambda b: term(b.conv(image(b), clamp=Clamp(0, 6))) * -2,
    "bias after a clamp": lambda b: term(b.conv(image(b), clamp=Clamp(0))) + 1,
    "bias along the width": lambda b: term(b.conv(image(b))) + b.random(4, 1),
    "constant minus a result": lambda b: 1 - term(b.conv(image(b))),
    "infinite scale": lambda b: term(b.conv(image(b))) * np.inf,
    "division by zero": lambda b: term(b.conv(image(b))) / 0,
    "result used twice": lambda b: activations.hard_swish(b.conv(image(b))),
    "broadcast residual": lambda b: term(b.conv(image(b))) + b.input(4),
    "residual of a depthwise": lambda b: term(b.conv(image(b), groups=4)) + image(b),
    "integer scale": lambda b: term(b.conv(b.quantized_input(1, 4, 4, 4))) * np.ones(4, np.int8),
    "shift before padding": lambda b: b.conv(b.elementwise(term(image(b)) + 1), size=3, pad=1),
    "shift before a convolution": lambda b: b.conv(b.elementwise(term(image(b)) + 1)),
    "plus zero, which is not minus zero": lambda b: term(image(b)) + 0,
    "slope of zero": lambda b: maximum(x := term(image(b)), x * 0),
    "pruned float filters": lambda b: pruned(b, image(b), depthwise_pad=0),
    "shift that would cancel": lambda b: b.conv(b.elementwise(term(image(b)) - 1e6)),
    "padded channels": lambda b: b.conv(shapes.pad(b, image(b), [(0, 0)] * 3 + [(0, 2)])),
    "bottleneck": lambda b: b.conv(b.conv(b.input(1, 4, 4, 16), 2), 16),
    "slope over one": lambda b: maximum(x := term(image(b)), x * 1.5),
    "plain division": lambda b: term(image(b)) / 3,
    "division before rounding": lambda b: (clip(image(b), 0, 6) / 3).cast(np.int32),
    "float times zero": lambda b: term(image(b)) * 0,
    "reversal": lambda b: shapes.index_axis(b, image(b), 1, slice(None, None, -1)),
    "small costly operand": lambda b: term(image(b)) * b.elementwise(activations.tanh(b.input(4))),
    "cheap 8-bit expression": lambda b: dequantize(b, b.quantized_input(64)),
    "pool after a falling channel": lambda b: scaled_then_pooled(b, (3, 0, -1, 7)),
    "pool after a gain by column": lambda b: scaled_then_pooled(b, np.ones((7, 4))),
    "average after a gain": lambda b: scaled_then_pooled(b, pool=Pool("average", HALVING, HALVING)),
    "pool that clamps": lambda b: scaled_then_pooled(
        b, pool=Pool("max", HALVING, HALVING, Clamp(0))
    ),
}


@pytest.mark.parametrize("name", LEFT_ALONE)
def test_nothing_fires(name):
    build = Sketch()
    result = LEFT_ALONE[name](build)
    output = result if hasattr(result, "shape") else build.elementwise(result)
    assert not rewritten(build.graph(output)).fired


def test_a_narrow_dense_layer_stays_in_its_loop():
    build = Sketch()
    assert not rewritten(build.graph(projected_recurrence(build, 6))).fired["hoist_projections"]


def test_costly_work_with_two_readers_is_done_once():
    build = Sketch()
    shared = term(build.elementwise(activations.tanh(image(build))))
    outputs = build.elementwise(shared + 1), build.elementwise(shared * 3)
    assert not rewritten(build.graph(*outputs)).fired


def test_tiny_weights_stay_if_a_later_layer_makes_up_for_them():
    build = Sketch()
    scales = np.repeat([1, 1e-30], 16)
    weights = build.random(32, 1, 1, 4) * scales[:, None, None, None]
    y = build.conv(image(build), 32, weights=weights, bias=np.zeros(32), clamp=Clamp(0))
    assert not rewritten(
        build.graph(build.conv(y, weights=build.random(4, 1, 1, 32) / scales))
    ).fired
