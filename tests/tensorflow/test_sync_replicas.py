"""tf.train.SyncReplicasOptimizer, between sessions that each have a graph of their own."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from tests.tensorflow.daemon import wait_until
from tests.tools.private_daemon import PATIENCE_SECONDS

WORKERS, STEPS, RATE = 2, 3, 0.5


class Worker:
    """Its dense gradient is its index plus one. So is its sparse one, in row 0 and its own row."""

    def __init__(self, daemon, index):
        with tf.Graph().as_default():
            self.step = tf.train.get_or_create_global_step()
            self.bias, self.table = tf.Variable(0.0), tf.Variable(tf.zeros([WORKERS + 2, 2]))
            loss = (index + 1) * (self.bias + tf.reduce_sum(tf.gather(self.table, [0, index + 1])))
            optimizer = tf.train.SyncReplicasOptimizer(
                tf.train.GradientDescentOptimizer(RATE), WORKERS, WORKERS
            )
            self.train = optimizer.minimize(loss, self.step)
            self.session = tf.train.MonitoredTrainingSession(
                daemon.target,
                is_chief=index == 0,
                hooks=[optimizer.make_session_run_hook(index == 0, num_tokens=0)],
                config=tf.ConfigProto(operation_timeout_in_ms=PATIENCE_SECONDS * 1000),
                stop_grace_period_secs=0,  # the chief's last take ends only when its session does
            )


# TensorFlow's queue runner raises the cancellation of that last take in its own thread.
@pytest.mark.filterwarnings("ignore:Exception in thread QueueRunnerThread")
def test_workers_step_together_by_their_mean_gradient(start_daemon, style):
    daemon = start_daemon("--share-default-container")
    with ThreadPoolExecutor(WORKERS) as pool, ExitStack() as stack:
        workers = []
        for index in range(WORKERS):
            workers.append(Worker(daemon, index))
            stack.enter_context(workers[-1].session)
        last = workers[-1]
        for step in range(1, STEPS + 1):
            list(pool.map(lambda worker: worker.session.run(worker.train), workers))
            seen, bias, table = last.session.run([last.step, last.bias, last.table])
            assert (seen, bias) == (step, -RATE * step * 1.5)
            np.testing.assert_array_equal(table.T, [-RATE * step * np.array([1.5, 1, 2, 0])] * 2)
    wait_until(lambda: daemon.stat("waiters") == 0)
    wait_until(lambda: not any("QueueRunner" in thread.name for thread in threading.enumerate()))
