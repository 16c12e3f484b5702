"""Convolutions and poolings that TensorFlow's CPU kernels refuse, against graphs that they take."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

raw = tf.raw_ops
ONES = [1, 1, 1, 1]


def random(*shape):
    return tf.constant(np.random.default_rng(shape).uniform(-1, 1, shape))


def assert_agree(daemon, ours, theirs, *shapes):
    """In their results and gradients, when tensord runs `ours` and TensorFlow `theirs`."""
    found = []
    for target, function in ((daemon.target, ours), ("", theirs)):
        with tf.Graph().as_default(), tf.Session(target) as session:
            inputs = [random(*shape) for shape in shapes]
            output = function(*inputs)
            found.append(session.run([output, *tf.gradients(output, inputs, tf.sin(output))]))
    for actual, expected in zip(*found, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-10)


def channels_first(numbers):
    return [numbers[axis] for axis in (0, 3, 1, 2)]


def convolve(x, taps, **attributes):
    return raw.Conv2D(input=x, filter=taps, **attributes)


def depthwise(x, taps, **attributes):
    return raw.DepthwiseConv2dNative(input=x, filter=taps, **attributes)


def max_pool(x, **attributes):
    return raw.MaxPool(input=x, **attributes)


def average_pool(x, **attributes):
    return raw.AvgPool(value=x, **attributes)


@pytest.mark.parametrize("function", [convolve, depthwise, max_pool, average_pool])
def test_channels_may_come_first(daemon, function):
    is_pooling = function in (max_pool, average_pool)
    lists = {"strides": [1, 2, 2, 1]} | ({"ksize": [1, 3, 2, 1]} if is_pooling else {})

    def ours(x, *taps):
        turned = {name: channels_first(numbers) for name, numbers in lists.items()}
        x = tf.transpose(x, [0, 3, 1, 2])
        output = function(x, *taps, padding="SAME", data_format="NCHW", **turned)
        return tf.transpose(output, [0, 2, 3, 1])

    def theirs(*inputs):
        return function(*inputs, padding="SAME", **lists)

    assert_agree(daemon, ours, theirs, (2, 7, 6, 3), *[(3, 2, 3, 4)] * (not is_pooling))


@pytest.mark.parametrize("function", [convolve, depthwise])
@pytest.mark.parametrize("stride", [1, 2])
def test_a_dilated_filter_is_one_with_zeros_between_its_taps(daemon, function, stride):
    attributes = {"strides": [1, stride, stride, 1], "padding": "SAME"}

    def theirs(x, taps):
        spaced = tf.pad(taps[:, None, :, None], [[0, 0], [0, 1], [0, 0], [0, 2], [0, 0], [0, 0]])
        return function(x, tf.reshape(spaced, [6, 6, 3, 2])[:5, :4], **attributes)

    def ours(x, taps):
        return function(x, taps, dilations=[1, 2, 3, 1], **attributes)

    assert_agree(daemon, ours, theirs, (1, 60, 9, 3), (3, 2, 3, 2))


@pytest.mark.parametrize(("groups", "depth", "width"), [(3, 2, 4), (4, 1, 2), (2, 1, 3)])
def test_each_group_is_a_convolution_of_its_own(daemon, groups, depth, width):
    attributes = {"strides": [1, 2, 1, 1], "padding": "SAME"}

    def theirs(x, taps):
        pairs = zip(tf.split(x, groups, 3), tf.split(taps, groups, 3), strict=True)
        return tf.concat([convolve(*pair, **attributes) for pair in pairs], 3)

    shapes = (9, 19, 10, groups * depth), (3, 3, depth, groups * width)
    assert_agree(daemon, lambda *inputs: convolve(*inputs, **attributes), theirs, *shapes)


def test_a_deadline_stops_a_long_convolution(daemon):
    with tf.Graph().as_default(), tf.Session(daemon.target) as session:
        image, taps = tf.ones([1, 2000, 2000, 1]), tf.ones([2000, 2000, 1, 1])
        output = convolve(image, taps, strides=ONES, padding="SAME")
        with pytest.raises(tf.errors.DeadlineExceededError):
            session.run(output, options=tf.RunOptions(timeout_in_ms=100))
        assert session.run(tf.constant(1)) == 1
