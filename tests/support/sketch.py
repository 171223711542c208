"""A builder with shorthands, for tests that write graphs by hand."""

from dataclasses import replace

import numpy as np

from runner.frontend.compose import shapes
from runner.frontend.graph.builder import Builder
from runner.frontend.graph.ops.windows import Conv, Rescale, Rounding, Sweep
from runner.frontend.graph.tensor import Quantization, Tensor, constant
from runner.scheduler.evaluation import evaluate


def random_array(rng, shape, dtype):
    if np.dtype(dtype).kind == "f":
        return rng.standard_normal(shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


class Sketch(Builder):
    def __init__(self, seed=0):
        super().__init__({}, evaluate)
        self.rng = np.random.default_rng(seed)

    def input(self, *shape, dtype=np.float32, quantization=None):
        x = Tensor(shape, np.dtype(dtype), quantization)
        self.inputs[f"x{len(self.inputs)}"] = x
        return x

    def quantized_input(self, *shape, zero_point=3, dtype=np.int8):
        quantization = Quantization.per_tensor(0.05, zero_point)
        return self.input(*shape, dtype=dtype, quantization=quantization)

    def random(self, *shape, dtype=np.float32):
        return random_array(self.rng, shape, dtype)

    def conv(self, x, filters=4, size=1, pad=0, *, weights=None, bias=None, **attributes):
        """With random weights, scaled so that the output is about as large as the input."""
        sweep = Sweep(size, before=pad, after=pad)
        op = Conv(sweep, sweep, **attributes)
        shape = (filters, size, size, x.shape[3] // op.groups)
        spread = np.sqrt(np.prod(shape[1:]), dtype=np.float32)
        if x.is_float:
            weights = self.random(*shape) / spread if weights is None else weights
            bias = self.random(filters) if bias is None else bias
            return self.add(op, x, constant(weights, x.dtype), constant(bias, x.dtype))
        if weights is None:
            weights = self.rng.integers(-127, 128, shape)
        bias = self.rng.integers(-4000, 4000, filters) if bias is None else bias
        factors = self.rng.uniform(0.005, 0.015, filters) / spread
        op = replace(op, rescale=op.rescale or Rescale(tuple(factors), Rounding.DOUBLE))
        operands = (x, constant(weights, np.int8), constant(bias, np.int32))
        return self.add(op, *operands, quantization=Quantization.per_tensor(0.04, 5))

    def transpose(self, x, *order):
        return shapes.transpose(self, x, order)

    def channels_first(self, x):
        return shapes.transpose(self, x, shapes.NHWC_TO_NCHW)

    def channels_last(self, x):
        return shapes.transpose(self, x, shapes.NCHW_TO_NHWC)

    def graph(self, *outputs):
        return self.finish({f"y{number}": y for number, y in enumerate(outputs)})
