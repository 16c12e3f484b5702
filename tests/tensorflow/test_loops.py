"""How loops and branches run: their effects, waits, limits and errors."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import tensorflow.compat.v1 as tf

from tests.tensorflow.daemon import wait_until
from tests.tensorflow.programs import compared, connect, error_of, initialize
from tests.tools.private_daemon import PATIENCE_SECONDS


def count_to(limit, effect):
    """A loop that runs effect(i) in each iteration, and gives `limit`."""

    def body(i):
        with tf.control_dependencies([effect(i)]):
            return i + 1

    return tf.while_loop(lambda i: i < limit, body, [0], parallel_iterations=1)


def endless():
    return tf.while_loop(lambda i: i >= 0, lambda i: i * 1, [tf.constant(0)])


@compared()
def test_nested_loops_and_branches_compute(session):
    limit = tf.placeholder(tf.int32, [])

    def steps_to_one(n):
        def step(n, steps):
            return tf.cond(tf.equal(n % 2, 0), lambda: n // 2, lambda: 3 * n + 1), steps + 1

        return tf.while_loop(lambda n, _: n > 1, step, [n, 0])[1]

    total = tf.while_loop(lambda n, _: n < limit, lambda n, t: (n + 1, t + steps_to_one(n)), [1, 0])
    for value in (0, 2, 200, 3):  # the third moves to the pool in mid-loop
        yield session.run(total, {limit: value})


@compared()
def test_a_loop_on_a_branch_not_taken_has_no_effect(session):
    counter, flag = tf.Variable(0), tf.placeholder(tf.bool, [])
    result = tf.cond(flag, lambda: count_to(5, counter.assign_add), lambda: tf.constant(-1))
    initialize(session)
    for value in (False, True, False):
        yield session.run(result, {flag: value}), session.run(counter)


@compared()
def test_an_effect_that_nothing_needs_does_not_happen(session):
    counter = tf.Variable(0)

    def body(i):
        counter.assign_add(1)
        return i + 1

    looped = tf.while_loop(lambda i: i < 3, body, [0])
    branched = tf.cond(looped > 0, lambda: body(looped), lambda: looped)
    initialize(session)
    yield session.run(branched), session.run(counter)


@compared()
def test_two_loops_of_one_run_wait_for_each_other(session):
    queue = tf.FIFOQueue(2, tf.int32, [()])
    total = tf.while_loop(
        lambda i, _: i < 50, lambda i, total: (i + 1, total + queue.dequeue()), [0, 0]
    )
    yield session.run([total, count_to(50, queue.enqueue)])


@compared()
def test_a_failure_in_a_loop_ends_the_run_and_not_the_next(session):
    limit = tf.placeholder(tf.int32, [])
    loop = count_to(limit, lambda i: tf.Assert(i < 3, ["too far", i]))
    error = error_of(session.run, loop, {limit: 9})
    assert "too far" in error.message
    yield error, session.run(loop, {limit: 3})


@compared()
def test_a_partial_run_goes_through_a_loop(session):
    limit, scale = tf.placeholder(tf.int32, []), tf.placeholder(tf.int32, [])
    count = tf.while_loop(lambda i: i < limit, lambda i: i + 1, [0])
    scaled = count * scale
    run = session.partial_run_setup([count, scaled], [limit, scale])
    yield session.partial_run(run, count, {limit: 7})
    yield session.partial_run(run, scaled, {scale: 3})


def test_a_loop_that_waits_is_woken_and_can_be_given_up(daemon, style):
    queue = tf.FIFOQueue(9, tf.int32, [()])
    loop = count_to(2, lambda _: count_to(2, lambda _: queue.dequeue().op))
    with connect(daemon) as session, ThreadPoolExecutor() as pool:
        error = error_of(session.run, loop, options=tf.RunOptions(timeout_in_ms=20))
        assert isinstance(error, tf.errors.DeadlineExceededError)
        fill = queue.enqueue_many([[1, 2, 3, 4, 5]])
        call = pool.submit(session.run, loop)
        wait_until(lambda: daemon.stat("calls_under_way") > 0)
        session.run(fill)
        assert call.result(PATIENCE_SECONDS) == 2
        assert session.run(queue.dequeue()) == 5


def test_an_endless_loop_obeys_deadlines_and_cancellation(daemon, style):
    loop, other = endless(), tf.constant(2) + 3
    with ThreadPoolExecutor() as pool, connect(daemon) as session:
        error = error_of(session.run, loop, options=tf.RunOptions(timeout_in_ms=20))
        assert isinstance(error, tf.errors.DeadlineExceededError)
        wait_until(lambda: daemon.stat("calls_under_way") == 0)
        call = pool.submit(session.run, loop)
        wait_until(lambda: daemon.stat("calls_under_way") > 0)
        assert session.run(other) == 5
        session.close()
        assert isinstance(call.exception(PATIENCE_SECONDS), tf.errors.CancelledError)
    wait_until(lambda: daemon.stat("calls_under_way") == daemon.stat("bytes_in_use") == 0)


def test_a_trace_shows_a_loop_as_one_step(daemon, style):
    loop, metadata = count_to(1000, tf.identity), tf.RunMetadata()
    options = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
    with connect(daemon) as session:
        assert session.run(loop, options=options, run_metadata=metadata) == 1000
    names = [node.node_name for node in metadata.step_stats.dev_stats[0].node_stats]
    assert len(names) < 9
    assert ("while/while_context" if style == "ref" else "while") in names


def enter(value, loop="loop"):
    return tf.raw_ops.Enter(data=value, frame_name=loop)


def leave(value):
    return tf.raw_ops.Exit(data=value)


def hand_on(value):
    return tf.raw_ops.NextIteration(data=value)


@pytest.mark.parametrize(
    ("build", "phrase"),
    [
        (leave, "is in no loop"),
        (hand_on, "is in no loop"),
        (enter, 'is inside loop "loop"'),
        (lambda x: leave(enter(x) + x), "inputs from different loops"),
        (lambda x: leave(enter(x) + enter(x, "other")), "inputs from different loops"),
        (lambda x: leave(hand_on(enter(x))), "only a Merge may take"),
        (lambda x: leave(enter(leave(enter(x)))), "has a cycle"),
    ],
)
def test_a_malformed_loop_is_refused(daemon, build, phrase):
    with tf.Graph().as_default(), connect(daemon) as session:
        error = error_of(session.run, build(tf.constant(1)))
    assert isinstance(error, tf.errors.InvalidArgumentError)
    assert phrase in error.message


@compared()
def test_a_ref_stays_one_through_a_loop(session):
    variable = tf.raw_ops.VariableV2(shape=[], dtype=tf.int32)
    session.run(tf.assign(variable, 0))
    entered = tf.raw_ops.RefEnter(data=variable, frame_name="loop")
    merged = tf.raw_ops.RefMerge(inputs=[entered, entered]).output
    one, limit = (tf.raw_ops.Enter(data=n, frame_name="loop", is_constant=True) for n in (1, 4))
    done, more = tf.raw_ops.RefSwitch(data=merged, pred=tf.raw_ops.LoopCond(input=merged < limit))
    merged.op._update_input(1, tf.raw_ops.RefNextIteration(data=tf.assign_add(more, one)))
    yield session.run(tf.assign_add(tf.raw_ops.RefExit(data=done), 10))
    yield session.run(variable)


@compared()
def test_what_follows_a_trigger_runs_whichever_branch_is_taken(session):
    flag = tf.placeholder(tf.bool, [])
    with tf.control_dependencies([tf.identity(tf.raw_ops.Switch(data=1, pred=flag).output_true)]):
        trigger = tf.raw_ops.ControlTrigger()
    with tf.control_dependencies([trigger]):
        after = tf.constant(7)
    yield [session.run(after, {flag: value}) for value in (False, True)]


@compared()
def test_a_loop_that_sums_products_leaves_its_start_unchanged(session):
    start, factor = tf.Variable([[1.0, 2.0], [3.0, 4.0]]), tf.placeholder(tf.float32, [2, 2])

    def body(i, total):
        return i + 1, tf.matmul(total, factor) + (total + tf.matmul(factor, factor, True))

    loop = tf.while_loop(lambda i, _: i < 3, body, [0, start + tf.zeros([2, 2])])
    initialize(session)
    yield session.run(loop, {factor: [[0.5, -1], [2, 0.25]]}), session.run(start)
