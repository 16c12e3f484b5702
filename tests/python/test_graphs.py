"""Building graphs, and running them."""

import collections
import gc
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensord
from numpy.testing import assert_allclose, assert_array_equal

from tests.python.support import LARGE, wait_until


@pytest.fixture
def g():
    return tensord.Graph()


def test_a_handle_is_made_fed_and_deleted(session, g):
    h = session.run(g.get_session_handle(g.constant(10) * 5))
    holder, x = g.get_session_tensor(h.handle, "int32")
    assert session.run(x + 1, {holder: h.handle}) == 51
    assert session.run(x, {holder: session.put(np.int32(7))}) == 7
    assert session.run(x) == 50
    holder, deleter = g.delete_session_tensor(h.handle)
    assert session.run(deleter, {holder: h.handle}) is None
    with pytest.raises(tensord.NotFound):
        session.run(x)


EXPRESSIONS = [
    *("x + 1", "1 - x", "x * a", "a / x", "x // 2", "7 % x", "x ** 2", "2 ** x", "x @ x.T"),
    *("abs(-x)", "(x > 2) & ~(x >= 5) | (x < 2)", "x <= 3", "x.reshape([3, -1])"),
    *("x[1]", "x[-1, ::-1]", "x[..., None, 1:]", "x * 0.1"),
]


@pytest.mark.parametrize("is_eager", [False, True])
def test_operators_agree_with_numpy(session, g, is_eager):
    a = np.arange(1.0, 7).reshape(2, 3)
    x = session.put(a) if is_eager else g.constant(a)
    cases = [(text, text) for text in EXPRESSIONS]
    cases += [(f"x.reduce_{name}()", f"x.{name}()") for name in ("sum", "mean", "max", "min")]
    cases += [
        ("x.reduce_sum(1, True)", "x.sum(1, keepdims=True)"),
        ("x.cast(int)", "x.astype(int)"),
    ]
    for ours, numpys in cases:
        result, expected = eval(ours, {"x": x, "a": a}), eval(numpys, {"x": a, "a": a})
        value = np.asarray(result if is_eager else session.run(result))
        assert (value.dtype, value.shape) == (expected.dtype, expected.shape), ours
        assert_allclose(value, expected, rtol=1e-14, err_msg=ours)


def test_ops_take_lists_attributes_and_python_values(session, g):
    x = g.constant([3, 1, 2], "float16")
    top = g.ops.TopKV2(x, 2)
    assert_array_equal(session.run(top.output(1)), [0, 2])
    joined = session.run(g.ops.concat_v2([[9], x], 0))
    assert (joined.dtype, joined.tolist()) == (np.float16, [9, 3, 1, 2])
    assert session.run(g.ops.unpack(x, num=3).output(2) + 1) == 3
    assert session.run(g.ops.identity_n([x, 5]).output(1)).dtype == np.int32
    assert session.run(g.ops.sqrt(4)).dtype == np.float32
    assert session.run(g.ops.squeeze([[[1]]], squeeze_dims=[0])).shape == (1, 1)
    assert session.run(g.ops.einsum([x, x], equation="i,i->")) == 14
    assert session.run(g.ops.leaky_relu(-2.0, alpha=0.5)) == -1
    assert session.run(g.constant("a") + b"\0") == b"a\0"
    assert session.run(g.constant(2**40)) == 2**40


def test_a_mistake_fails_only_the_runs_that_need_it(session, g):
    count = g.variable(1)
    session.run(g.initializer())
    mistakes = {
        "did you mean Relu": g.ops.rellu(count),
        "int32 cannot hold 0.5": count * 0.5,
        "uint8 cannot hold 256": g.constant(1, "uint8") + 256,
        "got 2 inputs": g.ops.neg(1, 2),
        "no attribute 'axes'": g.ops.pack([1], axes=0),
        "needs the attribute 'DstT'": g.ops.cast(count),
        "attribute 'shape'": g.placeholder("int32", [1] * 13),
        "has no output 1": count.output(1),
        "no output to use": g.group() + 1,
        "list of outputs": g.ops.neg([count]),
        "unfed": g.placeholder("int32", name="unfed"),
        "unrelated": g.gradients(g.constant(1.0), [g.placeholder(float, name="unrelated")])[0],
    }
    for message, output in mistakes.items():
        with pytest.raises(tensord.Error, match=message):
            session.run(output)
        assert session.run(count) == 1
    with pytest.raises(tensord.InvalidArgument, match="another graph"):
        session.run([count, tensord.Graph().constant(1)])
    with pytest.raises(tensord.InvalidArgument, match="cannot fetch"):
        session.run("count")


def test_names_never_collide(session, g):
    x = g.constant(3.0)
    assert session.run(g.gradients(x * x, [x])) == [6]
    names = ["Const", "Const", "gradients", "gradients/x", "gradients_1/x"]
    assert session.run([g.ops.neg(x, name=name) for name in names]) == [-3] * 5


def test_fetches_keep_their_structure(session, g):
    Pair = collections.namedtuple("Pair", "left right")
    one = g.constant(1)
    result = session.run({"a": [one, (one + 1, g.group())], "b": Pair(one, None), "c": []})
    assert result == {"a": [1, (2, None)], "b": (1, None), "c": []}
    assert isinstance(result["b"], Pair)


