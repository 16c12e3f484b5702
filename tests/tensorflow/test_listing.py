"""What tensorctl says of the resources that TensorFlow programs make."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import tensorflow.compat.v1 as tf
from tensorflow.python.ops.data_flow_ops import Barrier

from tests.tensorflow.daemon import BUILD, wait_until
from tests.tensorflow.programs import new_session


def lines(daemon, *arguments):
    """The words of each line that tensorctl prints."""
    command = [BUILD / "client/cli/tensorctl", "--address", daemon.address, *arguments]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    print(output)
    return [line.split() for line in output.splitlines()]


@pytest.fixture
def session(daemon):
    with new_session(daemon) as session:
        yield session


@pytest.fixture
def taker(daemon, session):
    """A take that waits at the barrier "pairs", which has two incomplete tuples."""
    barrier = Barrier([tf.float32, tf.int32], [[3], []], shared_name="pairs")
    session.run(barrier.insert_many(1, ["a", "b"], [1, 2]))
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(session.run, barrier.take_many(1))
        wait_until(lambda: daemon.stat("waiters") == 1)
        yield future
        session.close()


def test_a_resource_is_listed_with_its_items_and_waiters(daemon, taker):
    (entry,) = daemon.tensorctl("ls")["entries"]
    wanted = {"kind": "barrier", "name": "pairs", "dtype": "float32", "shape": [3]}
    assert entry.items() >= {**wanted, "item_count": 2, "waiter_count": 1}.items()
    heading, row = lines(daemon, "ls")
    assert heading[3:6] == ["SIZE", "ITEMS", "WAITERS"]
    assert row[:7] == ["barrier", "float32", "[3]", str(entry["bytes"]), "B", "2", "1"]
    assert row[-1] == "pairs"


def test_show_describes_a_resource(daemon, taker):
    shown = daemon.tensorctl("show", "pairs")
    assert (shown["kind"], shown["item_count"], shown["waiter_count"]) == ("barrier", 2, 1)
    fields = {label: value for label, value, *_ in lines(daemon, "show", "pairs")}
    assert fields.items() >= {"barrier": "pairs", "items": "2", "waiters": "1"}.items()
    assert "pairs;" in daemon.tensorctl("show", "pairs;")["error"]["message"]


def test_rm_wakes_a_resources_waiters(daemon, taker):
    assert daemon.tensorctl("rm", "pairs")["removed"] == ["pairs"]
    assert isinstance(taker.exception(), tf.errors.CancelledError)
    assert "was deleted" in taker.exception().message
    assert (daemon.stat("resources"), daemon.stat("waiters")) == (0, 0)


def test_variables_and_resources_are_counted_apart(daemon, session):
    barriers = [Barrier([tf.int32], [[]], shared_name=name) for name in ("shared", None)]
    session.run([tf.Variable(1).initializer, *(each.ready_size() for each in barriers)])
    assert (daemon.stat("variables"), daemon.stat("resources")) == (1, 2)
    kinds = [line[0] if line else "" for line in lines(daemon, "ls")]
    assert kinds == ["KIND", "variable", "", "KIND", "barrier", "barrier"]
    session.close()
    wait_until(lambda: (daemon.stat("variables"), daemon.stat("resources")) == (0, 1))


def test_every_kind_is_listed_even_if_its_shape_is_not_fixed(daemon, session):
    queue = tf.FIFOQueue(4, tf.int32, shared_name="queue")
    padded = tf.PaddingFIFOQueue(4, tf.int8, [[None, 2]], shared_name="padded")
    dense = tf.ConditionalAccumulator(tf.float32, shared_name="dense")
    sparse = tf.SparseConditionalAccumulator(tf.float64, [9, 2], shared_name="sparse")
    table = tf.raw_ops.MutableHashTableV2(key_dtype=tf.int64, value_dtype=tf.int64, shared_name="t")
    ids = tf.constant([5, 6, 7], tf.int64)
    insert = tf.raw_ops.LookupTableInsertV2(table_handle=table, keys=ids, values=ids)
    session.run([queue.enqueue(1), padded.size(), dense.num_accumulated(), insert])
    session.run(sparse.apply_grad([1, 3], tf.ones([2, 2], tf.float64)))
    entries = daemon.tensorctl("ls")["entries"]
    assert {
        each["name"]: (each["kind"], each["shape"], each["item_count"]) for each in entries
    } == {
        "queue": ("queue", None, 1),
        "padded": ("queue", [-1, 2], 0),
        "dense": ("accumulator", None, 0),
        "sparse": ("sparse accumulator", [9, 2], 1),
        "t": ("table", [], 3),
    }
    rows = {line[-1]: line[:3] for line in lines(daemon, "ls")}
    assert (rows["queue"][2], rows["padded"][2]) == ("any", "[?,2]")
