"""Padding ragged tensors, and counting the lengths of their rows."""

import itertools

import numpy as np
import tensorflow.compat.v1 as tf

from tests.tensorflow.case import graph, op
from tests.tensorflow.cases.strings import LINES
from tests.tensorflow.inputs import STORED, values

SPLITS = {"ROW_SPLITS": [0, 2, 2, 5]}
IDS = {"FIRST_DIM_SIZE": 4, "VALUE_ROWIDS": [0, 0, 2, 2, 2]}


def count(numbers, size, weights=(), **attributes):
    return op("DenseBincount", input=numbers, size=size, weights=weights, **attributes)


def counts():
    for numbers in ([1, 1, 3, 9, 0, 1], [[1, 1, 3], [9, 0, 1]]):
        for dtype in (tf.int32, tf.int64, tf.float32, tf.float64):
            yield count(numbers, 4, values(dtype, np.shape(numbers)))
            yield count(numbers, 4, values(dtype, (0,)))
        yield count(np.int64(numbers), np.int64(5), binary_output=True)
        yield count(numbers, 0)
    yield count([], 2)
    yield count([-1], 2).fails()
    yield count([1], -1).fails()
    yield count([1], 2, [1, 2]).fails()


def pad(partitions, elements, default=0, shape=-1):
    pairs = partitions.items() if isinstance(partitions, dict) else partitions
    return op(
        "RaggedTensorToTensor",
        shape=shape,
        values=elements,
        default_value=default,
        row_partition_tensors=[np.int64(tensor) for _, tensor in pairs],
        row_partition_types=[kind for kind, _ in pairs],
    )


def paddings():
    five = [1, 2, 3, 4, 5]
    for partitions in (SPLITS, IDS):
        for dtype in STORED:
            yield pad(partitions, values(dtype, (5,)), values(dtype, ()))
        for shape in ([-1, -1], [2, -1], [-1, 1], [6, 5], [0, 2]):
            yield pad(partitions, five, shape=shape)
        for default in (7, [7], [7, 8]):
            yield pad(partitions, values(tf.int32, (5, 2)), default, [-1, 2, 2])
        for inner in (("ROW_SPLITS", [0, 1, 1, 4, 6, 7]), ("VALUE_ROWIDS", [0, 2, 2, 2, 3, 3, 4])):
            for shape in (-1, [2, 2, 2], [5, 2, 4]):
                yield pad([*partitions.items(), inner], list(range(1, 8)), shape=shape)
    yield pad({"ROW_SPLITS": [0, 0, 0]}, [], shape=[-1, 2])
    yield pad(SPLITS, five, shape=[3]).fails()
    yield pad(SPLITS, five, default=[1, 2]).fails()
    yield pad({"ROW_SPLITS": []}, five).fails()

    yield graph(
        "RaggedTensorToTensor", lambda x: tf.compat.v2.strings.split(x).to_tensor(), LINES
    ).ranked()


def cases():
    yield from itertools.chain(counts(), paddings())
