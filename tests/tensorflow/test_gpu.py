"""TensorFlow's programs on the daemon's GPUs, which are the stand-in's.

`--gpu` puts every other file's programs and cases there too."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from tests.tensorflow import test_ops, test_training
from tests.tensorflow.oracle import judge
from tests.tensorflow.programs import TASK, connect, error_of, initialize

STANDIN_MEBIBYTES = 1024


@pytest.fixture
def daemon(start_daemon):
    return start_daemon(has_gpus=True)


def device_of(session, tensor):
    return session.run(tf.get_session_handle(tensor)).handle.split(";")[-1]


def test_training_matches_tensorflow(daemon, style):
    arguments = {"daemon": daemon, "style": style, "name": "adam", "rehearsal": False}
    test_training.test_an_optimizer_takes_the_same_dense_steps(**arguments)
    test_training.test_an_optimizer_takes_the_same_sparse_steps(**arguments)
    assert daemon.stat("gpu_launches") > 0


def test_nodes_go_on_the_first_gpu_that_the_session_sees(daemon, style):
    y = tf.Variable([1.0, 2.0]) * 3
    with tf.device("/gpu:1"):
        moved = y + 1
    with connect(daemon) as session:
        initialize(session)
        assert [device.device_type for device in session.list_devices()] == ["CPU", "GPU", "GPU"]
        assert device_of(session, y) == f"{TASK}/device:GPU:0"
        assert device_of(session, moved) == f"{TASK}/device:GPU:1"
    with connect(daemon, device_count={"GPU": 0}) as session:
        initialize(session)
        assert device_of(session, y) == f"{TASK}/device:CPU:0"
        assert "device_count has 0" in error_of(session.run, moved).message
    with connect(daemon, gpu_options={"visible_device_list": "0"}) as session:
        assert len(session.list_devices()) == 2
    with connect(daemon, gpu_options={"visible_device_list": "1"}) as session:
        assert "count up from 0" in error_of(session.run, y).message


def test_a_handle_keeps_its_tensor_on_the_gpu(daemon, style):
    x = tf.placeholder(tf.float32)
    with connect(daemon) as session:
        handle = session.run(tf.get_session_handle(x * 2), {x: np.ones(1000)})
        holder, value = tf.get_session_tensor(handle.handle, tf.float32)
        assert session.run(tf.reduce_sum(value), {holder: handle.handle}) == 2000
        assert daemon.stat("gpu_bytes_downloaded") == 4
        assert (handle.eval() == 2).all()


def test_strings_stay_on_the_host(daemon, style):
    words = tf.Variable(["a", "b"])
    joined = tf.concat([words.assign(["c", "d"]), ["e"]], 0)
    with connect(daemon) as session:
        initialize(session)
        assert session.run(joined).tolist() == [b"c", b"d", b"e"]
        assert session.run(tf.get_session_handle(joined)).eval().tolist() == [b"c", b"d", b"e"]


def test_a_memory_fraction_is_the_quota_of_its_own_session(daemon, style):
    mebibytes = tf.placeholder(tf.int32, [])
    kept = tf.get_session_handle(tf.fill([mebibytes, 1 << 18], 1.0))
    options = {"per_process_gpu_memory_fraction": 5 / STANDIN_MEBIBYTES}
    with connect(daemon, gpu_options=options) as bounded, connect(daemon) as other:
        first = bounded.run(kept, {mebibytes: 3})
        error = error_of(bounded.run, kept, {mebibytes: 3})
        assert isinstance(error, tf.errors.ResourceExhaustedError)
        assert "per_process_gpu_memory_fraction" in error.message
        other.run(kept, {mebibytes: 6})
        first.delete()
        bounded.run(kept, {mebibytes: 4})


@pytest.mark.parametrize(
    ("family", "name"),
    [
        ("lists", "TensorList"),
        ("lists", "TensorListGradients"),
        ("tensor_arrays", "TensorArray"),
        ("tensor_arrays", "TensorArrayGradients"),
    ],
)
def test_containers_match_tensorflow(daemon, family, name):
    verdict = judge(test_ops.groups(family)[name], daemon.target, test_ops.movers())
    assert verdict.judged and not verdict.problems
    assert daemon.stat("gpu_launches") > 0


def test_the_items_of_a_loop_stay_on_the_gpu(daemon, style):
    x = tf.placeholder(tf.float32, [4, 1000])
    states = tf.scan(lambda state, row: tf.tanh(state * row), x)
    with connect(daemon) as session:
        session.run(tf.reduce_sum(tf.gradients(states, x)[0]), {x: np.ones(x.shape)})
    assert 0 < daemon.stat("gpu_bytes_downloaded") < 4000
