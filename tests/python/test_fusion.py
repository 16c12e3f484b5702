"""Chains of elementwise ops run as one step on the CPU, and nothing else shows it."""

import json
import random
import re

import numpy as np
import pytest
import tensord
from numpy.testing import assert_array_equal

FLOATS = ["float16", "float32", "float64"]
NUMBERS = [*FLOATS, "uint8", "int32", "int64"]
ON_NUMBERS = {
    1: ["Neg", "Square", "Abs", "Relu"],
    2: ["AddV2", "Sub", "Mul", "Maximum", "SquaredDifference", "Less", "Equal"],
}
ON_FLOATS = {1: ["Tanh", "Sigmoid", "Elu", "LeakyRelu", "Sin", "IsNan"], 2: ["RealDiv", "Xdivy"]}
ON_BOOLS = {1: ["LogicalNot"], 2: ["LogicalAnd", "LogicalOr", "NotEqual"]}


class RandomGraph:
    """Each node is also run alone, as it is added. That gives what the whole must compute."""

    def __init__(self, session, seed, shape):
        self.session, self.g = session, tensord.Graph()
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.shapes = [shape, shape, shape, (), shape[-1:], (*shape[:-1], 1), (1, *shape)]
        self.kinds = range(10)
        if seed % 3 == 0:  # only formulas, of scalars and one shape: tiny ones have a shortcut
            self.shapes, self.kinds = self.shapes[:4], range(4, 10)
        self.feeds, self.values, self.nodes = {}, {}, []
        self.add_input(self.random.choice(NUMBERS), shape)

    def add_input(self, dtype, shape):
        value = np.asarray(self.numbers.uniform(0 if "u" in dtype else -4, 4, shape))
        holder = self.g.placeholder(dtype)
        self.feeds[holder] = self.values[holder] = (
            value > 0 if dtype == "bool" else value.astype(dtype)
        )
        return holder

    def pick(self, dtype, shape=None):
        known = [
            node
            for node, value in self.values.items()
            if value.dtype == dtype and value.shape in ([shape] if shape else self.shapes)
        ]
        if known and self.random.random() < 0.7:
            return self.random.choice(known)
        return self.add_input(dtype, shape or self.random.choice(self.shapes))

    def choose_op(self, x):
        dtype, shape = self.values[x].dtype.name, self.values[x].shape
        kind = self.random.choice(self.kinds)
        if kind == 0:
            return "Cast", [x], {"DstT": self.random.choice([*NUMBERS, "bool"])}
        if kind == 1:
            return "SelectV2", [self.pick("bool"), x, self.pick(dtype)], {}
        if kind == 2 and shape:
            rows = self.add_input("bool", shape[:1])
            return (
                "Select",
                [self.add_node("LogicalNot", [rows], {}), self.pick(dtype, shape), x],
                {},
            )
        if kind == 3 and shape and dtype != "bool":
            terms = [self.pick(dtype, shape) for _ in range(self.random.randint(1, 8))]
            return "AddN", [[x, *terms]], {}
        table = (
            ON_BOOLS
            if dtype == "bool"
            else ON_FLOATS
            if dtype in FLOATS and kind > 6
            else ON_NUMBERS
        )
        others = [self.pick(dtype) for _ in range(self.random.randrange(2))]
        return self.random.choice(table[1 + len(others)]), [*others, x], {}

    def add_node(self, op, inputs, attributes):
        node = self.g.apply(op, *inputs, **attributes)
        sources = inputs[0] if op == "AddN" else inputs
        alone = self.session.run(node, {source: self.values[source] for source in sources})
        self.values[node] = np.asarray(alone)
        self.nodes.append(node)
        return node

    def grow(self):
        recent = [node for node, value in self.values.items() if value.shape in self.shapes][-3:]
        self.add_node(*self.choose_op(self.random.choice(recent)))


def traced(session, tmp_path, fetches, feeds):
    """The results, and the name of each step."""
    results = session.run(fetches, feeds, trace=tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    return results, [event["name"] for event in events if event["ph"] == "X"]


@pytest.mark.parametrize(
    ("shape", "graphs"),
    [((1,), 10), ((3, 5), 40), ((4, 4), 10), ((2, 67, 19), 15), ((37, 1301), 4)],
)
def test_random_graphs_give_what_their_nodes_give_alone(session, tmp_path, shape, graphs):
    nodes = steps = 0
    for seed in range(graphs):
        graph = RandomGraph(session, seed * 10_000 + sum(shape), shape)
        for _ in range(graph.random.randint(2, 30)):
            graph.grow()
        fetches = [node for node in graph.nodes[:-1] if graph.random.random() < 0.2] + graph.nodes[
            -1:
        ]
        results, names = traced(session, tmp_path, fetches, graph.feeds)
        for node, result in zip(fetches, results, strict=True):
            assert_array_equal(np.asarray(result), graph.values[node], f"seed {seed}", strict=True)
        nodes += sum(name.count("+") + 1 for name in names)
        steps += len(names)
    assert steps < nodes / 2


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
