"""Each schedule against ONNX Runtime, with extents around every tile's, on each instruction set."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

from runner.frontend.compose import linear, shapes
from runner.frontend.graph.ops.windows import Clamp, Conv, Rescale, Rounding, Sweep
from runner.frontend.graph.tensor import Quantization, constant
from tests.support.convolutions import random_layer, reference_sums
from tests.support.graphs import HOST_TARGETS, build_graph, run_graph


def cases(quick, total):
    for target in HOST_TARGETS:
        for seed in range(total):
            marks = [] if seed < (quick if target is HOST_TARGETS[0] else 1) else pytest.mark.slow
            yield pytest.param(target, seed, id=f"{target.name}-{seed}", marks=marks)


@pytest.mark.parametrize(("target", "seed"), list(cases(8, 30)))
def test_float(target, seed):
    random = np.random.default_rng(seed)
    op, x_shape, weight_shape = random_layer(random)
    storage = ml_dtypes.bfloat16 if seed % 4 == 3 else np.float32
    x, weights = (random.normal(size=shape).astype(storage) for shape in (x_shape, weight_shape))
    bias = random.normal(size=weight_shape[0]).astype(np.float32)
    sums = reference_sums(op, x, weights)
    feeds = {"x": x, "residual": random.normal(size=sums.shape).astype(np.float32)}

    def make(build, x, residual):
        clamped = Conv(op.rows, op.columns, op.groups, Clamp(-3, 6))
        return build.add(clamped, x, constant(weights), constant(bias), residual, dtype=np.float32)

    (y,) = run_graph(build_graph(make, feeds), feeds, target)
    np.testing.assert_allclose(y, np.clip(sums + bias + feeds["residual"], -3, 6), atol=2e-4)


@pytest.mark.parametrize(("target", "seed"), list(cases(3, 12)))
def test_winograd(target, seed):
    random = np.random.default_rng(seed)
    rows = Sweep(int(random.choice((3, 3, 5))), 1, 1, *map(int, random.integers(0, 3, 2)))
    columns = Sweep(int(random.choice((3, 4))), int(random.choice((1, 2))), 1, 1, 1)
    depth, filters = map(int, (random.choice((24, 32, 33)), random.choice((8, 16, 17, 80))))
    x = random.normal(
        size=(1 + seed % 3 // 2, *random.integers(19, 26, 2), depth + seed % 2)
    ).astype(np.float32)
    weights = random.normal(size=(filters, rows.size, columns.size, depth)).astype(np.float32)

    def make(build, x):
        channels = shapes.index_axis(build, x, 3, slice(depth))
        with build.layer("conv", "conv"):
            return linear.conv(build, Conv(rows, columns), channels, constant(weights))

    (y,) = run_graph(build_graph(make, {"x": x}), {"x": x}, target, {"conv": "conv_winograd"})
    np.testing.assert_allclose(
        y, reference_sums(Conv(rows, columns), x[..., :depth], weights), atol=2e-4
    )


@pytest.mark.parametrize(("target", "seed"), list(cases(8, 40)))
def test_integer_sums(target, seed):
    random = np.random.default_rng(1000 + seed)
    op, x_shape, weight_shape = random_layer(random)
    dtype, low = (np.uint8, 0) if seed % 3 == 2 else (np.int8, -128)
    x, weights = (
        random.integers(low, low + 256, shape).astype(dtype) for shape in (x_shape, weight_shape)
    )
    x_zero, weight_zero = int(random.integers(low, low + 256)), 0 if low else 120
    bias = random.integers(-1000, 1000, weight_shape[0]).astype(np.int32)

    def make(build, x):
        with build.layer("conv", "conv"):
            filters = constant(weights, None, Quantization.per_tensor(1, weight_zero))
            return linear.conv(build, op, x, filters, constant(bias))

    graph = build_graph(make, {"x": x}, {"x": Quantization.per_tensor(1, x_zero)})
    expected = reference_sums(op, x.astype(int) - x_zero, weights.astype(int) - weight_zero) + bias
    for kernels in ({}, {"conv": "conv_plain"}) if seed % 4 == 0 else ({},):
        np.testing.assert_array_equal(run_graph(graph, {"x": x}, target, kernels)[0], expected)


@pytest.mark.parametrize(("target", "seed"), list(cases(4, 24)))
def test_weights_with_a_zero_point(target, seed):
    """Enough of them for the dot product of bytes, with windows and groups of every kind."""
    random = np.random.default_rng(2000 + seed)
    op, (*pixels, _), _ = random_layer(random)
    op = Conv(groups=1 + seed % 3) if seed % 2 else replace(op, groups=1 + seed % 3)
    depth, filters = int(random.choice((64, 67, 130))), int(random.choice((24, 32, 75)))
    weight_shape = (filters * op.groups, op.rows.size, op.columns.size, depth)
    x = random.integers(0, 256, (*pixels, depth * op.groups), np.uint8)
    weights, weight_zero = random.integers(0, 256, weight_shape, np.uint8), (0, 255, 97)[seed % 3]

    def make(build, x):
        filters = constant(weights, None, Quantization.per_tensor(1, weight_zero))
        return linear.conv(build, op, x, filters)

    graph = build_graph(make, {"x": x}, {"x": Quantization.per_tensor(1, 77)})
    expected = reference_sums(op, x.astype(int) - 77, weights.astype(int) - weight_zero)
    np.testing.assert_array_equal(run_graph(graph, {"x": x}, target)[0], expected)


@pytest.mark.parametrize("target", HOST_TARGETS, ids=lambda target: target.name)
def test_extreme_products_do_not_saturate(target):
    """Pairs of byte products overflow 16 bits, which the quickest AVX2 instruction would clip."""
    x = np.full((1, 2, 2, 64), 127, np.int8)
    weights = constant(np.full((16, 1, 1, 64), 127, np.int8))
    graph = build_graph(
        lambda build, x: linear.conv(build, Conv(), x, weights),
        {"x": x},
        {"x": Quantization.per_tensor(1, -128)},
    )
    assert (run_graph(graph, {"x": x}, target)[0] == 255 * 127 * 64).all()


@pytest.mark.parametrize("target", HOST_TARGETS, ids=lambda target: target.name)
@pytest.mark.parametrize(
    ("rounding", "expected"),
    [
        # x / 4 for x = -6, -5, -2, -1, 1, 2, 5, 6
        (Rounding.DOUBLE, [-2, -1, -1, 0, 1, 1, 2, 2]),
        (Rounding.SINGLE, [-1, -1, 0, 0, 0, 1, 1, 2]),
        (Rounding.WIDE, [-1, -1, 0, 0, 0, 1, 1, 2]),
        (Rounding.FLOAT, [-2, -1, 0, 0, 0, 0, 1, 2]),
    ],
)
def test_ties_round_as_each_engine_does(target, rounding, expected):
    x = np.array([-6, -5, -2, -1, 1, 2, 5, 6], np.int8).reshape(1, 8, 1, 1)
    op, ones = (
        Conv(rescale=Rescale((0.25,) * 16, rounding)),
        constant(np.ones((16, 1, 1, 1), np.int8)),
    )
    graph = build_graph(
        lambda build, x: linear.conv(
            build, op, x, ones, None, np.int8, Quantization.per_tensor(1, 3)
        ),
        {"x": x},
    )
    assert (expected == run_graph(graph, {"x": x}, target)[0].reshape(8, 16).T - 3).all()


@pytest.mark.parametrize("rounding", [Rounding.DOUBLE, Rounding.SINGLE])
@pytest.mark.parametrize("low", [-128, 5])
@pytest.mark.parametrize("powers", [(-13.9, -1), (-23, -12), (-31, -20), (-2, 5)])
def test_every_step_of_a_rescale_is_exact(rounding, low, powers):
    """The float shortcut against Python's integers, at the sums on both sides of each step."""
    random = np.random.default_rng(0)
    factors = 2.0 ** random.uniform(*powers, 64)
    steps = random.integers(-135, 130, (8, 64)) + 0.5
    steps = np.where(np.abs(steps / factors) < 2**30, steps, np.sign(steps) / 2)
    x = np.arange(-128, 128, dtype=np.int8).reshape(1, 256, 1, 1)
    op = Conv(clamp=Clamp(low, 127), rescale=Rescale(tuple(factors), rounding))
    biases = np.rint(steps / factors).astype(np.int32)

    def make(build, x):
        ones, scale = constant(np.ones((64, 1, 1, 1), np.int8)), Quantization.per_tensor(1, 5)
        return [linear.conv(build, op, x, ones, constant(b), np.int8, scale) for b in biases]

    fractions, exponents = np.frexp(factors)
    multipliers, shifts = np.rint(fractions * 2**31).astype(np.int64), -exponents.astype(np.int64)
    for bias, y in zip(biases, run_graph(build_graph(make, {"x": x}), {"x": x}), strict=True):
        products = (x.astype(np.int64) + bias) * multipliers
        if rounding is Rounding.SINGLE:
            expected = products + (1 << 30 + shifts) >> 31 + shifts
        else:
            up, down = np.maximum(-shifts, 0), np.maximum(shifts, 0)
            high = (products << up) + 2**30 >> 31
            expected = np.sign(high) * (np.abs(high) + (1 << down >> 1) >> down)
        np.testing.assert_array_equal(y, np.clip(expected + 5, low, 127))


