"""Conditional accumulators, dense and sparse."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from tensorflow.python.ops.data_flow_ops import ConditionalAccumulatorBase

from tests.tensorflow.daemon import wait_until
from tests.tensorflow.programs import compared, connect, error_of, new_session

DTYPES = (np.float16, np.float32, np.float64)
REDUCTIONS = ("MEAN", "SUM")
INVALID = tf.errors.InvalidArgumentError


class RefAccumulator(ConditionalAccumulatorBase):
    """The older ops, which TensorFlow's own class no longer uses."""

    def __init__(self, dtype, shape=None, **attributes):
        handle = tf.raw_ops.ConditionalAccumulator(dtype=dtype, shape=shape, **attributes)
        super().__init__(dtype, shape, handle)

    def apply_grad(self, gradient, local_step=0):
        return tf.raw_ops.AccumulatorApplyGradient(
            handle=self.accumulator_ref,
            local_step=tf.cast(local_step, tf.int64),
            gradient=tf.convert_to_tensor(gradient, self.dtype),
        )

    def num_accumulated(self):
        return tf.raw_ops.AccumulatorNumAccumulated(handle=self.accumulator_ref)

    def set_global_step(self, step):
        return tf.raw_ops.AccumulatorSetGlobalStep(
            handle=self.accumulator_ref, new_global_step=step
        )

    def take_grad(self, count):
        return tf.raw_ops.AccumulatorTakeGradient(
            handle=self.accumulator_ref, num_required=count, dtype=self.dtype
        )


@pytest.fixture
def dense(style):
    return RefAccumulator if style == "ref" else tf.ConditionalAccumulator


def unknown(value, dtype=np.float32):
    """Hides its shape, so that the session judges it and not Python."""
    return tf.placeholder_with_default(np.array(value, dtype), None)


def apply_rows(accumulator, indices, values, shape=None, step=0):
    return tf.raw_ops.SparseAccumulatorApplyGradient(
        handle=accumulator.accumulator_ref,
        local_step=step,
        gradient_indices=unknown(indices, np.int64),
        gradient_values=unknown(values, accumulator.dtype.as_numpy_dtype),
        gradient_shape=unknown(shape or [], np.int64),
        has_known_shape=shape is not None,
    )


def refusal(session, operation, phrase):
    error = error_of(session.run, operation)
    assert phrase in error.message
    return type(error)


def wait_for_waiters(daemon, count):
    wait_until(lambda: daemon.stat("waiters") == count)


@compared()
def test_dense_gradients_are_combined(session, dense):
    random = np.random.default_rng(0)
    for dtype in DTYPES:
        for reduction in REDUCTIONS:
            accumulator = dense(dtype, reduction_type=reduction)
            fed = tf.placeholder(dtype)
            apply, take = accumulator.apply_grad(fed, 99), accumulator.take_grad(1)
            for shape, count in [((), 3), ((2, 0), 2), ((3, 5), 1), ((300, 701), 3)]:
                for _ in range(count):
                    session.run(apply, {fed: random.integers(-99, 99, shape) / 4})
                yield session.run(take)


@compared()
def test_a_stale_gradient_is_dropped(session, dense):
    accumulator = dense(tf.float32)
    count = accumulator.num_accumulated()
    for step in (0, 5, 2):
        session.run(accumulator.set_global_step(step))
        for _ in range(2):
            for local_step in range(step - 1, step + 3):
                session.run(accumulator.apply_grad(float(local_step), local_step))
            yield session.run(count), session.run(accumulator.take_grad(2)), session.run(count)


@compared()
def test_a_gradient_that_others_hold_is_not_overwritten(session, dense):
    accumulator, variable = dense(tf.float32), tf.Variable([1.0, 2.0])
    constant = tf.constant([8.0, 16.0])
    session.run(variable.initializer)
    for step, pair in enumerate([(variable, constant), (constant, variable), (constant, constant)]):
        for gradient in pair:
            session.run(accumulator.apply_grad(gradient, step))
            yield session.run(variable.assign_add([1.0, 1.0]))
        yield session.run([accumulator.take_grad(2), constant, variable])


@compared()
def test_the_first_dense_gradient_fixes_the_shape_until_the_take(session, dense):
    accumulator = dense(tf.float32, [None, 2])

    def apply(value, step=0):
        return accumulator.apply_grad(unknown(value), unknown(step, np.int64))

    yield refusal(session, apply([1, 2]), "Shape mismatch: expected [?,2], got [2]")
    session.run(apply([[1, 2]]))
    yield refusal(session, apply([[1, 2]] * 2), "Shape mismatch: expected [1,2], got [2,2]")
    yield refusal(session, apply([[1, 2]], [0]), "local_step must be scalar")
    yield refusal(session, accumulator.take_grad(0), "num_required must be positive, but was 0")
    yield session.run(accumulator.take_grad(1))
    session.run(apply([1], 0))  # stale, so unchecked
    session.run(apply([[1, 2]] * 2, 1))
    yield session.run(accumulator.take_grad(1))


