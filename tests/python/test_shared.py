"""Tables, accumulators, queues and barriers."""

import itertools
import multiprocessing
import pickle
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensord
import torch

from tests.python.support import LARGE, is_in_daemon_memory, wait_until


def test_a_table_is_a_vocabulary_in_either_direction(session):
    ids = session.table("ids", str, "int64", default=-1)
    ids.insert(["cat", "né"], [0, 1])
    assert ids.lookup([["né", "dog"]]).tolist() == [[1, -1]]
    assert session.table("ids").lookup("dog") == -1
    assert session.table("ids", default=7).lookup(b"dog") == 7
    words = session.table("words", "int64", str)
    words.import_(*reversed(ids.export()))
    words.remove(1)
    assert words.lookup([0, 1]).tolist() == [b"cat", b""]
    assert (words.size(), words.dtypes, words.shapes) == (1, ("int64", "string"), ((), ()))


def test_a_scalar_default_fills_a_row(session):
    rows = session.table("rows", "int32", "float32", [2], default=0.5)
    rows.insert([4], torch.ones(1, 2))
    assert rows.lookup([4, 5]).tolist() == [[1, 1], [0.5, 0.5]]
    with pytest.raises(tensord.InvalidArgument, match="default_value"):
        session.table("rows", default=[1, 2, 3])


def test_accumulators_drop_old_gradients_and_count_the_rest(session):
    dense = session.accumulator("dense", "float64", [None])
    dense.set_step(2)
    for step, gradient in (1, [9, 9]), (2, [1, 2]), (None, [3, 4]):
        dense.apply(gradient, step)
    mean, count = dense.take()
    assert (mean.tolist(), count) == ([2, 3], 2)

    session.accumulator("sparse", "float32", [10, 1], sparse=True, sum=True)
    sparse = session.accumulator("sparse")
    sparse.apply_sparse([7, 2], [[1], [2]])
    sparse.apply_sparse(session.put(np.int32([7])), [[4]])
    indices, rows, count = sparse.take_sparse(2)
    assert (indices.tolist(), rows.tolist(), count) == ([2, 7], [[2], [5]], 2)
    assert (sparse.is_sparse, dense.is_sparse) == (True, False)


def test_a_queue_iterates_until_it_is_closed(session):
    queue = session.queue("q", ["int64", str], [[], []], capacity=3)
    queue.put(1, "a")
    queue.put_many([2, 3], ["b", "c"])
    with pytest.raises(tensord.DeadlineExceeded):
        queue.put(4, "d", timeout=0.01)
    queue.close()
    with pytest.raises(tensord.Cancelled):
        queue.put(4, "d")
    assert list(queue) == [(1, b"a"), (2, b"b"), (3, b"c")]


def test_a_timeout_of_zero_takes_what_is_there_and_loses_nothing(session):
    queue = session.queue("q", "int32", [])
    with pytest.raises(tensord.DeadlineExceeded):
        queue.take(timeout=0)
    queue.put_many(range(200))
    assert [queue.take(timeout=0) for _ in range(200)] == list(range(200))


def test_queues_pad_and_shuffle(session):
    padded = session.queue("padded", "int32", [None], pad=True)
    padded.put([1])
    padded.put([2, 3])
    assert padded.take_many(2).tolist() == [[1, 0], [2, 3]]

    shuffled = session.queue("shuffled", "int32", [], shuffle=True, reserve=50, seed=1)
    shuffled.put_many(range(50))
    with pytest.raises(tensord.DeadlineExceeded):
        shuffled.take(timeout=0.01)
    shuffled.close()
    order = shuffled.take_many(60, allow_fewer=True).tolist()
    assert order != sorted(order) == list(range(50))


def test_a_barrier_joins_components_by_key(session):
    barrier = session.barrier("b", ["int32", "float32"], [[], [2]])
    barrier.insert(0, ["x", "y"], [1, 2])
    barrier.insert(1, ["y"], [[3, 4]])
    assert (barrier.size(), barrier.incomplete_size()) == (1, 1)
    assert [part.tolist() for part in barrier.take()] == [[b"y"], [2], [[3, 4]]]
    barrier.close(cancel=True)
    with pytest.raises(tensord.OutOfRange):
        barrier.take()


