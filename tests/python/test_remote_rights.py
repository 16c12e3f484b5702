"""What the read-only token allows."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import tensord

from tests.python.remote import Keys, ListeningDaemon
from tests.python.support import LARGE


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rights")
    (folder / "root").mkdir()
    (folder / "root/private").write_text("line\n")
    daemon = ListeningDaemon(folder, Keys(folder), "--files-root", folder / "root")
    yield daemon
    daemon.kill()


@pytest.fixture(scope="module")
def owner(daemon):
    with tensord.connect(daemon.socket) as session:
        session.put(np.arange(LARGE), "large")
        session.publish("model", {"w": [1.0, 2.0]})
        session.table("table", "int64", "float32").insert([1], [2.0])
        session.queue("queue", "int32", ()).put(7)
        session.accumulator("sum", "float32", ()).apply(1.0)
        session.barrier("barrier", "int32", ()).insert(0, ["key"], [1])
        yield session


@pytest.fixture
def reader(daemon, owner):
    """Every test also checks that what is named is as it was."""

    def named():
        return {entry.name: replace(entry, age=0) for entry in owner.list() if entry.name}

    before = named()
    with daemon.connect(daemon.keys.read_token) as session:
        yield session
    assert named() == before


def test_it_inspects_and_fetches(reader):
    assert np.array_equal(reader.get("large").numpy(), np.arange(LARGE))
    assert reader.wait("model")["w"].numpy().tolist() == [1.0, 2.0]
    assert reader.table("table").lookup([1]).tolist() == [2.0]
    opened = reader.queue("queue"), reader.accumulator("sum"), reader.barrier("barrier")
    assert [each.size() for each in opened] == [1, 1, 1]


def test_it_computes(reader):
    g = tensord.Graph()
    x = g.placeholder("float32", [])
    _, y = g.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, y * x), (0, x))
    assert reader.run([y, *g.gradients(y, [x])], {x: 2.0}) == [8.0, 12.0]
    assert (reader.get("large") + 1).numpy()[0] == 1
    large = g.placeholder("int64", [LARGE])
    assert reader.run(large.reduce_sum(), {large: np.ones(LARGE, "int64")}) == LARGE


@pytest.mark.parametrize(
    "command",
    ["ls", "stats", "sessions", "devices", "health", "top --count 1", "get model/w {}/w.npy"]
    + [f"show {name}" for name in ("large", "model", "table", "queue", "sum", "barrier")],
)
def test_tensorctl_looks(daemon, reader, command, tmp_path):
    words = command.format(tmp_path).split()
    outcome = daemon.tensorctl(*words, token_file=daemon.keys.read_token)
    assert (outcome.returncode, outcome.stderr) == (0, "")


@pytest.mark.parametrize("command", ["rm large", "kill 1", "snapshot", "stop"])
def test_tensorctl_changes_nothing(daemon, reader, command):
    outcome = daemon.tensorctl(*command.split(), token_file=daemon.keys.read_token)
    assert outcome.returncode == 1
    assert "a read-only token does not allow" in outcome.stderr


def read_file(g):
    return g.ops.read_file("private")


CHANGES = {
    "put": lambda s, g: s.put([1], "large"),
    "put large": lambda s, g: s.put(np.zeros(LARGE), "large"),
    "publish": lambda s, g: s.publish("model", {"w": [0.0]}),
    "delete": lambda s, g: s.delete("large"),
    "pickle": lambda s, g: pickle.dumps(s.get("large")),
    "make a table": lambda s, g: s.table("new", "int64", "int64"),
    "insert": lambda s, g: s.table("table").insert([2], [3.0]),
    "remove": lambda s, g: s.table("table").remove([1]),
    "enqueue": lambda s, g: s.queue("queue").put(1),
    "dequeue": lambda s, g: s.queue("queue").take(),
    "close": lambda s, g: s.queue("queue").close(),
    "take a gradient": lambda s, g: s.accumulator("sum").take(),
    "take from a barrier": lambda s, g: s.barrier("barrier").take(1),
    "a variable": lambda s, g: (g.variable(1.0), s.run(g.initializer())),
    "end a hold": lambda s, g: s.run(g.ops.delete_session_tensor("large")),
    "read a file": lambda s, g: s.run(read_file(g)),
    "in a branch": lambda s, g: s.run(g.cond(g.constant(True), *[lambda: read_file(g)] * 2)),
    "in rounds": lambda s, g: s.partial_run([read_file(g)]),
    "a dataset": lambda s, g: s.run(
        g.ops.dataset_cardinality(g.ops.text_line_dataset("private", "", 0))
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_it_changes_nothing_and_reads_no_file(reader, change):
    with pytest.raises(tensord.PermissionDenied, match="read-only token"):
        CHANGES[change](reader, tensord.Graph())


def test_the_full_token_may_read_that_file(daemon):
    with daemon.connect() as session:
        assert session.run(read_file(tensord.Graph())) == b"line\n"