@compared()
def test_sparse_gradients_are_combined_by_row(session):
    random = np.random.default_rng(0)
    for dtype in DTYPES:
        for reduction in REDUCTIONS:
            accumulator = tf.SparseConditionalAccumulator(dtype, reduction_type=reduction)
            indices, values = tf.placeholder(tf.int64), tf.placeholder(dtype)
            apply = accumulator.apply_grad(indices, values, local_step=99)
            take = tuple(accumulator.take_grad(1))
            for row, sizes in [
                ((), [3]),
                ((2, 3), [0, 4, 0, 5]),
                ((2,), [9, 9]),
                ((70,), [999] * 3),
            ]:
                for size in sizes:
                    rows = np.sort(random.choice(max(9, size * 2 - 9), size, replace=False))
                    gradient = random.integers(-99, 99, (size, *row)) / 4
                    session.run(apply, {indices: rows, values: gradient})
                yield session.run(accumulator.num_accumulated()), session.run(take)


@compared()
def test_the_dense_shape_is_minus_one_where_unknown(session):
    for shape in (None, [], [5], [5, None], [None, 2]):
        accumulator = tf.SparseConditionalAccumulator(tf.float32, shape)
        session.run(accumulator.set_global_step(3))
        session.run(apply_rows(accumulator, [0], [[9, 9]], step=2))
        session.run(apply_rows(accumulator, [4], [[1, 2]], [5, 2], step=3))
        yield session.run(tuple(accumulator.take_grad(1)))


@compared()
def test_a_bad_sparse_gradient_leaves_the_sum_untouched(session):
    accumulator = tf.SparseConditionalAccumulator(tf.float32, [3, 2, None])
    row = [[1], [2]]
    yield refusal(session, apply_rows(accumulator, [0], [[1, 2]]), "values rank at least 3, got 2")
    session.run(apply_rows(accumulator, [1], [row]))
    for *gradient, phrase in [
        ([[0]], [row], "Input indices should be vector but received shape: [1,1]"),
        ([0], 1, "Values cannot be 0-dimensional"),
        ([0, 1], [row], "Expected 2 non-empty input values, got 1"),
        ([0, 3], [row, row], "slice 1 exceeded limits of shape; index is 3 exceeded 3"),
        ([0], [[1, 2]], "expected values rank 3, got 2"),
        ([0], [[[1, 1], [2, 2]]], "expected values dim 2 to be 1, got 2"),
        ([0], [row], [3, 2], "expected shape rank at least 3, got 2"),
        ([0], [row], [4, 2, 1], "expected shape dim 0 to be 3, got 4"),
    ]:
        yield refusal(session, apply_rows(accumulator, *gradient), phrase)
    yield session.run(accumulator.num_accumulated()), session.run(tuple(accumulator.take_grad(1)))
    session.run(apply_rows(accumulator, [0], [[[1, 1], [2, 2]]], step=1))
    yield session.run(tuple(accumulator.take_grad(1)))


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_indices_may_be_unsorted_and_repeated(daemon, reduction):
    """TensorFlow assumes that they are neither, so NumPy judges this."""
    random, spread = np.random.default_rng(0), 2**40 + 1
    with new_session(daemon) as session:
        accumulator = tf.SparseConditionalAccumulator(tf.float64, reduction_type=reduction)
        indices, values = tf.placeholder(tf.int64), tf.placeholder(tf.float64)
        apply = accumulator.apply_grad(indices, values, local_step=99)
        for limit, sizes in [(9, [30]), (10**6, [5]), (50, [20] * 40), (10**5, [70000] * 3)]:
            total, holders = np.zeros((limit, 3)), np.zeros((limit, 1))
            for size in sizes:
                rows, gradient = random.integers(limit, size=size), random.normal(size=(size, 3))
                session.run(apply, {indices: rows * spread, values: gradient})
                np.add.at(total, rows, gradient)
                holders[np.unique(rows)] += 1
            taken, held = session.run(accumulator.take_grad(len(sizes))), np.flatnonzero(holders)
            np.testing.assert_array_equal(taken.indices, held * spread)
            divisors = holders[held] if reduction == "MEAN" else 1
            np.testing.assert_allclose(taken.values, total[held] / divisors, atol=1e-12)


