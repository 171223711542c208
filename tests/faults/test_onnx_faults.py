"""Faults that other runtimes shipped in reading ONNX."""

import numpy as np
import pytest

from runner import backend
from tests.support.onnx_models import assert_matches_onnxruntime, make_model, normal


@pytest.mark.parametrize(("opset", "axes"), [(11, (1, 2)), (13, (2,))])
def test_an_attribute_takes_the_default_of_its_own_opset(opset, axes):
    """https://github.com/onnx/onnx-mlir/issues/832"""
    feeds = {"x": normal(2, 3, 4)}
    model = make_model("y = Softmax (x)", feeds, opset=opset)
    assert_matches_onnxruntime(model, feeds)
    np.testing.assert_allclose(backend.run_model(model, feeds).y.sum(axes), 1, rtol=1e-5)
