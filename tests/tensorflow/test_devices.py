"""The devices that a session sees, and where its nodes are placed."""

import pytest
import tensorflow.compat.v1 as tf

from tests.tensorflow.daemon import wait_until
from tests.tensorflow.programs import TASK, TWO_DEVICES, compared, connect, error_of, initialize


def device_of(session, tensor):
    with tf.device(tensor.device):
        return session.run(tf.get_session_handle(tensor)).handle.split(";")[-1]


def listed(session):
    return [
        (each.name, each.device_type, each.memory_limit_bytes > 0)
        for each in session.list_devices()
    ]


@compared()
def test_a_session_lists_one_cpu(session):
    yield listed(session)


@compared(device_count={"CPU": 3, "GPU": 0})
def test_a_session_has_as_many_devices_as_it_asks_for(session):
    yield listed(session)
    with tf.device("/cpu:2"):
        yield device_of(session, tf.constant(1))


def test_sessions_that_ask_for_no_count_get_the_daemons(start_daemon, style):
    daemon = start_daemon("--cpu-devices", "3")
    with connect(daemon) as plain, connect(daemon, **TWO_DEVICES) as two:
        assert [len(session.list_devices()) for session in (plain, two)] == [3, 2]


@compared(**TWO_DEVICES)
def test_every_way_to_write_a_device_is_understood(session):
    for name in (
        "/cpu:1",
        "CPU:1",
        "/device:CPU:1",
        f"{TASK}/device:CPU:1",
        "/job:localhost",
        "/device:CPU:*",
    ):
        with tf.device(name):
            yield device_of(session, tf.constant(1))


@compared(**TWO_DEVICES)
def test_a_model_trains_across_devices(session):
    with tf.device("/cpu:1"):
        weights = tf.Variable([1.0, 2.0])
    towers = []
    for index in (0, 1):
        with tf.device(f"/cpu:{index}"):
            towers.append(tf.nn.l2_loss(weights - index))
    train = tf.train.MomentumOptimizer(0.1, 0.9).minimize(
        tf.add_n(towers), colocate_gradients_with_ops=True
    )
    initialize(session)
    for _ in range(3):
        session.run(train)
        yield session.run(weights)


@pytest.mark.parametrize("device", ["/gpu:0", "/cpu:1"])
@compared(allow_soft_placement=True)
def test_soft_placement_moves_a_node_from_an_absent_device(session, device):
    with tf.device(device):
        variable = tf.Variable(2.0)
        y = variable * 3
    initialize(session)
    yield session.run(y), device_of(session, y)


@pytest.mark.parametrize("device", ["/gpu:0", "/cpu:1", "/job:worker/task:3"])
@compared(allow_soft_placement=False)
def test_an_absent_device_is_otherwise_an_error(session, device):
    with tf.device(device):
        y = tf.constant(2.0) * 3
    yield error_of(session.run, y)


@pytest.mark.parametrize("is_logged", [False, True])
def test_the_daemon_logs_placements_when_asked(daemon, style, is_logged):
    x = tf.placeholder(tf.float32)
    with tf.device("/cpu:1"):
        y = tf.square(x, name="squared")
    with connect(daemon, log_device_placement=is_logged, **TWO_DEVICES) as session:
        assert session.run(y, {x: 3}) == 9
    wait_until(lambda: "squared" in daemon.log() or not is_logged)
    lines = [line for line in daemon.log().splitlines() if "squared" in line]
    assert len(lines) == is_logged
    assert all("Square" in line and f"{TASK}/device:CPU:1" in line for line in lines)
