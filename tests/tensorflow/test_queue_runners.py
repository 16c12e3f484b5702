"""Input pipelines of tf.train, whose threads a Coordinator runs."""

import pytest
import tensorflow.compat.v1 as tf

from tests.tensorflow.programs import compared


def drain(session, fetch, limit=None):
    """What `fetch` gives until its input ends, or `limit` times."""
    session.run(tf.local_variables_initializer())
    coordinator = tf.train.Coordinator()
    threads = tf.train.start_queue_runners(session, coordinator)
    results = []
    with coordinator.stop_on_exception():
        while len(results) != limit:
            results.append(session.run(fetch))
    coordinator.request_stop()
    coordinator.join(threads)
    assert results
    return results


def numbers(count, epochs=1):
    return tf.train.range_input_producer(count, epochs, shuffle=False, capacity=4).dequeue()


def as_set(batches):
    """For pipelines in which the order depends on the threads' timing."""
    return [len(batch) for batch in batches], sorted(each for batch in batches for each in batch)


@pytest.mark.parametrize("keeps_rest", [False, True])
@compared()
def test_slices_are_batched(session, keeps_rest):
    columns = [tf.range(7.0), tf.constant(list("abcdefg"))]
    row = tf.train.slice_input_producer(columns, num_epochs=2, seed=3)
    batch = tf.train.batch(row, 4, capacity=2, allow_smaller_final_batch=keeps_rest)
    yield drain(session, batch)


@compared()
def test_strings_are_produced_for_some_epochs(session):
    yield drain(session, tf.train.string_input_producer(list("abcde"), 3, seed=1).dequeue())


@compared()
def test_sequences_are_padded(session):
    yield drain(session, tf.train.batch([tf.range(numbers(9)) + 1], 3, dynamic_pad=True))


@compared()
def test_rows_are_batched_anew(session):
    rows = tf.range(numbers(6))
    yield drain(session, tf.train.batch([rows], 5, enqueue_many=True))


@compared()
def test_some_rows_are_left_out(session):
    value = tf.range(numbers(6))
    yield drain(session, tf.train.maybe_batch([value], value % 2 > 0, 2, enqueue_many=True))


@compared()
def test_some_single_elements_are_left_out(session):
    value = numbers(6)
    yield drain(session, tf.train.maybe_batch([value], value % 2 > 0, 1))


@compared()
def test_a_shuffled_batch_has_each_input_once(session):
    batch = tf.train.shuffle_batch(
        [numbers(21, 2)], 4, 12, 6, num_threads=3, allow_smaller_final_batch=True
    )
    yield as_set(drain(session, batch))


@compared()
def test_inputs_are_joined(session):
    sources = [[numbers(6)], [numbers(9) + 100]]
    yield as_set(drain(session, tf.train.batch_join(sources, 5)))


@compared()
def test_an_endless_input_is_stopped(session):
    yield drain(session, tf.train.batch([numbers(5, None)], 3, capacity=4), limit=4)


@compared()
def test_the_summaries_of_an_input_producer_can_be_fetched(session):
    numbers(3)
    yield session.run(tf.summary.merge_all())
