"""Queues that several sessions use: their waits, and their memory."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from tests.tensorflow.daemon import wait_until
from tests.tensorflow.programs import connect, error_of, new_session

BRIEFLY = tf.RunOptions(timeout_in_ms=50)
MEGABYTE = 1 << 20

pytestmark = pytest.mark.usefixtures("graph")


@pytest.fixture
def graph():
    with tf.Graph().as_default():
        yield


@pytest.fixture
def session(daemon):
    with connect(daemon) as opened:
        yield opened


@pytest.fixture
def blocked(daemon, session):
    """Starts a run, and returns its future once it waits."""
    with ThreadPoolExecutor(8) as threads:

        def start(fetch, session=session):
            before = daemon.stat("waiters")
            future = threads.submit(session.run, fetch)
            wait_until(lambda: daemon.stat("waiters") > before)
            return future

        yield start


def shared(capacity=10):
    return tf.FIFOQueue(capacity, tf.int32, [()], shared_name="q")


def test_a_named_queue_is_shared_and_another_is_not(daemon):
    with new_session(daemon) as producer:
        producer.run(shared().enqueue_many([[1, 2, 3]]))
    private = tf.FIFOQueue(10, tf.int32)
    with connect(daemon) as first, connect(daemon) as second:
        assert [each.run(shared().dequeue()) for each in (first, second)] == [1, 2]
        first.run(private.enqueue(1))
        assert [each.run(private.size()) for each in (first, second)] == [1, 0]


def test_a_shared_default_container_has_tables_but_no_unnamed_queues(start_daemon):
    daemon = start_daemon("--share-default-container")
    queue = tf.FIFOQueue(10, tf.int32)
    table = tf.raw_ops.MutableHashTableV2(
        key_dtype=tf.string, value_dtype=tf.int32, use_node_name_sharing=True
    )
    insert = tf.raw_ops.LookupTableInsertV2(table_handle=table, keys=["a"], values=[1])
    with connect(daemon) as first, connect(daemon) as second:
        first.run([queue.close(), insert])
        assert not second.run(queue.is_closed())
        assert second.run(tf.raw_ops.LookupTableSizeV2(table_handle=table)) == 1


def test_dequeues_are_served_in_order(session, blocked):
    queue = shared(2)
    waits = [blocked(queue.dequeue_many(count)) for count in (5, 1, 2)]
    session.run(queue.enqueue_many([list(range(8))]))
    assert [wait.result().tolist() for wait in waits] == [[0, 1, 2, 3, 4], [5], [6, 7]]


def test_a_close_waits_its_turn_among_enqueues(session, blocked):
    queue = shared(1)
    earlier = [queue.enqueue_many([[0, 1, 2]]), queue.enqueue(3), queue.close()]
    *waits, later = map(blocked, [*earlier, queue.enqueue(4)])
    assert not session.run(queue.is_closed())
    assert session.run(queue.dequeue_up_to(9)).tolist() == [0, 1, 2, 3]
    assert [wait.result() for wait in waits] == [None] * 3
    assert "is closed" in later.exception().message


def test_a_close_may_cancel_enqueues(session, blocked):
    queue = shared(2)
    waits = [blocked(queue.enqueue_many([[0, 1, 2]])), blocked(queue.enqueue(3))]
    session.run(queue.close(cancel_pending_enqueues=True))
    for wait in waits:
        assert isinstance(wait.exception(), tf.errors.CancelledError)
        assert "Enqueue operation was cancelled" in wait.exception().message
    assert session.run(queue.dequeue_up_to(9)).tolist() == [0, 1]


def test_a_close_leaves_the_rest_to_the_first_dequeue_that_can_use_it(session, blocked):
    queue = shared()
    session.run(queue.enqueue_many([[0, 1]]))
    many, up_to, one = map(
        blocked, [queue.dequeue_many(3), queue.dequeue_up_to(3), queue.dequeue()]
    )
    session.run(queue.close())
    assert isinstance(many.exception(), tf.errors.OutOfRangeError)
    assert up_to.result().tolist() == [0, 1]
    assert isinstance(one.exception(), tf.errors.OutOfRangeError)


def test_a_dequeue_that_times_out_takes_nothing(session):
    queue = shared()
    session.run(queue.enqueue_many([[0, 1]]))
    error = error_of(session.run, queue.dequeue_many(3), options=BRIEFLY)
    assert isinstance(error, tf.errors.DeadlineExceededError)
    assert session.run(queue.dequeue_many(2)).tolist() == [0, 1]


def test_a_closed_session_takes_nothing_though_it_widened_the_queue(daemon, session, blocked):
    queue = shared(2)
    with connect(daemon) as leaving:
        wait = blocked(queue.dequeue_many(9), leaving)
        behind = blocked(queue.dequeue())
        session.run(queue.enqueue_many([list(range(6))]))
        assert session.run(queue.size()) == 0
    assert isinstance(wait.exception(), tf.errors.CancelledError)
    assert behind.result() == 0
    assert session.run(queue.size()) == 5
    full = blocked(queue.enqueue(6))
    assert session.run(queue.dequeue_many(6)).tolist() == [1, 2, 3, 4, 5, 6]
    assert full.result() is None


def test_a_reset_ends_waits_and_empties_the_queue(daemon, blocked):
    with tf.container("inputs"):
        queue = shared(1)
    wait = blocked(queue.enqueue_many([[0, 1]]))
    tf.Session.reset(daemon.target, ["inputs"])
    assert isinstance(wait.exception(), tf.errors.CancelledError | tf.errors.AbortedError)
    with connect(daemon) as later:
        assert later.run(queue.size()) == 0


def test_deleting_a_queue_ends_every_wait(session, blocked):
    queue = shared()
    waits = [blocked(queue.dequeue()) for _ in range(2)]
    session.run(tf.raw_ops.DestroyResourceOp(resource=queue.queue_ref))
    assert all("was deleted" in wait.exception().message for wait in waits)


def test_another_kind_of_handle_is_refused(session):
    variable = tf.raw_ops.VarHandleOp(dtype=tf.int32, shape=[])
    error = error_of(session.run, tf.raw_ops.QueueSizeV2(handle=variable))
    assert "is a variable, not a queue" in error.message


def test_a_batch_of_too_high_a_rank_is_refused(session):
    queue = tf.FIFOQueue(1, tf.int32, [[1] * 12])
    session.run(queue.enqueue(np.ones([1] * 12, np.int32)))
    assert "rank" in error_of(session.run, queue.dequeue_many(1)).message
    assert session.run(queue.dequeue()).item() == 1


@pytest.mark.parametrize("width", [1, 5000])  # on the loop thread, and off it
@pytest.mark.parametrize("shuffles", [False, True])
def test_each_element_reaches_one_consumer(session, shuffles, width):
    parameters = {"capacity": 7, "dtypes": tf.int32, "shapes": [[width]]}
    if shuffles:
        queue = tf.RandomShuffleQueue(min_after_dequeue=3, **parameters)
    else:
        queue = tf.FIFOQueue(**parameters)
    start = tf.placeholder(tf.int32, [])
    enqueue = queue.enqueue_many([tf.tile(tf.range(start, start + 10)[:, None], [1, width])])
    dequeues, close = [queue.dequeue_up_to(n)[:, -1] for n in (1, 4, 16)], queue.close()

    def consume(dequeue):
        taken = []
        while True:
            try:
                taken += session.run(dequeue).tolist()
            except tf.errors.OutOfRangeError:
                return taken

    with ThreadPoolExecutor(6) as threads:
        shares = threads.map(consume, dequeues)
        list(threads.map(lambda first: session.run(enqueue, {start: first}), range(0, 400, 10)))
        session.run(close)
        assert sorted(each for share in shares for each in share) == list(range(400))


def test_an_element_shares_its_buffer_yet_never_changes(start_daemon):
    variable = tf.Variable(tf.ones([4 * MEGABYTE], tf.int8))
    queue = tf.FIFOQueue(-1, tf.int8)
    enqueue = queue.enqueue(variable)
    with connect(start_daemon("--memory-limit", "32M")) as session:
        session.run(variable.initializer)
        for _ in range(20):  # copies would pass the limit
            session.run(enqueue)
        session.run(variable.assign_add(variable).op)
        assert session.run(queue.dequeue()[-1]) == 1


def test_the_last_row_does_not_keep_its_batch(start_daemon):
    queue = tf.FIFOQueue(-1, tf.int8, [[MEGABYTE]])
    rows = tf.placeholder(tf.int32, [])
    enqueue = queue.enqueue_many([tf.ones([rows, MEGABYTE], tf.int8)])
    with connect(start_daemon("--memory-limit", "32M")) as session:
        session.run(enqueue, {rows: 12})
        session.run(queue.dequeue_many(11).op)
        session.run(enqueue, {rows: 14})
        assert session.run(queue.size()) == 15


@pytest.mark.parametrize("kind", ["FIFOQueueV2", "RandomShuffleQueueV2"])
def test_an_op_that_runs_out_of_memory_changes_nothing(start_daemon, kind):
    seeds = {"seed": 1} if "Random" in kind else {}
    dtypes, shapes = [tf.int32, tf.int8], [[], [MEGABYTE]]
    handles = [
        getattr(tf.raw_ops, kind)(component_types=dtypes, shapes=shapes, **seeds) for _ in "ab"
    ]
    tried, untried = (tf.QueueBase(dtypes, None, None, handle) for handle in handles)
    number, row = tf.placeholder(tf.int32, []), tf.Variable(tf.ones([MEGABYTE], tf.int8))
    enqueues = [queue.enqueue((number, row)) for queue in (tried, untried)]
    too_much = tried.enqueue_many((tf.range(20), tf.ones([20, MEGABYTE], tf.int8)))
    with connect(start_daemon("--memory-limit", "32M")) as session:
        session.run(row.initializer)
        for each in range(40):
            session.run(enqueues, {number: each})
        for fetch in (tried.dequeue_many(40), too_much):
            assert isinstance(error_of(session.run, fetch), tf.errors.ResourceExhaustedError)
        assert session.run(tried.size()) == 40
        np.testing.assert_equal(*(session.run(q.dequeue_many(9)[0]) for q in (tried, untried)))


def test_empty_elements_count_against_the_memory_limit(start_daemon):
    queue = tf.FIFOQueue(-1, tf.int8, [[0]])
    with connect(start_daemon("--memory-limit", "4M")) as session:
        for count in (100_000, 1 << 40):
            error = error_of(session.run, queue.enqueue_many([tf.zeros([count, 0], tf.int8)]))
            assert isinstance(error, tf.errors.ResourceExhaustedError)
        assert session.run(queue.size()) == 0


def test_a_partial_run_leaves_a_wait_to_the_round_that_needs_it(daemon, session):
    queue = shared()
    x, y = tf.placeholder(tf.int32), tf.placeholder(tf.int32)
    with tf.control_dependencies([queue.enqueue(y)]):
        put = tf.identity(y)
    early, late = x + 1, queue.dequeue() * 2
    run = session.partial_run_setup([early, late, put], [x, y])
    assert session.partial_run(run, early, {x: 1}) == 2
    assert daemon.stat("waiters") == 0
    assert session.partial_run(run, [late, put], {y: 4}) == [8, 4]


def test_an_enqueue_goes_on_in_the_next_round_from_where_it_stopped(daemon, session):
    queue = shared(2)
    x = tf.placeholder(tf.int32)
    with tf.control_dependencies([queue.enqueue_many([list(range(5))])]):
        put = tf.identity(x)
    first, last = x + 1, x + 2
    run = session.partial_run_setup([first, put, last], [x])
    assert session.partial_run(run, first, {x: 1}) == 2
    with ThreadPoolExecutor(1) as threads:
        wait = threads.submit(session.partial_run, run, put)
        wait_until(lambda: daemon.stat("waiters") == 1)
        assert session.run(queue.dequeue_many(5)).tolist() == [0, 1, 2, 3, 4]
        assert wait.result() == 1
    assert session.partial_run(run, last) == 3
    assert session.run(queue.size()) == 0
