"""Reductions, products of matrices, and the softmax family."""

import itertools

import numpy as np
import tensorflow.compat.v1 as tf

from tests.tensorflow.case import op
from tests.tensorflow.inputs import (
    EMPTY,
    FLOATS,
    INDICES,
    LARGE,
    REALS,
    array,
    special,
    special_pairs,
    values,
)

AXES = ([], 0, [1], [-1], [0, 2], [1, 2], [2, 0, 1])
BOTH = (False, True)


def reduction(name):
    for dtype in REALS:
        for axis in (0, 1):
            x = values(dtype, (3, 4) if name == "Prod" else (5, 19))
            case = op(name, input=x, axis=array([axis], INDICES[axis]))
            yield case.widened() if dtype in FLOATS else case
    for axes, keep in itertools.product(AXES, BOTH):
        case = op(name, input=values(tf.float64, (2, 3, 5)), axis=axes, keep_dims=keep)
        yield case.gradients() if keep or axes == [1] else case
    for axes in ([0], [1], [0, 1]):
        yield op(name, input=values(tf.float32, EMPTY), axis=axes)
        yield op(name, input=values(tf.float64, LARGE, 0.99, 1.01), axis=axes).within(1e-10)
    for dtype in FLOATS:
        yield op(name, input=np.stack(special_pairs(dtype), 1), axis=1)
    yield op(name, input=values(tf.float32, ()), axis=[])
    for axes in ([2], [-3], [0, 0]):
        yield op(name, input=values(tf.float32, (2, 3)), axis=axes).fails()


def positions():
    for dtype in (*REALS, tf.bool):
        for axis in (0, -1):
            yield op("ArgMax", input=values(dtype, (5, 67)), dimension=axis)
    for dtype in (tf.int16, tf.uint16, tf.int32):
        yield op("ArgMax", input=values(tf.float32, LARGE), dimension=1, output_type=dtype)
    yield op("ArgMax", input=special(tf.float32)[1:], dimension=np.int64(0))
    yield op("ArgMax", input=values(tf.float32, EMPTY), dimension=1)
    for axis in (0, 2):
        yield op("ArgMax", input=values(tf.float32, EMPTY), dimension=axis).fails()


def products():
    for dtype in REALS:
        a, b = values(dtype, (5, 7), -2, 3), values(dtype, (7, 19), -2, 3)
        yield op("MatMul", a=a, b=b).widened()
        yield op("BatchMatMulV2", x=np.stack([a, a[::-1]]), y=b).widened()
    sizes = ((1, 1, 1), (0, 3, 2), (3, 0, 2), (1, 67, 35), (10, 130, 67), (131, 67, 150))
    for (rows, inner, columns), first, second in itertools.product(sizes, BOTH, BOTH):
        a = values(tf.float32, (inner, rows) if first else (rows, inner))
        b = values(tf.float32, (columns, inner) if second else (inner, columns))
        yield op("MatMul", a=a, b=b, transpose_a=first, transpose_b=second).gradients().within(1e-4)
    for first, second in itertools.product(BOTH, BOTH):
        x, y = values(tf.float64, (2, 1, 4, 4)), values(tf.float64, (3, 4, 4))
        yield op("BatchMatMulV2", x=x, y=y, adj_x=first, adj_y=second).gradients()
    yield op("MatMul", a=special(tf.float32)[:, None], b=special(tf.float32)[None])
    for left, right in (((2, 3), (2, 3)), ((3,), (3, 2)), ((2, 2, 2), (3, 2, 2))):
        yield op("MatMul", a=values(tf.float32, left), b=values(tf.float32, right)).fails()
        yield op("BatchMatMulV2", x=values(tf.float32, left), y=values(tf.float32, right)).fails()


def softmaxes():
    entropy = "SoftmaxCrossEntropyWithLogits"
    shapes = ((1, 1), EMPTY, (3, 67), LARGE)
    trials = [(dtype, (4, 19)) for dtype in FLOATS] + [(tf.float32, shape) for shape in shapes]
    for dtype, shape in trials:
        for name in ("Softmax", "LogSoftmax"):
            yield op(name, logits=values(dtype, shape)).widened()
        yield op(
            entropy, features=values(dtype, shape), labels=values(dtype, shape, 0, 1)
        ).widened()
    for name in ("Softmax", "LogSoftmax"):
        yield op(name, logits=values(tf.float64, (2, 3, 5))).gradients()
        yield op(name, logits=np.stack(special_pairs(tf.float32), 1))
        yield op(name, logits=1.0).fails()
    features = values(tf.float64, (4, 5))
    yield op(entropy, features=features, labels=values(tf.float64, (4, 5), 0, 1)).gradients()
    yield op(entropy, features=features, labels=values(tf.float64, (1, 5), 0, 1))
    yield op(entropy, features=features, labels=values(tf.float64, (4, 3))).fails()
    yield op(entropy, features=features[0], labels=features[0]).fails()


def cases():
    for name in ("Sum", "Mean", "Prod", "Max", "Min"):
        yield from reduction(name)
    yield from positions()
    yield from products()
    yield from softmaxes()
