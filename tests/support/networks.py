"""Convolutional networks with tall images, for the planner to overlap and cascade."""

import random

import numpy as np

from runner.frontend.compose import shapes
from runner.frontend.graph.ops.axes import Reduce
from runner.frontend.graph.ops.windows import Conv, Pool, Rescale, Rounding, Sweep
from runner.frontend.graph.tensor import Quantization, constant
from runner.frontend.graph.terms import term
from tests.support.sketch import Sketch


class Network(Sketch):
    def image(self, *shape, dtype=np.int8):
        return self.input(*shape) if dtype == np.float32 else self.quantized_input(*shape)

    def windowed(self, x, filters, rows=Sweep(), columns=Sweep(), groups=1):
        shape = (filters, rows.size, columns.size, x.shape[3] // groups)
        spread = float(np.sqrt(np.prod(shape[1:])))
        if x.is_float:
            operands = constant(self.random(*shape) / spread), constant(self.random(filters))
            return self.add(Conv(rows, columns, groups), x, *operands)
        weights = constant(self.rng.integers(-127, 128, shape), np.int8)
        bias = constant(self.rng.integers(-4000, 4000, filters), np.int32)
        rescale = Rescale((0.012 / spread,) * filters, Rounding.DOUBLE)
        op = Conv(rows, columns, groups, rescale=rescale)
        return self.add(op, x, weights, bias, quantization=Quantization.per_tensor(0.04, 5))

    def same(self, x, filters, size=3, stride=1, dilation=1, groups=1):
        sweeps = (Sweep(size, stride, dilation).padded_same(n) for n in x.shape[1:3])
        return self.windowed(x, filters, *sweeps, groups)

    def sum(self, a, b):
        return self.elementwise(term(a) + term(b), quantization=a.quantization)

    def global_pool(self, x, kind="average"):
        return self.add(Pool(kind, Sweep(x.shape[1]), Sweep(x.shape[2])), x)

    def dense(self, x, units):
        return self.windowed(self.reshape(x, (x.shape[0], 1, 1, -1)), units)


def residual_network(dtype=np.int8, head=Network.global_pool):
    build = Network()
    x = build.same(build.image(1, 24, 6, 1, dtype=dtype), 8)
    x = build.sum(x, build.same(build.same(x, 8), 8))
    return build.graph(head(build, x))


def random_network(seed, dtype=np.int8, length=6):
    build, chance = Network(seed), random.Random(seed)
    pick = chance.choice

    def sweep(extent):
        size, dilation = pick([1, 2, 3, 3, 5]), pick([1, 1, 2])
        reach = (size - 1) * dilation + 1
        before = pick([0, reach // 2, reach])
        after = max(pick([0, reach // 2, reach]), reach - before - extent)
        return Sweep(size, pick([1, 1, 1, 2, 3]), dilation, before, after)

    def conv(x):
        groups = pick([1, 1, x.shape[3]])
        filters = groups * pick([1, 2]) if groups > 1 else pick([1, 3, 4, 8, 11])
        return build.windowed(x, filters, sweep(x.shape[1]), sweep(x.shape[2]), groups)

    def pool(x):
        sweeps = (Sweep(pick([2, 3]), pick([1, 2])).padded_same(n) for n in x.shape[1:3])
        return build.add(Pool(pick(["max", "average"]), *sweeps), x)

    def residual(x):
        stride, filters = pick([1, 1, 2]), x.shape[3]
        main = build.same(build.same(x, pick([4, 12]), pick([1, 3]), stride), filters)
        return build.sum(main, x if stride == 1 else build.same(x, filters, 1, stride))

    def concat(x):
        parts = [build.same(x, 3, 1), build.same(x, 3, dilation=2)]
        return shapes.concat(build, parts, pick([1, 3]))

    def refold(x):
        return build.reshape(x, (x.shape[0], x.shape[2], x.shape[1], x.shape[3]))

    def crop(x):
        return shapes.index_axis(build, x, pick([1, 2, 3]), pick([slice(-3, None), slice(0, 9, 2)]))

    def total(x):
        return build.add(Reduce("max", 1), build.reshape(x, (x.shape[0], -1, x.shape[3])))

    def depthwise_over_all(x):
        return build.windowed(x, x.shape[3], Sweep(x.shape[1]), Sweep(x.shape[2]), x.shape[3])

    shape = (pick([1, 1, 1, 2]), chance.randint(9, 30), chance.randint(1, 7), pick([1, 3, 4]))
    tensors = [build.image(*shape, dtype=dtype)]
    for _ in range(length):
        step = pick([conv] * 5 + [residual] * 3 + [pool, concat, refold, crop])
        tensors.append(step(tensors[-1]))
    heads = [build.global_pool, lambda x: build.dense(x, 3), total, depthwise_over_all, conv]
    return build.graph(pick(heads)(tensors[-1]), *[pick(tensors)] * pick([0, 0, 1]))
