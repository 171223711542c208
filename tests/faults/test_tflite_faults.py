"""Faults that other runtimes have shipped, each as a minimal model checked against TFLite Micro."""

import numpy as np
import pytest

import runner
from tests.support import tflite_layers as layers
from tests.support.tflite_engines import assert_matches_engine
from tests.support.tflite_writer import Writer


@pytest.fixture
def w():
    return Writer.seeded()


def int8_operands(w, x, weights, scales, axis=0):
    weights = w.constant(weights, np.int8, (scales, 0), axis)
    bias_scales = np.float32(scales) * np.float32(x.scale)
    return weights, w.constant(np.zeros(weights.shape[axis]), np.int32, (bias_scales, 0))


def test_per_channel_scales_are_not_taken_for_one(w, tmp_path):
    x = w.input((40, 1), np.int8, (1.0, 0))
    operands = int8_operands(w, x, [[100], [100]], [1e-4, 1e-2])
    layers.dense(w, x, 2, operands=operands, quantization=(1.0, 0))
    y = assert_matches_engine(w, tmp_path)(np.full(x.shape, 100, np.int8))
    assert y[0].tolist() == [1, 100]


def test_ties_of_both_signs_round_as_the_reference_does(w, tmp_path):
    x = w.input((1, 16, 16, 1), np.int8, (1.0, 0))
    for scales in ([2**-2, 2**-3, 3 / 16, 2**-6], [2**-1, 3 / 4, 2**-2, 1.5]):
        operands = int8_operands(w, x, np.ones((4, 1, 1, 1)), scales)
        layers.conv(w, x, 4, (1, 1), operands=operands, quantization=(1.0, 3))
    sweep = np.arange(-128, 128, dtype=np.int8).reshape(x.shape)
    assert_matches_engine(w, tmp_path, calls=[{x.name: sweep}])


def test_padded_borders_hold_the_zero_point(w, tmp_path):
    x = w.input((1, 4, 4, 3), np.int8, (0.02, 83))
    layers.conv(w, x, 5)
    layers.conv(w, x, 3, depthwise=True)
    assert_matches_engine(w, tmp_path)


def test_a_pad_with_another_fill_is_not_folded(w, tmp_path):
    x = w.input((1, 4, 4, 3), np.int8, (0.02, -5))
    padded = layers.pad(w, x, [(0, 0), (1, 1), (1, 1), (0, 0)], fill=90)
    layers.conv(w, padded, 5, padding=layers.VALID)
    assert_matches_engine(w, tmp_path)


def test_depthwise_applies_its_fused_clamp(w, tmp_path):
    x = w.input((1, 5, 5, 8), np.int8)
    layers.conv(w, x, 8, depthwise=True, activation=layers.RELU, quantization=(0.03, 0))
    y = assert_matches_engine(w, tmp_path)(*w.feeds().values())
    assert y.min() == 0 < y.max()


def test_a_run_leaves_its_input_for_the_next(w, tmp_path):
    x = w.input((1, 6, 6, 4), np.int8)
    doubled = layers.binary(w, "ADD", x, x)
    layers.pool(w, "MAX_POOL_2D", layers.conv(w, doubled, 4, depthwise=True))
    feeds = w.feeds()
    original = feeds[x.name].copy()
    assert_matches_engine(w, tmp_path, calls=[feeds] * 3)
    np.testing.assert_array_equal(feeds[x.name], original)


@pytest.mark.parametrize("shape", [(1, 1, 9, 8), (1, 9, 1, 8)])
def test_a_window_may_be_larger_than_the_image(w, shape, tmp_path):
    x = w.input(shape, np.int8)
    layers.conv(w, x, 8)
    layers.conv(w, x, 8, depthwise=True)
    assert_matches_engine(w, tmp_path)


def test_widths_need_not_be_a_multiple_of_the_vector(w, tmp_path):
    wide, odd = w.input((1, 1280), np.int8), w.input((3, 13), np.int8)
    layers.dense(w, wide, 2)
    for units in (1, 7, 9, 17):
        layers.dense(w, odd, units)
    assert_matches_engine(w, tmp_path)


def test_one_leftover_channel_does_not_spill_into_the_next_pixel(w, tmp_path):
    layers.conv(w, w.input((1, 4, 4, 8), np.int8), 273, (1, 1))
    assert_matches_engine(w, tmp_path)


def test_an_lstm_keeps_its_state_between_calls(tmp_path):
    def load(steps):
        w, folder = Writer.seeded(), tmp_path / str(steps)
        layers.lstm(w, w.input((1, steps, 5), np.int8), 8)
        folder.mkdir()
        return runner.load(w.save(folder))

    stepwise, at_once = load(1), load(2)
    x = np.random.default_rng(1).integers(-128, 128, (1, 2, 5), np.int8)
    first, second = stepwise(x[:, :1]), stepwise(x[:, 1:])
    np.testing.assert_array_equal(np.concatenate([first, second], 1), at_once(x))
    stepwise.reset()
    assert not np.array_equal(stepwise(x[:, 1:]), second)
