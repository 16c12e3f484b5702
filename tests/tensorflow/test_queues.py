"""Queues give TensorFlow's results and errors."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from tests.tensorflow.programs import compared, error_of

KINDS = ["FIFOQueue", "PaddingFIFOQueue", "RandomShuffleQueue"]
FORMS = pytest.mark.parametrize("form", ["", "V2"])


class OlderQueue(tf.QueueBase):
    """The methods in which tf.QueueBase has forgotten the older form."""

    def enqueue_many(self, values):
        components = list(map(tf.convert_to_tensor, values, self.dtypes))
        return tf.raw_ops.QueueEnqueueMany(handle=self.queue_ref, components=components)

    def dequeue_many(self, n):
        return tf.raw_ops.QueueDequeueMany(handle=self.queue_ref, n=n, component_types=self.dtypes)

    def dequeue_up_to(self, n):
        return tf.raw_ops.QueueDequeueUpTo(handle=self.queue_ref, n=n, component_types=self.dtypes)

    def is_closed(self):
        return tf.raw_ops.QueueIsClosed(handle=self.queue_ref)


def make(kind="FIFOQueue", form="V2", dtypes=(tf.int32,), shapes=((),), **attributes):
    if kind == "RandomShuffleQueue":
        attributes = {"seed": 7, "seed2": 11, **attributes}
    maker = getattr(tf.raw_ops, kind + form)
    handle = maker(component_types=dtypes, shapes=shapes, **attributes)
    return (tf.QueueBase if form else OlderQueue)(list(dtypes), None, None, handle)


def refusal(session, fetch, phrase, feeds=None):
    error = error_of(session.run, fetch, feeds)
    assert phrase in error.message
    return error


@FORMS
@pytest.mark.parametrize("kind", KINDS)
@compared()
def test_a_queue_is_filled_drained_and_closed(session, kind, form):
    queue = make(kind, form, (tf.float32, tf.string), ((2,), ()))
    rows = np.arange(80, dtype=np.float32).reshape(40, 2)
    session.run(queue.enqueue(([-1, -2], "first")))
    for _ in range(2):  # so that the elements wrap round their array, and outgrow it
        session.run(queue.enqueue_many((rows, ["x" * i for i in range(40)])))
        session.run(queue.enqueue_many((rows[:1], ["alone"])))
        yield session.run(queue.dequeue())
        for count in (0, 1, 29):
            yield session.run(queue.dequeue_many(count))
        yield session.run(queue.dequeue_up_to(3))
        yield session.run([queue.size(), queue.is_closed()])
    session.run(queue.close())
    yield session.run([queue.size(), queue.is_closed()])
    yield refusal(session, queue.close(), "is already closed")
    yield refusal(session, queue.enqueue(([0, 0], "")), "is closed")
    session.run(queue.enqueue_many((rows[:0], tf.zeros([0], tf.string))))
    yield refusal(
        session,
        queue.dequeue_many(16),
        "is closed and has insufficient elements (requested 16, current size 15)",
    )
    yield session.run(queue.dequeue_up_to(16))
    yield refusal(session, queue.dequeue_up_to(2), "(requested 2, current size 0)")
    yield refusal(session, queue.dequeue(), "(requested 1, current size 0)")
    yield session.run(queue.dequeue_many(0))
    session.run(queue.close(cancel_pending_enqueues=True))


@compared()
def test_elements_of_a_queue_with_no_shapes_may_differ(session):
    queue = make(shapes=())
    for value in (1, [[1, 2]], np.zeros((0, 3), np.int32)):
        session.run(queue.enqueue([value]))
    session.run(queue.enqueue_many([[[3], [4]]]))
    yield refusal(session, queue.dequeue_many(2), "require the components to have specified shapes")
    for _ in range(5):
        yield session.run(queue.dequeue())


@pytest.mark.parametrize("dtype", [tf.int8, tf.complex128, tf.string], ids=lambda each: each.name)
@compared()
def test_a_batch_is_padded_to_its_largest_element(session, dtype):
    queue = make("PaddingFIFOQueue", dtypes=[dtype], shapes=[[None, 2, None]])
    value = tf.placeholder(dtype)
    enqueue = queue.enqueue([value])
    for shape in [(1, 2, 3), (3, 2, 1), (0, 2, 4), (3, 2, 4), (2, 2, 2), (2, 2, 2), (1, 2, 0)]:
        numbers = np.arange(1, np.prod(shape) + 1).reshape(shape)
        session.run(enqueue, {value: numbers.astype(bytes) if dtype == tf.string else numbers})
    for count in (0, 4, 2, 1):
        yield session.run(queue.dequeue_many(count))


@compared()
def test_a_shuffle_keeps_its_minimum_until_it_is_closed(session):
    queue = make("RandomShuffleQueue", min_after_dequeue=6, capacity=10)
    session.run(queue.enqueue_many([list(range(10))]))
    yield session.run(queue.dequeue_many(4))
    yield error_of(session.run, queue.dequeue(), options=tf.RunOptions(timeout_in_ms=20))
    session.run(queue.close())
    yield session.run(queue.dequeue_many(6))


@FORMS
@compared()
def test_the_least_priority_leaves_first(session, form):
    handle = make("PriorityQueue", form).queue_ref
    queue = (tf.QueueBase if form else OlderQueue)([tf.int64, tf.int32], None, None, handle)
    for priorities in np.random.default_rng(0).permutation(100).reshape(2, 50) - 50:
        session.run(queue.enqueue_many((priorities, tf.range(50))))
        yield session.run(queue.dequeue())
        yield session.run(queue.dequeue_many(30))
    session.run(queue.close())
    yield session.run(queue.dequeue_up_to(38))


@compared()
def test_one_run_may_dequeue_and_enqueue(session):
    queue = make(capacity=2)
    yield session.run([queue.dequeue(), queue.enqueue([5])])
    yield session.run([queue.dequeue_many(50), queue.enqueue_many([tf.range(52)])])
    yield session.run([queue.enqueue_many([tf.range(50)]), queue.dequeue_many(52)])


@compared()
def test_a_bad_use_is_refused_and_changes_nothing(session):
    queue = make(dtypes=[tf.int32] * 2, shapes=[[2], []])
    first, second = tf.placeholder(tf.int32), tf.placeholder(tf.int32)
    session.run(queue.enqueue(([1, 2], 3)))
    for enqueue, values, phrase in [
        (queue.enqueue, ([1], 1), "Shape mismatch in tuple component 0. Expected [2], got [1]"),
        (queue.enqueue, ([1, 2], [1]), "Shape mismatch in tuple component 1"),
        (queue.enqueue_many, ([[1]], [1]), "Shape mismatch in tuple component 0"),
        (queue.enqueue_many, ([[1, 2]], [1, 2]), "Shape mismatch in tuple component 1"),
        (queue.enqueue_many, ([[1, 2]], 1), "Shape mismatch in tuple component 1"),
    ]:
        feeds = {first: values[0], second: values[1]}
        yield refusal(session, enqueue((first, second)), phrase, feeds)
    for dequeue in (queue.dequeue_many, queue.dequeue_up_to):
        yield refusal(session, dequeue(first), "requested -1 < 0 elements", {first: -1})
    for dtypes in ([tf.int32], [tf.int32, tf.float32]):
        other = tf.QueueBase(dtypes, None, None, queue.queue_ref)
        yield refusal(session, other.dequeue(), "Signature mismatch")
        yield refusal(session, other.enqueue([0] * len(dtypes)), "Signature mismatch")
    timed = tf.raw_ops.QueueEnqueueV2(handle=queue.queue_ref, components=[[1, 2], 3], timeout_ms=5)
    yield refusal(session, timed, "Timeout not supported")
    yield session.run(queue.size())
    yield session.run(queue.dequeue())


@compared()
def test_a_bad_queue_is_refused(session):
    for kind, attributes, phrase in [
        ("FIFOQueue", {"shapes": [[], []]}, "Different number of component types"),
        ("FIFOQueue", {"shapes": [[None]]}, "is not fully defined"),
        ("PaddingFIFOQueue", {"shapes": []}, "Shapes must be provided for all components"),
        ("PaddingFIFOQueue", {"shapes": [None]}, "must have known rank"),
        ("RandomShuffleQueue", {"min_after_dequeue": -2}, "must be >= 0"),
        ("RandomShuffleQueue", {"min_after_dequeue": 2, "capacity": 2}, "must be < capacity 2"),
    ]:
        yield refusal(session, make(kind, **attributes).size(), phrase)


@compared()
def test_a_shared_name_must_be_reopened_as_it_was_made(session):
    def size(kind="RandomShuffleQueue", **attributes):
        return make(kind, shared_name="q", **attributes).size()

    session.run(make("RandomShuffleQueue", shared_name="q").enqueue([1]))
    yield session.run(size(seed=0, seed2=0))
    yield refusal(session, size(capacity=1), "has capacity 2147483647 but requested capacity was 1")
    yield refusal(session, size(min_after_dequeue=1), "Shared queue 'q' has min_after_dequeue 0")
    yield refusal(session, size(seed=1), "Shared queue 'q' has random seeds (7, 11)")
    yield refusal(session, size(shapes=[[1]]), "Shared queue 'q' has component shapes")
    yield refusal(session, size(dtypes=[tf.int64]), "Shared queue 'q' has component types")
    yield refusal(session, size("FIFOQueue"), "Expected RandomShuffleQueue, found FIFOQueue")
