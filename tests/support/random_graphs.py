"""Seeded random graphs of the patterns that rewrites look for, with branches and shared tensors."""

import random

import numpy as np

from runner.frontend.compose import linear, reductions, shapes
from runner.frontend.graph.ops.windows import Conv, Pool, Sweep
from runner.frontend.graph.tensor import constant
from runner.frontend.graph.terms import apply, clip, maximum, term
from runner.frontend.quantized import encoding
from tests.support.sketch import Sketch

MAX_ELEMENTS = 4096


class RandomGraph:
    """Each `step_` method grows the graph from x, or returns None if x does not suit it."""

    def __init__(self, seed, dtype):
        self.build, self.random = Sketch(seed), random.Random(seed)
        self.pick = self.random.choice
        shape = (self.pick([1, 1, 2]), self.pick([4, 6]), self.pick([1, 4]), self.pick([4, 6]))
        make = self.build.input if dtype == np.float32 else self.build.quantized_input
        self.tensors = [make(*shape, dtype=dtype)]

    def grown(self, length):
        steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        steps += [self.step_conv, self.step_arithmetic] * 3
        while len(self.tensors) <= length:
            x = self.tensors[-1] if self.random.random() < 0.85 else self.pick(self.tensors)
            y = self.pick(steps)(x)
            if y is not None and y.size <= MAX_ELEMENTS and 0 < y.rank <= 5:
                self.tensors.append(y)
        return self.build.graph(self.tensors[-1], self.pick(self.tensors))

    def axis(self, x):
        return self.random.randrange(x.rank)

    def twin(self, x):
        return self.pick([y for y in self.tensors if (y.shape, y.dtype) == (x.shape, x.dtype)])

    def windowed(self, x, layer):
        if x.rank != 4:
            return None
        if self.random.random() < 0.3:
            return layer(x)
        return self.build.channels_first(layer(self.build.channels_last(x)))

    def step_conv(self, x):
        def layer(image):
            channels, size = image.shape[3], self.pick([1, 3])
            groups = self.pick([1, 1, channels])
            filters = self.pick([channels, channels, groups * 2])
            weights = self.build.random(filters, size, size, channels // groups) / size / 2
            weights[self.build.rng.random(filters) < self.pick([0, 0.6])] = 0
            weights = weights if x.is_float else (weights * 60).clip(-127, 127)
            return self.build.conv(image, filters, size, size // 2, weights=weights, groups=groups)

        return self.windowed(x, layer)

    def step_pool(self, x):
        op = Pool(self.pick(["max", "average"]), Sweep(2, after=1), Sweep())
        return self.windowed(x, lambda image: self.build.add(op, image))

    def step_dense(self, x):
        flat = self.build.reshape(x, self.pick([x.shape, (x.shape[0], -1)]))
        weights = constant(self.build.random(4, flat.shape[-1]) / flat.shape[-1] ** 0.5)
        return linear.dense(self.build, Conv(), flat, weights) if x.is_float else None

    def step_arithmetic(self, x):
        axis = self.axis(x)
        shape = self.pick([(), (x.shape[axis], *[1] * (x.rank - 1 - axis))])
        values = self.build.rng.uniform(0.5, 2, shape).astype(np.float32)
        real, other = encoding.real_values(x), encoding.real_values(self.twin(x))
        choices = [real + values, real - values, term(values) - real, real * values, real / values]
        choices += [real + other, real + other, apply("tanh", real) * other, clip(real, -1, 2)]
        choices += [maximum(real, 0), maximum(real, real * self.pick([-1, 0.25, 1.5]))]
        return self.stored_like(x, self.pick(choices))

    def stored_like(self, x, real):
        y = self.build.elementwise(real)
        if x.is_float:
            return y
        same = encoding.Encoding.of(x)
        return encoding.quantize(self.build, y, self.pick([same, encoding.Encoding(x.dtype, 0.03)]))

    def step_round_trip(self, x):
        move = self.pick([self.step_slice, self.step_gather, self.step_reshape])
        moved = None if x.is_float else move(encoding.dequantize(self.build, x))
        return moved and self.stored_like(x, term(moved))

    def step_transpose(self, x):
        return self.build.transpose(x, *self.random.sample(range(x.rank), x.rank))

    def step_reshape(self, x):
        shape, axis = list(x.shape), self.axis(x)
        shape[axis : axis + 2] = self.pick([[-1], [1, -1], [2, -1], [-1, 2], [2, 1, -1]])
        fits = 2 not in shape[axis : axis + 3] or np.prod(x.shape[axis : axis + 2]) % 2 == 0
        return self.build.reshape(x, shape) if fits else None

    def step_shuffle(self, x):
        if x.rank != 4 or x.shape[1] % 2:
            return None
        halves = self.build.reshape(x, (x.shape[0], 2, -1, *x.shape[2:]))
        return self.build.reshape(self.build.transpose(halves, 0, 2, 1, 3, 4), x.shape)

    def step_slice(self, x):
        key = self.pick([slice(None, None, -1), slice(None, None, 2), slice(-2, None), slice(1)])
        return shapes.index_axis(self.build, x, self.axis(x), key)

    def step_gather(self, x):
        indices = self.pick([0, [-1, 0], [0, 0, -1], [[0], [-1]]])
        return shapes.gather(self.build, x, constant(indices, np.int32), self.axis(x))

    def step_pad(self, x):
        axis = self.axis(x)
        amounts = [(1, self.pick([0, 1])) if n == axis else (0, 0) for n in range(x.rank)]
        return shapes.pad(self.build, x, amounts, fill=self.pick([None, None, 1]))

    def step_concat(self, x):
        return shapes.concat(self.build, [x, self.twin(x)], self.axis(x))

    def step_tile(self, x):
        return shapes.tile(self.build, x, [self.pick([1, 1, 2]) for _ in x.shape])

    def step_reduce(self, x):
        kind = self.pick(["mean", "max"]) if x.is_float else "max"
        y = reductions.reduce(
            self.build, kind, x, [self.axis(x) for _ in range(self.pick([1, 2, 8]))]
        )
        return self.pick(
            [y, self.stored_like(x, encoding.real_values(x) - encoding.real_values(y))]
        )

    def step_softmax(self, x):
        return reductions.softmax(self.build, x, self.axis(x)) if x.is_float else None


def random_graph(seed, dtype, length=12):
    return RandomGraph(seed, dtype).grown(length)
