"""Gradients through branches and loops, against finite differences or closed forms."""

import numpy as np
import pytest
import tensord

from tests.python.support import Daemon

RANDOM = np.random.default_rng(0)
X, W = RANDOM.normal(size=(2, 3)), RANDOM.normal(size=(3, 3)) / 2


@pytest.fixture
def g():
    return tensord.Graph()


def repeat(g, count, body, value):
    return g.while_loop(lambda *_: True, body, value, maximum_iterations=count)


def branches(g, x, w):
    def choose(flag):
        return g.cond(flag, lambda: (g.ops.tanh(x @ w), x), lambda: (x * x, g.ops.zeros_like(x)))

    return sum(a * a + b * a for a, b in map(choose, (True, False)))


def cases(g, x, w):
    options = [lambda: x @ w, lambda: g.ops.sin(x), lambda: g.constant(X)]
    return sum(g.switch_case(index, options) ** 2 for index in range(3))


def recurrence(g, x, w):
    def step(t, h):
        return t + 1, g.ops.tanh(h @ w + g.ops.gather(x, t % 2))

    return g.while_loop(lambda t, _: t < 5, step, (0, np.zeros((1, 3))))[1]


def no_iterations(g, x, w):
    return repeat(g, 0, lambda h: h @ w, x) ** 2


def late_dependence(g, x, w):
    """It takes three iterations for x to reach the result."""
    zeros = np.zeros((2, 3))
    return repeat(g, 4, lambda a, b, c: (b * b, c @ w, c + x), (zeros, zeros, zeros))[0]


def unused_value_with_no_gradient(g, x, w):
    return repeat(g, 2, lambda h, _: (h @ w, g.ops.prevent_gradient(h)), (x, x))[0]


def swapped_and_repeated_values(g, x, w):
    a, b, c = repeat(g, 3, lambda a, b, _: (b, a @ w, b), (x, x, x))
    return a * b + c


def growing_shape(g, x, w):
    return repeat(g, 3, lambda h: g.ops.concat_v2([h, g.ops.sin(h @ w)], 0), x) ** 2


def nested(g, x, w):
    def outer(i, h):
        def inner(j, k):
            return j + 1, g.cond(j < 1, lambda: g.ops.tanh(k @ w), lambda: k * h + x)

        return i + 1, g.while_loop(lambda j, _: j <= i, inner, (0, h))[1] / 2

    return g.while_loop(lambda i, _: i < 3, outer, (0, x))[1]


def loop_in_branch(g, x, w):
    return g.cond(True, lambda: repeat(g, 3, lambda h: g.ops.sin(h @ w), x), lambda: x)


def collected_outputs(g, x, w):
    def step(h, pushed):
        h = g.ops.tanh(h @ w)
        return h, g.ops.tensor_list_push_back(pushed, h)

    _, pushed = repeat(g, 3, step, (x, g.ops.empty_tensor_list(-1, -1, element_dtype=x)))
    rest = g.ops.tensor_list_pop_back(pushed, -1, element_dtype=x)
    return g.ops.tensor_list_stack(rest, -1, element_dtype=x) ** 2 * rest.output(1)


def indexed_lists(g, x, w):
    rows = g.ops.tensor_list_from_tensor(x, -1)

    def step(t, fixed, growing):
        row = g.ops.tensor_list_get_item(rows, t % 2, -1, element_dtype=x)[None]
        last = g.ops.tensor_list_get_item(growing, t, -1, element_dtype=x)
        new = g.ops.sin(last @ w + row)
        grown = g.ops.tensor_list_set_item(growing, t + 1, new, resize_if_index_out_of_bounds=True)
        return t + 1, g.ops.tensor_list_set_item(fixed, t % 2, new), grown

    lists = (
        g.ops.tensor_list_reserve(-1, 2, element_dtype=x),
        g.ops.tensor_list_from_tensor(x[:1, None], -1),
    )
    return g.ops.tensor_list_stack(repeat(g, 3, step, (0, *lists))[1], -1, element_dtype=x) ** 2


