"""An expression in a convolution's epilogue gives the very bits that it gives as a layer."""

import numpy as np
import pytest

import runner
from tests.support.onnx_models import make_model, normal

slow = pytest.mark.slow
SAME = "pads = [1, 1, 1, 1]"
# The nodes that give `sums`, the input's channels, and the shape of the weights.
LAYERS = {
    "pointwise": ("sums = Conv (x, w)", 19, (21, 19, 1, 1)),
    "depthwise": (f"sums = Conv <{SAME}, group = 21> (x, w)", 21, (21, 1, 3, 3)),
    "few channels": (f"sums = Conv <{SAME}> (x, w)", 3, (4, 3, 3, 3)),
    "few channels, depthwise": (f"sums = Conv <{SAME}, group = 4> (x, w)", 4, (4, 1, 3, 3)),
    "winograd": (f"sums = Conv <{SAME}> (x, w)", 32, (32, 32, 3, 3)),
    "groups": ("sums = Conv <group = 3> (x, w)", 18, (21, 6, 1, 1)),
    "residual": ("own = Conv (x, w)  sums = Add (own, x)", 21, (21, 21, 1, 1)),
    "clamped": ("own = Conv (x, w)  sums = Relu (own)", 19, (21, 19, 1, 1)),
}
ACTIVATIONS = ("y = PRelu (sums, slopes)", "y = HardSwish (sums)")


def cases():
    for number, name in enumerate(LAYERS):
        for activation in ACTIVATIONS:
            is_quick = number < 3 and activation == ACTIVATIONS[0]
            yield pytest.param(name, activation, marks=[] if is_quick else slow)


@pytest.mark.parametrize(("name", "activation"), list(cases()))
def test_fused_and_apart(name, activation, tmp_path):
    nodes, channels, weights = LAYERS[name]
    x = normal(1, channels, 22, 24)
    x[0, 1, 7, 9], x[0, 0, 15, 2] = np.nan, np.inf
    constants = {"w": normal(*weights), "slopes": normal(weights[0], 1, 1)}
    graph = make_model(f"{nodes} {activation}", {"x": x}, constants)
    (path := tmp_path / "model.onnx").write_bytes(graph.SerializeToString())
    fused = runner.load(path, threads=2)
    apart = runner.load(path, threads=1, skip_rewrites=["fuse_activation"])
    np.testing.assert_array_equal(fused(x), apart(x))
    assert runner.inspect(fused).rewrites["fuse_activation"] == 1
