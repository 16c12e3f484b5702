"""The ways to run a graph, and the ways in which a run ends."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from tensorflow.core.protobuf import config_pb2
from tensorflow.python.client import timeline

from tests.tensorflow.daemon import wait_until
from tests.tensorflow.programs import TASK, compared, connect, error_of, initialize
from tests.tools.private_daemon import PATIENCE_SECONDS


def placeholders(count):
    return [tf.placeholder(tf.float32) for _ in range(count)]


@compared()
def test_any_nest_is_fetched_and_any_tensor_is_fed(session):
    x, words = tf.placeholder(tf.float32), tf.placeholder(tf.string)
    middle = x * 2
    last, fallback = middle + 1, tf.placeholder_with_default(3, [])
    yield session.run({"same": [last, last], "op": last.op, "fed": x}, {x: [1, 2]})
    yield session.run(last.name, {middle.name: 5})
    yield session.run(tf.identity(words), {words: [b"", b"\0\xff", b"x" * 300]})
    yield session.run(fallback + 1), session.run(fallback + 1, {fallback: 9})
    yield session.run(tf.SparseTensor([[0], [2]], last, [4]), {x: [1, 2]})


@compared()
def test_a_large_tensor_goes_there_and_back(session):
    x = tf.placeholder(tf.int32)
    yield session.run(x + 1, {x: np.arange(6_000_000)})


@compared()
def test_a_fetched_variable_is_fed_like_any_tensor(session):
    variable = tf.Variable(2.0)
    value = tf.convert_to_tensor(variable)
    initialize(session)
    yield session.run(value * 3, {value: 5.0}), session.run(value * 3)


@compared()
def test_threads_share_a_session(session):
    counter, x = tf.Variable(0), tf.placeholder(tf.int32)
    fetches = [x * x, tf.assign_add(counter, x, use_locking=True).op]
    initialize(session)
    with ThreadPoolExecutor(8) as pool:
        yield list(pool.map(lambda number: session.run(fetches, {x: number}), range(200)))
    yield session.run(counter)


@compared()
def test_a_partial_run_goes_on_where_it_stopped(session):
    a, b, c = placeholders(3)
    counter = tf.Variable(0.0)
    first = a + counter.assign_add(b)
    second = first * c
    initialize(session)
    runs = [session.partial_run_setup([first, second], [a, b, c]) for _ in range(2)]
    results = [session.partial_run(run, first, {a: i, b: 2}) for i, run in enumerate(runs)]
    for run, result in zip(runs[::-1], results, strict=True):
        yield result, session.partial_run(run, second, {c: result})
    yield session.run(counter)


@compared()
def test_a_partial_run_takes_many_steps(session):
    inputs, sums = placeholders(30), [tf.constant(0.0)]
    for x in inputs:
        sums.append(sums[-1] * 0.5 + x)
    run = session.partial_run_setup(sums[1:], inputs)
    for step, (x, total) in enumerate(zip(inputs, sums[1:], strict=True)):
        yield session.partial_run(run, total, {x: step})


@compared()
def test_a_partial_run_applies_gradients_to_the_forward_pass_that_it_returned(session):
    x, upstream = placeholders(2)
    weights = tf.Variable([1.0, -2.0])
    y = tf.tanh(x * weights)
    update = weights.assign_sub(tf.gradients(y, weights, upstream)[0])
    initialize(session)
    for _ in range(3):
        run = session.partial_run_setup([y, update], [x, upstream])
        error = session.partial_run(run, y, {x: [0.5, 0.25]}) - 1
        yield session.partial_run(run, update, {upstream: error})


@compared()
def test_a_partial_run_with_no_feeds_runs(session):
    y = tf.constant(2) * 3
    yield session.partial_run(session.partial_run_setup([y], []), y)


@pytest.mark.parametrize(
    "mistake",
    ["fetched", "fed", "other_fetch", "other_feed", "unfed", "finished", "unknown", "failed"],
)
@compared()
def test_a_mistake_in_a_partial_run_raises_the_same_error(session, mistake):
    a, b, c, other = placeholders(4)
    first = a + b
    second, outside = first * c, first * 2
    run = session.partial_run_setup([first, second], [a, b, c])
    if mistake == "failed":
        yield error_of(session.partial_run, run, first, {a: [1, 2], b: [1, 2, 3]})
        return
    yield session.partial_run(run, first, {a: 1, b: 2})
    if mistake == "finished":
        yield session.partial_run(run, second, {c: 3})
    arguments = {
        "fetched": (run, first, {c: 3}),
        "fed": (run, second, {a: 1, c: 3}),
        "other_fetch": (run, outside, {c: 3}),
        "other_feed": (run, second, {other: 1, c: 3}),
        "unfed": (run, second),
        "finished": (run, second, {c: 3}),
        "unknown": ("no such run", second, {c: 3}),
    }
    yield error_of(session.partial_run, *arguments[mistake])


def test_closing_a_session_frees_its_unfinished_partial_runs(daemon, style):
    a, b = placeholders(2)
    large = tf.fill([1 << 20], a)
    fetches = [tf.reduce_sum(large), large * b]
    with connect(daemon) as session:
        run = session.partial_run_setup(fetches, [a, b])
        assert session.partial_run(run, fetches[0], {a: 1}) == 1 << 20
        assert daemon.stat("bytes_in_use") >= 4 << 20
    wait_until(lambda: daemon.stat("bytes_in_use") == 0)


@compared()
def test_make_callable_runs_fetches_and_targets(session):
    x, total = tf.placeholder(tf.float32, []), tf.Variable(1.0)
    initialize(session)
    add = session.make_callable(total.assign_add(x).op, [x])
    scale = session.make_callable([total * x, {"x": x}], [x])
    read = session.make_callable(total + 0)
    for number in (1.0, 2.5):
        yield add(number), scale(number), read()


def callable_of(session, feeds=(), fetches=(), targets=()):
    def names(items):
        return [getattr(item, "name", item) for item in items]

    options = config_pb2.CallableOptions(
        feed=names(feeds), fetch=names(fetches), target=names(targets)
    )
    return session._make_callable_from_options(options)


@compared()
def test_a_callable_made_from_options_is_run_many_times(session):
    (x, y), count = placeholders(2), tf.Variable(0)
    initialize(session)
    call = callable_of(session, [y, x], [x - y, x * y], [count.assign_add(1).op])
    for number in range(3):
        yield call(np.float32([number, 1]), np.array(4, np.float32))
        yield callable_of(session, fetches=[count + number])()
    yield error_of(call, np.float32([1]))
    yield error_of(call, np.float32([1, 2]), np.float32([1, 2, 3]))
    yield error_of(callable_of, session, fetches=["absent:0"])
    yield error_of(callable_of, session, [x, x], [x])


def trace_of_run(session, fetch, feeds):
    metadata = tf.RunMetadata()
    session.run(fetch, feeds, tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE), metadata)
    return metadata.step_stats


@compared()
def test_a_full_trace_becomes_a_chrome_trace(session):
    x, weights = tf.placeholder(tf.float32), tf.Variable(np.ones((200, 200), np.float32))
    y = tf.reduce_sum(tf.tanh(tf.matmul(x, weights, name="product"), name="squash"), name="total")
    initialize(session)
    statistics = trace_of_run(session, y, {x: np.ones((200, 200))})
    assert f"{TASK}/device:CPU:0" in [device.device for device in statistics.dev_stats]
    trace = timeline.Timeline(statistics).generate_chrome_trace_format(show_memory=True)
    events = json.loads(trace)["traceEvents"]
    spans = {event["args"]["name"]: event for event in events if event["ph"] == "X"}
    chain = [spans[name] for name in ("product", "squash", "total")]
    assert chain[0]["dur"] > 0
    assert 0 < chain[0]["ts"] < chain[1]["ts"] <= chain[2]["ts"]
    yield [span["name"] for span in chain], [span["args"]["input0"] for span in chain[1:]]


@compared()
def test_only_a_traced_run_has_statistics(session):
    y, metadata = tf.random_uniform([3]) + 1, tf.RunMetadata()
    session.run(y, run_metadata=metadata)
    yield bool(metadata.step_stats.dev_stats)
    yield bool(trace_of_run(session, y, {}).dev_stats)


def long_work():
    """Minutes of it. The in-process session cannot judge: it finishes a run that has timed out."""
    matrix = product = tf.random_uniform([1500, 1500], dtype=tf.float64) / 750
    for _ in range(1000):
        product = tf.matmul(product, matrix)
    return product.op


@pytest.mark.parametrize("limit", ["run", "session"])
def test_work_stops_at_a_timeout_and_the_session_goes_on(daemon, style, limit):
    work, patient = long_work(), tf.RunOptions(timeout_in_ms=PATIENCE_SECONDS * 1000)
    config = {"operation_timeout_in_ms": 500} if limit == "session" else {}
    options = tf.RunOptions(timeout_in_ms=200) if limit == "run" else None
    with connect(daemon, **config) as session:
        with pytest.raises(tf.errors.DeadlineExceededError):
            session.run(work, options=options)
        wait_until(lambda: daemon.stat("calls_under_way") == 0)
        assert daemon.stat("bytes_in_use") < 1 << 20
        assert session.run(tf.constant(1) + 1, options=patient) == 2


def test_closing_a_session_cancels_its_running_call(daemon, style):
    work = long_work()
    with ThreadPoolExecutor(1) as pool, connect(daemon) as session:
        call = pool.submit(session.run, work)
        wait_until(lambda: daemon.stat("bytes_in_use") > 1 << 20)
        session.close()
        assert isinstance(call.exception(PATIENCE_SECONDS), tf.errors.CancelledError)
    wait_until(lambda: daemon.stat("calls_under_way") == daemon.stat("bytes_in_use") == 0)


@compared()
def test_nodes_that_are_never_run_need_not_be_supported(session):
    x = tf.placeholder(tf.float32, [])
    variable = tf.Variable(2.0)
    loop = tf.while_loop(lambda y: y < 100, lambda y: y * variable, [x])
    tf.gradients(loop, variable)
    tf.cond(x > 0, lambda: x, lambda: -x)
    tf.py_func(np.negative, [x], tf.float32)
    tf.train.Saver()
    tf.summary.scalar("x", x)
    tf.data.make_initializable_iterator(tf.data.Dataset.range(3).map(lambda i: i + 1)).get_next()
    initialize(session)
    yield session.run(x * variable, {x: 4})


def test_the_output_of_an_unsupported_op_can_be_fed(daemon, style):
    computed = tf.py_func(np.negative, [1.0], tf.float32, name="computed")
    with connect(daemon) as session:
        assert session.run(computed + 1, {computed: 2}) == 3
        options = config_pb2.CallableOptions(feed=[computed.name], fetch=[(computed + 1).name])
        error = error_of(session._make_callable_from_options(options), np.int8(2))
        assert isinstance(error, tf.errors.InvalidArgumentError)
        assert "input 0 is int8, but must be float32" in error.message


def test_a_run_that_needs_unsupported_ops_lists_them_all_and_does_nothing(daemon, style):
    x, counter = tf.placeholder(tf.float32), tf.Variable(0)
    needed = tf.py_func(np.negative, [tf.linalg.cholesky(x)], tf.float32) + tf.linalg.det(x)
    tf.linalg.inv(x)
    with connect(daemon) as session:
        initialize(session)
        error = error_of(session.run, [needed, counter.assign_add(1)], {x: np.eye(2)})
        assert isinstance(error, tf.errors.UnimplementedError)
        for name in ("PyFunc", "Cholesky", "MatrixDeterminant"):
            assert name in error.message
        assert "MatrixInverse" not in error.message
        assert session.run(counter) == 0


@compared()
def test_errors_have_tensorflows_classes(session):
    x, number = tf.placeholder(tf.float32), tf.placeholder(tf.int32)
    for fetch, feeds in (
        (x + 1, {}),
        (tf.matmul(x, x), {x: np.ones((2, 3))}),
        (1 // number, {number: 0}),
        (tf.gather([1, 2], number), {number: 2}),
        (tf.check_numerics(x, "bad"), {x: np.nan}),
        (tf.raw_ops.Assert(condition=x > 0, data=[x]), {x: -1}),
        (tf.ensure_shape(x, [2]), {x: [1]}),
        (tf.Variable(1).assign_add(1), {}),
    ):
        yield error_of(session.run, fetch, feeds)
    counter = tf.Variable(0)
    count = counter.count_up_to(1)
    session.run(counter.initializer)
    yield session.run(count), error_of(session.run, count)


@compared()
def test_an_error_points_at_the_operation_that_failed(session):
    x = tf.placeholder(tf.float32)
    y = tf.matmul(x, x, name="layer/product") + 1
    yield error_of(session.run, y, {x: np.ones((2, 3))}).op.name


def test_a_run_beyond_the_memory_limit_is_refused(start_daemon, style):
    size = tf.placeholder(tf.int32)
    total = tf.reduce_sum(tf.fill([size], 1.0))
    with connect(start_daemon("--memory-limit", "16M")) as session:
        with pytest.raises(tf.errors.ResourceExhaustedError):
            session.run(total, {size: 1 << 24})
        assert session.run(total, {size: 8}) == 8
