"""Convolution, pooling and batch normalisation.

TensorFlow's own CPU kernels lack NCHW, and the gradients of groups and dilations: test_windows.py
has those."""

import numpy as np
import tensorflow.compat.v1 as tf

from tests.tensorflow.case import graph, op
from tests.tensorflow.inputs import FLOATS, positive, values

ONES = [1, 1, 1, 1]
SAME = {"padding": "SAME", "strides": ONES}
PLACEMENTS = (
    SAME,
    {"padding": "VALID", "strides": ONES},
    {"padding": "SAME", "strides": [1, 2, 2, 1]},
    {"padding": "VALID", "strides": [1, 3, 3, 1]},
    {"padding": "EXPLICIT", "strides": [1, 2, 2, 1], "explicit_paddings": [0, 0, 1, 2, 0, 1, 0, 0]},
)
# Images and filters: a few channels, whole vectors, ragged ones, a patch of several slices, one
# image in several bands, a 1x1 filter, and a filter that is larger than the image.
CONVOLUTIONS = (
    ((3, 12, 11, 1), (3, 3, 1, 32)),
    ((9, 10, 10, 16), (3, 3, 16, 8)),
    ((2, 5, 6, 45), (3, 4, 45, 123)),
    ((1, 50, 9, 3), (3, 2, 3, 5)),
    ((40, 1, 2, 7), (1, 1, 7, 3)),
    ((2, 2, 3, 2), (5, 7, 2, 2)),
)


def whole(shape, dtype=tf.float32):
    """Small integers, whose sums are the same in any order."""
    return values(tf.int8, shape, -2, 3).astype(dtype.as_numpy_dtype)


def convolve(name, image, taps, dtype=tf.float32, **attributes):
    return op(name, input=whole(image, dtype), filter=whole(taps, dtype), **attributes)


def backprops(name, image, taps, output, dtype=tf.float32, **attributes):
    attributes["out_backprop"] = whole(output, dtype)
    yield op(f"{name}BackpropInput", input_sizes=image, filter=whole(taps, dtype), **attributes)
    yield op(f"{name}BackpropFilter", input=whole(image, dtype), filter_sizes=taps, **attributes)


def convolutions():
    for name, outputs in (("Conv2D", 2), ("DepthwiseConv2dNative", 6)):
        shapes = (2, 5, 4, 3), (3, 2, 3, 2)
        for dtype in FLOATS:
            yield convolve(name, *shapes, dtype, **SAME)
            yield from backprops(name, *shapes, (2, 5, 4, outputs), dtype, **SAME)
        for placement in PLACEMENTS:
            yield convolve(name, (2, 8, 7, 3), (3, 2, 3, 2), **placement).gradients().within(1e-4)
        yield convolve(name, (0, 5, 4, 3), shapes[1], **SAME)
        yield convolve(name, (2, 5, 4), shapes[1], **SAME).fails()
        yield convolve(name, shapes[0], (3, 2, 2, 2), **SAME).fails()
        yield convolve(name, shapes[0], (8, 2, 3, 2), padding="VALID", strides=ONES).fails()
        for case in backprops(name, *shapes, (2, 4, 4, outputs), **SAME):
            yield case.fails()
    for image, taps in CONVOLUTIONS:
        for strides in (ONES, [1, 2, 3, 1]):
            case = convolve("Conv2D", image, taps, padding="SAME", strides=strides)
            yield case.gradients().within(1e-3)
    yield convolve("Conv2D", *CONVOLUTIONS[2], tf.float64, **SAME).gradients().within(1e-10)
    for image, taps in (((5, 14, 14, 53), (3, 3, 53, 1)), ((2, 6, 6, 1), (3, 3, 1, 4))):
        yield convolve("DepthwiseConv2dNative", image, taps, **SAME).gradients().within(1e-3)
    yield convolve("Conv2D", (2, 8, 9, 3), (3, 2, 3, 2), dilations=[1, 2, 3, 1], **SAME)
    yield from backprops("Conv2D", (0, 5, 4, 3), (3, 2, 3, 2), (0, 5, 4, 2), **SAME)
    yield convolve("Conv2D", (2, 5, 4, 6), (3, 2, 3, 4), **SAME)
    arguments = {"filter": whole((3, 2, 3, 2)), "out_backprop": whole((2, 5, 4, 2))}
    yield op("Conv2DBackpropInput", input_sizes=[5, 4], **arguments, **SAME)


