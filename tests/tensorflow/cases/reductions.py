"""Reductions, products of matrices, and the softmax family."""

import itertools

import numpy as np
import tensorflow.compat.v1 as tf

from tests.tensorflow.case import graph, op
from tests.tensorflow.inputs import (
    EMPTY,
    FLOATS,
    INDICES,
    LARGE,
    REALS,
    SHAPES,
    array,
    indices,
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


def logical_reduction(name):
    for axes, keep in itertools.product(AXES, BOTH):
        flags = (values(tf.float32, (2, 3, 5)) > 2) ^ (name == "All")
        yield op(name, input=flags, axis=axes, keep_dims=keep)
    for axes in ([0], [1], [0, 1]):
        yield op(name, input=values(tf.bool, EMPTY), axis=array(axes, tf.int64))
        yield op(name, input=(values(tf.float32, LARGE) > 2.99) ^ (name == "All"), axis=axes)
    yield op(name, input=values(tf.bool), axis=1).fails()


def positions(name):
    for dtype in (*REALS, tf.bool):
        for axis in (0, -1):
            yield op(name, input=values(dtype, (5, 67)), dimension=axis)
        if dtype.is_integer:
            yield op(name, input=special(dtype)[::-1], dimension=0)
    for dtype in (tf.int16, tf.uint16, tf.int32) if name == "ArgMax" else (tf.int32,):
        yield op(name, input=values(tf.float32, LARGE), dimension=1, output_type=dtype)
    for shape in (LARGE, (20000,), (5000, 3)):
        yield op(name, input=values(tf.float64, shape), dimension=0)
    yield op(name, input=special(tf.float32)[1:], dimension=np.int64(0))
    yield op(name, input=values(tf.float32, EMPTY), dimension=1)
    for axis in (0, 2):
        yield op(name, input=values(tf.float32, EMPTY), dimension=axis).fails()


def norms():
    for dtype in FLOATS:
        yield op("L2Loss", t=values(dtype)).gradients().widened()
        yield op("L2Loss", t=special(dtype)[1:])
    for shape in (*SHAPES, LARGE):
        yield op("L2Loss", t=values(tf.float64, shape))
    yield graph("L2Loss", lambda *each: tf.clip_by_global_norm(each, 1), values(tf.float32), 2.0)


def scan(name):
    for dtype in REALS:
        for axis in (0, 1):
            x = values(dtype, (3, 9), -1.5, 1.5) if dtype in FLOATS else values(dtype, (3, 9))
            case = op(name, x=x, axis=array(axis, INDICES[axis]), reverse=bool(axis))
            yield case.widened() if dtype in FLOATS else case
    trials = [((2, 3, 5), axis) for axis in (0, 1, -1)] + [(EMPTY, 0), (EMPTY, 1)]
    trials += [((5000,), 0), ((2, 1500, 3), 1), ((2, 3, 4200), 1)]
    for (shape, axis), exclusive, reverse in itertools.product(trials, BOTH, BOTH):
        x = values(tf.float64, shape, 0.9, 1.1)
        case = op(name, x=x, axis=axis, exclusive=exclusive, reverse=reverse).within(1e-10)
        yield case.gradients() if x.size < 100 else case
    for axis in (0, 1):
        yield op(name, x=values(tf.float64, LARGE, 0.9, 1.1), axis=axis)
    yield op(name, x=np.stack(special_pairs(tf.float32), 1), axis=1)
    for x, axis in ((1.0, 0), ([1.0], 1), ([1.0], -2), ([1.0], [0])):
        yield op(name, x=x, axis=axis).fails()


def rankings():
    for dtype in REALS:
        for k in (1, 5, 60, 67):
            yield op("TopKV2", input=values(dtype, (3, 67)), k=k).exactly()
        extremes = special(dtype)[dtype in FLOATS :]
        yield op("TopKV2", input=extremes, k=len(extremes))
    for k in (0, 48, 49, 700, 5000):
        yield op("TopKV2", input=values(tf.float32, (2, 5000)), k=k).exactly()
        yield op("TopKV2", input=np.arange(5000) // 3, k=k)
    for shape in (EMPTY, (2, 3, 5), LARGE):
        yield op("TopKV2", input=values(tf.float32, shape), k=2).gradients()
    for dtype in (tf.int16, tf.int64):
        yield op("TopKV2", input=values(tf.float32), k=array(3, dtype), index_type=dtype)
    yield graph(
        "TopKV2", lambda x: (tf.sort(x), tf.argsort(x, stable=True)), values(tf.float32)
    ).ranked()
    for x, k in (([1.0], 2), ([1.0], -1), (1.0, 1), ([1.0], [1])):
        yield op("TopKV2", input=x, k=k).fails()

    for dtype, shape, k in itertools.product(INDICES, (EMPTY, (67, 5), LARGE), (0, 1, 3)):
        predictions, targets = np.round(values(tf.float32, shape)), values(dtype, shape[:1], -1, 6)
        yield op("InTopKV2", predictions=predictions, targets=targets, k=array(k, dtype))
    pairs = np.stack(special_pairs(tf.float32), 1)
    yield op("InTopKV2", predictions=pairs, targets=indices(2, len(pairs)), k=1)
    for predictions, targets, k in (
        ([1.0], [0], 1),
        ([[1.0]], [0, 0], 1),
        ([[1.0]], 0, 1),
        ([[1.0]], [0], [1]),
    ):
        yield op("InTopKV2", predictions=predictions, targets=targets, k=k).fails()


def products():
    for dtype in REALS:
        a, b = values(dtype, (5, 7), -2, 3), values(dtype, (7, 19), -2, 3)
        yield op("MatMul", a=a, b=b).widened()
        yield op("BatchMatMulV2", x=np.stack([a, a[::-1]]), y=b).widened()
        yield op("BatchMatMul", x=np.stack([a, a[::-1]]), y=np.stack([b, b])).widened()
        yield op("BatchMatMulV3", x=np.stack([a, a[::-1]]), y=b, Tout=dtype)
    for left, right in itertools.product((tf.int8, tf.uint8), repeat=2):
        x, y = values(left, (2, 3, 67), high=127), values(right, (67, 5), high=127)
        yield op("BatchMatMulV3", x=x, y=y, Tout=tf.int32)
    for left, right in ((tf.bfloat16, tf.int8), (tf.uint8, tf.bfloat16)):
        x, y = values(left, (2, 3, 2), 0, 3), values(right, (2, 5), 0, 3)
        yield op("BatchMatMulV3", x=x, y=y, Tout=tf.bfloat16)
    sizes = ((1, 1, 1), (0, 3, 2), (3, 0, 2), (1, 67, 35), (10, 130, 67), (131, 67, 150))
    for (rows, inner, columns), first, second in itertools.product(sizes, BOTH, BOTH):
        a = values(tf.float32, (inner, rows) if first else (rows, inner))
        b = values(tf.float32, (columns, inner) if second else (inner, columns))
        yield op("MatMul", a=a, b=b, transpose_a=first, transpose_b=second).gradients().within(1e-4)
    for first, second in itertools.product(BOTH, BOTH):
        x, y = values(tf.float64, (2, 1, 4, 4)), values(tf.float64, (3, 4, 4))
        yield op("BatchMatMulV2", x=x, y=y, adj_x=first, adj_y=second).gradients()
        yield op("BatchMatMulV3", x=x, y=y, Tout=tf.float64, adj_x=first, adj_y=second).gradients()
        yield op("BatchMatMul", x=x[:, 0], y=y[1:], adj_x=first, adj_y=second).gradients()
    yield op(
        "BatchMatMul", x=values(tf.float32, (1, 2, 2)), y=values(tf.float32, (2, 2, 2))
    ).fails()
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


def sparse_entropies():
    def entropy(features, labels):
        return op("SparseSoftmaxCrossEntropyWithLogits", features=features, labels=labels)

    for dtype, index in itertools.product(FLOATS, INDICES):
        yield entropy(values(dtype, (4, 19)), indices(19, (4,), index)).widened()
    for shape in ((1, 1), EMPTY, (3, 67), (1200, 2), LARGE):
        yield entropy(values(tf.float64, shape), indices(shape[1], shape[:1])).gradients()
    pairs = np.stack(special_pairs(tf.float32), 1)
    yield entropy(pairs, indices(2, len(pairs)))
    for shape, labels in (
        ((1, 2), [2]),
        ((1, 2), [-1]),
        ((1, 2), [0, 0]),
        ((2,), [0]),
        ((0, 0), []),
    ):
        yield entropy(values(tf.float32, shape), labels).fails()
    yield (
        graph(
            "SparseSoftmaxCrossEntropyWithLogits",
            tf.losses.sparse_softmax_cross_entropy,
            indices(5, (2, 3)),
            values(tf.float32, (2, 3, 5)),
        )
        .shaped()
        .gradients()
    )


def cases():
    for name in ("Sum", "Mean", "Prod", "Max", "Min"):
        yield from reduction(name)
    for name in ("All", "Any"):
        yield from logical_reduction(name)
    for name in ("ArgMax", "ArgMin"):
        yield from positions(name)
    for name in ("Cumsum", "Cumprod"):
        yield from scan(name)
    yield from norms()
    yield from rankings()
    yield from sparse_entropies()
    yield from products()
    yield from softmaxes()
