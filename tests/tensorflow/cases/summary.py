"""Summaries, which must equal TensorFlow's byte for byte."""

import numpy as np
import tensorflow.compat.v1 as tf

from tests.tensorflow.case import op
from tests.tensorflow.inputs import EMPTY, REALS, array, special, values


def serialized(*tags, **fields):
    fields = fields or {"simple_value": 1.5}
    summary = tf.Summary(value=[tf.Summary.Value(tag=tag, **fields) for tag in tags])
    return np.array(summary.SerializeToString(), object)


def scalars():
    for dtype in REALS:
        numbers = special(dtype)
        yield op("ScalarSummary", tags=[f"tag {number}" for number in numbers], values=numbers)
    yield op("ScalarSummary", tags="", values=0.0)
    yield op("ScalarSummary", tags=[["a", "é"], ["a", "d"]], values=values(tf.float32, (2, 2)))
    yield op("ScalarSummary", tags=values(tf.string, EMPTY), values=values(tf.float32, EMPTY))
    yield op("ScalarSummary", tags="a", values=[1.0]).fails()
    yield op("ScalarSummary", tags=["a", "b"], values=[1.0]).fails()


def histograms():
    for dtype in REALS:
        yield op("HistogramSummary", tag="h", values=values(dtype, (50, 50)))
    limits = np.cumprod([1e-12] + [1.1] * 780)
    for numbers in ([], [0.0], [-0.0], 3.0, [-1e300, 1e300, 1e-300], limits, -limits):
        yield op("HistogramSummary", tag="", values=array(numbers, tf.float64))
    for number in (np.nan, np.inf, -np.inf):
        yield op("HistogramSummary", tag="h", values=[1.0, number]).fails()
    yield op("HistogramSummary", tag=["h"], values=[1.0]).fails()


def merges():
    image = serialized("picture", image=tf.Summary.Image(height=1, encoded_image_string=b"\0\1"))
    yield op("MergeSummary", inputs=[serialized("b", "a"), image, serialized(), serialized("ab")])
    yield op("MergeSummary", inputs=[np.stack([serialized("", "a"), serialized("", "b")])])
    yield op("MergeSummary", inputs=[values(tf.string, EMPTY)])
    yield op("MergeSummary", inputs=[serialized("a", "b"), serialized("c", "a")]).fails()
    yield op("MergeSummary", inputs=[serialized("a", "a")]).fails()
    whole = serialized("a").item()
    for size in range(1, len(whole)):
        yield op("MergeSummary", inputs=[image, np.array(whole[:size], object)]).fails()


def cases():
    yield from scalars()
    yield from histograms()
    yield from merges()
