"""Quotas, what the memory limit counts, and what a refusal says."""

import gc
import os
import re
from contextlib import ExitStack

import numpy as np
import pytest
import tensord

from tests.python.support import Daemon, wait_until

MIB = 1 << 20
ME = rf"process {os.getpid()} \([^)]*\)"


@pytest.fixture
def start(tmp_path_factory):
    """Starts a daemon with the given flags, and gives a function that connects to it."""
    with ExitStack() as stack:

        def start(*flags):
            daemon = Daemon(str(tmp_path_factory.mktemp("daemon") / "socket"), *flags)
            stack.callback(daemon.kill)
            return lambda: stack.enter_context(tensord.connect(daemon.address))

        yield start


def mebibytes(count):
    return np.ones(count * MIB, np.uint8)


def refusal(call, *arguments, **keywords):
    with pytest.raises(tensord.ResourceExhausted) as caught:
        call(*arguments, **keywords)
    return str(caught.value)


def until_refused(call, most):
    """How many calls succeeded, and what the next said."""
    for count in range(most):
        try:
            call(count)
        except tensord.ResourceExhausted as error:
            return count, str(error)
    pytest.fail(f"none of {most} calls was refused")


def test_a_session_at_its_quota_stops_nobody_else_and_recovers(start):
    connect = start("--session-memory-limit", "4M")
    greedy, other = connect(), connect()
    model = other.put(mebibytes(4), name="model")
    held = [greedy.put(mebibytes(1)) for _ in range(4)]
    message = refusal(greedy.put, np.int32(1))
    assert "4.0 MiB of this session's limit of 4.0 MiB" in message
    assert re.search(
        rf"--session-memory-limit. Largest holders: handles held by {ME} 4.0 MiB$", message
    )
    assert "--session-memory-limit" in refusal(greedy.empty, [MIB], "uint8")
    assert greedy.get("model").numpy().sum() == model.shape[0]
    held.pop()
    greedy.stats()
    assert greedy.put(mebibytes(1)).numpy().all()


