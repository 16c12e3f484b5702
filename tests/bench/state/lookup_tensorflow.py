"""Look-ups in a table of an in-process TensorFlow session, as a callable."""

import sys
from typing import Any

import numpy as np
import tensorflow as tf

from tests.bench.callables import make_callable, make_session
from tests.bench.state import lookup

v1 = tf.compat.v1


def make_table(style: str, keys: Any, values: Any, size: int) -> tuple[Any, Any]:
    """The table, and the op that fills it."""
    default = np.full(values.shape[1:], lookup.ABSENT, values.dtype.as_numpy_dtype)
    if style == "static":
        table = v1.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(keys, values), default
        )
        return table, table.initializer
    if style == "mutable":
        table = tf.lookup.experimental.MutableHashTable(keys.dtype, values.dtype, default)
    else:
        empty, deleted = (b"empty", b"deleted") if keys.dtype == tf.string else (-1, -2)
        buckets = 1 << (2 * size).bit_length()  # at most half full, as tensord's is
        table = tf.lookup.experimental.DenseHashTable(
            keys.dtype, values.dtype, default, empty, deleted, buckets
        )
    return table, table.insert(keys, values)


def main(kind: str, size: int, style: str) -> None:
    contents = lookup.make_contents(kind, size)
    session = make_session()
    keys = v1.placeholder(tf.string if kind == "strings" else tf.int64, [None])
    values = v1.placeholder(contents.values.dtype, [None, *contents.values.shape[1:]])
    table, filling = make_table(style, keys, values, size)
    found = table.lookup(keys)
    session.run(filling, {keys: contents.keys, values: contents.values})
    find = make_callable(session, feeds=[keys], fetches=[found])
    lookup.serve(tf.__version__, contents, lambda asked: find(asked)[0])


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3])