def test_feeds_may_be_arrays_tensors_handles_and_names(session, g):
    x, y = g.placeholder("float32", [None], "x"), g.placeholder("float32")
    array = np.arange(LARGE, dtype="float32")
    tensor = session.put(array, "numbers")
    for value in (array, array.astype(">f8"), np.repeat(array, 2)[::2], tensor, tensor.handle):
        assert_array_equal(session.run(x + y, {(x, y): (value, "numbers")}), array * 2)
    with pytest.raises(tensord.InvalidArgument, match=r'feed "x.*int8'):
        session.run(x, {x: session.put(np.int8([1]))})


def test_a_repeated_run_takes_and_refuses_what_its_first_did(session, g):
    x, y = g.placeholder("float32"), g.placeholder("float32")
    difference = x - y
    resident = g.get_session_handle(difference)
    five = session.put(np.float32(5), name="five")
    for _ in range(2):
        for value in (five, five.handle, "five", 5, np.float32(5)):
            assert session.run(difference, {x: value, y: 1}) == 4
            assert session.run(difference, {y: value, x: 1}) == -4
        with pytest.raises(tensord.InvalidArgument, match=r"^feed .*: the tensor is int32"):
            session.run(difference, {x: session.put(np.int32(1)), y: 1})
    h, one = five, session.put(np.float32(1))
    for _ in range(100):
        h = session.run(resident, {x: h, y: one})
    assert float(h) == -95
    del h, one
    gc.collect()
    assert session.stats()["handles"] == 1


def test_a_registered_class_is_fed_and_fetched(session, g):
    class Span:
        def __init__(self, low, high):
            self.low, self.high = low, high

    tensord.register_fetch(Span, lambda span: ([span.low, span.high], lambda ends: range(*ends)))
    tensord.register_feed(Span, lambda span, value: {span.low: value.start, span.high: value.stop})
    span = Span(g.placeholder("int32"), g.placeholder("int32"))
    assert session.run([Span(span.low, span.high * 2)], {span: range(1, 3)}) == [range(1, 6)]


def test_a_constant_is_a_copy_and_a_graph_may_be_deep(session, g):
    array = np.zeros(LARGE)
    x = g.constant(array)[0]
    array[:] = 1
    for _ in range(1500):
        x += 1
    assert session.run(x) == 1500


def test_control_dependencies_order_updates(session, g):
    count = g.variable(0)
    with g.control_dependencies([count.assign_add(1)]):
        later, constant = count * 10, g.constant(5)
    session.run(g.initializer())
    assert [session.run(x) for x in (later, constant, count.assign_sub(2))] == [10, 5, 0]


def test_each_session_has_its_own_variables_unless_they_are_shared(daemon, session, g):
    private, shared = g.variable(1), g.variable(1, name="count", container="all")
    session.run(g.initializer())
    with tensord.connect(daemon.address) as other:
        other.run([private.assign(5), shared.assign_add(1)])
    assert session.run([private, shared]) == [1, 2]
    assert session.get("all/count").eval() == 2


def test_threads_build_and_run_one_graph(session, g):
    count = g.variable(0)
    session.run(g.initializer())
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: session.run(count.assign_add(n)), range(100)))
    assert session.run(count) == 4950


def test_a_dropped_graph_frees_its_variables(session):
    g = tensord.Graph()
    session.run(g.variable(np.ones(LARGE)).initializer)
    del g
    gc.collect()
    wait_until(lambda: session.list() == [])


def test_a_forked_child_runs_the_graph_afresh(daemon):
    script = """
        g = tensord.Graph()
        count, two = g.variable(1), session.put(np.int32(2))
        session.run(g.initializer())
        session.run(count.assign_add(int(float(two * 2))))
        if os.fork() == 0:
            session.run(g.initializer())
            print(session.run(count), (two * 3).eval())
            sys.exit()
        os.wait()
        print(session.run(count))
    """
    assert daemon.run(script).split() == ["1", "6", "5"]


def test_a_timeout_and_ctrl_c_each_end_a_run(session, g):
    result, x = g.variable(0.0), g.ops.random_uniform([1024, 1024], dtype="float32")
    for _ in range(2000):
        x = g.ops.softmax(x @ x)
    slow_update = result.assign(x.reduce_sum())
    session.run(g.initializer())
    with pytest.raises(tensord.DeadlineExceeded):
        session.run(slow_update, timeout=0.01)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            session.run(slow_update)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert session.run(result) == 0


def test_a_persistent_input_keeps_its_last_value(session, g):
    table = g.persistent("float32", [2], "table")
    total = table.reduce_sum()
    with pytest.raises(tensord.InvalidArgument, match="table"):
        session.run(total)
    session.run([], {table: [1, 2]})
    assert [session.run(total, feeds) for feeds in ({}, {table: [3, 4]}, {})] == [3, 7, 7]
    with pytest.raises(tensord.InvalidArgument):
        session.run(total, {table: [1, 2, 3]})
    assert session.run(total) == 7
    assert session.stats()["handles"] == 1


def test_eager_results_are_handles_that_end_when_dropped(session):
    a = session.put(np.eye(3, dtype="float32"))
    for _ in range(50):
        result = a @ a + 1
    assert_array_equal(session.get(result.handle), np.eye(3) + 1)
    assert session.stats()["handles"] == 2
    assert result.reduce_max() > 1 and not result.reduce_max() > 2
    values, indices = session.ops.top_k_v2(session.ops.concat_v2([result[0], [5]], 0), 1)
    assert (float(values), float(indices)) == (5, 3)
    with pytest.raises(tensord.InvalidArgument):
        a + session.put(np.eye(3))
