"""NumPy's basic indexing, to read and to write."""

import numpy as np
import tensorflow.compat.v1 as tf

from tests.tensorflow.case import Variable, graph, op
from tests.tensorflow.inputs import INDICES, LARGE, STORED, array, indices, special, values

ASSIGNS = ("StridedSliceAssign", "ResourceStridedSliceAssign")
MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")
WIDEST = np.iinfo(np.int64)

# For a tensor of shape (4, 5, 6).
SUBSCRIPTS = (
    np.s_[()],
    np.s_[...],
    np.s_[1],
    np.s_[-1, -5, 5],
    np.s_[1:3],
    np.s_[::-1],
    np.s_[..., ::-1],
    np.s_[::-1, ::-2, ::-3],
    np.s_[::2, 1::3, -2::-2],
    np.s_[-99:99, 99:-99:-1],
    np.s_[3:1],
    np.s_[:, 1:3:-1],
    np.s_[None],
    np.s_[None, 2, ..., None, 1:4, None],
    np.s_[1, 2, ..., 3],
    np.s_[:, None, 0],
    np.s_[::7, 4::-9],
)


def spelled(subscript, dtype=tf.int32):
    """The arguments that stand for a subscript."""
    items = subscript if isinstance(subscript, tuple) else (subscript,)
    bounds, masks = [], dict.fromkeys(MASKS, 0)
    for position, item in enumerate(items):
        if isinstance(item, slice):
            bounds.append((item.start or 0, item.stop or 0, item.step or 1))
            masks["begin_mask"] |= (item.start is None) << position
            masks["end_mask"] |= (item.stop is None) << position
        elif isinstance(item, int):
            bounds.append((item, item + 1, 1))
            masks["shrink_axis_mask"] |= 1 << position
        else:
            bounds.append((0, 0, 1))
            masks["new_axis_mask" if item is None else "ellipsis_mask"] |= 1 << position
    begin, end, strides = array(bounds, dtype).reshape(-1, 3).T
    return {"begin": begin, "end": end, "strides": strides, **masks}


def each_op(x, subscript, dtype=tf.int32):
    arguments = spelled(subscript, dtype)
    part = values(x.dtype, np.broadcast_to(0, x.shape)[subscript].shape)
    yield op("StridedSlice", input=x, **arguments)
    yield op("StridedSliceGrad", shape=array(x.shape, dtype), dy=part, **arguments)
    for name in ASSIGNS:
        yield op(name, ref=Variable(x), value=part, **arguments)


def arbitrary_masks():
    """Python never sets two masks for one index, or a bit past the last; a graph may."""
    x = values(tf.float32, (3, 4, 2))
    for count in indices(5, (120,)).tolist():
        masks = dict(zip(MASKS, (indices(32, (5,)) & indices(32, (5,))).tolist(), strict=True))
        masks["ellipsis_mask"] &= -masks["ellipsis_mask"]
        begin, end = values(tf.int32, (2, count), -4, 5)
        strides = array([1, 1, 1, 2, -1, -2], tf.int32)[indices(6, (count,))]
        yield op("StridedSlice", input=x, begin=begin, end=end, strides=strides, **masks).may_fail()


def broadcast_values():
    x = values(tf.float32, (4, 5))
    for name in ASSIGNS:
        for shape in ((), (3,), (2, 1), (1, 1, 2, 3)):
            value = values(tf.float32, shape)
            yield op(name, ref=Variable(x), value=value, **spelled(np.s_[1:3, ::-2]))
        for shape in ((2,), (3, 2), (2, 2, 3), (0,)):
            value = values(tf.float32, shape)
            yield op(name, ref=Variable(x), value=value, **spelled(np.s_[1:3, ::-2])).fails()
        yield op(name, ref=Variable(x), value=x, **spelled(np.s_[2:2]))
        yield op(name, ref=Variable(x), value=x[0], **spelled(4)).fails()
    unset = Variable(dtype=tf.float32)
    yield op("StridedSliceAssign", ref=unset, value=1.0, **spelled(0)).fails()


def mistakes():
    x = values(tf.float32, (2, 3))
    for subscript in (2, -3, (0, 0, 0), (..., 0, ...), np.s_[:, :, :]):
        yield op("StridedSlice", input=x, **spelled(subscript))
    yield op("StridedSlice", input=x[0, 0], **spelled(0))
    yield op("StridedSlice", input=x[:0], **spelled(0))
    for change in (
        {"strides": [0]},
        {"strides": [-1]},
        {"begin": [0, 0]},
        {"end": []},
        {"begin": 0, "end": 1, "strides": 1},
    ):
        yield op("StridedSlice", input=x, **spelled(0) | change)
    yield op("StridedSlice", input=x, **spelled((None,) * 31) | {"begin": [0] * 32})
    for shape in ([2, 4], [-2, 3], [[2, 3]], []):
        yield op("StridedSliceGrad", shape=shape, dy=x[0], **spelled(0))


def wrappers():
    x = values(tf.float32, (4, 5, 6))
    yield graph("StridedSlice", lambda x, i: x[i, ..., i::-1, None], x, 2).gradients()
    yield graph("StridedSlice", lambda x: tf.shape(x)[-1], x)
    yield graph("StridedSlice", lambda x, i: x[i:], x, np.int64(1)).gradients()


def cases():
    for dtype in STORED:
        yield from each_op(values(dtype, (4, 5, 6)), np.s_[1:, ::-2, 3])
    for number, subscript in enumerate(SUBSCRIPTS):
        for case in each_op(values(tf.float32, (4, 5, 6)), subscript, INDICES[number % 2]):
            yield case if case.name in ASSIGNS else case.gradients()
    for subscript in (np.s_[()], np.s_[None, ...]):
        yield from each_op(values(tf.float32, ()), subscript)
    for subscript in (np.s_[::-1], np.s_[:, 1], np.s_[5:, None]):
        yield from each_op(values(tf.float32, (0, 3)), subscript)
    for subscript in (np.s_[1:, 2:-3], np.s_[::-1, ::-1], np.s_[:, ::2]):
        yield from each_op(values(tf.float32, LARGE), subscript)
    yield from each_op(special(tf.float32), np.s_[::-1])
    x = values(tf.float32, (4, 5))
    yield op("StridedSlice", input=x, **spelled(np.s_[-3:, ::-2], tf.int16))
    yield op("StridedSlice", input=x, **spelled(np.s_[WIDEST.min : WIDEST.max], tf.int64))
    yield op("StridedSlice", input=x, **spelled(np.s_[WIDEST.max : WIDEST.min : -1], tf.int64))
    yield from arbitrary_masks()
    yield from broadcast_values()
    yield from wrappers()
    yield from (case.fails() for case in mistakes())
