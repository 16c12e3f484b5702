"""What the ops that print put on the daemon's streams."""

import os
import sys
import time
from contextlib import contextmanager

import tensorflow.compat.v1 as tf

from tests.tensorflow.oracle import plain_config
from tests.tensorflow.programs import error_of, new_session


def print_things(session):
    x = tf.reshape(tf.range(24.0) / 3, [3, 8])
    counted = tf.raw_ops.Print(input=x, data=[x, "it's\n", True], message="x: ", first_n=2)
    for _ in range(3):
        session.run(counted)
    session.run(tf.print("x is", x, {"key": tf.constant(["a"])}, summarize=2, end=".\n"))


def test_the_text_is_tensorflows(daemon, capfd):
    with tf.Graph().as_default(), tf.Session(config=plain_config()) as session:
        session.run(tf.no_op())  # which may log
        capfd.readouterr()
        print_things(session)
    expected, start = capfd.readouterr().err, len(daemon.log())
    with new_session(daemon) as session:
        print_things(session)
    assert expected.count("x: ") == 2
    assert daemon.log()[start:] == expected


def test_control_characters_are_escaped(daemon):
    start, long = len(daemon.log()), "€" * 3000
    with new_session(daemon) as session:
        session.run(tf.raw_ops.PrintV2(input=b"\33[2J\r\0\xff\ta\n" + long.encode()))
    assert daemon.log()[start:] == f"\\x1b[2J\\x0d\\x00\\xff\ta\n{long}\n"


def test_printing_to_a_file_is_refused(daemon, tmp_path):
    with new_session(daemon) as session:
        error = error_of(session.run, tf.print(1, output_stream=f"file://{tmp_path}/text"))
    assert isinstance(error, tf.errors.UnimplementedError)
    assert not list(tmp_path.iterdir())


@contextmanager
def standard_output(descriptor):
    saved = os.dup(1)
    os.dup2(descriptor, 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


def test_a_reader_that_has_stopped_holds_up_only_the_run_that_prints(start_daemon):
    reader, writer = os.pipe()
    with os.fdopen(reader, "rb") as pipe, os.fdopen(writer, "wb"):
        with standard_output(writer):
            daemon = start_daemon()
        with new_session(daemon) as session:
            flood = tf.print(tf.constant("x" * (2 << 20)), output_stream=sys.stdout)
            error = error_of(session.run, flood, options=tf.RunOptions(timeout_in_ms=300))
            assert isinstance(error, tf.errors.DeadlineExceededError)
            assert session.run(tf.constant(2) + 3) == 5
        assert pipe.read(3) == b"xxx"


def test_a_timestamp_is_the_time_of_its_run(daemon):
    with new_session(daemon) as session:
        now = tf.timestamp()
        times = [time.time(), session.run(now), time.time(), session.run(now), time.time()]
    assert times == sorted(times)