def test_temporaries_variables_and_names_count_until_they_are_freed(start):
    session = start("--session-memory-limit", "4M")()
    g = tensord.Graph()
    size = g.placeholder("int32", [1])
    ones = g.apply("Fill", size, g.constant(np.float32(1)))
    assert "--session-memory-limit" in refusal(session.run, ones.reduce_sum(), {size: [MIB]})
    assert session.run(ones.reduce_sum(), {size: [MIB // 2]}) == MIB // 2
    g.variable(g.apply("Fill", g.constant([MIB // 2]), g.constant(np.float32(1))))
    session.run(g.initializer())
    session.put(mebibytes(1), name="kept")
    message = refusal(session.put, mebibytes(1))
    assert re.search(rf'resources held by {ME} 2.0 MiB, tensor "kept" 1.0 MiB$', message)
    session.delete("kept")
    session.put(mebibytes(1))


def test_tiny_tensors_use_up_a_quota_too(start):
    session = start("--session-memory-limit", "16K")()
    count, _ = until_refused(lambda i: session.put(np.zeros(0), name=f"empty{i}"), 100)
    assert count == 16 * 1024 // 256


def test_the_quota_on_handles_counts_each_one_held_and_a_refusal_leaves_none(start):
    connect = start("--session-handle-limit", "3")
    session, other = connect(), connect()
    other.publish("model", {key: np.int32(1) for key in "abc"})
    held = [session.put(np.int32(1), name="one"), session.get("one"), session.put(np.int32(2))]
    assert "--session-handle-limit" in refusal(session.get_bundle, "model")
    held.append(session.get("model/a"))
    assert "limit of 3 handles, which hold 12 B" in refusal(session.put, np.int32(3), name="one")
    g = tensord.Graph()
    assert "--session-handle-limit" in refusal(session.run, g.get_session_handle(g.constant(1)))
    assert other.get("one").eval() == 1
    assert session.stats()["handles"] == 5
    held.clear()
    session.stats()
    assert len(session.get_bundle("model")) == 3


def test_the_quota_on_handles_spares_small_constants_and_spoils_no_graph(start):
    session = start("--session-handle-limit", "3")()
    held = [session.put(np.int32(1)) for _ in range(2)]
    g = tensord.Graph()
    assert session.run(sum(g.constant(np.int32(i)) for i in range(10))) == 45
    total = g.constant(np.ones(MIB, np.int32)).reduce_sum()
    assert "--session-handle-limit" in refusal(session.run, total)
    held.pop()
    gc.collect()  # the refusal's traceback holds a handle
    assert session.run(total) == MIB


def chain(length):
    g = tensord.Graph()
    outputs = [g.placeholder("int32", [])]
    for _ in range(length):
        outputs.append(-outputs[-1])
    return outputs


def test_the_quota_on_graphs_covers_them_all_and_old_plans_give_way(start):
    session = start("--session-graph-limit", "256K")()
    outputs = chain(100)
    for i in [*range(1, 101), 1]:
        assert session.run(outputs[i], {outputs[0]: 1}) == (-1) ** i
        assert session.stats()["record_bytes"] <= 256 << 10
    assert session.stats()["plans_compiled"] == 101
    kept = []

    def add_graph(_):
        kept.append(chain(20))
        session.run(kept[-1][-1], {kept[-1][0]: 1})

    assert "--session-graph-limit" in until_refused(add_graph, 100)[1]
    assert session.run(outputs[2], {outputs[0]: 1}) == 1
    del outputs
    kept.clear()
    gc.collect()
    wait_until(lambda: session.stats()["record_bytes"] == 0)
    add_graph(0)


def test_a_refusal_names_the_largest_holders(start):
    session = start("--memory-limit", "32M")()
    session.publish("model", {"a": mebibytes(4), "b": mebibytes(3)})
    view = session.put(mebibytes(6), name="old").numpy()
    session.delete("old")
    session.put(mebibytes(5), name="é" * 100)
    queue = session.queue("work", ["uint8"], capacity=4)
    queue.put(mebibytes(4))
    held = [session.put(mebibytes(3)), session.put(mebibytes(1), name="too small to be shown")]
    message = refusal(session.put, mebibytes(16))
    assert re.search(
        rf"26.0 MiB of the memory limit of 32.0 MiB .* --memory-limit. "
        rf"Sessions that allocated most: {ME} 26.0 MiB. "
        rf'Largest holders: bundle "model" 7.0 MiB, deleted tensors pinned by {ME} 6.0 MiB, '
        rf'tensor "{"é" * 24}..." 5.0 MiB, queue "work" 4.0 MiB, handles held by {ME} 3.0 MiB$',
        message,
    ), message
    assert view.all() and held[0].numpy().all()


def test_records_fill_the_memory_limit_and_the_daemon_can_still_be_emptied(start):
    connect = start("--memory-limit", "1M")
    session, observer = connect(), connect()
    empty = session.put(np.zeros(0))
    members = {f"{i:0500}": empty for i in range(100)}
    count, message = until_refused(lambda i: session.publish(f"bundle{i}", members), 200)
    assert "of it by graphs and the records of handles" in message
    stats = session.stats()
    assert stats["bytes_in_use"] == 0 and 8 * MIB < stats["record_bytes"] <= 9 * MIB
    assert stats["handles"] == 1 + 100 * count
    assert "--memory-limit" in refusal(session.put, np.int32(1))
    for i in range(count):
        observer.delete(f"bundle{i}")
    assert session.put(np.int32(1)).eval() == 1
    session.close()
    wait_until(lambda: observer.stats()["record_bytes"] == 0)


def test_graphs_without_number_meet_the_memory_limit(start):
    session = start("--memory-limit", "1M")()
    kept = []

    def add_graph(_):
        g = tensord.Graph()
        kept.append(g.apply("NoOp"))
        session.run(kept[-1])

    assert "--memory-limit" in until_refused(add_graph, 5000)[1]
