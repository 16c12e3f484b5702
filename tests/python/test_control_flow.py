"""Branches, loops and functions in the builder."""

from collections import namedtuple

import numpy as np
import pytest
import tensord

from tests.python.support import wait_until

Point = namedtuple("Point", "x y")


@pytest.fixture
def g():
    return tensord.Graph()


def test_cond_gives_nested_results_of_one_branch(session, g):
    flag, x = g.placeholder("bool", []), g.placeholder("float64", [])
    twice = x * 2
    chosen = g.cond(
        flag,
        lambda: {"point": Point(twice + 1, x), "label": ["yes", None], "zero": 0},
        lambda: {"zero": 0.5, "label": ("no", None), "point": Point(7, -twice)},
    )
    assert session.run(chosen, {flag: True, x: 3}) == {
        "point": Point(7, 3),
        "label": [b"yes", None],
        "zero": 0,
    }
    other = session.run(chosen, {flag: False, x: 1})
    assert other == {"point": Point(7, -2), "label": [b"no", None], "zero": 0.5}
    assert other["point"].x.dtype == np.float64


def test_only_the_branch_that_is_taken_has_effects(session, g):
    counts, index = [g.variable(0) for _ in range(3)], g.placeholder("int32", [])
    branches = [
        lambda: counts[0].assign_add(1),
        lambda: g.group(counts[1].assign_add(1)),
        lambda: g.cond(index < 0, lambda: counts[2].assign_add(10), lambda: counts[2].assign(1)),
    ]
    step = g.switch_case(index, branches)
    session.run(g.initializer())
    for chosen, wanted in [(0, [1, 0, 0]), (1, [1, 1, 0]), (9, [1, 1, 1]), (-1, [1, 1, 11])]:
        assert session.run(step, {index: chosen}) is None
        assert session.run(counts) == wanted


def test_a_loop_carries_a_structure_whose_shapes_may_change(session, g):
    count = g.placeholder("int32", [])

    def body(i, state):
        a, b = state["pair"]
        return i + 1, {"seen": g.ops.concat_v2([state["seen"], a[None]], 0), "pair": (b, a + b)}

    initial = 0, {"pair": Point(0, 1), "seen": np.zeros(0, np.int32)}
    _, last = g.while_loop(lambda i, _: i < count, body, initial)
    assert session.run(last["seen"], {count: 7}).tolist() == [0, 1, 1, 2, 3, 5, 8]
    assert session.run(last["pair"], {count: 0}) == Point(0, 1)


def test_a_loop_of_one_value_takes_it_bare_or_wrapped(session, g):
    assert session.run(g.while_loop(lambda x: x < 100, lambda x: x * 3, 1)) == 243
    assert session.run(g.while_loop(lambda x: x < 100, lambda x: x * 3, [1])) == [243]
    assert session.run(g.while_loop(lambda x: x < 100, lambda x: [x * 3], (1,))) == (243,)


def test_maximum_iterations_bounds_a_loop(session, g):
    limit = g.placeholder("int64", [])
    bounded = g.while_loop(lambda x: x < 10, lambda x: x + 1, 0, maximum_iterations=limit)
    assert [session.run(bounded, {limit: n}) for n in (-1, 0, 4, 50)] == [0, 0, 4, 10]
    assert session.run(g.while_loop(lambda _: True, lambda x: x + 2, 0, maximum_iterations=3)) == 6


