"""Products that are fused into what takes them, and writes to variables that are put off."""

import json

import numpy as np
import pytest
import tensord
from tensord import optimizers

from tests.python import state

# Large enough for writes to be put off, with room for a depth of 24.
ROWS, COLUMNS = 170, 231

ACTIVATIONS = {
    "Relu": lambda x: np.maximum(x, 0),
    "Relu6": lambda x: np.clip(x, 0, 6),
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "Selu": lambda x: 1.05070098 * np.where(x < 0, 1.67326324 * np.expm1(x), x),
    "Tanh": np.tanh,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Softsign": lambda x: x / (1 + abs(x)),
}


def whole(*shape, seed=0, dtype="float32"):
    """Small whole numbers, so that every order of summation gives the same bits."""
    return np.random.default_rng([seed, *shape]).integers(-3, 4, shape).astype(dtype)


@pytest.fixture
def steps_of(session, tmp_path):
    """Runs with a trace. Gives the results, and the names of the nodes in each fused step."""

    def run(fetches, feeds=None):
        results = session.run(fetches, feeds, trace=tmp_path / "trace")
        events = json.loads((tmp_path / "trace").read_text())["traceEvents"]
        return results, [event["name"].split("+") for event in events if "+" in event["name"]]

    return run


def test_a_layer_is_one_step_with_the_results_of_three(session, steps_of):
    for dtype in ("float32", "float64", "float16"):
        g = tensord.Graph()
        x, w, b = (g.placeholder(dtype) for _ in range(3))
        product = x @ w
        total = product + b
        for name, formula in ACTIVATIONS.items():
            y = getattr(g.ops, name)(total)
            for left, right, addend in [
                ((5, 9), (9, 47), (47,)),
                ((130, 9), (9, 32), (130, 32)),
                ((70, 40), (40, 3), (1, 3)),
                ((9, 9), (9, 9), (9, 1)),
                ((2, 5, 9), (9, 4), (4,)),
                ((5, 9), (9, 4), (2, 1, 1)),
                ((5, 0), (0, 4), (4,)),
            ]:
                feeds = {x: whole(*left) / 4, w: whole(*right, seed=1), b: whole(*addend, seed=2)}
                sums = (feeds[x] @ feeds[w] + feeds[b]).astype("float64")
                actual, fused = steps_of(y, feeds)
                assert [product.name, total.name, y.name] in fused
                tolerance = 1e-3 if dtype == "float16" else 1e-6
                np.testing.assert_allclose(actual, formula(sums), tolerance, tolerance)
            assert np.array_equal(session.run([y, total], feeds)[1], sums)
            assert not session.run([y, product], feeds)[1].any()


def test_a_fused_product_still_gives_its_shape(steps_of):
    g = tensord.Graph()
    x = g.placeholder("float32")
    product = x @ x
    total, values = product + 1, whole(2, 3, 3)
    for dtypes in (["int32"], ["int64", "int64"], ["int32", "int64"]):
        shapes = [g.ops.Shape(product, out_type=dtype) for dtype in dtypes]
        for value in (values, values[0]):
            (actual, *dims), fused = steps_of([total, *shapes], {x: value})
            assert np.array_equal(actual, value @ value + 1)
            assert [(each.dtype, tuple(each)) for each in dims] == [
                (d, value.shape) for d in dtypes
            ]
            assert ([product.name, total.name] in fused) == (len(set(dtypes)) == 1)


def test_errors_name_the_node_at_fault(session):
    g = tensord.Graph()
    x, w, b = (g.placeholder("float32") for _ in range(3))
    product = g.ops.MatMul(x, w, name="product")
    y = g.ops.Relu(g.ops.BiasAdd(product, b, name="biased"), name="y")
    total = g.variable(whole(2, 2))
    adding = g.ops.AssignAdd(total, product, name="adding")
    good = {x: whole(2, 3), w: whole(3, 4), b: whole(4)}
    for wrong, fetch, message in [
        ({w: whole(2, 4)}, y, r'"product[^+]*" \(MatMul\): inner sizes differ'),
        ({x: whole(1, 2, 3)}, y, r'"product[^+]*" \(MatMul\): both operands must be matrices'),
        ({b: whole(1, 4)}, y, r'biased.*" \(BiasAdd\): the bias for \[2,4\]'),
    ]:
        with pytest.raises(tensord.InvalidArgument, match=message):
            session.run(fetch, good | wrong)
    with pytest.raises(tensord.FailedPrecondition, match=r"adding.*uninitialized"):
        session.run(adding, good)
    session.run(total.initializer)
    with pytest.raises(tensord.InvalidArgument, match=r"adding.*\[2,4\].*\[2,2\]"):
        session.run(adding, good)
    assert np.array_equal(session.run(total), whole(2, 2))


