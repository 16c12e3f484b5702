"""Barriers, against TensorFlow's own."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from tensorflow.python.ops.data_flow_ops import Barrier

from tests.tensorflow.daemon import wait_until
from tests.tensorflow.programs import compared, error_of, new_session

BRIEFLY = tf.RunOptions(timeout_in_ms=50)


class Pairs:
    """A barrier of two float32 scalars, whose methods run at once."""

    def __init__(self, session, **names):
        self.session = session
        self.barrier = Barrier([tf.float32] * 2, [(), ()], **names)
        self.keys, self.values = tf.placeholder(tf.string), tf.placeholder(tf.float32)
        self.count = tf.placeholder(tf.int32)
        self.inserts = [self.barrier.insert_many(i, self.keys, self.values) for i in range(2)]
        self.takes = [self.barrier.take_many(self.count, small) for small in (False, True)]
        self.closes = [self.barrier.close(cancel) for cancel in (False, True)]
        self.both_sizes = [self.barrier.ready_size(), self.barrier.incomplete_size()]

    def insert(self, component, keys, values=None):
        values = [ord(key[0]) + component / 2 for key in keys] if values is None else values
        self.session.run(self.inserts[component], {self.keys: list(keys), self.values: values})

    def complete(self, keys):
        for key in keys:
            self.insert(0, key)
            self.insert(1, key)

    def take(self, count, small=False, options=None):
        return self.session.run(self.takes[small], {self.count: count}, options)

    def close(self, cancel=False):
        self.session.run(self.closes[cancel])

    def sizes(self):
        return self.session.run(self.both_sizes)


def refusal(phrase, function, *arguments, **keywords):
    error = error_of(function, *arguments, **keywords)
    assert phrase in error.message
    return error


def keys_of(batch):
    return b"".join(batch.keys).decode()


@compared()
def test_tuples_leave_in_the_order_in_which_their_keys_came(session):
    pairs = Pairs(session)
    for key in "cadb":
        pairs.insert(0, key)
    pairs.insert(0, "")
    pairs.insert(1, "bd")
    yield pairs.sizes(), pairs.take(0), pairs.take(1)
    pairs.insert(1, "eac")
    pairs.insert(0, "ed")
    yield pairs.sizes(), pairs.take(4), pairs.sizes()
    pairs.insert(1, "d")
    yield pairs.take(1), pairs.sizes()


@compared()
def test_many_keys_complete_in_any_order(session):
    pairs, random = Pairs(session), np.random.default_rng(0)
    keys = np.array([f"key {i}" for i in range(5000)])
    for component in range(2):
        for rows in np.split(random.permutation(len(keys)), 100):
            pairs.insert(component, keys[rows], rows + component / 2)
        yield pairs.sizes()
    for count in (50, 4900, 50):
        batch = pairs.take(count)
        order = np.argsort(batch.keys)  # TensorFlow has no rule for equal indices
        yield batch.indices, [each[order] for each in (batch.indices, batch.keys, *batch.values)]


@compared()
def test_components_have_any_dtype_and_shape(session):
    names = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32"
    dtypes = [tf.as_dtype(name) for name in f"{names} float64 complex64 complex128".split()]
    values = [np.arange(i + 1).reshape(1, -1, 1) for i in range(len(dtypes))]
    values = [each.astype(dtype.as_numpy_dtype) for each, dtype in zip(values, dtypes, strict=True)]
    values.append(np.array([[b"", b"\0\xff", b"long" * 9000]], object))
    barrier = Barrier([*dtypes, tf.string], [each.shape[1:] for each in values])
    for key in (b"", b"\0\xff"):
        session.run([barrier.insert_many(i, [key], each) for i, each in enumerate(values)])
    yield session.run(barrier.take_many(2))


@compared()
def test_components_with_no_shapes_are_scalars(session):
    barrier = Barrier([tf.int32])
    session.run(barrier.insert_many(0, ["a", "a"], [1, 2]))
    yield session.run(barrier.take_many(2))
    yield refusal("Shape mismatch", session.run, barrier.insert_many(0, ["a"], [[1, 2]]))


@compared()
def test_a_key_is_free_again_once_its_tuple_is_whole(session):
    pairs = Pairs(session)
    pairs.insert(0, "a", [1])
    pairs.insert(1, "aa", [2, 3])
    yield pairs.sizes()
    pairs.insert(0, "a", [4])
    yield pairs.take(2)


@compared()
def test_a_closed_barrier_completes_its_keys_and_gives_a_short_batch(session):
    pairs = Pairs(session)
    pairs.complete("a")
    pairs.insert(0, "b")
    pairs.insert(0, "c")
    pairs.close()
    yield refusal("is already closed", pairs.close)
    yield refusal("is closed, but attempted to insert a brand new key: z", pairs.insert, 0, "z")
    yield refusal("insufficient elements (requested 4, total size 3)", pairs.take, 4)
    yield pairs.take(3, small=True)
    yield refusal("is closed and has insufficient elements", pairs.take, 3, small=True)
    pairs.insert(1, "cb")
    pairs.insert(1, "")
    yield refusal("is closed", pairs.insert, 1, "b")
    yield pairs.take(0), pairs.take(1), pairs.take(5, small=True), pairs.sizes()
    yield refusal("is closed and has insufficient elements", pairs.take, 0)


@compared()
def test_cancelling_drops_only_the_incomplete_tuples(session):
    pairs = Pairs(session)
    pairs.complete("ab")
    pairs.insert(0, "c")
    pairs.close()
    pairs.close(cancel=True)
    yield [refusal("is already closed", pairs.close, cancel) for cancel in (False, True)]
    yield [refusal("is closed", pairs.insert, 1, keys) for keys in ("c", "")]
    yield pairs.sizes(), refusal("insufficient elements", pairs.take, 3), pairs.take(2)


@compared()
def test_bad_calls_are_refused(session):
    pairs, raw = Pairs(session), tf.raw_ops
    handle = {"handle": pairs.barrier.barrier_ref}
    pairs.insert(0, "a")
    yield refusal("Key a already has a value for component 0", pairs.insert, 0, "a")
    yield refusal("Tensors with no elements are not supported", pairs.insert, 0, "b", [[]])
    yield refusal("num_elements must be a scalar", pairs.take, [1])
    yield refusal("Shape mismatch", pairs.insert, 1, "a", [[1, 2]])
    take = {**handle, "num_elements": 0, "component_types": [tf.float32] * 2}
    for phrase, op in [
        ("Signature mismatch", raw.BarrierTakeMany(**{**take, "component_types": [tf.int32]})),
        ("Timeout not supported", raw.BarrierTakeMany(**take, timeout_ms=5)),
        (
            "out of range",
            raw.BarrierInsertMany(**handle, keys=["a"], values=[1.0], component_index=2),
        ),
        (
            "Signature mismatch",
            raw.BarrierInsertMany(**handle, keys=["a"], values=[1], component_index=1),
        ),
    ]:
        yield refusal(phrase, session.run, op)


@compared()
def test_bad_barriers_are_refused(session):
    def size(**attributes):
        handle = tf.raw_ops.Barrier(**{"component_types": [tf.int32], "shapes": [[]], **attributes})
        return session.run(tf.raw_ops.BarrierReadySize(handle=handle))

    yield refusal("only accepts capacity=-1", size, capacity=2)
    yield refusal("component shapes must be specified", size, shapes=[])
    yield error_of(size, shapes=[[None]])
    yield size(shared_name="b")
    yield refusal("component types", size, shared_name="b", component_types=[tf.int64])
    yield refusal("component shapes", size, shared_name="b", shapes=[[2]])


@compared()
def test_a_take_that_times_out_leaves_the_barrier_usable(session):
    pairs = Pairs(session)
    yield error_of(pairs.take, 1, options=BRIEFLY)
    pairs.complete("a")
    yield pairs.take(1)


@pytest.fixture
def pairs(daemon):
    with new_session(daemon) as session:
        yield Pairs(session, shared_name="pairs")


@pytest.fixture
def waiting(daemon):
    """Starts a call in a thread, and returns its future once it waits in the daemon."""
    with ThreadPoolExecutor(4) as pool:

        def start(function, *arguments, **keywords):
            before = daemon.stat("waiters")
            future = pool.submit(function, *arguments, **keywords)
            wait_until(lambda: daemon.stat("waiters") > before)
            return future

        yield start


def test_an_insertion_that_fails_changes_nothing(pairs):
    pairs.insert(0, "ab")
    pairs.insert(1, "c")
    refusal("Key c already has a value", pairs.insert, 1, "axabc", [0] * 5)
    refusal("Shape mismatch", pairs.insert, 1, "ab", [0])
    refusal("must not be negative", pairs.take, -1)
    assert pairs.sizes() == [0, 3]
    pairs.insert(1, "ba", [1, 2])
    batch = pairs.take(2)
    assert keys_of(batch) == "ba" and list(batch.values[1]) == [1, 2]


def test_takers_are_served_in_order_by_another_session(daemon, pairs, waiting):
    first, second = waiting(pairs.take, 2), waiting(pairs.take, 1)
    with new_session(daemon) as session:
        Pairs(session, shared_name="pairs").complete("abc")
    assert [keys_of(each.result()) for each in (first, second)] == ["ab", "c"]


def test_a_wait_that_ends_early_takes_nothing(daemon, pairs, waiting):
    pairs.complete("a")
    assert isinstance(error_of(pairs.take, 2, options=BRIEFLY), tf.errors.DeadlineExceededError)
    wait_until(lambda: daemon.stat("waiters") == 0)
    with new_session(daemon) as session:
        first = waiting(Pairs(session, shared_name="pairs").take, 2)
        second = waiting(pairs.take, 1)
        session.close()
    assert isinstance(first.exception(), tf.errors.CancelledError)
    assert keys_of(second.result()) == "a"


@pytest.mark.parametrize(("cancel", "expected"), [(False, "ab"), (True, "a")])
def test_closing_ends_the_waits_once_no_key_is_incomplete(pairs, waiting, cancel, expected):
    pairs.complete("a")
    pairs.insert(0, "b")
    whole, short, last = (waiting(pairs.take, 3, small) for small in (False, True, True))
    pairs.close(cancel)
    if not cancel:
        pairs.insert(1, "b")
    assert isinstance(whole.exception(), tf.errors.OutOfRangeError)
    assert keys_of(short.result()) == expected
    assert isinstance(last.exception(), tf.errors.OutOfRangeError)


def test_resetting_its_container_ends_a_wait_and_frees_it(daemon, waiting):
    with new_session(daemon) as session, tf.container("box"):
        pairs = Pairs(session, shared_name="pairs")
        pairs.complete("abcde")
        pairs.insert(0, "f")
        taker = waiting(pairs.take, 9)
        tf.Session.reset(daemon.target, ["box"])
        assert isinstance(taker.exception(), tf.errors.CancelledError)
    wait_until(lambda: daemon.stat("bytes_in_use") == 0)


def test_no_tuple_is_lost_for_want_of_memory(start_daemon):
    with new_session(start_daemon("--memory-limit", str(8 << 20))) as session:
        barrier, rows = Barrier([tf.int8], [[1 << 20]]), tf.placeholder(tf.int32, [])
        insert = barrier.insert_many(0, tf.fill([rows], ""), tf.ones([rows, 1 << 20], tf.int8))
        session.run(insert, {rows: 5})
        error = error_of(session.run, barrier.take_many(5).keys)
        assert isinstance(error, tf.errors.ResourceExhaustedError)
        pairs = Pairs(session)
        error = error_of(pairs.insert, 0, [str(i) for i in range(40000)])
        assert isinstance(error, tf.errors.ResourceExhaustedError)
        assert pairs.sizes() == [0, 0]
        take = barrier.take_many(1).values[0]
        assert all(session.run(take).all() for _ in range(5))


def test_concurrent_writers_and_takers_lose_nothing(pairs):
    keys = [f"{i:04}" for i in range(2000)]

    def write(component):
        for start in range(0, len(keys), 100):
            pairs.insert(component, keys[start : start + 100], np.arange(start, start + 100))

    with ThreadPoolExecutor(6) as pool:
        writers = [pool.submit(write, component) for component in range(2)]
        batches = list(pool.map(pairs.take, [10, 190] * 10))
    assert [writer.result() for writer in writers] == [None, None]
    rows = sorted(row for each in batches for row in zip(each.keys, *each.values, strict=True))
    assert rows == [(key.encode(), i, i) for i, key in enumerate(keys)]
