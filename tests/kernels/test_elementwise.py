import math
from itertools import permutations

import ml_dtypes
import numpy as np
import pytest

from runner.frontend.compose import shapes
from runner.frontend.graph.ops.elementwise import FUNCTIONS
from runner.frontend.graph.terms import apply, lookup, select, term
from tests.support.graphs import HOST_TARGETS, build_graph, run_graph

EVERY_TARGET = pytest.mark.parametrize(
    "target",
    [
        pytest.param(t, id=t.name, marks=[] if t is HOST_TARGETS[0] else pytest.mark.slow)
        for t in HOST_TARGETS
    ],
)
SPECIAL = [
    0,
    -0.0,
    0.5,
    -0.5,
    1.5,
    2.5,
    1,
    -1,
    2,
    3,
    88,
    -88,
    100,
    -110,
    1e-40,
    np.inf,
    -np.inf,
    np.nan,
]
FLOAT_ORACLES = {
    "exp": np.exp,
    "log": np.log,
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "erf": np.vectorize(math.erf),
    "sin": np.sin,
    "cos": np.cos,
    "round_away": lambda x: np.trunc(x + np.copysign(0.5, x)),
    "power": np.power,
    **{
        name: FUNCTIONS[name].fold
        for name in ("sqrt", "floor", "ceil", "round_even", "minimum", "maximum")
    },
}


def run(make, target=None, **feeds):
    return run_graph(build_graph(make, feeds), feeds, target)


@EVERY_TARGET
@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.int64])
def test_every_other_element_up_to_the_very_last(target, dtype):
    x = np.arange(3 * 261).reshape(3, 261).astype(dtype)
    (y,) = run(lambda build, x: shapes.index_axis(build, x, 1, slice(0, None, 2)), target, x=x)
    np.testing.assert_array_equal(y, x[:, ::2])


@EVERY_TARGET
@pytest.mark.parametrize("function", FLOAT_ORACLES)
def test_float_functions(target, function):
    random = np.random.default_rng(0)
    spread = random.normal(size=(2, 999)) * [[10], [2]] * random.random(999) ** 4
    a, b = np.concatenate([np.reshape(np.meshgrid(SPECIAL, SPECIAL), (2, -1)), spread], 1).astype(
        np.float32
    )
    feeds = dict(list({"a": a, "b": b}.items())[: FUNCTIONS[function].arity])
    (y,) = run(lambda build, *x: build.elementwise(apply(function, *x)), target, **feeds)
    with np.errstate(all="ignore"):
        expected = FLOAT_ORACLES[function](*(x.astype(np.float64) for x in feeds.values())).astype(
            np.float32
        )
    np.testing.assert_allclose(y, expected, rtol=2e-5 if function == "power" else 1e-6, atol=1e-37)


@pytest.mark.parametrize("function", ["divide", "remainder", "shift_left", "shift_right"])
def test_integer_functions_never_trap(function):
    a, b = np.meshgrid(*[np.array([-(2**31), -7, -1, 0, 1, 2, 31, 32, 2**31 - 1], np.int32)] * 2)
    (y,) = run(lambda build, a, b: build.elementwise(apply(function, a, b)), a=a, b=b)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(y, FUNCTIONS[function].fold(a, b))