@pytest.mark.parametrize(
    "optimizer",
    [
        optimizers.SGD(0.5),
        optimizers.Momentum(0.5, nesterov=True),
        optimizers.Adagrad(0.5),
        optimizers.RMSProp(0.5),
        optimizers.Adam(0.5),
    ],
    ids=lambda optimizer: type(optimizer).__name__,
)
def test_an_optimizer_takes_a_product_as_it_takes_its_result(session, steps_of, optimizer):
    for dtype, inputs, weights in [
        ("float32", (3, 29), (29, 47)),
        ("float32", (513, 7), (7, 33)),
        ("float32", (3, 171, 7), (7, 33)),
        ("float32", (3, 29), (29, 5)),
        ("float32", (2, 3, 7), (7, 33)),
        ("float32", (2, 3, 7), (1, 7, 33)),
        ("float32", (3, 7), (2, 7, 33)),
        ("float64", (3, 29), (29, 47)),
    ]:
        g = tensord.Graph()
        w, x = g.variable(whole(*weights, dtype=dtype)), g.placeholder(dtype)
        scales = whole(inputs[-2], weights[-1], seed=1, dtype=dtype)
        gradients = g.gradients(((x @ w) * scales).reduce_sum(), [w])
        train, results = optimizer.apply(gradients, [w]), []
        for fetches in ([train], [train, gradients]):
            session.run(g.initializer())
            for seed in range(2):
                _, fused = steps_of(fetches, {x: whole(*inputs, seed=seed)})
            assert any("Apply" in names[-1] for names in fused) == (len(fetches) == 1)
            results.append(session.run(w))
        np.testing.assert_allclose(*results, 1e-6, 1e-6)
        assert not np.array_equal(results[0], whole(*weights))


def test_an_optimizer_does_not_shield_a_deep_product_from_a_deadline(session):
    g = tensord.Graph()
    side, dims = 2048, g.placeholder("int32")
    w = g.variable(g.ops.Fill([side, side], np.float32(0)))
    x = g.variable(g.ops.Fill(dims, np.float32(1)))
    session.run(g.initializer(), {dims: [8 * side, side]})
    ones = x.reshape([-1, side])  # a ref would keep the product from being fused
    train = g.ops.ApplyGradientDescent(w, 1.0, g.ops.MatMul(ones, ones, transpose_a=True))
    with pytest.raises(tensord.DeadlineExceeded):
        session.run(g.group(train), timeout=0.01)
    assert session.run(w.reduce_sum()) == 0


def test_an_optimizer_reads_its_gradient_in_its_own_round(session):
    g = tensord.Graph()
    w, gradient = g.variable(np.float32([0, 0])), g.variable(np.float32([1, 1]))
    x, rate = g.placeholder("float32"), g.placeholder("float32")
    adding, train = gradient.assign_add(x), g.ops.ApplyGradientDescent(w, rate, gradient)
    session.run(g.initializer())
    with session.partial_run([adding, train], [x, rate]) as p:
        p.run(adding, {x: [1, 2]})
        assert p.run(train, {rate: -1}).tolist() == [2, 3]


