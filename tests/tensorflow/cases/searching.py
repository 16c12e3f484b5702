"""Ops whose results have a size that depends on the data."""

import numpy as np
import tensorflow.compat.v1 as tf

from tests.tensorflow.case import op
from tests.tensorflow.inputs import (
    COMPLEXES,
    EMPTY,
    INDICES,
    LARGE,
    ODD,
    REALS,
    array,
    indices,
    special,
    values,
)


def where_of(x):
    """TensorFlow has a kernel for float16, but all that it does is to fail."""
    case = op("Where", condition=x)
    return case.widened() if x.dtype == np.float16 else case


def where():
    for dtype in (*REALS, *COMPLEXES):
        x = values(dtype, (5, 19))
        yield where_of(np.where(values(tf.bool, x.shape), x, np.zeros_like(x)))
    for dtype in REALS:
        yield where_of(special(dtype))
    for dtype in COMPLEXES:
        yield op("Where", condition=array([0, 1j, 1, complex(-0.0, -0.0), np.nan], dtype))
    for shape in (EMPTY, (3, 0), ODD, (4096,), (2, 1, 3, 5, 2), LARGE, (9000, 1, 2)):
        for share in (0, 1, 500, 1000):
            yield op("Where", condition=indices(1000, shape) < share)
    yield op("Where", condition=True).fails()


def repeats(dtype, count):
    return values(dtype, (20,))[indices(20, (count,))]


def vectors():
    """Pairs with elements in common. The large ones make the table grow."""
    for dtype in (*REALS, tf.string):
        x = repeats(dtype, 67)
        yield x, x[3:9]
    # TensorFlow's hash of a 16-bit float tells the two zeros apart, though they are equal.
    for dtype in REALS:
        x = special(dtype)
        yield np.tile(np.delete(x, 4) if dtype in (tf.float16, tf.bfloat16) else x, 2), x[:4]
    some = array([3, 1, 2], tf.int32)
    yield from ((some, some), (some, some[:0]), (some[:0], some), (some[:1], some[1:]))
    for limit in (5, 60000, 1 << 40):
        x = indices(limit, (70000,), tf.int64) << 20
        yield x, x[:40000]
    words = array([b"%d" % number for number in indices(15000, (20000,))], tf.string)
    yield words, words[::2]
    yield array([b"", b"\0", b"a\0b", b"a\0c", b"", b"a"], tf.string), array([b""], tf.string)


def cases():
    yield from where()
    for number, (x, y) in enumerate(vectors()):
        yield op("Unique", x=x, out_idx=INDICES[number % 2])
        yield op("ListDiff", x=x, y=y, out_idx=INDICES[number % 2])
    yield op("Unique", x=values(tf.bool))
    for wrong in (1, [[1]]):
        yield op("Unique", x=wrong).fails()
        yield op("ListDiff", x=wrong, y=[1]).fails()
        yield op("ListDiff", x=[1], y=wrong).fails()