def plain_call(g, x, w):
    f = g.function(lambda a, b: g.ops.sin(a @ b), ["float64"] * 2)
    return g.ops.PartitionedCall([x, w], f=f, Tout=[x])


def gradient_of_a_branch(g, x, w):
    y = g.cond(True, lambda: g.ops.sin(x @ w), lambda: x)
    return g.gradients(y, [x])[0] ** 2


@pytest.mark.parametrize(
    "program",
    [
        branches,
        cases,
        recurrence,
        no_iterations,
        late_dependence,
        unused_value_with_no_gradient,
        swapped_and_repeated_values,
        growing_shape,
        nested,
        loop_in_branch,
        collected_outputs,
        indexed_lists,
        plain_call,
        gradient_of_a_branch,
    ],
)
def test_gradients_match_finite_differences(session, g, program):
    x, w = g.placeholder("float64"), g.variable(W)
    y = program(g, x, w).reduce_sum()
    session.run(g.initializer())
    feeds = {x: X, w: W}
    for key, found in zip(feeds, session.run(g.gradients(y, feeds), {x: X}), strict=True):
        steps = np.eye(feeds[key].size).reshape(-1, *feeds[key].shape) * 1e-6
        above, below = (
            np.array([session.run(y, {**feeds, key: feeds[key] + sign * step}) for step in steps])
            for sign in (1, -1)
        )
        assert found.shape == feeds[key].shape
        np.testing.assert_allclose(found.ravel(), (above - below) / 2e-6, rtol=1e-5, atol=1e-7)


def noise(g):
    return g.ops.random_uniform([3], dtype="float64") + 0.5


NOISY = {
    "branch": lambda g, x: g.cond(True, lambda: x * noise(g), lambda: x),
    "loop": lambda g, x: repeat(g, 4, lambda h: h * noise(g), x),
    "condition": lambda g, x: g.while_loop(lambda _: noise(g)[0] < 1.3, lambda h: h * 1.5, x),
    "nested": lambda g, x: repeat(
        g,
        3,
        lambda h: g.cond(
            noise(g)[0] < 1, lambda: repeat(g, 2, lambda k: k * noise(g), h), lambda: h * noise(g)
        ),
        x,
    ),
}


@pytest.mark.parametrize("place", NOISY)
def test_a_gradient_uses_the_random_numbers_that_the_run_drew(session, g, place):
    x = g.constant(np.array([1.0, 2.0, 3.0]))
    y = NOISY[place](g, x)  # x times some factors
    fetches = [y, g.gradients(y, [x])[0] * x, g.gradients(y * y, [x])[0] * x]
    runs = [session.run(fetches) for _ in range(20)]
    for value, first, second in runs:
        np.testing.assert_allclose([first, second], [value, 2 * value**2])
    assert len({value[0] for value, _, _ in runs}) > 1


def test_effects_happen_once_in_a_run_with_gradients(session, g):
    session.queue("factors", "float32", []).put_many([2, 3, 5, 7])
    queue = g.ops.FIFOQueueV2(component_types=["float32"], shapes=[[]], shared_name="factors")
    x, calls = g.constant(1.0), g.variable(1.0)

    def body(h):
        taken = g.ops.QueueDequeueV2(queue, component_types=["float32"])
        return h * taken * g.ops.snapshot(calls.assign_add(1))

    y = repeat(g, 3, body, x)
    session.run(g.initializer())
    assert session.run([y, *g.gradients(y, [x])], timeout=10) == [30 * 24] * 2
    assert (session.run(calls), session.queue("factors").size()) == (4, 1)


def test_a_gradient_follows_a_branch_that_changed_its_own_predicate(session, g):
    x, is_first = g.constant(1.0), g.variable(True)
    y, _ = g.cond(is_first, lambda: (x * 2, is_first.assign(False)), lambda: (x * 3, False))
    session.run(g.initializer())
    assert [session.run(g.gradients(y, [x])) for _ in range(2)] == [[2], [3]]


