"""The ops of layout.py at their edges: odd arguments, empty axes, and the wrappers' graphs."""

import itertools

import numpy as np
import tensorflow.compat.v1 as tf

from tests.tensorflow.case import graph, op
from tests.tensorflow.inputs import FLOATS, LARGE, array, indices, values


def views():
    for shape in ((), (0, 3), (1, 6)):
        x = values(tf.float32, shape)
        for target in ([], [-1], [0, -1], [-1, 3], [3, 0], [1, -1, 1], 6, -1, [[6]]):
            yield op("Reshape", tensor=x, shape=target).may_fail()
        for axis in (-3, -1, 0, 2, [1], [0, 0]):
            yield op("ExpandDims", input=x, axis=axis).may_fail()
        for axes in ([0], [-2], [0, 0], [0, 1]):
            yield op("Squeeze", input=x, axis=axes).may_fail()
        for target in ([], [0, 3], [0, 6], [2, 0, 3], [2, 1, 6], [-1, 6]):
            if 0 not in target or len(target) >= x.ndim:
                yield op("BroadcastTo", input=x, shape=target).may_fail()
    for name in ("Shape", "Size"):
        yield op(name, input=values(tf.int8, (2, 0, 3)), out_type=tf.int64)


def fills():
    for dims, value in itertools.product((3, [], [0, 2], [[2]], list(LARGE)), (1.5, [1.5])):
        yield op("Fill", dims=dims, value=value).may_fail()
    for dtype in FLOATS[2:]:
        for bounds in ((0, 1, 0.125), (1, -1, -0.25), (0, 1, np.inf), (0, np.inf, 1), (0, 1, -1)):
            start, limit, delta = array(bounds, dtype)
            yield op("Range", start=start, limit=limit, delta=delta).may_fail()
    yield op("Range", start=[1], limit=[200000], delta=[1])
    yield op("Range", start=-(2**31), limit=2**31 - 1, delta=2**30)
    yield op("Range", start=[1, 2], limit=5, delta=1).fails()
    for depth, axis in ((0, -1), (300, -1), (300, 0), ([3], -1)):
        arguments = {"depth": depth, "on_value": 1.0, "off_value": 0.0, "axis": axis}
        yield op("OneHot", indices=indices(300, (443,)), **arguments).may_fail()
    yield op("OneHot", indices=1, depth=3, on_value=1, off_value=0)
    yield op("OneHot", indices=1, depth=3, on_value=[1], off_value=0).fails()


def copies():
    """Each element size and each order takes its own path through the copying loops."""
    for dtype in (tf.uint8, tf.float16, tf.float32, tf.int64, tf.complex128):
        x = values(dtype, (3, 33, 2, 128))
        for order in ([3, 2, 1, 0], [0, 2, 1, 3], [0, 3, 1, 2], [1, 0, 3, 2]):
            yield op("Transpose", x=x, perm=order)
        yield op("Tile", input=x[:, :2, :, :1], multiples=[1, 9, 2, 70])
        yield op("Pack", values=[x[0], x[1], x[2]], axis=3)
    x = values(tf.float32, (2, 3))
    yield op("Tile", input=x, multiples=[0, 2]).gradients()
    yield op("Slice", input=x, begin=[2, 3], size=[0, -1]).gradients()
    yield op("Slice", input=x, begin=[0, 0], size=[1, -2]).fails()
    yield op("Pad", input=x[:0], paddings=array([[1, 1], [0, 2]], tf.int64)).gradients()
    yield op("Pack", values=[x]).gradients()
    yield op("Unpack", value=x[:1], num=1).gradients()
    yield op("ConcatV2", values=[x[:0], x[:0]], axis=np.int64(1))
    yield op("ConcatV2", values=[x] * 20, axis=-1).gradients()
    yield op("ConcatV2", values=[x, x], axis=[0])
    yield op("ConcatV2", values=[1.0, 2.0], axis=0).fails()


def wrappers():
    x = values(tf.float32, (2, 3, 4))
    for name, function in (
        ("Transpose", tf.transpose),
        ("Transpose", tf.linalg.matrix_transpose),
        ("ConcatV2", lambda x: tf.concat([x, x[:, :1]], 1)),
        ("Pack", lambda x: tf.stack([x, x], -2)),
        ("Unpack", lambda x: tf.unstack(x, 3, 1)[1]),
        ("Tile", lambda x: tf.tile(x, tf.shape(x))),
        ("PadV2", lambda x: tf.pad(x, [[1, 0], [0, 0], [2, 2]], constant_values=0.5)),
        ("Reshape", lambda x: tf.reshape(x, [tf.shape(x)[0], -1])),
        ("BroadcastTo", lambda x: tf.broadcast_to(x[0], tf.shape(x))),
    ):
        case = graph(name, function, x).gradients()
        yield from (case, case.ranked(), case.shaped())
    yield graph("OnesLike", lambda x: (tf.ones_like(x), tf.zeros_like(x, tf.int32)), x)
    yield graph("OneHot", lambda labels: tf.one_hot(labels, 4), [0, 3, 4])
    yield graph("Range", tf.range, 5)


def cases():
    yield from views()
    yield from fills()
    yield from copies()
    yield from wrappers()
