"""Parsing tf.train.Example."""

import tensorflow.compat.v1 as tf

from tests.tensorflow.case import graph, op
from tests.tensorflow.inputs import array, values

LISTS = {tf.float32: "float_list", tf.int64: "int64_list", tf.string: "bytes_list"}


def record(**features):
    """A feature of None is there, but has no list."""
    example = tf.train.Example()
    for key, elements in features.items():
        feature = example.features.feature[key]
        if elements is not None:
            chosen = getattr(feature, LISTS[tf.as_dtype(elements.dtype)])
            chosen.SetInParent()
            chosen.value.extend(elements.tolist())
    return example.SerializeToString(deterministic=True)


def parse(records, sparse=(), dense=(), ragged=(), **overrides):
    """Features are (key, dtype), (key, default, shape) and (key, dtype, dtype of splits)."""
    arguments = {
        "serialized": array(records, tf.string),
        "names": [],
        "sparse_keys": [each[0] for each in sparse],
        "num_sparse": len(sparse),
        "sparse_types": [each[1] for each in sparse],
        "dense_keys": [each[0] for each in dense],
        "dense_defaults": [each[1] for each in dense],
        "dense_shapes": [each[2] for each in dense],
        "ragged_keys": [each[0] for each in ragged],
        "ragged_value_types": [each[1] for each in ragged],
        "ragged_split_types": [each[2] for each in ragged],
    }
    return op("ParseExampleV2", **{**arguments, **overrides}).exactly()


def each_form(dtype):
    four, two, three, none = (record(x=values(dtype, (size,))) for size in (4, 2, 3, 0))
    other = record(x=array([1, 2], tf.int64))
    singles = (two, three, none, other, b"", record(x=None), four + two, two + record(x=None))
    edges = (*singles, *([two, each] for each in singles), []) if dtype == tf.string else ()
    for records in (four, [two, b""], [four, none, two], *edges):
        yield parse(records, sparse=[("x", dtype)]).may_fail()
        yield parse(records, ragged=[("x", dtype, tf.int32)]).may_fail()
        for default, shape in (((0,), [2]), ((2, 1), [2, 1]), ((), [None, 2])):
            yield parse(records, dense=[("x", values(dtype, default), shape)]).may_fail()


def mistakes():
    # TensorFlow's errors quote the record, and Python needs that to be UTF-8.
    good, one = record(x=array([1, 2], tf.int64)), array(1, tf.int64)
    sparse = [("x", tf.int64)]
    for size in (1, len(good) // 2, len(good) - 1):
        yield parse([good, good[:size]], sparse).fails()
    yield parse([[good]], sparse).fails()
    yield parse([good], sparse, names=["first"])
    yield parse([good], sparse, names=["first", "second"]).fails()
    yield parse([good], sparse, sparse_keys=["x", "y"]).fails()
    yield parse([good], sparse, dense_keys=["y"]).fails()
    yield parse([good], sparse, ragged_keys=["y"]).fails()
    yield parse([good], dense=[("x", one, [2])]).fails()
    yield parse([good], dense=[("x", values(tf.int64, (2,)), [None])]).fails()


def parse_all(records):
    features = {
        "label": tf.FixedLenFeature([], tf.int64),
        "weight": tf.FixedLenFeature([], tf.float32, 0.5),
        "words": tf.VarLenFeature(tf.string),
        "ids": tf.VarLenFeature(tf.int64),
        "steps": tf.FixedLenSequenceFeature([], tf.float32, allow_missing=True),
        "a": tf.io.RaggedFeature(tf.string, row_splits_dtype=tf.int64),
        "b": tf.io.RaggedFeature(tf.float32),
    }
    return tf.nest.flatten(tf.io.parse_example(records, features), expand_composites=True)


def cases():
    for dtype in LISTS:
        yield from each_form(dtype)
    yield from mistakes()
    kinds = {"words": tf.string, "ids": tf.int64, "steps": tf.float32, "unused": tf.int64}
    kinds |= {"a": tf.string, "b": tf.float32}
    records = [
        record(
            label=array([row << 40], tf.int64),
            **{key: values(kinds[key], ((row + i) % 4,)) for i, key in enumerate(kinds)},
        )
        for row in range(9)
    ]
    yield graph("ParseExampleV2", parse_all, array(records, tf.string)).ranked().exactly()