class Total:
    """A shared variable that adds up products, and what it should hold."""

    def __init__(self, session):
        g = self.graph = tensord.Graph()
        self.session, self.expected, self.count = session, whole(ROWS, COLUMNS), 0
        self.variable = g.variable(self.expected, name="total", container="model")
        self.a, self.b = g.placeholder("float32"), g.placeholder("float32")
        product = g.ops.MatMul(self.a, self.b, transpose_a=True)
        self.adding = g.group(self.variable.assign_add(product))
        self.clearing = g.group(self.variable.assign(g.ops.Fill([ROWS, COLUMNS], np.float32(0))))
        session.run(g.initializer())
        self.add(100)  # so that it has a buffer of its own, with no zeros to be found by chance

    def clear(self):
        self.session.run(self.clearing)
        self.expected = np.zeros_like(self.expected)

    def add(self, depth):
        self.count += 1
        a, b = whole(depth, ROWS, seed=self.count), whole(depth, COLUMNS, seed=self.count)
        self.session.run(self.adding, {self.a: a, self.b: b})
        self.expected = self.expected + a.T @ b

    def follow(self, history):
        for depth in history:
            self.clear() if depth is None else self.add(depth)


def through_optimizer(total):
    w = total.graph.variable(np.zeros_like(total.expected))
    total.session.run(w.initializer)
    return total.session.run(total.graph.ops.ApplyGradientDescent(w, -1.0, total.variable))


def through_update(total):
    total.expected += 1
    return total.session.run(total.variable.assign_add(np.ones_like(total.expected)))


READERS = {
    "fetch": lambda total: total.session.run(total.variable),
    "op": lambda total: total.session.run(total.variable * 1),
    "get": lambda total: total.session.get("model/total").numpy(),
    "optimizer": through_optimizer,
    "update": through_update,
}
# The depths of products, and None for clearing.
HISTORIES = [[None], [None, 0], [None, 3, 12], [5], [None, 12, 12, 1], [None, 13], [None, 3, 13]]


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_every_reader_sees_the_writes_that_were_put_off(session, read):
    total = Total(session)
    for history in [*HISTORIES, [3, None, 4]]:
        total.follow(history)
        assert np.array_equal(read(total), total.expected), history
        total.add(2)
        assert np.array_equal(session.run(total.variable), total.expected), history


def test_products_wait_as_factors_until_the_total_is_read(session):
    total = Total(session)
    settled = session.stats()["bytes_in_use"]
    total.follow([None, 3, 4])
    assert 0 < session.stats()["bytes_in_use"] - settled <= total.expected.nbytes / 4
    session.run(total.variable.reduce_sum())
    assert session.stats()["bytes_in_use"] - settled < 1000


def test_clearing_leaves_an_earlier_value_alone(session):
    total = Total(session)
    earlier, expected = session.get("model/total"), total.expected
    total.follow([None, 3])
    assert np.array_equal(session.run(total.variable), total.expected)
    assert np.array_equal(earlier.numpy(), expected)


def test_only_zeros_clear_and_shapes_are_checked(session, steps_of):
    g = tensord.Graph()
    x, dims = g.variable(whole(ROWS, COLUMNS)), g.placeholder("int32")
    session.run(x.initializer)
    assert np.signbit(session.run(x.assign(g.ops.Fill([ROWS, COLUMNS], np.float32(-0.0))))).all()
    session.run(x.initializer)
    zeros = g.ops.Fill(dims, np.float32(0))
    for wrong in ([ROWS, 2], [-1, 2]):
        with pytest.raises(tensord.InvalidArgument):
            session.run(x.assign(zeros), {dims: wrong})
    assert np.array_equal(session.run(x), whole(ROWS, COLUMNS))
    for shape, value in [((ROWS, COLUMNS), g.ops.ZerosLike(x)), ((3, 2), zeros)]:
        actual, fused = steps_of(g.ops.Assign(x, value, validate_shape=False), {dims: shape})
        assert fused and np.array_equal(actual, np.zeros(shape))


@pytest.mark.parametrize("history", [[None], [None, 3, 4]], ids=["cleared", "added to"])
def test_a_snapshot_holds_the_writes_that_were_put_off(tmp_path_factory, history):
    keeper = state.Keeper(tmp_path_factory.mktemp("keeper"))
    with keeper.running() as session:
        total = Total(session)
        session.snapshot()
        total.follow(history)
        assert keeper.terminate() == 0
    with keeper.running() as session:
        assert np.array_equal(session.get("model/total").numpy(), total.expected)
