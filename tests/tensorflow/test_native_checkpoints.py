"""Checkpoints that the Python builder and TensorFlow write for each other."""

import importlib

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from tensorflow.python.ops import lookup_ops

from tests.tensorflow.daemon import BUILD

VALUES = [
    ("dense/kernel", np.arange(6000, dtype=np.float32).reshape(20, 300)),
    ("dense/kernel", np.float64(2.5)),  # both sides number a repeated name
    (None, np.array([1, -(2**40)])),
    (None, np.array([True, False])),
    ("words", np.array([b"a", b"\xff\x00b"], object)),
]
KEYS, ROWS = [b"one", b"two"], [[1.0, 2.0], [3.0, 4.0]]


@pytest.fixture
def tensord(monkeypatch):
    monkeypatch.syspath_prepend(BUILD / "client/python")
    return importlib.import_module("tensord")


@pytest.fixture
def ours(tensord, start_daemon, tmp_path):
    with tensord.connect(start_daemon("--files-root", tmp_path).address) as session:
        yield session


@pytest.fixture
def theirs():
    with tf.Graph().as_default(), tf.Session() as session:
        yield session


def both(tensord, ours):
    """The same variables and table on each side, with no values yet."""
    g = tensord.Graph()
    for name, value in VALUES:
        g.variable(value, name=name)
        tf.Variable(value, name=name)
    table = lookup_ops.MutableHashTable(tf.string, tf.float32, [0.0, 0.0], name="rows")
    return g, ours.table("rows", "string", "float32", [2]), table


def assert_values(found):
    for value, (_, wanted) in zip(found, VALUES, strict=True):
        np.testing.assert_array_equal(np.asarray(value, wanted.dtype), wanted, strict=True)


def test_tensorflow_restores_what_the_builder_saved(tensord, ours, theirs, tmp_path):
    g, our_table, their_table = both(tensord, ours)
    ours.run(g.initializer())
    our_table.insert(KEYS, ROWS)
    ours.run(g.save("run/model", [*g.variables, our_table]))
    tf.train.Saver().restore(theirs, str(tmp_path / "run/model"))
    assert_values(theirs.run(tf.global_variables()))
    assert theirs.run(their_table.lookup(tf.constant(KEYS))).tolist() == ROWS


def test_the_builder_restores_what_tensorflow_saved(tensord, ours, theirs, tmp_path):
    g, our_table, their_table = both(tensord, ours)
    theirs.run([tf.global_variables_initializer(), their_table.insert(KEYS, ROWS)])
    prefix = tf.train.Saver().save(theirs, str(tmp_path / "model"), write_meta_graph=False)
    our_table.insert(["stale"], [[5, 6]])
    ours.run(g.restore(prefix, [*g.variables, our_table]))
    assert_values(ours.run(g.variables))
    assert our_table.size() == 2
    assert our_table.lookup(KEYS).tolist() == ROWS