@pytest.mark.parametrize("kernel", ["conv_tiled", "conv_winograd"])
def test_a_batch_of_sequences(kernel):
    random, op = np.random.default_rng(0), Conv(Sweep(5, 1, 1, 2, 2))
    x, weights = (
        random.normal(size=s).astype(np.float32) for s in ((3, 77, 1, 48), (40, 5, 1, 48))
    )

    def make(build, x):
        with build.layer("conv", "conv"):
            return linear.conv(build, op, x, constant(weights))

    (y,) = run_graph(build_graph(make, {"x": x}), {"x": x}, None, {"conv": kernel})
    np.testing.assert_allclose(y, reference_sums(op, x, weights), atol=2e-4)


@pytest.mark.parametrize("target", HOST_TARGETS, ids=lambda target: target.name)
@pytest.mark.parametrize("weight_zero", [128, 120])
def test_one_pixel_of_many_weights(target, weight_zero):
    """Less their zero point, these fit in bytes and may be stored so, or else just do not fit."""
    random = np.random.default_rng(weight_zero)
    x, weights = (random.integers(0, 256, (n, 1, 1, 131), np.uint8) for n in (1, 75))

    def make(build, x):
        filters = constant(weights, None, Quantization.per_tensor(1, weight_zero))
        return linear.conv(build, Conv(), x, filters)

    graph = build_graph(make, {"x": x}, {"x": Quantization.per_tensor(1, 77)})
    expected = reference_sums(Conv(), x.astype(int) - 77, weights.astype(int) - weight_zero)
    np.testing.assert_array_equal(run_graph(graph, {"x": x}, target)[0], expected)
