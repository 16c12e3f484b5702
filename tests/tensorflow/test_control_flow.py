"""Branches, loops and calls as scripts write them, with their gradients, in both graph styles."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from tensorflow.python.framework import function

from tests.tensorflow.programs import compared, error_of, initialize

ROWS = np.linspace(-1, 1, 12).reshape(4, 3)
STEPS = (0, 1, 3)


def count_to(n, body, *values, **options):
    """A loop of `n` steps. `body` takes the step's number and the values."""
    loop = tf.while_loop(
        lambda i, *_: i < n, lambda i, *rest: (i + 1, *body(i, *rest)), (0, *values), **options
    )
    return loop[1:]


# Each is a function of a matrix, a variable that is a row, and a number from STEPS.


def cond(x, w, n):
    return tf.cond(n > 0, lambda: tf.sin(x) * w, lambda: x * x)


def nested_cond(x, w, n):
    return tf.cond(n > 0, lambda: tf.tanh(cond(x * w, w, n - 1)), lambda: tf.zeros_like(x))


def case(x, w, n):
    return tf.case([(n > 2, lambda: x * w), (n > 0, lambda: x * x)], lambda: tf.exp(x))


def exclusive_case(x, w, n):
    pairs = [(tf.equal(n, 0), lambda: x * w), (tf.equal(n, 1), lambda: x * x)]
    return tf.case(pairs, lambda: tf.exp(x), exclusive=True)


def switch_case(x, w, n):
    return tf.switch_case(n, [lambda: x * w, lambda: tf.sin(x * x), lambda: tf.exp(x + w)])


def loop(x, w, n):
    return count_to(n, lambda i, a, b: (tf.tanh(a * w + b), a * x), x, x)


def bounded_loop(x, w, n):
    return count_to(n, lambda i, a: [tf.sin(a * w)], x, maximum_iterations=2, swap_memory=True)


def growing_loop(x, w, n):
    shapes = (tf.TensorShape([]), tf.TensorShape([None, 3]))
    return count_to(n, lambda i, a: [tf.concat([a * w, x], 0)], x, shape_invariants=shapes)


def loop_with_look_ups(x, w, n):
    return count_to(tf.maximum(n, 1), lambda i, a: [a * tf.gather(w, i) + tf.gather(x, i)], x[0])


def nested_loops(x, w, n):
    return count_to(n, lambda i, a: count_to(i + 1, lambda j, b: [tf.sin(b * w + x)], a), x)


def cond_in_loop(x, w, n):
    return count_to(n, lambda i, a: [cond(a, w, i % 2)], x)


def loop_in_cond(x, w, n):
    return tf.cond(n > 0, lambda: loop(x, w, n)[0], lambda: x * w)


def loop_in_cond_in_loop(x, w, n):
    return count_to(n, lambda i, a: [loop_in_cond(a, w, i)], x)


def scan(x, w, n):
    return tf.scan(lambda a, row: tf.tanh(a * w + row), x[: n + 1])


def reverse_scan_of_pairs(x, w, n):
    def step(state, rows):
        return state[0] * rows[0] + w, state[1] + rows[1] * state[0]

    return tf.scan(step, (x, x * x), (x[n], x[0]), reverse=True)


def map_fn(x, w, n):
    return tf.map_fn(lambda row: tf.reduce_sum(cond(row, w, n) ** 2), x)


def nested_map_fn(x, w, n):
    return tf.map_fn(lambda row: tf.map_fn(tf.sin, row * w), x[: n + 1])


def folds(x, w, n):
    return [fold(lambda a, row: tf.sin(a * w) + row, x[n:]) for fold in (tf.foldl, tf.foldr)]


def growing_array(x, w, n):
    array = tf.TensorArray(x.dtype, 0, dynamic_size=True, clear_after_read=False).write(0, x[0])
    return count_to(n, lambda i, a: [a.write(i + 1, a.read(i) * w + x[i])], array)[0].stack()


def call(x, w, n):
    inner = tf.function(lambda a: tf.sin(a * a), autograph=False)
    outer = tf.function(lambda a, b: inner(inner(a) * b), autograph=False)
    return outer(x, w * 1)


def call_in_loop(x, w, n):
    return count_to(n, lambda i, a: [call(a, w, i)], x)


def loop_in_call(x, w, n):
    return tf.function(cond_in_loop, autograph=False)(x, w * 1, n)


def defun(x, w, n):
    @function.Defun(x.dtype, x.dtype, x.dtype)
    def slopes(a, b, upstream):
        return upstream * b, upstream * a

    @function.Defun(x.dtype, x.dtype, python_grad_func=lambda op, up: slopes(*op.inputs, up))
    def product(a, b):
        return a * b

    return tf.reshape(product(x, x + w), [-1, 3])


