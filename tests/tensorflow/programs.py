"""Runs whole programs in TensorFlow's in-process session and in tensord, in both graph styles."""

import functools
import inspect
from contextlib import contextmanager

import pytest
import tensorflow.compat.v1 as tf

from tests.tensorflow.compare import difference
from tests.tensorflow.oracle import plain_config
from tests.tools.private_daemon import PATIENCE_SECONDS

TWO_DEVICES = {"device_count": {"CPU": 2}}
TASK = "/job:localhost/replica:0/task:0"

# The ops of every run that succeeded in a `compared` program that passed.
ops_compared = set()


def connect(daemon, **fields):
    """A session on the default graph, which gives up before the test would hang."""
    fields = {"operation_timeout_in_ms": PATIENCE_SECONDS * 1000, **fields}
    return tf.Session(daemon.target, config=tf.ConfigProto(**fields))


@contextmanager
def new_session(daemon, **fields):
    """A session on a graph of its own, as an unrelated script would have."""
    with tf.Graph().as_default(), connect(daemon, **fields) as session:
        yield session


def error_of(function, *arguments, **keywords):
    with pytest.raises(tf.OpError) as raised:
        function(*arguments, **keywords)
    return raised.value


def initialize(session):
    session.run(tf.global_variables_initializer())


def note_ops(session):
    """Gives a set, which from now on gains the ops that the session's successful runs need."""
    names, seen, run = set(), set(), session.run

    def noting_run(fetches, *arguments, **keywords):
        result = run(fetches, *arguments, **keywords)
        leaves = tf.nest.flatten(fetches, expand_composites=True)
        elements = [session.graph.as_graph_element(each) for each in leaves if each is not None]
        pending = [getattr(element, "op", element) for element in elements]
        while pending:
            if (operation := pending.pop()) not in seen:
                seen.add(operation)
                names.add(operation.type)
                pending += [*(tensor.op for tensor in operation.inputs), *operation.control_inputs]
        return result

    session.run = noting_run
    return names


def compared(**fields):
    """Makes a test of a generator, whose first argument is a session with this config.

    It runs once in each kind of session, and the two must yield the same nests of values and
    classes of errors. It covers the ops on shared state that it runs: see test_ops.py."""

    def decorate(program):
        @functools.wraps(program)
        def test(daemon, style, rehearsal, **parameters):
            with tf.Graph().as_default(), tf.Session(config=plain_config(**fields)) as session:
                expected = tf.nest.flatten(list(program(session, **parameters)))
            assert expected
            if rehearsal:
                pytest.skip("only rehearsed")
            with new_session(daemon, **fields) as session:
                names = note_ops(session)
                actual = tf.nest.flatten(list(program(session, **parameters)))
            for position, pair in enumerate(zip(actual, expected, strict=True)):
                problem = difference(*pair)
                assert not problem, f"value {position}: {problem}"
            ops_compared.update(names)

        names = ["daemon", "style", *list(inspect.signature(program).parameters)[1:], "rehearsal"]
        kind = inspect.Parameter.KEYWORD_ONLY
        test.__signature__ = inspect.Signature([inspect.Parameter(name, kind) for name in names])
        del test.__wrapped__
        return test

    return decorate
