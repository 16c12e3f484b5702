"""Every use that TensorFlow's client makes of session handles."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from tests.tensorflow.daemon import wait_until
from tests.tensorflow.inputs import LARGE, SHAPES, STORED, reseed, values
from tests.tensorflow.programs import (
    TASK,
    TWO_DEVICES,
    compared,
    connect,
    error_of,
    initialize,
    new_session,
)


def keep(session, value):
    return session.run(tf.get_session_handle(tf.convert_to_tensor(value)))


def read(session, handle, dtype):
    holder, tensor = tf.get_session_tensor(handle, dtype)
    return session.run(tensor, {holder: handle})


def delete(session, handle):
    holder, deleter = tf.delete_session_tensor(handle)
    session.run(deleter, {holder: handle})


@compared()
def test_a_handle_carries_a_value_between_runs(session):
    handle = keep(session, tf.constant(10) * 5)
    holder, x = tf.get_session_tensor(handle.handle, tf.int32)
    yield session.run(x * 10, {holder: handle.handle})
    yield handle.eval()


@compared()
def test_handles_and_values_are_fetched_together(session):
    x = tf.constant([1.5, 2.5]) * 2
    first, value, second = session.run([tf.get_session_handle(x), x, tf.get_session_handle(-x)])
    yield first.eval(), value, second.eval()


@compared()
def test_a_loop_in_the_client_branches_on_handles(session):
    handle = keep(session, 0)
    holder, x = tf.get_session_tensor(handle.handle, tf.int32)
    following, goes_on = tf.get_session_handle(x + 1), x < 40
    while session.run(goes_on, {holder: handle.handle}):
        handle = session.run(following, {holder: handle.handle})
    yield handle.eval()


@compared()
def test_a_handle_holds_every_dtype_and_shape(session):
    reseed("handles")
    arrays = [values(dtype, (2, 3)) for dtype in STORED]
    for array in arrays + [values(tf.float32, shape) for shape in (*SHAPES, LARGE)]:
        x = tf.placeholder(array.dtype)
        handle = session.run(tf.get_session_handle(x), {x: array})
        yield handle.eval(), read(session, handle.handle, x.dtype)
        yield session.run(tf.identity(x), {x: handle})


@compared()
def test_a_handle_is_fed_in_place_of_any_tensor(session):
    x = tf.constant([1.0, 2.0]) * 3
    y = x + 1
    first, second = keep(session, [10.0, 20.0]), keep(session, [0.5, 0.25])
    yield session.run(y, {x: first})
    yield session.run([x * y, y], {x: first, y: second})
    yield session.run(tf.get_session_handle(y), {x: second}).eval()
    yield first.eval()


@compared()
def test_a_handle_of_a_variable_keeps_the_value_that_it_had(session):
    variable = tf.Variable([1.0, 2.0])
    initialize(session)
    handle = session.run(tf.get_session_handle(variable + 0))
    session.run(variable.assign_add([10.0, 10.0]))
    yield handle.eval(), session.run(variable)
    x = tf.placeholder(tf.float32, [2])
    session.run(variable.assign(x), {x: handle})
    session.run(variable.assign_add([5.0, 5.0]))
    yield handle.eval(), session.run(variable)


def test_an_update_does_not_reach_a_handle_made_straight_from_the_variable(daemon, style):
    variable = tf.Variable([1.0, 2.0])
    with connect(daemon) as session:
        initialize(session)
        handle = session.run(tf.get_session_handle(variable.value()))
        session.run(variable.assign_add([10.0, 10.0]))
        assert handle.eval().tolist() == [1, 2]


@compared()
def test_a_deleted_handle_is_stale(session):
    handle = keep(session, [1, 2])
    text = handle.handle
    handle.delete()
    yield error_of(read, session, text, tf.int32)
    yield error_of(delete, session, text)
    x = tf.placeholder(tf.int32)
    yield error_of(session.run, x + 1, {x: handle})
    yield keep(session, [3]).eval()


@compared()
def test_a_handle_that_never_existed_is_refused(session):
    text = f"GetSessionHandle;123456;{TASK}/device:CPU:0"
    yield error_of(read, session, text, tf.int32)
    yield error_of(delete, session, text)


@compared()
def test_a_raw_handle_outlives_collection_until_it_is_deleted(session):
    raw = keep(session, [7, 8]).get_raw_handle()
    for number in range(25):
        keep(session, number)
    yield read(session, raw, tf.int32)
    delete(session, raw)
    yield error_of(read, session, raw, tf.int32)


@compared(**TWO_DEVICES)
def test_a_handle_moves_to_the_device_that_reads_it(session):
    handles = []
    for index in (0, 1):
        with tf.device(f"/cpu:{index}"):
            handles.append(keep(session, [index + 1.0, 5.0]))
    yield [handle.handle.split(";")[-1] for handle in handles]
    for reader_of, fed in ((0, 1), (1, 0), (1, 1)):
        holder, x = tf.get_session_tensor(handles[reader_of].handle, tf.float32)
        yield session.run(x * 2, {holder: handles[fed].handle})
    yield [handle.eval() for handle in handles]


def test_collection_keeps_the_number_of_handles_bounded(daemon, style):
    with connect(daemon) as session:
        handle = keep(session, np.zeros(1000, np.float32))
        holder, x = tf.get_session_tensor(handle.handle, tf.float32)
        following = tf.get_session_handle(x + 1)
        for step in range(300):
            handle = session.run(following, {holder: handle.handle})
            if step % 37 == 0:
                assert 1 <= daemon.stat("handles") <= 12  # the client deletes ten at a time
        assert (handle.eval() == 300).all()
        handle.get_raw_handle()
    wait_until(lambda: daemon.stat("handles") == daemon.stat("bytes_in_use") == 0)


def test_a_run_keeps_no_handle_that_it_does_not_return(daemon, style):
    x = tf.placeholder(tf.int32)
    handle = tf.get_session_handle(x)
    with tf.control_dependencies([handle]):
        quotient = 1 // x
    with connect(daemon) as session:
        error_of(session.run, [handle, quotient], {x: 0})
        assert session.run(quotient, {x: 1}) == 1
        assert daemon.stat("handles") == 0


def test_reading_a_handle_as_another_dtype_is_refused(daemon, style):
    with connect(daemon) as session:
        handle = keep(session, [1, 2])
        x = tf.placeholder(tf.float32)
        with pytest.raises(tf.errors.InvalidArgumentError):
            session.run(x + 1, {x: handle})
        with pytest.raises(tf.errors.InvalidArgumentError):
            read(session, handle.handle, tf.float32)


def test_another_session_reads_a_handle_while_its_maker_lives(daemon, style):
    with connect(daemon) as reader:
        with new_session(daemon) as maker:
            raw = keep(maker, [4, 5]).get_raw_handle()
            with reader.graph.as_default():
                assert read(reader, raw, tf.int32).tolist() == [4, 5]
        wait_until(lambda: daemon.stat("handles") == 0)
        error_of(read, reader, raw, tf.int32)


def test_a_handle_of_another_daemon_never_names_new_data(start_daemon, style):
    with new_session(start_daemon()) as session:
        stale = keep(session, 1).get_raw_handle()
    with new_session(start_daemon()) as session:
        fresh = keep(session, 2)
        error_of(read, session, stale, tf.int32)
        assert fresh.eval() == 2
