"""Reductions by segments: sorted, unsorted and sparse."""

import numpy as np
import tensorflow.compat.v1 as tf

from tests.tensorflow.case import graph, op
from tests.tensorflow.inputs import FLOATS, LARGE, REALS, array, indices, special, values

F = tf.float32
GAPPED = [1, 1, 1, 2, 4, 4]
INFINITIES = array([np.inf, 1, -np.inf, 2, np.inf, -np.inf], F)


def sorted_segments(name):
    def reduce(data, ids):
        return op(name, data=data, segment_ids=ids)

    for dtype in REALS:
        yield reduce(values(dtype, (6, 19)), GAPPED)
    for shape, limit in (((0, 3), 1), ((3, 0), 2), ((5, 2, 3), 3), ((200,), 4), (LARGE, 90)):
        ids = np.sort(indices(limit, shape[0], tf.int64))
        yield reduce(values(F, shape, 0.5, 1.5), ids)
    yield reduce(INFINITIES, [0, 0, 1, 1, 2, 3])
    yield reduce(special(F), np.arange(11))
    if name != "SegmentProd":
        yield reduce(array([1, 1, 0, 2, 0, 3], F), GAPPED).gradients()
    yield reduce(values(F, (6, 2)), GAPPED).gradients()
    for ids in ([1, 0], [-1, 0], [-2, -1], [0], [[0, 0]]):
        yield reduce(values(F, 2), ids).fails()


def unsorted_segments(name):
    def reduce(data, ids, count):
        return op(name, data=data, segment_ids=ids, num_segments=count)

    for dtype in REALS:
        yield reduce(values(dtype, (6, 19)), [3, 0, -1, 3, 1, 0], 5)
    for shape, axes in (((), 0), ((3,), 0), ((0, 3), 1), ((3, 0), 1), ((4, 5, 3), 2), (LARGE, 1)):
        yield reduce(values(F, shape, 0.5, 1.5), indices(90, shape[:axes], tf.int64), np.int64(90))
    yield reduce(INFINITIES, [0, 0, 1, 1, 2, 3], 4)
    yield reduce(values(F, 2), [-1, -5], 0)
    yield reduce(values(F, (6, 2)), [3, 0, -1, 3, 1, 0], 5).gradients()
    yield reduce(array([1, 1, 0, 2, 0, 0], F), [0, 0, 1, 1, 2, 2], 3).gradients()
    for ids, count in (([0, 2], 2), ([0, 0], -1), ([0, 0], [1]), ([0], 1), ([[0, 0]], 1)):
        yield reduce(values(F, 2), ids, count).fails()


def sparse_segments(name, **count):
    def reduce(data, rows, ids, **attributes):
        return op(name, data=data, indices=rows, segment_ids=ids, **{**count, **attributes})

    for dtype in REALS if "SegmentSum" in name else FLOATS:
        yield reduce(values(dtype, (4, 19)), indices(4, 6), GAPPED)
    ids = np.sort(indices(90, 400, tf.int64))
    yield reduce(values(F, LARGE), indices(301, 400, tf.int64), ids)
    yield reduce(special(F), indices(11, 6), GAPPED)
    yield reduce(values(F, (3, 2)), [], [])
    yield reduce(values(F, (3, 0)), [2], [1])
    for is_sparse in (False, True):
        yield reduce(
            values(F, (5, 2)), indices(5, 6), GAPPED, sparse_gradient=is_sparse
        ).gradients()
    for rows, ids in (
        ([3], [0]),
        ([-1], [0]),
        ([0, 1], [1, 0]),
        ([0], [-1]),
        ([0, 1], [0]),
        (0, 0),
    ):
        yield reduce(values(F, 3), rows, ids).fails()
    if count:
        yield reduce(values(F, 3), [0], [3], num_segments=3).fails()
        yield reduce(values(F, 3), [], [], num_segments=-1).fails()


def sparse_gradients(name):
    def spread(grad, rows, ids, count):
        key = "dense_output_dim0" if name.endswith("V2") else "output_dim0"
        return op(name, grad=grad, indices=rows, segment_ids=ids, **{key: count})

    for dtype in FLOATS:
        yield spread(values(dtype, (5, 19)), [130, 0, 64, 63, 0, 130], GAPPED, 131)
    ids = np.sort(indices(301, 400, tf.int64))
    yield spread(values(F, LARGE), indices(200, 400, tf.int64), ids, 200)
    yield spread(values(F, 3), [3, 1, 3], [2, 0, 2], 5)
    # With no indices, TensorFlow leaves any rows of the output unset.
    yield spread(values(F, (3, 2)), [], [], 0)
    for rows, ids, count in (([5], [0], 5), ([0], [3], 5), ([0], [0], [5]), ([0, 1], [0], 5)):
        yield spread(values(F, 3), rows, ids, count).fails()


def cases():
    for kind in ("Sum", "Prod", "Max", "Min"):
        yield from sorted_segments(f"Segment{kind}")
        yield from unsorted_segments(f"UnsortedSegment{kind}")
    yield from sorted_segments("SegmentMean")
    for kind in ("Sum", "Mean", "SqrtN"):
        yield from sparse_segments(f"SparseSegment{kind}")
        yield from sparse_segments(f"SparseSegment{kind}WithNumSegments", num_segments=95)
        yield from sparse_gradients(f"SparseSegment{kind}Grad")
        yield from sparse_gradients(f"SparseSegment{kind}GradV2")
    for wrapper in (tf.math.unsorted_segment_mean, tf.math.unsorted_segment_sqrt_n):
        yield graph(wrapper.__name__, wrapper, values(F, (6, 2)), indices(4, 6), 5).gradients()
