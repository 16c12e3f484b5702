"""tensorctl sessions, kill and trace, on TensorFlow's sessions."""

import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import tensorflow.compat.v1 as tf

from tests.tensorflow.daemon import BUILD, wait_until
from tests.tensorflow.programs import new_session


def tensorflow_sessions(daemon):
    return [one for one in daemon.tensorctl("sessions")["sessions"] if one["kind"] != "native"]


def test_a_session_is_listed_and_can_be_killed(daemon):
    with new_session(daemon) as session, ThreadPoolExecutor(1) as pool:
        weights = tf.Variable(tf.zeros([1 << 18]))
        session.run(weights.initializer)
        handle = session.run(tf.get_session_handle(tf.constant([1, 2, 3])))
        blocked = pool.submit(session.run, tf.FIFOQueue(1, [tf.int32]).dequeue())
        wait_until(lambda: tensorflow_sessions(daemon)[0]["waiter_count"] == 1)
        (listed,) = tensorflow_sessions(daemon)
        wanted = {"kind": "tensorflow", "pid": os.getpid(), "run_count": 3, "call_count": 1}
        assert listed.items() >= {**wanted, "handle_count": 1, "bytes_held": 12}.items()
        assert sum(listed["memory"].values()) >= 1 << 20

        assert daemon.tensorctl("kill", str(listed["id"]))["killed"] == [listed["id"]]
        assert daemon.tensorctl("ls")["entries"] == tensorflow_sessions(daemon) == []
        with pytest.raises(tf.errors.CancelledError, match=r"killed by process \d+ \(tensorctl\)"):
            blocked.result()
        with pytest.raises(tf.errors.AbortedError, match="killed with tensorctl"):
            session.run(weights)
        handle.get_raw_handle()


def test_a_trace_shows_a_run_that_also_traces_itself(daemon):
    command = [BUILD / "client/cli/tensorctl", "--address", daemon.address, "trace", "-d", "0", "-"]
    with new_session(daemon) as session, subprocess.Popen(command, stdout=subprocess.PIPE) as trace:
        try:
            x = tf.placeholder(tf.float32)
            options, metadata = (
                tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE),
                tf.RunMetadata(),
            )
            wait_until(lambda: daemon.stat("calls_under_way") == 1)
            session.run(tf.sqrt(x, name="root"), {x: [4.0]}, options, metadata)
        finally:
            trace.send_signal(signal.SIGINT)
        events = json.load(trace.stdout)["traceEvents"]
    assert [event["name"] for event in events if event["ph"] == "X"] == ["run", "root"]
    assert [node.node_name for node in metadata.step_stats.dev_stats[0].node_stats] == ["root"]