REFUSED = {
    "give the dtype": lambda s: s.queue("x", capacity=1),
    "capacity must be": lambda s: s.queue("x", "int32", capacity=0),
    "2 dtypes, 1 shapes": lambda s: s.barrier("x", ["int32", "int32"], [[]]),
    "a shape cannot be": lambda s: s.accumulator("x", "float32", 3),
    "needs a list of shapes": lambda s: s.queue("x", ["int32", "int32"], 3),
    "seed cannot be": lambda s: s.queue("x", "int32", shuffle=True, seed=2**63),
    "or just a name": lambda s: s.table("x", shape=np.array([2, 3])),
    r"value is int32\[3\]": lambda s: s.table("x", "int32", "int32", [2], default=[1, 2, 3]),
    "both its keys": lambda s: s.table("x", "int32"),
    "default: int32 cannot hold": lambda s: s.table("x", "int32", "int32", default=0.5),
    "component 0: int32 cannot hold 1.5": lambda s: s.queue("q").put(1.5),
    "1 components, not 2": lambda s: s.queue("q").put(1, 2),
    "count is -1": lambda s: s.queue("q").take_many(-1),
    'table "q": that name is a queue': lambda s: s.table("q"),
    'queue "q": .*int64': lambda s: s.queue("q", "int64"),
}


def test_bad_arguments_are_named_and_make_nothing(session):
    session.queue("q", "int32")
    for phrase, call in REFUSED.items():
        with pytest.raises(tensord.InvalidArgument, match=phrase):
            call(session)
    assert [entry.name for entry in session.list()] == ["q"]


@pytest.mark.parametrize("kind", ["table", "accumulator", "queue", "barrier"])
def test_what_is_deleted_stays_deleted(session, kind):
    open_it = getattr(session, kind)
    old = open_it("x", *(["int32", "int32"] if kind == "table" else ["float32", []]))
    pickled = pickle.dumps(old)
    assert pickle.loads(pickled).dtypes == old.dtypes
    session.delete(old)
    for call in old.size, lambda: open_it("x"), lambda: pickle.loads(pickled):
        with pytest.raises(tensord.NotFound, match=f'{kind} "x"'):
            call()


def look_up(table, keys, answers):
    for key in keys:
        answers.put(table.lookup(key))
    answers.close()


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("passing", [lambda same: same, lambda it: pickle.loads(pickle.dumps(it))])
def test_objects_serve_a_forked_child_and_keep_their_default(session, passing):
    session.table("t", "int32", "int32", default=-1).insert(1, 10)
    table = session.table("t", default=-2)
    keys, answers = session.queue("keys", "int32"), session.queue("answers", "int32")
    arguments = [passing(each) for each in (table, keys, answers)]
    child = multiprocessing.get_context("fork").Process(target=look_up, args=arguments)
    child.start()
    keys.put(1)
    keys.put(2)
    keys.close()
    assert list(answers) == [10, -2]
    child.join()
    assert (child.exitcode, table.size()) == (0, 1)


def test_a_large_element_passes_between_processes_with_no_copy(daemon, session):
    queue = session.queue("q", "float32")
    script = f"""
        draft = session.empty({LARGE})
        draft.numpy()[:] = 7
        kept = draft.commit("kept")
        session.queue("q").put(kept)
    """
    daemon.run(script)
    element = queue.take()
    assert is_in_daemon_memory(element.ctypes.data)
    assert element.sum() == 7 * LARGE
    assert session.stats()["bytes_in_use"] < 1.5 * element.nbytes  # with the name's


def test_ctrl_c_ends_a_wait_and_takes_nothing(daemon, session):
    queue = session.queue("q", "int32")
    script = """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        queue = session.queue("q")
        try:
            queue.take()
        except KeyboardInterrupt:
            print("interrupted")
        print(queue.take())
    """
    with daemon.client(script) as process:
        wait_until(lambda: session.stats()["waiters"] == 1)
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == "interrupted\n"
        queue.put(5)
        assert process.stdout.readline() == "5\n"