def test_a_resource_variable_has_a_gradient_inside(session, g):
    handle = g.ops.VarHandleOp(dtype="float32", shape=[])

    def body(h):
        return g.cond(h < 5, lambda: h * g.ops.ReadVariableOp(handle, dtype=h), lambda: h + 1)

    y = repeat(g, 4, body, 1.0)
    session.run(g.ops.AssignVariableOp(handle, 2.0))
    assert session.run([y, *g.gradients(y, [handle])]) == [9, 12]


def test_an_optimizer_trains_through_a_loop_and_inside_one(session, g):
    outside, inside = g.variable(1.0), g.variable(1.0)

    def step(w):
        loss = (repeat(g, 3, lambda h: h * w, 1.0) - 8) ** 2
        return tensord.optimizers.Adam(0.05).minimize(loss, [w])

    def body(i):
        with g.control_dependencies([step(inside)]):
            return i + 1

    train, train_all = step(outside), repeat(g, 150, body, 0)
    session.run(g.initializer())
    for _ in range(150):
        session.run(train)
    session.run(train_all)
    assert session.run(inside) == session.run(outside) == pytest.approx(2, abs=0.01)


def test_a_tape_may_be_longer_than_the_stack(session, g):
    x = g.constant(np.float64(1))
    (gradient,) = g.gradients(repeat(g, 100_000, lambda h: h + x, x), [x])
    assert session.run(gradient) == 100_001


def test_a_tape_obeys_the_memory_limit_and_leaves_out_a_list_that_is_only_filled(daemon, g):
    small = Daemon(f"{daemon.address}-small", "--memory-limit", "32M")
    x = g.constant(1.0)
    empty = g.ops.empty_tensor_list(-1, -1, element_dtype=x)
    pushed = repeat(g, 5000, lambda items: g.ops.tensor_list_push_back(items, x), empty)
    (gradient,) = g.gradients(g.ops.tensor_list_stack(pushed, -1, element_dtype=x), [x])
    (endless,) = g.gradients(g.while_loop(lambda _: True, lambda h: h + x, x), [x])
    try:
        with tensord.connect(small.address) as session:
            with pytest.raises(tensord.ResourceExhausted):
                session.run(endless)
            assert session.run(gradient) == 5000
    finally:
        small.kill()


def updated_x(g, x, v):
    return g.gradients(x + repeat(g, 2, lambda h: h + g.ops.snapshot(v.assign(h)) * v, x), [v])


def changing_factor(g, x, v):
    return g.gradients(repeat(g, 2, lambda h: h * v.assign_add(1), x), [x])


def second_order(g, x, v):
    return g.gradients(g.gradients(repeat(g, 2, lambda h: h * h, x), [x])[0], [x])


def through_the_outside(g, x, v):
    twice = v * 2
    return repeat(g, 2, lambda h: g.gradients(h * twice, [v])[0], x)


def op_with_no_gradient(g, x, v):
    return g.gradients(repeat(g, 2, g.ops.prevent_gradient, x), [x])


def too_deep(g, x, v):
    def nest(depth):
        return g.cond(True, lambda: nest(depth - 1), lambda: x) if depth else x * x

    return g.gradients(nest(33), [x])


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (updated_x, "which is updated inside"),
        (changing_factor, "through a Snapshot"),
        (second_order, "has no gradient"),
        (through_the_outside, "compute that inside too"),
        (op_with_no_gradient, r"\(While\).*\(PreventGradient\): that op has no gradient"),
        (too_deep, "more than 32 nested"),
    ],
)
def test_a_gradient_that_would_be_wrong_is_refused(session, g, program, message):
    x, v = g.constant(2.0), g.variable(3.0)
    session.run(g.initializer())
    with pytest.raises(tensord.Error, match=message):
        session.run(program(g, x, v))
    assert session.run(g.gradients(repeat(g, 2, lambda h: h * v, x), [v])) == [12]