def test_what_tensorflow_leaves_unchecked_is_refused(daemon):
    with new_session(daemon) as session:
        sparse = tf.SparseConditionalAccumulator(tf.float32, shared_name="sparse")
        plain = RefAccumulator(tf.float32, shared_name="plain")
        handle = plain.accumulator_ref
        for operation, phrase in [
            (apply_rows(sparse, [-1], [1]), "negative"),
            (apply_rows(sparse, [6], [1], [6]), "exceeded limits of shape"),
            (apply_rows(plain, [0], [1]), "not a sparse accumulator"),
            (plain.take_grad(unknown([1], np.int32)), "num_required must be scalar"),
            (plain.set_global_step(unknown([], np.int64)), "new_global_step must be scalar"),
            (
                tf.raw_ops.AccumulatorTakeGradient(handle=handle, num_required=1, dtype=tf.half),
                "holds float32, not float16",
            ),
        ]:
            assert refusal(session, operation, phrase) is INVALID
        for other in [{"dtype": tf.float64}, {"shape": [2]}, {"reduction_type": "SUM"}]:
            namesake = RefAccumulator(**{"dtype": tf.float32, "shared_name": "plain", **other})
            assert refusal(session, namesake.num_accumulated(), "exists as a MEAN") is INVALID


def test_a_gradient_past_the_memory_limit_changes_nothing(start_daemon):
    with new_session(start_daemon("--memory-limit", "16M")) as session:
        accumulator = tf.SparseConditionalAccumulator(tf.float32)
        indices = tf.placeholder(tf.int64)
        apply = accumulator.apply_grad(indices, tf.ones([tf.size(indices), 1024]))
        session.run(apply, {indices: np.arange(1500)})
        error = error_of(session.run, apply, {indices: np.arange(1400, 2900)})
        assert isinstance(error, tf.errors.ResourceExhaustedError)
        session.run(apply, {indices: [7, 1499]})
        taken = session.run(accumulator.take_grad(2))
        np.testing.assert_array_equal(taken.indices, np.arange(1500))
        assert (taken.values == 1).all()


def test_takes_from_other_sessions_are_served_in_order(daemon, dense):
    accumulator = dense(tf.float32, shared_name="shared", reduction_type="SUM")
    takes = [accumulator.take_grad(count) for count in (3, 1, 2)]
    applies = [accumulator.apply_grad(2.0**power, 99) for power in range(7)]
    with ThreadPoolExecutor(3) as pool, connect(daemon) as chief, connect(daemon) as worker:
        results = []
        for take in takes:
            results.append(pool.submit(chief.run, take))
            wait_for_waiters(daemon, len(results))
        for apply in applies:
            worker.run(apply)
        assert [result.result() for result in results] == [1 + 2 + 4, 8, 16 + 32]
        assert worker.run(takes[1]) == 64


def test_concurrent_gradients_are_each_taken_once(daemon):
    workers, rounds, size = 4, 12, 100_000
    with new_session(daemon) as session, ThreadPoolExecutor(workers) as pool:
        accumulator = tf.ConditionalAccumulator(tf.float32, reduction_type="SUM")
        apply = accumulator.apply_grad(tf.ones([size]), 2**40)
        take, count = accumulator.take_grad(1), accumulator.num_accumulated()
        results = [pool.submit(session.run, apply) for _ in range(workers * rounds)]
        total = np.zeros(size)
        while total[0] < len(results):
            total += session.run(take)
        assert (total == len(results)).all() and session.run(count) == 0
        assert [result.result() for result in results] == [None] * len(results)


def test_a_take_may_wait_for_its_own_run(daemon, dense):
    accumulator = dense(tf.float32)
    fetches = [accumulator.take_grad(2), accumulator.apply_grad(1.0), accumulator.apply_grad(2.0)]
    with connect(daemon) as session:
        assert session.run(fetches)[0] == 1.5


def test_a_take_that_is_cancelled_takes_nothing(daemon, dense):
    accumulator = dense(tf.float32, shared_name="shared")
    one, two = accumulator.take_grad(1), accumulator.take_grad(2)
    with ThreadPoolExecutor(2) as pool, connect(daemon) as stays, connect(daemon) as leaves:
        stays.run(accumulator.apply_grad(3.0))
        error = error_of(stays.run, two, options=tf.RunOptions(timeout_in_ms=50))
        assert isinstance(error, tf.errors.DeadlineExceededError)
        wait_for_waiters(daemon, 0)
        first = pool.submit(leaves.run, two)
        wait_for_waiters(daemon, 1)
        second = pool.submit(stays.run, one)
        wait_for_waiters(daemon, 2)
        leaves.close()
        assert isinstance(first.exception(), tf.errors.CancelledError)
        assert second.result() == 3


def test_a_reset_ends_the_waits_and_empties_the_accumulator(daemon, dense):
    with tf.container("model"):
        accumulator = dense(tf.float32, shared_name="shared")
    take, count = accumulator.take_grad(2), accumulator.num_accumulated()
    with ThreadPoolExecutor(1) as pool, connect(daemon) as session:
        session.run(accumulator.apply_grad(3.0))
        result = pool.submit(session.run, take)
        wait_for_waiters(daemon, 1)
        tf.Session.reset(daemon.target, ["model"])
        assert isinstance(result.exception(), tf.errors.CancelledError)
    with connect(daemon) as session:
        assert session.run(count) == 0