BRANCHES = [cond, nested_cond, case, exclusive_case, switch_case]
LOOPS = [loop, bounded_loop, growing_loop, loop_with_look_ups, nested_loops]
MIXTURES = [cond_in_loop, loop_in_cond, loop_in_cond_in_loop]
OVER_ROWS = [scan, reverse_scan_of_pairs, map_fn, nested_map_fn, folds, growing_array]
CALLS = [call, call_in_loop, loop_in_call, defun]


def gradients(results, inputs):
    loss = tf.add_n([tf.reduce_sum(tf.sin(each)) for each in tf.nest.flatten(results)])
    return [tf.convert_to_tensor(each) for each in tf.gradients(loss, inputs) if each is not None]


def differentiated(session, program, order):
    x, n = tf.placeholder(tf.float64, [None, 3]), tf.placeholder(tf.int32, [])
    w = tf.Variable([0.5, -1.5, 2], dtype=tf.float64)
    results = [program(x, w, n)]
    for _ in range(order):
        results.append(gradients(results[-1], [x, w]))
    initialize(session)
    for steps in STEPS:
        yield session.run(results, {x: ROWS, n: steps})


@pytest.mark.parametrize("program", BRANCHES + LOOPS + MIXTURES + OVER_ROWS + CALLS)
@compared()
def test_values_and_gradients_match(session, program):
    yield from differentiated(session, program, 1)


# TensorFlow cannot differentiate the gradient of a loop of Enter and Exit nodes.
@pytest.mark.parametrize("style", ["resource"], indirect=True)
@pytest.mark.parametrize("program", [nested_cond, loop, cond_in_loop, nested_loops, scan, call])
@compared()
def test_second_gradients_match(session, program):
    yield from differentiated(session, program, 2)


def after(update, value):
    with tf.control_dependencies([update]):
        return tf.identity(value)


@compared()
def test_variables_change_only_in_the_branches_and_steps_that_run(session):
    n = tf.placeholder(tf.int32, [])
    evens, odds, total = tf.Variable(0), tf.Variable(0), tf.Variable([0.0, 0.0, 0.0])

    def body(i):
        counted = tf.cond(
            tf.equal(i % 2, 0),
            lambda: after(evens.assign_add(1), i),
            lambda: after(odds.assign_add(i), i),
        )
        return after(tf.scatter_add(total, [i % 3], [1.5]), counted + 1)

    steps = tf.while_loop(lambda i: i < n, body, [0], parallel_iterations=1)
    initialize(session)
    for count in (0, 1, 6):
        yield session.run(steps, {n: count})
        yield session.run([evens, odds, total])


@compared()
def test_a_loop_trains_a_variable(session):
    w = tf.Variable([1.0, -2.0], use_resource=True)
    optimizer = tf.train.GradientDescentOptimizer(0.1)

    def body(i):
        with tf.control_dependencies([i]):
            return after(optimizer.minimize(tf.reduce_sum(w * w)), i + 1)

    steps = tf.while_loop(lambda i: i < 5, body, [0], parallel_iterations=1)
    initialize(session)
    yield session.run(steps)
    yield session.run(w)


@compared()
def test_a_function_keeps_the_order_of_its_effects(session):
    total = tf.Variable(1.0, use_resource=True)

    @tf.function(autograph=False)
    def update(x):
        before = total.read_value()
        total.assign(total * x)
        tf.cond(x > 2, lambda: total.assign_add(1.0), lambda: total.assign_sub(1.0))
        return before, total.read_value()

    results = update(tf.constant(2.0)), update(tf.constant(3.0))
    initialize(session)
    for result in (*results, total):
        yield session.run(result)


@compared()
def test_strings_and_integers_go_through_loops(session):
    words = tf.placeholder(tf.string, [None])
    results = [
        tf.scan(tf.add, words),
        tf.map_fn(lambda word: (word + "!", tf.size(word)), words, (tf.string, tf.int32)),
    ]
    yield session.run(results, {words: ["a", "", "long " * 20]})


@compared()
def test_an_error_inside_ends_the_run_and_leaves_the_session_usable(session):
    n = tf.placeholder(tf.int32, [])
    checked = count_to(n, lambda i, a: [after(tf.Assert(i < 2, ["step", i]), a + i)], 0)
    exclusive = tf.case([(n > 0, lambda: n), (n > 2, lambda: -n)], lambda: n, exclusive=True)
    rows = tf.TensorArray(tf.float64, 2).unstack(ROWS[:2])
    overrun = count_to(n, lambda i, a: [a + rows.read(i)], ROWS[0])
    for result in (checked, exclusive, overrun):
        yield error_of(session.run, result, {n: 3})
        yield session.run(result, {n: 2})
    assert "[step] [2]" in error_of(session.run, checked, {n: 3}).message