def test_an_interrupt_just_after_the_reply_loses_no_element(session, monkeypatch):
    queue = session.queue("q", "int32", [])
    queue.put_many([1, 2])
    call = tensord._native.call_shared

    def interrupted(*arguments):
        call(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(tensord._native, "call_shared", interrupted)
        with pytest.raises(KeyboardInterrupt):
            queue.take()
    assert (queue.size(), queue.take(), queue.take()) == (1, 1, 2)


def test_a_graph_builds_the_ops_and_shares_the_object(session):
    g = tensord.Graph()
    dtypes = ["int32", "float32"]
    handle = g.ops.FIFOQueueV2(component_types=dtypes, shapes=[[], [2]], shared_name="q")
    session.run(g.ops.QueueEnqueueV2(handle, [1, [2.0, 3.0]]))
    queue = session.queue("q", dtypes, [[], [2]])
    queue.put(*queue.take())
    first = g.ops.QueueDequeueV2(handle, component_types=dtypes)
    number, vector = session.run([first, first.output(1)])
    assert (number, vector.tolist()) == (1, [2, 3])

    accumulator = g.ops.ConditionalAccumulator(dtype="float32", shape=[], shared_name="a")
    session.run(g.ops.AccumulatorApplyGradient(accumulator, 0, 2.5))
    assert session.accumulator("a").take() == (2.5, 1)


def test_a_second_interrupt_at_any_point_loses_no_element(session):
    def take_until_call(limit):
        """Signal handlers run as a C function returns."""
        calls = itertools.count()

        def interrupt(frame, event, _):
            if event == "c_return" and frame.f_code.co_name == "_take" and next(calls) == limit:
                raise KeyboardInterrupt

        sys.setprofile(interrupt)
        try:
            return [queue.take(timeout=0)]
        except KeyboardInterrupt:
            return []
        finally:
            sys.setprofile(None)

    queue = session.queue("q", "int32", [])
    queue.put_many(range(20))
    queue.close()
    taken = [each for limit in (0, 0, 0, 1, 0, 2) for each in take_until_call(limit)]
    assert len(taken) < 6
    assert [*taken, *queue] == list(range(20))


def test_an_empty_list_is_a_batch_of_no_rows(session):
    table = session.table("t", str, "float32", [2])
    table.insert("a", [1, 2])
    table.insert([], [])
    assert table.size() == 1
    table.import_([], [])
    queue = session.queue("q", ["int32", str], [[2], [None]], pad=True)
    queue.put_many([], [])
    assert (table.size(), queue.size()) == (0, 0)
    sparse = session.accumulator("a", "float32", [None, 2], sparse=True)
    sparse.apply_sparse([], [])
    _, rows, count = sparse.take_sparse()
    assert (rows.shape, count) == ((0, 2), 1)


def test_a_timeout_of_zero_outlasts_the_work_of_others(session):
    queue = session.queue("q", "float32", [1 << 14])
    queue.put_many(np.zeros((320, 1 << 14), "float32"))
    with ThreadPoolExecutor(4) as pool:
        batches = pool.map(lambda _: len(queue.take_many(8, timeout=0)), range(40))
        assert sum(batches) == 320

        accumulator = session.accumulator("a", "float32", [LARGE])
        gradient = session.put(np.ones(LARGE, "float32"))
        for _ in range(10):
            accumulator.apply(gradient)
            others = [pool.submit(accumulator.apply, gradient) for _ in range(4)]
            others[0].result()
            assert accumulator.take(timeout=0)[1] > 1


def test_a_timeout_ends_a_wait_behind_another_wait(session):
    queue = session.queue("q", "int32", [])
    queue.put(1)
    with ThreadPoolExecutor(1) as pool:
        batch = pool.submit(queue.take_many, 2)
        wait_until(lambda: session.stats()["waiters"] == 1)
        with pytest.raises(tensord.DeadlineExceeded):
            queue.take(timeout=0)
        queue.put(2)
        assert batch.result().tolist() == [1, 2]


def test_an_error_names_its_object_once(session):
    session.accumulator("a", "float32")
    with pytest.raises(tensord.InvalidArgument, match=r'^accumulator "a" exists as a MEAN'):
        session.accumulator("a", "float32", sum=True)
    for call in session.queue, session.get, lambda name: session.queue(name, "int32"):
        with pytest.raises(tensord.Error, match=" an accumulator"):
            call("a")


def test_tiny_items_count_with_their_buffers_records(session):
    count = 1000
    queue, barrier = session.queue("q", "int8", ()), session.barrier("b", "int8", ())
    queue.put_many(np.zeros(count, np.int8))
    queued = session.stats()["bytes_in_use"]
    assert 281 * count <= queued < 300 * count
    barrier.insert(0, ["key"] * count, np.zeros(count, np.int8))
    assert session.stats()["bytes_in_use"] - queued >= 360 * count
    queue.take_many(count // 2)
    barrier.take(count // 2)
    session.delete("q")
    session.delete("b")
    wait_until(lambda: session.stats()["bytes_in_use"] == 0)


def test_an_array_of_objects_gives_string_keys_in_any_layout_or_names_its_fault(session):
    table = session.table("words", str, "int64", default=-1)
    keys = np.array([["a", b"b\0"], ["é", "absent"]], object)
    table.insert(keys.ravel()[:3], [1, 2, 3])
    assert table.lookup(keys.T).tolist() == [[1, 3], [2, -1]]
    assert table.lookup(keys[:0]).shape == (0, 2)
    for stray in None, bytearray(b"a"):
        keys[1, 1] = stray
        with pytest.raises(tensord.InvalidArgument, match=f"keys: .*{type(stray).__name__}"):
            table.lookup(keys)