@pytest.mark.parametrize("function", ["high_multiply", "rounding_shift"])
@pytest.mark.parametrize("dtype", [np.int16, np.int32])
def test_fixed_point_functions_fold_to_what_they_compute(function, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    spread = np.random.default_rng(0).integers(low, high, 100)
    a, b = np.meshgrid(*[np.array([low, low + 1, *range(-9, 35), high, *spread], dtype)] * 2)
    (y,) = run(lambda build, a, b: build.elementwise(apply(function, a, b)), a=a, b=b)
    np.testing.assert_array_equal(y, FUNCTIONS[function].fold(a, b))


@EVERY_TARGET
def test_two_roundings_in_a_row(target):
    """A host makes one product of them. The oracle takes gemmlowp's steps in Python's integers."""
    random = np.random.default_rng(0)
    x = random.integers(-(2**31), 2**31, 2048) >> random.integers(0, 31, 2048)
    x[:2] = -(2**31), 2**31 - 1
    multipliers = np.resize([2**30, 2**31 - 1, 0, *random.integers(2**30, 2**31, 4)], x.size)
    counts = np.resize(np.arange(2, 32), x.size)

    def make(build, x):
        product = apply("high_multiply", x, multipliers.astype(np.int32))
        return build.elementwise(apply("rounding_shift", product, counts.astype(np.int32)))

    high = x * multipliers + 2**30 >> 31
    expected = np.sign(high) * (np.abs(high) + (1 << counts - 1) >> counts)
    np.testing.assert_array_equal(run(make, target, x=x.astype(np.int32))[0], expected)


@EVERY_TARGET
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_short_floats_round_to_nearest_even(target, dtype):
    every = np.arange(2**16, dtype=np.uint16).view(dtype)
    (widened,) = run(lambda build, x: build.elementwise(term(x), np.float32), target, x=every)
    np.testing.assert_array_equal(widened, every.astype(np.float32))
    normal = widened[(np.abs(widened) > 2e-38) & (np.abs(widened) < 1e38)]
    x = np.concatenate(
        [(normal[1:] + normal[:-1]) / 2, normal * np.float32(1.0001), [np.nan, np.inf]],
        dtype=np.float32,
    )
    x = x[~(np.abs(x) < 2e-38)]
    (narrowed,) = run(lambda build, x: build.elementwise(term(x), dtype), target, x=x)
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(
            narrowed.astype(np.float32), x.astype(dtype).astype(np.float32)
        )


@EVERY_TARGET
def test_lookup(target):
    random = np.random.default_rng(0)
    table, x = (
        random.integers(-128, 128, 256).astype(np.int8),
        random.permutation(333).astype(np.uint8),
    )

    def make(build, x):
        return [build.elementwise(lookup(t, x)) for t in (table, table[:100].astype(np.float32))]

    small, clamped = run(make, target, x=x)
    np.testing.assert_array_equal(small, table[x])
    np.testing.assert_array_equal(clamped, table[np.minimum(x, 99)])


@pytest.mark.parametrize("seed", range(12))
def test_broadcasts(seed):
    random = np.random.default_rng(seed)
    shape = random.choice((1, 2, 3, 17), random.integers(0, 7), p=(0.2, 0.4, 0.3, 0.1))
    a, b = (
        random.normal(size=np.where(random.random(len(shape)) < 0.6, shape, 1)).astype(np.float32)
        for _ in "ab"
    )
    scale = random.normal(size=shape[-1:]).astype(np.float32)
    (y,) = run(
        lambda build, a, b: build.elementwise(select(term(a) < b, a, term(b) * scale)), a=a, b=b
    )
    np.testing.assert_array_equal(y, np.where(a < b, a, b * scale))


@pytest.mark.parametrize("seed", range(12))
def test_chains_of_moves(seed):
    """The planner makes some of these views and some copies."""
    random = np.random.default_rng(seed)
    x = random.integers(0, 99, random.choice((1, 2, 5, 18), random.integers(1, 5))).astype(np.int16)
    expected = [x]

    def make(build, y):
        tensors = [y]
        for _ in range(6):
            now, axis = expected[-1], int(random.integers(x.ndim))
            move = random.integers(5)
            if move == 0:
                order = random.permutation(x.ndim).tolist()
                y, now = shapes.transpose(build, y, order), now.transpose(order)
            elif move == 1:
                keys = [slice(n // 3, None, int(random.choice((1, 1, 2, -1)))) for n in now.shape]
                y, now = shapes.index(build, y, keys), now[tuple(keys)]
            elif move == 2:
                other = build.elementwise(term(y) + 1)
                y, now = (
                    shapes.concat(build, [y, other, y], axis),
                    np.concatenate([now, now + 1, now], axis),
                )
            elif move == 3:
                amounts = random.integers(0, 2, (x.ndim, 2)).tolist()
                y, now = (
                    shapes.pad(build, y, amounts, fill=-5),
                    np.pad(now, amounts, constant_values=-5),
                )
            else:
                y, now = build.elementwise(term(y) + 2), now + 2
            tensors.append(y)
            expected.append(now)
        return tensors[3::3]

    for got, wanted in zip(run(make, x=x), expected[3::3], strict=True):
        np.testing.assert_array_equal(got, wanted)


@EVERY_TARGET
@pytest.mark.parametrize("shape", [(1, 3, 37), (2, 33, 18), (1, 16, 2)])
def test_tiled_transposes(target, shape):
    x = np.arange(math.prod(shape), dtype=np.float32).reshape(shape)
    (y,) = run(lambda build, x: shapes.transpose(build, x, (0, 2, 1)), target, x=x)
    np.testing.assert_array_equal(y, x.transpose(0, 2, 1))


@pytest.mark.parametrize("shape", [(2, 17, 3, 5), (3, 2, 5, 19)])
def test_every_order_of_four_axes(shape):
    x, orders = np.arange(math.prod(shape), dtype=np.int16).reshape(shape), permutations(range(4))
    orders = list(orders)[1:]
    results = run(lambda build, x: [shapes.transpose(build, x, each) for each in orders], x=x)
    for y, order in zip(results, orders, strict=True):
        np.testing.assert_array_equal(y, x.transpose(order))
