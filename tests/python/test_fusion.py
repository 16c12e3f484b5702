"""Chains of elementwise ops run as one step on the CPU, and nothing else shows it.

tests/fault/plans_test.c checks their results on random graphs.
"""

import json
import re

import numpy as np
import pytest
import tensord
from numpy.testing import assert_array_equal


def traced(session, tmp_path, fetches, feeds):
    """The results, and the name of each step."""
    results = session.run(fetches, feeds, trace=tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    return results, [event["name"] for event in events if event["ph"] == "X"]


def test_a_chain_overwrites_only_what_nothing_will_read(session):
    g, a = tensord.Graph(), np.arange(5000, dtype="float32")
    x = g.placeholder("float32")
    dying = g.ops.reverse_v2(x, [0])
    early = dying + 1
    resident = session.put(a)
    results = session.run([early, early * dying - x], {x: resident})
    assert_array_equal(results, [a[::-1] + 1, (a[::-1] + 1) * a[::-1] - a])
    assert_array_equal(resident.numpy(), a)


def test_results_that_outgrow_the_cache_are_whole(session):
    g = tensord.Graph()
    column, row = np.arange(2111.0)[:, None], np.arange(1003.0)  # rows that straddle cache lines
    x, y = g.placeholder("float64"), g.placeholder("float64")
    feeds, product = {x: column, y: row}, x * y
    assert np.array_equal(session.run(product, feeds), column * row)
    first, second = session.run([product, product + y], feeds)
    assert np.array_equal(first, column * row) and np.array_equal(second, column * row + row)


def test_an_error_names_the_node_that_fails(session, tmp_path):
    g = tensord.Graph()
    x, y = g.placeholder("float32"), g.placeholder("float32")
    last = g.ops.neg(g.ops.mul(g.ops.exp(x, name="a"), y, name="b"), name="c")
    result, (name,) = traced(session, tmp_path, last, {x: [0], y: [2]})
    assert result == [-2] and re.fullmatch(r"a\.\d+\+b\.\d+\+c\.\d+", name)
    with pytest.raises(
        tensord.InvalidArgument, match=r'node "b\.\d+" \(Mul\): incompatible shapes'
    ):
        session.run(last, {x: [1, 2], y: [1, 2, 3]})


def test_shapes_with_no_elementwise_answer_keep_their_own(session):
    g = tensord.Graph()
    x, y = g.placeholder("int32"), g.placeholder("int32")
    differs = ~g.ops.equal(-x, y, incompatible_shape_error=False)
    assert session.run(differs, {x: [0, 0], y: [0, 0, 0]}).tolist() is True
    assert session.run(-x + y, {x: [1], y: np.zeros((0, 3), "int32")}).shape == (0, 3)


def test_a_dead_input_kills_only_the_members_that_depend_on_it(session):
    g = tensord.Graph()
    x, is_taken = g.placeholder("int32"), g.placeholder("bool")
    live = x + 1
    product = live * g.ops.switch(x, is_taken).output(1)
    assert session.run([live, g.ops.merge([product, x])], {x: 3, is_taken: False}) == [4, 3]
    assert session.run([live, g.ops.merge([product, x])], {x: 3, is_taken: True}) == [4, 12]


def test_a_deadline_stops_a_long_chain(session):
    g = tensord.Graph()
    x = g.placeholder("float64")
    y = g.ops.greater(g.ops.sin(x.reshape([-1, 1]) * x) ** 1.5, 0)
    with pytest.raises(tensord.DeadlineExceeded):
        session.run(y, {x: np.arange(30_000.0)}, timeout=0.05)


def test_an_op_that_needs_equal_shapes_refuses_a_scalar(session):
    g = tensord.Graph()
    x, y = g.placeholder("float32"), g.placeholder("float32")
    with pytest.raises(
        tensord.InvalidArgument, match=r"\(TanhGrad\): the inputs must have the same"
    ):
        session.run(-g.ops.tanh_grad(x, y), {x: [1, 2], y: 3})
