"""The quotas of TensorFlow's sessions, and the descriptors that their readers keep."""

import os
import resource
from pathlib import Path

import pytest
import tensorflow.compat.v1 as tf

from tests.tensorflow.daemon import wait_until
from tests.tensorflow.programs import connect, error_of, new_session

MIB = 1 << 20


def refusal(session, *arguments):
    error = error_of(session.run, *arguments)
    assert isinstance(error, tf.errors.ResourceExhaustedError)
    return error.message


def test_each_session_has_quotas_of_its_own(start_daemon):
    daemon = start_daemon("--session-memory-limit", "3M", "--session-handle-limit", "2")
    with tf.Graph().as_default():
        count = tf.placeholder(tf.int32, [])
        handle = tf.get_session_handle(tf.fill([count], 1.0))
        sparse = tf.TensorArray(tf.float32, 2 * MIB).write(count, 1.0).write(0, 1.0).read(0)
        with connect(daemon) as first, connect(daemon) as second:
            kept = [each.run(handle, {count: MIB // 2}) for each in (first, second)]
            message = refusal(first, handle, {count: MIB // 2})
            assert "--session-memory-limit" in message
            assert f"Largest holders: handles held by process {os.getpid()}" in message
            assert "--session-memory-limit" in refusal(first, sparse, {count: MIB})
            kept.append(first.run(handle, {count: 1}))
            assert "--session-handle-limit" in refusal(first, handle, {count: 1})
            kept.append(second.run(handle, {count: 1}))
    wait_until(lambda: daemon.stat("record_bytes") == daemon.stat("bytes_in_use") == 0)


def test_a_graph_over_the_quota_is_refused_whole(start_daemon):
    daemon = start_daemon("--session-graph-limit", "64K")
    with new_session(daemon) as session:
        x = tf.constant(1)
        for _ in range(300):
            x = tf.identity(x)
        assert "--session-graph-limit" in refusal(session, x)
        wait_until(lambda: daemon.stat("record_bytes") == 0)


def test_what_a_pipeline_reads_ahead_counts_against_its_session(start_daemon):
    with new_session(start_daemon("--session-memory-limit", "4M")) as session:
        blocks = tf.data.Dataset.range(64).map(lambda i: tf.fill([MIB // 8], i))
        element = tf.data.make_one_shot_iterator(blocks.shuffle(64).prefetch(1)).get_next()
        assert "--session-memory-limit" in refusal(session, element)


@pytest.mark.parametrize("is_replaced", [False, True])
def test_more_files_than_descriptors_are_read_at_once(start_daemon, tmp_path, is_replaced):
    daemon = start_daemon("--files-root", tmp_path)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (64, 64))
    names, long = [f"f{i}" for i in range(80)], b"x" * 300_000  # more than one read takes
    for name in names:
        (tmp_path / name).write_bytes(name.encode() + b"\n" + long + b"\nend\n")
    with new_session(daemon) as session:
        files = tf.data.Dataset.from_tensor_slices(names)
        lines = files.interleave(tf.data.TextLineDataset, len(names)).batch(len(names))
        batch = tf.data.make_one_shot_iterator(lines).get_next()
        assert [line.decode() for line in session.run(batch)] == names
        descriptors = Path(f"/proc/{daemon.process.pid}/fd").iterdir()
        assert sum(each.resolve().parent == tmp_path for each in descriptors) == 64 // 4
        if is_replaced:
            (tmp_path / "new").write_bytes(long * 2)
            (tmp_path / "new").replace(tmp_path / names[-1])
            assert '"f79" was replaced or removed' in error_of(session.run, batch).message
        else:
            assert [set(session.run(batch)) for _ in range(2)] == [{long}, {b"end"}]
