"""Runs in rounds, and traces."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
import tensord

from tests.python.support import LARGE, wait_until


@pytest.fixture
def g():
    return tensord.Graph()


def steps_in(path):
    return [event for event in json.loads(path.read_text())["traceEvents"] if event["ph"] == "X"]


def test_rounds_take_and_give_nested_structures(session, g):
    x, y = g.placeholder("int32"), g.placeholder("int32")
    a = x + 1
    b = a * y
    with session.partial_run({"a": a, "rest": (b, [a])}, [x, {"y": y}]) as p:
        assert p.run({"twice": [a, a]}, {x: 1}) == {"twice": [2, 2]}
        assert p.run((b,), {y: 5}) == (10,)
    with pytest.raises(tensord.FailedPrecondition, match="closed"):
        p.run(b)


def test_registered_classes_are_declared_fed_and_fetched(session, g):
    @dataclass(eq=False)
    class Span:
        low: tensord.Output
        high: tensord.Output

    def expand(span, value):
        return {span.low: value.start, span.high: value.stop}

    given = Span(g.placeholder("int32"), g.placeholder("int32"))
    wider = Span(given.low - 1, given.high + 1)
    tensord.register_fetch(Span, lambda span: ([span.low, span.high], lambda ends: range(*ends)))
    tensord.register_feed(Span, expand)
    with pytest.raises(tensord.InvalidArgument, match="give register_feed its `keys`"):
        session.partial_run(wider, given)
    tensord.register_feed(Span, expand, lambda span: [span.low, span.high])
    with session.partial_run(wider, given) as p:
        p.run([], {given: range(2, 4)})
        assert p.run(wider) == range(1, 5)


def test_an_update_waits_for_its_feed_and_happens_once(session, g):
    x, upstream, w = g.placeholder("float32"), g.placeholder("float32"), g.variable(3.0)
    y, train = x * w, g.group(w.assign_sub(upstream * x))
    session.run(g.initializer())
    with session.partial_run([y, train], [x, upstream]) as p:
        error = p.run(y, {x: 2}) - 5
        with pytest.raises(tensord.InvalidArgument, match=r"target .* fed so far"):
            p.run(train)
        assert session.run(w) == 3
        assert p.run(train, {upstream: error}) is None
        p.run(train)
    assert session.run(w) == 1


def test_persistent_inputs_are_kept_unless_declared(session, g):
    kept, replaced, x = g.persistent("int32"), g.persistent("int32"), g.placeholder("int32")
    a = kept + x
    b = a + replaced
    session.run([], {kept: 10, replaced: 100})
    with session.partial_run([a, b], [x, replaced]) as p:
        with pytest.raises(tensord.InvalidArgument, match="fed so far"):
            p.run(b, {x: 1})
        assert p.run(a, {x: 1}) == 11
        assert p.run(b, {replaced: 200}) == 211
    assert session.run(replaced) == 200


@pytest.mark.parametrize("ending", ["close", "drop"])
def test_an_unfinished_partial_run_leaves_nothing(session, g, ending):
    x, y = g.placeholder("float32"), g.placeholder("float32")
    total = x + y
    before = session.stats()["bytes_in_use"]
    p = session.partial_run(total, [x, y])
    p.run([], {x: np.ones(LARGE, "float32")})
    assert session.stats()["bytes_in_use"] > before
    if ending == "close":
        with pytest.raises(tensord.InvalidArgument) as kept_error:
            p.run(total)
        p.close()
        assert "fed so far" in str(kept_error.value)
    else:
        del p
    assert session.stats()["bytes_in_use"] == before


def test_a_trace_has_an_event_for_each_step(session, g, tmp_path):
    x = g.placeholder("float32")
    clipped = g.ops.relu(x, name="clip")
    top = g.ops.top_k_v2(clipped, 2)
    path = tmp_path / "trace.json"
    assert session.run(top, {x: [[1, -2, 3]]}, trace=path).tolist() == [[3, 1]]
    first, second = steps_in(path)
    assert (first["name"], second["args"]["op"]) == (clipped.name, "TopKV2")
    assert "CPU:0" in first["args"]["device"]
    assert first["ts"] + first["dur"] <= second["ts"] + 0.01
    assert second["args"]["outputs"] == [
        {"dtype": "float32", "shape": [1, 2], "bytes": 8},
        {"dtype": "int32", "shape": [1, 2], "bytes": 8},
    ]
    session.run([], trace=str(path))
    assert steps_in(path) == []


def test_a_trace_shows_variables_and_branches_that_were_not_taken(session, g, tmp_path):
    w, condition = g.variable(1.0), g.placeholder("bool")
    session.run(g.initializer())
    path = tmp_path / "trace.json"
    session.run(g.ops.switch(w + 1, condition), {condition: False}, trace=path)
    outputs = {step["args"]["op"]: step["args"]["outputs"] for step in steps_in(path)}
    assert outputs["VariableV2"] == [{"dtype": "resource", "shape": [], "bytes": 0}]
    assert outputs["Switch"] == [{"dtype": "float32", "shape": [], "bytes": 4}, None]


def test_a_rounds_trace_has_only_its_own_steps(session, g, tmp_path):
    x, y = g.placeholder("float32"), g.placeholder("float32")
    total, path = -x * y, tmp_path / "trace.json"
    with session.partial_run(total, [x, y]) as p:
        p.run([], {x: 1}, trace=path)
        assert p.run(total, {y: 2}) == -2
    assert [step["args"]["op"] for step in steps_in(path)] == ["Neg"]


def test_a_trace_that_fails_loses_nothing(session, g, tmp_path):
    count = g.variable(0)
    session.run(g.initializer())
    with pytest.raises(FileNotFoundError):
        session.run(count.assign_add(1), trace=tmp_path / "missing/trace.json")
    assert session.run(count) == 0
    path = tmp_path / "trace.json"
    path.write_text("earlier")
    with pytest.raises(tensord.InvalidArgument, match="must feed"):
        session.run(g.placeholder("int32"), trace=path)
    assert path.read_text() == "earlier"


def test_a_round_waits_only_for_the_targets_that_it_names(session, g):
    queue = session.queue("q", "int32", (), capacity=1)
    queue.put(1)
    x, y = g.placeholder("int32"), g.placeholder("int32")
    handle = g.ops.FIFOQueueV2(component_types=["int32"], shapes=[()], capacity=1, shared_name="q")
    put, early = g.ops.QueueEnqueueV2(handle, [x]), x + 1
    with session.partial_run([early, put], [x, y]) as p, ThreadPoolExecutor(1) as threads:
        assert p.run(early, {x: 2}) == 3
        wait = threads.submit(p.run, [put, put])
        wait_until(lambda: session.stats()["waiters"] == 1)
        assert queue.take() == 1
        wait.result()
    assert queue.take(timeout=0) == 2
