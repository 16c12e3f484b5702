"""Products that the planner fuses into the sums that take them."""

import pytest
import tensorflow.compat.v1 as tf

from tests.tensorflow.programs import compared, connect, error_of, initialize
from tests.tensorflow.test_training import numbers

SUMS = {
    "Add": lambda x, y: tf.raw_ops.Add(x=x, y=y),
    "AddV2": tf.add,
    "AddN": lambda *x: tf.add_n(x),
}


@pytest.mark.parametrize("add", SUMS.values(), ids=SUMS)
@compared()
def test_a_gated_product_keeps_its_order_and_its_errors(session, add):
    a, b, x = (tf.placeholder(tf.float32) for _ in range(3))
    count = tf.Variable(0)
    product = tf.matmul(a, b)
    with tf.control_dependencies([product]):
        counted = tf.assign_add(count, 1)
    with tf.control_dependencies([counted]):
        gated = tf.identity(product)
    totals = [add(x * 2, gated), add(gated, x)]
    initialize(session)
    good = {a: numbers(3, 3), b: numbers(3, 3, seed=1), x: numbers(3, 3, seed=2)}
    for total in totals:
        yield session.run(total, good), session.run(count)
        yield error_of(session.run, total, {**good, b: numbers(2, 3)}), session.run(count)
    yield session.run([totals, product], good), session.run(count)
    try:  # only AddN does not broadcast
        yield session.run(totals[0], {**good, x: numbers(3)})
    except tf.errors.InvalidArgumentError as error:
        yield error


@compared()
def test_a_gated_product_on_a_branch_not_taken_has_no_effect(session):
    is_taken, a = tf.placeholder(tf.bool, []), tf.placeholder(tf.float32, [2, 2])
    count = tf.Variable(0)

    def branch():
        product = tf.matmul(a, a)
        with tf.control_dependencies([product]):
            counted = tf.assign_add(count, 1)
        return a + tf.tuple([product], control_inputs=[counted.op])[0]

    result = tf.cond(is_taken, branch, lambda: -a)
    initialize(session)
    for choice in (False, True):
        yield session.run(result, {is_taken: choice, a: numbers(2, 2)}), session.run(count)


@pytest.mark.parametrize("add", SUMS.values(), ids=SUMS)
def test_a_gated_product_goes_straight_to_its_sum(daemon, style, add):
    x, values = tf.placeholder(tf.float32, [3, 3]), numbers(3, 3)
    product, other = tf.tuple([tf.matmul(x, x), -x])
    total = add(product, other)
    options, metadata = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE), tf.RunMetadata()
    with connect(daemon) as session:
        actual = session.run(total, {x: values}, options, metadata)
    assert actual == pytest.approx(values @ values - values, abs=1e-5)
    names = [step.node_name for each in metadata.step_stats.dev_stats for step in each.node_stats]
    assert other.op.name in names and product.op.name not in names
