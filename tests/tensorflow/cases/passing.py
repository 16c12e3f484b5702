"""Ops that hand a tensor on: unchanged, checked, as another dtype, or as bytes."""

import itertools

import numpy as np
import tensorflow.compat.v1 as tf

from tests.tensorflow.case import Variable, graph, op
from tests.tensorflow.inputs import (
    BROADCASTS,
    COMPLEXES,
    FLOAT8S,
    INDICES,
    LARGE,
    REALS,
    SHAPES,
    STORED,
    array,
    special,
    values,
)


def each_op(x):
    dtype = tf.as_dtype(x.dtype)
    yield op("Snapshot", input=x)
    yield op("PreventGradient", input=x, message="it has none")
    yield op("PlaceholderWithDefault", input=x, shape=None).gradients()
    yield op("IdentityN", input=[x, 7, values(tf.float32)]).gradients()
    yield op("EnsureShape", input=x, shape=x.shape).gradients()
    yield op("Assert", condition=True, data=[x, "text"])
    if dtype != tf.string:  # Python could not decode TensorFlow's message.
        yield op("Assert", condition=False, data=[x, "text"]).fails()
    yield op("ParseTensor", serialized=tf.make_tensor_proto(x).SerializeToString(), out_type=dtype)
    if dtype in FLOAT8S:
        return  # TensorFlow serializes none, and the bytes of a wider dtype would differ.
    yield op("SerializeTensor", tensor=x)
    yield graph("ParseTensor", lambda x: tf.io.parse_tensor(tf.io.serialize_tensor(x), dtype), x)


def snapshot_before_an_update(variable):
    before = tf.raw_ops.Snapshot(input=variable)
    with tf.control_dependencies([before]):
        return before, tf.assign_add(variable, variable).op


def checks():
    x = values(tf.float32, (2, 3))
    for shape in (None, [None, None], [2, None]):
        yield op("EnsureShape", input=x, shape=shape)
    for shape in ([], [None], [3, None], [2, 3, 1]):
        yield op("EnsureShape", input=x, shape=shape).fails()
    yield op("Assert", condition=[True], data=[x]).fails()
    for limit, is_refused in ((5, False), (2, True)):
        case = graph("Assert", lambda x, y: tf.Assert(x < y, ["too large:", x]), 3, limit)
        yield case.fails() if is_refused else case


def parsing():
    def parse(text):
        return op("ParseTensor", serialized=array(text, tf.string), out_type=tf.float32)

    def spelled(*arguments, **options):
        return tf.make_tensor_proto(*arguments, **options).SerializeToString()

    yield parse(spelled([1.5, 2.5], shape=LARGE))
    whole = spelled(values(tf.float32))
    short = tf.make_tensor_proto(values(tf.float32))
    short.tensor_content = short.tensor_content[4:]
    negative = tf.make_tensor_proto([1.5])
    negative.tensor_shape.dim[0].size = -1
    for text in (b"", b"\xff", whole[:-1], spelled(1), [whole]):
        yield parse(text).fails()
    for message in (short, negative):
        yield parse(message.SerializeToString()).fails()


def bitcasts():
    """Each dtype to and from bytes, since the bits of a NaN could not be compared."""
    for dtype in (*REALS, *COMPLEXES):
        x = values(dtype, (2, 3))
        yield op("Bitcast", input=x, type=tf.uint8)
        octets = x.view(np.uint8).reshape(2, 3, -1) if dtype.size > 1 else x.view(np.uint8)
        yield op("Bitcast", input=octets, type=dtype)
    for shape, dtype in itertools.product(SHAPES, (tf.uint32, tf.int16)):
        yield op("Bitcast", input=values(tf.float32, shape), type=dtype)
    for shape in ((), (3,), (2, 0)):
        yield op("Bitcast", input=values(tf.int32, shape), type=tf.int64).fails()


def shapes():
    for dtype, (left, right) in itertools.product(INDICES, (*BROADCASTS, ((), ()))):
        yield op("BroadcastArgs", s0=array(left, dtype), s1=array(right, dtype))
    for left in ([3], [0], 2, [[2]]):
        yield op("BroadcastArgs", s0=left, s1=[2]).fails()


def cases():
    for dtype in STORED:
        yield from each_op(values(dtype, (2, 3)))
    for shape in (*SHAPES, LARGE):
        yield from each_op(values(tf.float32, shape))
    for x in (special(tf.float32), values(tf.string, ()), values(tf.string, (0,))):
        yield from each_op(x)
    yield graph("Snapshot", snapshot_before_an_update, Variable(values(tf.float32))).runs(2)
    yield from checks()
    yield from parsing()
    yield from bitcasts()
    yield from shapes()
