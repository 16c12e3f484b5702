"""Ops that make tensors, report their shapes, and rearrange their elements."""

import numpy as np
import tensorflow.compat.v1 as tf

from tests.tensorflow.case import graph, op
from tests.tensorflow.inputs import (
    EMPTY,
    FLOAT8S,
    FLOATS,
    INDICES,
    LARGE,
    SHAPES,
    STORED,
    array,
    special,
    values,
)


def of_any_shape(x):
    """One case of each op that takes a tensor of any shape."""
    for name in ("Identity", "StopGradient", "Shape", "Size", "Rank", "Squeeze"):
        yield op(name, input=x)
    yield op("ZerosLike", x=x)
    if x.dtype != object:
        yield op("OnesLike", x=x)
    yield op("ShapeN", input=[x, x.reshape(-1)], out_type=tf.int64)
    yield graph("Const", lambda: tf.constant(x))
    yield op("Reshape", tensor=x, shape=[x.size, 1])
    yield op("ExpandDims", input=x, axis=-1)
    yield op("Fill", dims=list(x.shape), value=values(tf.as_dtype(x.dtype), ()))
    yield op("BroadcastTo", input=x, shape=[2, *x.shape])
    yield op("Pack", values=[x, x], axis=-1)
    yield op("Transpose", x=x, perm=list(range(x.ndim))[::-1])
    tile = op("Tile", input=x, multiples=[2] * x.ndim)
    yield (
        tile.widened() if tf.as_dtype(x.dtype) in (tf.uint16, *FLOAT8S) else tile
    )  # which its kernel refuses
    yield op("Slice", input=x, begin=[size // 2 for size in x.shape], size=[-1] * x.ndim)
    paddings = np.array([[1, 2]] * x.ndim, np.int32).reshape(-1, 2)
    yield op("Pad", input=x, paddings=paddings)
    yield op("PadV2", input=x, paddings=paddings, constant_values=values(tf.as_dtype(x.dtype), ()))
    if x.ndim:
        yield op("ConcatV2", values=[x, x[..., :1], x[..., :0]], axis=-1)
        yield op("Unpack", value=x[..., :3], num=min(3, x.shape[-1]), axis=-1)


def gradients():
    x = values(tf.float32, (2, 3, 4))
    wide = np.int64
    for case in (
        op("Identity", input=x),
        op("Reshape", tensor=x, shape=array([-1, 6], wide)),
        op("ExpandDims", input=x, axis=wide(1)),
        op("Squeeze", input=x[:1, :, :1], axis=[-1]),
        op("Fill", dims=array([3, 4], wide), value=1.5),
        op("BroadcastTo", input=x[:, :1], shape=[5, 2, 3, 4]),
        op("Pack", values=[x, x + 1], axis=1),
        op("Unpack", value=x, num=3, axis=1),
        op("ConcatV2", values=[x, x[:, :2]], axis=1),
        op("Transpose", x=x, perm=array([1, 2, 0], wide)),
        op("Tile", input=x, multiples=array([2, 1, 3], wide)),
        op("Slice", input=x, begin=[0, 1, 1], size=[2, 1, -1]),
        op("Pad", input=x, paddings=[[0, 0], [2, 1], [0, 3]]),
        op("PadV2", input=x, paddings=[[1, 0], [0, 0], [1, 1]], constant_values=2.0),
    ):
        yield case.gradients()


def mistakes():
    x = values(tf.float32, (2, 3))
    for case in (
        *(op("Reshape", tensor=x, shape=shape) for shape in ([4], [-1, -1], [-1, 4], [-2, 3])),
        op("ExpandDims", input=x, axis=3),
        op("Squeeze", input=x, axis=[0]),
        op("Squeeze", input=x, axis=[2]),
        op("Fill", dims=[-1], value=1),
        op("Fill", dims=[2], value=[1, 2]),
        op("BroadcastTo", input=x, shape=[3]),
        op("BroadcastTo", input=x, shape=[2, 4]),
        op("Pack", values=[x, x.T]),
        op("Pack", values=[x, x], axis=3),
        op("Unpack", value=x, num=3),
        op("ConcatV2", values=[x, x.T], axis=0),
        op("ConcatV2", values=[x, x], axis=2),
        op("ConcatV2", values=[x, x[0]], axis=0),
        *(op("Transpose", x=x, perm=perm) for perm in ([0], [0, 0], [0, 2])),
        *(op("Tile", input=x, multiples=multiples) for multiples in ([2], [1, -1])),
        *(op("Slice", input=x, begin=begin, size=[1, 2]) for begin in ([0], [-1, 0], [0, 2])),
        *(op("Pad", input=x, paddings=paddings) for paddings in ([[1, 1]], [[0, -1], [0, 0]])),
        op("PadV2", input=x, paddings=[[1, 1], [1, 1]], constant_values=[1.0, 2.0]),
        op("OneHot", indices=[0], depth=-1, on_value=1, off_value=0),
        op("OneHot", indices=[0], depth=2, on_value=1, off_value=0, axis=2),
        op("Range", start=0, limit=5, delta=0),
        op("Range", start=5, limit=0, delta=1),
        *(op("InvertPermutation", x=order) for order in ([0, 0], [0, 2], [-1, 0], [[0]])),
        op("BroadcastGradientArgs", s0=[2, 3], s1=[2]),
        op("ConcatOffset", concat_dim=2, shape=[[2, 3], [2, 3]]),
        op("ConcatOffset", concat_dim=0, shape=[[2, 3], [2, 4]]),
    ):
        yield case.fails()


def sequences():
    for dtype in (*FLOATS, *INDICES):
        for bounds in ((0, 67, 1), (3, 3, 1), (9, -4, -3), (1, 2, 5)):
            start, limit, delta = array(bounds, dtype)
            yield op("Range", start=start, limit=limit, delta=delta)
    yield op("Range", start=0.1, limit=2.0, delta=0.3)
    for dtype in STORED:
        on, off = values(dtype, ()), values(dtype, ())
        yield op("OneHot", indices=[[0, 4], [-1, 5]], depth=5, on_value=on, off_value=off)
    for dtype, axis in zip((tf.int8, tf.uint8, *INDICES), (0, 1, 2, -1), strict=True):
        for shape in ((2, 3), EMPTY):
            indices = values(dtype, shape, -1, 8)
            yield op("OneHot", indices=indices, depth=7, on_value=2.5, off_value=-1.0, axis=axis)
    for dtype in INDICES:
        for order in ([], [0], [2, 0, 3, 1]):
            yield op("InvertPermutation", x=array(order, dtype))
        for left, right in (([], [2]), ([2, 1, 3], [4, 1]), ([1, 1], [1, 1]), ([0, 1], [1, 3])):
            yield op("BroadcastGradientArgs", s0=array(left, dtype), s1=array(right, dtype))
        yield op("ConcatOffset", concat_dim=-1, shape=list(array([[2, 3], [2, 0], [2, 5]], dtype)))


def cases():
    for dtype in STORED:
        yield from of_any_shape(values(dtype, (2, 3, 5)))
    for shape in (*SHAPES, (1, 4, 1), LARGE):
        yield from of_any_shape(values(tf.float32, shape))
    yield from of_any_shape(special(tf.float32))
    for dtype in STORED:
        # The elements of a constant that are all equal are sent once.
        element = values(dtype, ())
        yield graph("Const", lambda element=element: tf.constant(np.full((3, 2), element)))
    yield graph("Const", lambda: tf.constant([1.5, 2.5], shape=[2, 3]))
    yield from gradients()
    yield from mistakes()
    yield from sequences()
