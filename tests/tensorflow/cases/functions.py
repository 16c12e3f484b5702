"""Elementwise functions, casts and selection."""

import numpy as np
import tensorflow.compat.v1 as tf

from tests.tensorflow.case import op
from tests.tensorflow.inputs import (
    BROADCASTS,
    COMPLEXES,
    FLOAT8S,
    FLOATS,
    INTEGERS,
    LARGE,
    ODD,
    REALS,
    SHAPES,
    STORED,
    positive,
    special,
    values,
)


def unary():
    for name in ("Neg", "Square", "Sqrt", "Rsqrt", "Reciprocal", "Exp", "Log", "Elu"):
        key = "features" if name == "Elu" else "x"
        for dtype in FLOATS:
            yield op(name, **{key: values(dtype)})
            yield op(name, **{key: special(dtype)})
            yield op(name, **{key: positive(dtype)}).gradients()
        for shape in (*SHAPES, LARGE):
            yield op(name, **{key: values(tf.float32, shape)})
    for dtype in INTEGERS:
        yield op("Neg", x=special(dtype))
        yield op("Square", x=values(dtype))
    for dtype in FLOATS:
        yield op("EluGrad", gradients=values(dtype), outputs=values(dtype, low=-1)).gradients()
    yield op("EluGrad", gradients=values(tf.float32, (3,)), outputs=values(tf.float32)).fails()


def casts():
    numbers = (*REALS, *COMPLEXES, *FLOAT8S, tf.bool)
    for source in numbers:
        for target in numbers:
            # A negative float has no defined value as an unsigned integer.
            low = 0 if target.is_unsigned and not source.is_integer else None
            # TensorFlow casts 8-bit floats only to and from other floats.
            pair = {source, target}
            if not pair & set(FLOAT8S) or pair <= {*FLOATS, *FLOAT8S}:
                yield op("Cast", x=values(source, low=low), DstT=target)
    for source in FLOATS:
        for target in (*FLOATS, tf.bool):
            yield op("Cast", x=special(source), DstT=target).gradients()
    for source in INTEGERS:
        for target in (*INTEGERS, tf.float32, tf.float64):
            yield op("Cast", x=special(source), DstT=target)
    for target in (tf.float16, tf.bfloat16):
        yield op("Cast", x=values(tf.float32), DstT=target, Truncate=True)
    for shape in (*SHAPES, LARGE):
        yield op("Cast", x=values(tf.float32, shape), DstT=tf.int32)
    yield op("Cast", x=values(tf.string), DstT=tf.string)


def selections():
    for dtype in STORED:
        yield op("SelectV2", condition=values(tf.bool), t=values(dtype), e=values(dtype, ()))
    for left, right in (*BROADCASTS, (LARGE, LARGE)):
        t, e = values(tf.float32, right), values(tf.float32, left)
        yield op("SelectV2", condition=values(tf.bool, left), t=t, e=e).gradients()
    yield op("SelectV2", condition=[True, False], t=values(tf.int32), e=values(tf.int32)).fails()
    for name in ("Equal", "NotEqual"):
        yield op(name, x=values(tf.bool), y=values(tf.bool))
        words = values(tf.string, ODD)
        yield op(name, x=words, y=np.where(values(tf.bool), words, words[::-1]))
        yield op(name, x=[1, 2], y=[1, 2, 3], incompatible_shape_error=False)


def sums():
    for dtype in REALS:
        yield op("AddN", inputs=[values(dtype) for _ in range(3)])
    for shape in (*SHAPES, LARGE):
        yield op("AddN", inputs=[values(tf.float32, shape) for _ in range(2)]).gradients()
    for count in (1, 11):
        yield op("AddN", inputs=[values(tf.float32) for _ in range(count)])
    yield op("AddN", inputs=[special(tf.float32), special(tf.float32)[::-1]])
    yield op("AddN", inputs=[[1, 2], [1]]).fails()


def cases():
    yield from unary()
    yield from casts()
    yield from selections()
    yield from sums()
