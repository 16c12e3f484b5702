"""Graph.save and Graph.restore. tests/tensorflow checks the format against TensorFlow."""

import numpy as np
import pytest
import tensord

from tests.python.support import Daemon


@pytest.fixture
def daemon(tmp_path_factory, tmp_path):
    daemon = Daemon(str(tmp_path_factory.mktemp("daemon") / "socket"), "--files-root", tmp_path)
    yield daemon
    daemon.kill()


def model():
    g = tensord.Graph()
    w = g.variable([1.0, 2.0], name="w")
    return g, w, tensord.optimizers.Adam(0.1).minimize((w * w).reduce_sum())


def test_training_resumes_in_another_graph_as_if_it_had_not_stopped(session, tmp_path):
    g, w, train = model()
    prefix = g.placeholder("string", [])
    save = g.save(prefix)
    session.run(g.initializer())
    for step in range(6):
        session.run(save, {prefix: f"run/model-{step}"})
        session.run(train)
    names = [variable.checkpoint_name for variable in g.variables]
    assert names == ["w", "w/steps", "w/mean", "w/squares"]

    again, resumed, train = model()
    session.run(again.restore(tmp_path / "run/model-3"))
    for _ in range(3):
        session.run(train)
    assert session.run(resumed).tolist() == session.run(w).tolist()


def test_a_dict_renames_variables_and_names_the_tables_of_a_graph(session):
    g = tensord.Graph()
    a, b = g.variable(1.0), g.variable(2.0)
    first, second = (g.ops.MutableHashTableV2(key_dtype="int64", value_dtype=a) for _ in range(2))
    session.run([g.initializer(), g.ops.LookupTableInsertV2(first, np.int64([7]), [0.5])])
    session.run(g.save("model", {"a": a, "b": b, "table": first}))
    session.run(g.restore("model", {"b": a, "a": b, "table": second}))
    assert session.run([a, b, g.ops.LookupTableFindV2(second, np.int64(7), 0.0)]) == [2, 1, 0.5]


def test_a_restore_that_fails_changes_nothing(session, tmp_path):
    g = tensord.Graph()
    kept, pair, triple, count = map(g.variable, (1.0, [1.0] * 2, [1.0] * 3, 1))
    session.run(g.initializer())
    session.run(g.save("model", {"kept": kept, "other": pair}))
    session.run(kept.assign(5.0))
    for error, message, state in [
        (tensord.InvalidArgument, triple.name, {"other": triple}),
        (tensord.InvalidArgument, "int32", {"other": count}),
        (tensord.NotFound, "absent", {"absent": pair}),
    ]:
        with pytest.raises(error, match=message):
            session.run(g.restore("model", {"kept": kept, **state}))
    (tmp_path / "model.data-00000-of-00001").write_bytes(bytes(12))
    with pytest.raises(tensord.DataLoss):
        session.run(g.restore("model", {"kept": kept}))
    assert session.run(kept) == 5


@pytest.mark.parametrize(
    ("slices", "error", "message"),
    [
        (["4 0,2", "4 1,2"], tensord.DataLoss, "overlap"),  # as many elements as the whole has
        ([f"{1 << 50} 0,2", f"{1 << 50} 2,2"], tensord.InvalidArgument, "do not cover"),
    ],
)
def test_slices_that_leave_a_gap_are_refused_before_allocating(session, slices, error, message):
    g = tensord.Graph()
    session.run(g.ops.SaveV2("parts", ["x", "x"], slices, [np.int32([1, 2]), np.int32([3, 4])]))
    with pytest.raises(error, match=message):
        session.run(g.ops.RestoreV2("parts", ["x"], [""], dtypes=["int32"]))


def test_what_cannot_be_saved_is_refused(session):
    g = tensord.Graph()
    with pytest.raises(tensord.InvalidArgument, match="no variable or table"):
        g.save("model")
    w = g.variable(1.0, name="w")
    for message, state in {
        "'w' would be in the checkpoint 2 times": [w, w],
        "has no name": [w + 1],
        "neither a variable nor a table": {"sum": w + 1},
        "cannot be a name": {"": w},
        "another graph": [tensord.Graph().variable(1.0)],
    }.items():
        with pytest.raises(tensord.InvalidArgument, match=message):
            g.save("model", state)
    with pytest.raises(tensord.FailedPrecondition):
        session.run(g.save("model"))
    session.run(g.initializer())
    with pytest.raises(tensord.PermissionDenied):
        session.run(g.save("../model"))
