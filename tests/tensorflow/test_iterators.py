"""Iterators: their kinds, who shares them, and the work that they do in the background."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from tests.tensorflow.daemon import wait_until
from tests.tensorflow.pipelines import Dataset, drain, outcome, plain, started
from tests.tensorflow.programs import compared, connect, error_of, new_session

numbers = Dataset.range
ELEMENT = {"output_types": [tf.int64], "output_shapes": [[]]}
BRIEFLY = tf.RunOptions(timeout_in_ms=20)


def one_shot(dataset):
    return tf.data.make_one_shot_iterator(dataset)


def endless_search():
    return numbers(9).repeat().filter(plain(lambda x: x < 0))


class Gate:
    """Its function holds each element up until it is let through."""

    def __init__(self):
        self.arrivals, self.tickets = (tf.FIFOQueue(999, tf.int64, [[]]) for _ in range(2))
        self.arrived = self.arrivals.size()

    @plain
    def hold(self, x):
        with tf.control_dependencies([self.arrivals.enqueue(x)]):
            return x + self.tickets.dequeue()

    def let_through(self, count):
        return self.tickets.enqueue_many(np.zeros(count, np.int64))


@compared()
def test_an_iterator_is_initialised_again_and_again(session):
    stop = tf.placeholder(tf.int64, [])
    iterator = tf.data.Iterator.from_structure(tf.int64, [])
    element = iterator.get_next()
    first = iterator.make_initializer(numbers(stop).shuffle(4, seed=1).prefetch(2))
    second = iterator.make_initializer(numbers(20, 22))
    yield outcome(session, element)
    for initializer, most in ((first, 2), (second, 9), (first, 9)):
        session.run(initializer, {stop: 6})
        yield drain(session, element, most)
    yield outcome(session, element)


@compared()
def test_iterators_chosen_by_case_or_by_handle_keep_their_positions(session):
    iterators = [one_shot(numbers(100 * i, 100 * i + 4).map(plain(lambda x: -x))) for i in range(3)]
    which, handle = tf.placeholder(tf.int32, []), tf.placeholder(tf.string, [])
    branches = [(tf.equal(which, i), each.get_next) for i, each in enumerate(iterators)]
    by_case = tf.case(branches, exclusive=True)
    by_handle = tf.data.Iterator.from_string_handle(handle, tf.int64, []).get_next()
    handles = session.run([each.string_handle() for each in iterators])
    for i in (0, 1, 0, 2, 0):
        yield outcome(session, by_case, {which: i})
        yield outcome(session, by_handle, {handle: handles[i]})
    yield outcome(session, by_handle, {handle: "nonsense"})


@compared()
def test_the_other_forms_of_get_next(session):
    optional = one_shot(numbers(2)).get_next_as_optional()
    value = tf.cond(optional.has_value(), optional.get_value, lambda: tf.constant(-1, tf.int64))
    yield [session.run(value) for _ in range(4)]
    iterator = tf.raw_ops.AnonymousIteratorV3(**ELEMENT)
    dataset = tf.data.experimental.to_variant(numbers(5, 9).prefetch(1))
    with tf.control_dependencies([tf.raw_ops.MakeIterator(dataset=dataset, iterator=iterator)]):
        element = tf.raw_ops.IteratorGetNextSync(iterator=iterator, **ELEMENT)
    yield [session.run(element) for _ in range(2)]


@compared()
def test_a_loop_pulls_from_an_iterator(session):
    iterator = one_shot(numbers(99).map(plain(lambda x: x * x), 2).prefetch(1))
    total = tf.while_loop(
        lambda total: total < 9999, lambda total: total + iterator.get_next(), [np.int64(0)]
    )
    yield session.run(total)


@compared()
def test_an_element_of_another_type_or_shape_is_an_error(session):
    resource = one_shot(numbers(9))._iterator_resource
    for wrong in ({"output_types": [tf.int32]}, {"output_shapes": [[2]]}):
        yield outcome(session, tf.raw_ops.IteratorGetNext(iterator=resource, **ELEMENT | wrong))


def test_an_iterator_is_private_unless_it_has_a_shared_name(daemon):
    with tf.Graph().as_default():
        private = one_shot(numbers(9))
        dataset = numbers(99).map(plain(lambda x: x + 100)).prefetch(1)
        shared = tf.data.make_initializable_iterator(dataset, shared_name="numbers")
        elements = private.get_next(), shared.get_next()
        handle = tf.placeholder(tf.string, [])
        chosen = tf.data.Iterator.from_string_handle(handle, tf.int64).get_next()
        with connect(daemon) as second:
            with connect(daemon) as first:
                first.run(shared.initializer)
                assert first.run(elements) == (0, 100)
                assert second.run(elements) == (0, 101)
                handles = first.run([private.string_handle(), shared.string_handle()])
                assert "private" in error_of(second.run, chosen, {handle: handles[0]}).message
            assert [second.run(chosen, {handle: handles[1]}) for _ in range(4)] == [
                *range(102, 106)
            ]
            assert "numbers" in str(daemon.tensorctl("ls"))
            assert "error" not in daemon.tensorctl("rm", "numbers")
            assert isinstance(outcome(second, elements), tf.errors.FailedPreconditionError)


def test_threads_get_each_element_once(daemon):
    with new_session(daemon) as session, ThreadPoolExecutor(4) as pool:
        dataset = numbers(20).interleave(plain(lambda x: numbers(15 * x, 15 * x + 15)), 4, 1, 4)
        element = started(session, dataset.map(plain(lambda x: x + 1), 4).prefetch(3))
        shares = [pool.submit(drain, session, element, 999) for _ in range(4)]
        assert sorted(x for share in shares for x in share.result()[:-1]) == [*range(1, 301)]


@pytest.mark.parametrize(("calls", "size"), [(None, 3), (4, 0)])
def test_work_is_done_ahead_and_is_bounded(daemon, calls, size):
    with new_session(daemon) as session, ThreadPoolExecutor(1) as pool:
        gate = Gate()
        element = started(session, numbers(999).map(gate.hold, calls).prefetch(size))
        first = pool.submit(session.run, element)
        wait_until(lambda: session.run(gate.arrived) == (calls or 1))  # all at once
        wait_until(lambda: daemon.stat("waiters") == (calls or 1) + 1)  # and the get-next is parked
        session.run(gate.let_through(500))
        assert first.result() == 0
        wait_until(lambda: session.run(gate.arrived) >= (calls or size))
        assert [session.run(element) for _ in range(30)] == [*range(1, 31)]
        assert session.run(gate.arrived) <= 31 + (4 * calls if calls else size)


@pytest.mark.parametrize("calls", [None, 2])
def test_a_get_next_that_times_out_loses_nothing(daemon, calls):
    with new_session(daemon) as session:
        gate = Gate()
        pairs = Dataset.zip((numbers(9), numbers(9).map(gate.hold, calls)))
        held, free = (
            started(session, each.shuffle(2, seed=1).batch(3)) for each in (pairs, numbers(9))
        )
        one, rest = gate.let_through(1), gate.let_through(99)
        for _ in range(3):
            error = error_of(session.run, held, options=BRIEFLY)
            assert isinstance(error, tf.errors.DeadlineExceededError)
            session.run(one)
        session.run(rest)
        for _ in range(3):
            (left, right), expected = session.run([held, free])
            assert left.tolist() == right.tolist() == expected.tolist()


def test_an_endless_search_obeys_its_deadline_and_ends_with_its_session(daemon):
    before = daemon.stat("bytes_in_use")
    with new_session(daemon) as session:
        for fetch in (
            started(session, numbers(9).repeat().skip(2**62)),
            started(session, endless_search()),
            started(session, endless_search().prefetch(1).prefetch(1)),
            endless_search().prefetch(1).get_single_element(),
        ):
            error = error_of(session.run, fetch, options=BRIEFLY)
            assert isinstance(error, tf.errors.DeadlineExceededError)
    wait_until(lambda: daemon.stat("bytes_in_use") == before)


@pytest.mark.parametrize("size", [0, 1])
def test_initialising_again_redirects_a_get_next(daemon, size):
    with new_session(daemon) as session, ThreadPoolExecutor(1) as pool:
        iterator = tf.data.Iterator.from_structure(tf.int64)
        element, other = iterator.get_next(), iterator.make_initializer(numbers(7, 9))
        session.run(iterator.make_initializer(endless_search().prefetch(size)))
        waiting = pool.submit(session.run, element)
        wait_until(lambda: daemon.stat("waiters") == 1)
        session.run(other)
        assert waiting.result() == 7


def test_pipelines_go_on_when_the_background_threads_are_all_taken(daemon):
    with new_session(daemon) as session:
        gate = Gate()
        stuck = numbers(99).map(gate.hold, 16)
        both = [started(session, stuck) for _ in range(2)]
        wait_until(
            lambda: error_of(session.run, both, options=BRIEFLY) and session.run(gate.arrived) >= 32
        )
        element = started(session, numbers(5).prefetch(1).map(plain(lambda x: -x), 2).prefetch(1))
        assert drain(session, element)[:-1] == [0, -1, -2, -3, -4]
    wait_until(lambda: daemon.stat("waiters") == 0)


def test_the_daemon_stops_while_a_shared_iterator_works(daemon):
    with new_session(daemon) as session:
        dataset = numbers(1).concatenate(endless_search()).prefetch(2)
        assert session.run(started(session, dataset, shared_name="busy")) == 0
    assert "busy" in str(daemon.tensorctl("ls"))  # the fixture fails unless it then ends cleanly


def test_an_iterator_that_its_own_dataset_captures_is_freed(daemon):
    before = daemon.stat("bytes_in_use")
    with new_session(daemon) as session:
        named = tf.data.Iterator.from_structure(tf.int64)
        session.run(named.make_initializer(numbers(3).map(plain(lambda _: named.get_next()))))
        error = error_of(session.run, named.get_next(), options=BRIEFLY)
        assert isinstance(error, tf.errors.DeadlineExceededError)

        handle = tf.raw_ops.AnonymousIteratorV3(**ELEMENT)
        pull = plain(lambda _: tf.raw_ops.IteratorGetNext(iterator=handle, **ELEMENT)[0])
        dataset = tf.data.experimental.to_variant(numbers(3).map(pull))
        cycle = tf.raw_ops.MakeIterator(dataset=dataset, iterator=handle)
        assert "cannot capture" in error_of(session.run, cycle).message

        nested = {"output_types": [tf.variant], "output_shapes": [[]]}
        windows = tf.raw_ops.WindowDataset(
            input_dataset=tf.raw_ops.TensorDataset(components=[handle], output_shapes=[[]]),
            **dict.fromkeys(["size", "shift", "stride"], 1),
            drop_remainder=False,
            **nested,
        )
        (window,) = tf.raw_ops.DatasetToSingleElement(dataset=windows, **nested)
        cycle = tf.raw_ops.MakeIterator(dataset=window, iterator=handle)
        assert "cannot capture" in error_of(session.run, cycle).message
    wait_until(lambda: daemon.stat("bytes_in_use") == before)