def poolings():
    image, output = (2, 5, 4, 3), (2, 3, 2, 3)
    windows = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 2, 1], "padding": "SAME"}
    for dtype in FLOATS:
        x, y = values(dtype, image), values(dtype, output)
        yield op("AvgPool", value=x, **windows).widened()
        yield op("AvgPoolGrad", orig_input_shape=image, grad=y, **windows).widened()
        for version in ("", "V2"):
            yield op(f"MaxPool{version}", input=x, **windows)
            given = {"orig_input": x, "orig_output": maxima(x), **windows}
            yield op(f"MaxPoolGrad{version}", grad=y, **given)
            yield op(f"MaxPoolGradGrad{version}", grad=values(dtype, image), **given)
    for placement in PLACEMENTS:
        for shape, size in (((3, 9, 8, 53), [1, 3, 3, 1]), ((20, 14, 14, 16), [1, 3, 2, 1])):
            # These have ties, which go to the first.
            yield op("MaxPool", input=whole(shape), ksize=size, **placement).gradients()
            if placement["padding"] != "EXPLICIT":
                yield op("AvgPool", value=whole(shape), ksize=size, **placement).gradients()
    for padding in ("SAME", "VALID"):  # windows that tile the image, and that leave its edges
        tiles = {"ksize": [1, 3, 2, 1], "strides": [1, 3, 2, 1], "padding": padding}
        yield op("MaxPool", input=whole((3, 7, 5, 53)), **tiles).gradients()
        yield op("AvgPool", value=whole((3, 7, 5, 53)), **tiles).gradients()
    across = {"ksize": [1, 1, 1, 3], "strides": [1, 1, 1, 3], "padding": "VALID"}
    yield op("MaxPool", input=whole((2, 3, 2, 6)), **across)
    yield op("MaxPool", input=whole((2, 3, 2, 4)), **across).fails()
    yield op("MaxPool", input=whole(image), ksize=[1, 1000, 1000, 1], **SAME).gradients()
    yield op("MaxPool", input=whole((0, 5, 4, 3)), **windows)
    yield op("MaxPool", input=whole((5, 4, 3)), **windows).fails()
    yield op("AvgPool", value=whole(image), ksize=[1, 9, 1, 1], **PLACEMENTS[1]).fails()
    for size in ([1, 0, 1, 1], [1, 2, 2]):
        yield op("MaxPoolV2", input=whole(image), ksize=size, **SAME).fails()
    x = whole(image)
    yield op("MaxPoolGrad", orig_input=x, orig_output=maxima(x), grad=x, **windows).fails()


def maxima(x):
    """What MaxPool gives for the windows of `poolings`."""
    rows = [x[:, max(row - 1, 0) : row + 2].max(axis=1) for row in (0, 2, 4)]
    return np.stack(rows, axis=1).reshape(2, 3, 2, 2, 3).max(axis=3)


def normalise(version, dtype, shape, outputs=5, channels=None, **attributes):
    """TensorFlow leaves V3's sixth output unset, and all after the third unless it has measured."""
    name = f"FusedBatchNorm{version}"
    channels = channels or shape[1 if attributes.get("data_format", "NH")[1] == "C" else -1]

    def build(x, scale, offset, mean, variance):
        given = {"x": x, "scale": scale, "offset": offset, "mean": mean, "variance": variance}
        return getattr(tf.raw_ops, name)(**given, **attributes)[:outputs]

    vectors = [positive(tf.float32, (channels,)) for _ in range(4)]
    return graph(name, build, values(dtype, shape), *vectors).ranked()


def normalisations():
    for version in ("", "V2", "V3"):
        for dtype in FLOATS[:3] if version else (tf.float32,):
            for is_training in (True, False):
                arguments = version, dtype, (3, 4, 2, 5)
                yield normalise(*arguments, 5 if is_training else 3, is_training=is_training)
                yield normalise(*arguments, 1, is_training=is_training).gradients(0, 1, 2)
    for layout, shape in (("NHWC", (7, 14, 14, 53)), ("NCHW", (3, 4, 2, 5)), ("NCDHW", (2,) * 5)):
        attributes = {"data_format": layout, "epsilon": 0.01, "exponential_avg_factor": 0.25}
        yield normalise("V3", tf.float32, shape, **attributes)
        yield normalise("V3", tf.float32, shape, 1, **attributes).gradients(0, 1, 2).within(1e-3)
    yield normalise("V3", tf.float32, (1, 1, 1, 3))
    yield normalise("V3", tf.float32, (0, 2, 2, 3), 3)
    yield normalise("V3", tf.float32, (2, 2, 2, 3), channels=2).fails()
    x, vector, none = whole((2, 2, 2, 3)), whole((3,)), whole((0,))
    given = {"x": x, "scale": vector, "offset": vector, "mean": none, "variance": none}
    yield op("FusedBatchNorm", **given)
    yield op("FusedBatchNorm", **given, is_training=False).fails()
    yield op("FusedBatchNorm", **given, exponential_avg_factor=0.5).fails()


def cases():
    yield from convolutions()
    yield from poolings()
    yield from normalisations()
