"""Which variables sessions share. In-process sessions share none, so they cannot judge this."""

import pytest
import tensorflow.compat.v1 as tf

from tests.tensorflow.daemon import wait_until
from tests.tensorflow.programs import connect, initialize, new_session


def counter(container="", name="counter"):
    with tf.container(container):
        return tf.Variable(1, name=name)


def assert_unset(session, variable):
    assert not session.run(tf.is_variable_initialized(variable))
    with pytest.raises(tf.errors.FailedPreconditionError):
        session.run(variable)


def test_a_variable_is_private_to_its_session(daemon, style):
    variable = counter()
    with connect(daemon) as first, connect(daemon) as second:
        initialize(first)
        assert_unset(second, variable)
        initialize(second)
        first.run(variable.assign_add(10))
        assert [first.run(variable), second.run(variable)] == [11, 1]
    wait_until(lambda: daemon.stat("variables") == 0)


def test_a_variable_in_a_container_is_shared_and_outlives_its_session(daemon, style):
    variable, namesake = counter("model"), counter("other")
    with connect(daemon) as first, connect(daemon) as second:
        first.run(variable.initializer)
        second.run(variable.assign_add(10))
        assert first.run(variable) == 11
        assert_unset(first, namesake)
    with new_session(daemon) as later:
        assert later.run(counter("model")) == 11
    with new_session(daemon) as later:
        assert_unset(later, counter("other"))


def test_a_shared_variable_of_another_dtype_is_refused(daemon, style):
    with connect(daemon) as session:
        session.run(counter("model").initializer)
    with new_session(daemon) as session, tf.container("model"):
        namesake = tf.Variable(1.5, name="counter")
        with pytest.raises(tf.errors.InvalidArgumentError):
            session.run(namesake.initializer)
    assert daemon.tensorctl("show", "model/counter")["values"] == 1


def test_the_default_container_is_shared_on_request(start_daemon, style):
    daemon, variable = start_daemon("--share-default-container"), counter()
    with connect(daemon) as session:
        initialize(session)
        session.run(variable.assign_add(10))
    with connect(daemon) as session:
        assert session.run(variable) == 11
    tf.Session.reset(daemon.target)
    with connect(daemon) as session:
        assert_unset(session, variable)


@pytest.mark.parametrize("container", ["", "model"])
def test_an_isolated_session_shares_nothing(start_daemon, style, container):
    daemon, variable = start_daemon("--share-default-container"), counter(container)
    with connect(daemon) as sharing:
        initialize(sharing)
        with connect(daemon, isolate_session_state=True) as isolated:
            assert_unset(isolated, variable)
            isolated.run(variable.assign(50))
            assert [sharing.run(variable), isolated.run(variable)] == [1, 50]
        wait_until(lambda: daemon.stat("variables") == 1)


def test_reset_ends_sessions_and_clears_the_containers_that_it_names(daemon, style):
    cleared, kept = counter("model", "a"), counter("model2", "b")
    with connect(daemon) as session:
        initialize(session)
        tf.Session.reset(daemon.target, ["model", "absent"])
        with pytest.raises(tf.errors.AbortedError):
            session.run(kept)
    with connect(daemon) as session:
        assert_unset(session, cleared)
        assert session.run(kept) == 1
        session.run(cleared.initializer)
        assert session.run(cleared) == 1