def test_loops_and_branches_nest_and_close_over_every_level(session, g):
    top, factor = g.placeholder("int32", []), g.variable(3)

    def steps_from(start):
        def step(n, steps):
            return g.cond(g.ops.equal(n % 2, 0), lambda: n // 2, lambda: factor * n + 1), steps + 1

        return g.while_loop(lambda n, _: n > 1, step, (start, 0))[1]

    _, total = g.while_loop(lambda n, _: n <= top, lambda n, t: (n + 1, t + steps_from(n)), (1, 0))
    session.run(g.initializer())
    assert session.run(total, {top: 7}) == 0 + 1 + 7 + 2 + 5 + 8 + 16


def test_a_loop_sees_the_updates_that_it_makes(session, g):
    total = g.variable(0)

    def body(i):
        update = g.cond(i < 2, lambda: total.assign_add(10), lambda: total.assign_add(1))
        with g.control_dependencies([update]):
            return i + 1

    loop, before = g.while_loop(lambda _: total < 23, body, 0), total + 0
    session.run(g.initializer())
    assert session.run([loop, before]) == [5, 0]
    assert session.run(total) == 23


def test_what_follows_a_loop_that_updates_nothing_comes_before_updates(session, g):
    v, other = g.variable(1), g.variable(100)
    y = g.while_loop(lambda i: i < 3, lambda i: i + v, 0) * v
    session.run(g.initializer())
    assert session.run([v.assign(other), y]) == [100, 3]


def test_a_dependency_from_outside_runs_once_before_the_loop(session, g):
    runs = g.variable(0)
    update = runs.assign_add(1)

    def body(i, total):
        with g.control_dependencies([update]):
            return i + 1, total + runs

    loop = g.while_loop(lambda i, _: i < 4, body, (0, 0))
    session.run(g.initializer())
    assert session.run(loop) == (4, 4)
    assert session.run(runs) == 1


def test_inputs_and_variables_that_are_made_inside_belong_to_the_graph(session, g):
    made = []

    def body(x):
        made.extend([g.placeholder("float32", []), g.variable(2.0)])
        return x * made[1] + made[0]

    result = g.while_loop(lambda _: True, body, 1.0, maximum_iterations=2)
    session.run(g.initializer())
    assert session.run([result, made[1]], {made[0]: 1}) == [7, 2]


def test_a_function_is_an_attribute_of_any_op(session, g):
    offset, scale = g.placeholder("float32", []), g.variable(2.0)
    f = g.function(lambda x: [x * scale + offset, x > 0], ["float32"])
    assert f.captured == [offset]
    call = g.ops.PartitionedCall([3.0, *f.captured], f=f, Tout=["float32", "bool"])
    session.run(g.initializer())
    assert session.run([call, call.output(1)], {offset: 1}) == [7, True]


def test_a_function_brings_its_updates_and_dependencies_to_its_caller(session, g):
    count = g.variable(0)
    reset = count.assign(10)

    def add_one():
        with g.control_dependencies([reset]):
            return count.assign_add(1)

    f = g.function(add_one, [])

    def body(total):
        with g.control_dependencies([g.ops.PartitionedCall([], f=f, Tout=["int32"])]):
            return total + count

    assert session.run(g.while_loop(lambda _: True, body, 0, maximum_iterations=2)) == 11 + 12


def test_a_shared_iterator_keeps_its_function_after_the_graph_has_ended(daemon, session, g):
    element = {"output_types": ["int64"], "output_shapes": [[]]}

    def iterator(graph):
        return graph.ops.IteratorV2(container="", shared_name="cubes", **element)

    def cube(n):
        return g.while_loop(lambda _: True, lambda x: x * n, n, maximum_iterations=2) + 1000

    numbers = g.ops.RangeDataset(2, 4, 1, output_types=["int64"])
    cubes = g.ops.MapDataset(numbers, [], f=g.function(cube, ["int64"]))
    with tensord.connect(daemon.address) as maker:
        maker.run(g.ops.MakeIterator(cubes, iterator(g)))
    wait_until(lambda: session.stats()["sessions"] == 1)
    other = tensord.Graph()
    taken = other.ops.IteratorGetNext(iterator(other), **element)
    assert [session.run(taken), session.run(taken)] == [1008, 1027]


def test_an_endless_loop_obeys_its_timeout(session, g):
    with pytest.raises(tensord.DeadlineExceeded):
        session.run(g.while_loop(lambda _: True, lambda x: x + 1, 0), timeout=0.02)


def escaped(g):
    inside = []
    g.cond(True, lambda: inside.append(g.constant(1) + 1), lambda: None)
    return inside[0]


def assigns_to_a_value(g, x):
    updated = x.assign(1.0)
    return g.cond(True, lambda: g.ops.assign(updated, 2.0), lambda: 0.0)


MISTAKES = {
    r"if_false\[1\] is None, but must be one value": lambda g, x: g.cond(
        True, lambda: (x, x), lambda: (x, None)
    ),
    r"keys \['b'\], but must be a dict": lambda g, x: g.cond(
        True, lambda: {"a": x}, lambda: {"b": x}
    ),
    "if_false is int32, but must be float32": lambda g, x: g.cond(
        True, lambda: x, lambda: g.constant(1)
    ),
    "predicate is float32": lambda g, x: g.cond(x, lambda: 1, lambda: 2),
    "at least one branch": lambda g, x: g.switch_case(0, []),
    "at least one value": lambda g, x: g.while_loop(lambda: True, lambda: (), ()),
    "body is a sequence of 3, but must be a sequence of 2": lambda g, x: g.while_loop(
        lambda a, b: a < b, lambda a, b: (a, b, b), (x, x)
    ),
    "body is float32, but must be int32": lambda g, x: g.while_loop(
        lambda a: a < 1, lambda _: x, 0
    ),
    "condition is float32": lambda g, x: g.while_loop(lambda a: a, lambda a: a, x),
    "has no value here": lambda g, x: escaped(g) + 1,
    "cannot fetch or feed": lambda g, x: escaped(g),
    "use the variable itself": assigns_to_a_value,
    "make it inside": lambda g, x: g.cond(True, [g.group(x.assign(2.0))].pop, g.group),
    "Sin": lambda g, x: g.cond(True, lambda: g.ops.Sin(x > 0), lambda: False),
    "what Graph.function gives": lambda g, x: g.ops.PartitionedCall([x], f="f", Tout=[x]),
    "another graph": lambda g, x: g.apply("While", [x], body=tensord.Graph().function(tuple, [])),
}


def test_a_graph_carries_on_after_any_mistake(session, g):
    x = g.variable(1.0)
    session.run(g.initializer())
    for message, mistake in MISTAKES.items():
        with pytest.raises(tensord.InvalidArgument, match=message):
            session.run(mistake(g, x))
        assert session.run(g.cond(x > 0, lambda: x + 1, lambda: x)) == 2, message
