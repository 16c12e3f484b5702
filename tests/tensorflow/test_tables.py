"""Hash tables, against TensorFlow's own."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from tests.tensorflow.programs import compared, error_of, new_session

raw = tf.raw_ops
WORDS = [b"the", b"", b"caf\xc3\xa9", b"nul\0byte", b"x" * 300]


def in_order(exported):
    order = np.argsort(exported[0])
    return [part[order] for part in exported]


@compared()
def test_vocabularies_work_in_both_directions(session):
    ids = np.arange(len(WORDS))
    to_id = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(WORDS, ids), -1)
    to_word = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(ids, WORDS), "?")
    found = to_id.lookup(tf.constant([WORDS, [b"nul", *WORDS[:0:-1]]]))
    yield type(error_of(session.run, found))
    for _ in range(2):
        session.run(tf.tables_initializer())
        yield session.run([found, to_word.lookup(found), to_id.size()])
    yield in_order(session.run(to_id.export()))


@compared()
def test_embedding_rows_are_kept_by_id(session):
    table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, [0.5] * 3)
    ids, rows = tf.placeholder(tf.int64), tf.placeholder(tf.float32)
    insert, remove, find = table.insert(ids, rows), table.remove(ids), table.lookup(ids)
    random = np.random.default_rng(1)
    for count in (0, 1, 70, 20000, 3):
        keys = random.integers(-9000, 9000, (3, count)) << 40
        session.run(insert, {ids: keys[0], rows: random.random((count, 3))})
        session.run(remove, {ids: keys[1]})
        yield session.run([find, table.size()], {ids: keys})
    yield in_order(session.run(table.export()))
