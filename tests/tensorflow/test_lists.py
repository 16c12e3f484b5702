"""The limits and lifetimes of lists, optionals, tensor arrays and stacks."""

import pytest
import tensorflow.compat.v1 as tf

from tests.tensorflow.cases import lists
from tests.tensorflow.daemon import wait_until
from tests.tensorflow.programs import compared, connect, error_of, new_session
from tests.tensorflow.subgraph import without_control_flow_v2

raw = tf.raw_ops


def repeated(count, step, start):
    return tf.while_loop(lambda i, _: i < count, lambda i, a: (i + 1, step(i, a)), (0, start))[1]


def test_a_list_cannot_be_fetched(daemon):
    with new_session(daemon) as session:
        assert "stays in the daemon" in error_of(session.run, lists.empty()).message


def test_a_list_that_is_given_itself_holds_what_it_was(daemon):
    with new_session(daemon) as session:
        outer = lists.empty(dtype=tf.variant)
        outer = lists.pushed(outer, outer)
        lengths = lists.length(outer), lists.length(lists.item(outer, 0, dtype=tf.variant))
        assert session.run(lengths) == (1, 0)
    wait_until(lambda: daemon.stat("bytes_in_use") == 0)


@pytest.mark.parametrize(
    "wrap", [lists.optional, lambda inner: lists.pushed(lists.empty(dtype=tf.variant), inner)]
)
def test_nesting_has_a_limit(daemon, wrap):
    with new_session(daemon) as session:
        count = tf.placeholder(tf.int32, [])
        nest = without_control_flow_v2(repeated)(count, lambda _, a: wrap(a), raw.OptionalNone())
        total = tf.add_n([nest, tf.zeros_like(nest)]).op
        session.run(total, {count: 63})
        assert "nest at most 64 deep" in error_of(session.run, total, {count: 64}).message
    wait_until(lambda: daemon.stat("bytes_in_use") == 0)


def test_what_can_change_cannot_come_to_hold_itself(daemon):
    with new_session(daemon) as session:
        stack = raw.StackV2(max_size=-1, elem_type=tf.resource)
        array, flow = raw.TensorArrayV3(size=1, dtype=tf.resource)
        for step in (
            raw.StackPushV2(handle=stack, elem=stack),
            raw.TensorArrayWriteV3(handle=array, index=0, value=array, flow_in=flow),
            raw.TensorArrayWriteV3(handle=array, index=0, value=stack, flow_in=flow),
            lists.optional(array),
        ):
            assert "not a tensor list or an optional" in error_of(session.run, step.op).message
    wait_until(lambda: daemon.stat("bytes_in_use") == 0)


def test_items_count_against_the_memory_limit_and_unset_ones_do_not(start_daemon, style):
    daemon = start_daemon("--memory-limit", "1M")
    count, last = tf.placeholder(tf.int32, []), 2**31 - 2
    grown = repeated(count, lambda i, a: a.write(i, 1.0), tf.TensorArray(tf.float32, 0, True))
    sparse = tf.TensorArray(tf.float32, last + 1).write(last, 2.0)
    with connect(daemon) as session:
        error = error_of(session.run, grown.size(), {count: last})
        assert isinstance(error, tf.errors.ResourceExhaustedError)
        assert session.run([grown.size(), sparse.read(last)], {count: 100}) == [100, 2]
        error = error_of(session.run, sparse.write(0, 1.0).read(0))
        assert isinstance(error, tf.errors.ResourceExhaustedError)
    wait_until(lambda: daemon.stat("bytes_in_use") == 0)


def test_a_loop_changes_its_list_in_place(start_daemon):
    """The limit has room for this list's 4,000 places, but not for a copy."""
    with new_session(start_daemon("--memory-limit", "1200K")) as session:
        whole = lists.rows(tf.zeros([4000]))
        total = repeated(4000, lambda i, items: lists.replaced(items, i, 1.0), whole)
        assert session.run(tf.reduce_sum(lists.stacked(total))) == 4000
        both = [lists.length(each) for each in (total, whole)]
        with tf.control_dependencies(both):
            kept = lists.item(whole, 0)
        assert isinstance(error_of(session.run, kept), tf.errors.ResourceExhaustedError)


def test_the_gradient_of_an_array_follows_later_writes(daemon):
    with new_session(daemon) as session:
        array, flow = raw.TensorArrayV3(size=0, dtype=tf.float32, dynamic_size=True)
        gradient, flow = raw.TensorArrayGradV3(handle=array, flow_in=flow, source="source")
        flow = raw.TensorArrayWriteV3(handle=array, index=1, value=[3.0, 4.0], flow_in=flow)
        zeros = raw.TensorArrayReadV3(handle=gradient, index=1, flow_in=flow, dtype=tf.float32)
        assert session.run(zeros).tolist() == [0, 0]


@compared()
def test_strings_outlive_the_items_that_their_reading_clears(session):
    words = tf.placeholder(tf.string, [None, 1])
    stacked, joined = (tf.TensorArray(tf.string, 2).unstack(words) for _ in range(2))
    for result in (stacked.stack(), joined.concat()):
        for size in (70, 600, 70_000):
            yield session.run(result, {words: [["x"], ["0123456789" * (size // 10)]]})
