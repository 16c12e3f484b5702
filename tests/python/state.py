"""Daemons with a state directory, and a state that has every kind of object."""

import ctypes
import subprocess
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import tensord

from tests.python.support import BUILD, Daemon
from tests.tools.private_daemon import PATIENCE_SECONDS

# Made by running `fill` against a daemon with FLAGS. It must never be made again.
VERSION_1 = Path(__file__).with_name("snapshot_v1")
FLAGS = ("--cpu-devices=2",)

DTYPES = ["bool", "int8", "uint16", "int64", "float16", "float64", "complex64"]
WEIGHTS = np.arange(1100, dtype="float32")  # just large enough for a file of its own
WORDS = [b"", b"a\0b", "é".encode() * 2100]
CENTURY = 100 * 365 * 86400


class Keeper:
    """Starts daemons on one state directory."""

    def __init__(self, folder):
        self.address, self.state = str(folder / "socket"), folder / "state"
        self.manifest = self.state / "manifest"
        self.daemon = None

    @contextmanager
    def running(self, *flags):
        """Yields a session, and then kills the daemon unless it has stopped."""
        self.daemon = Daemon(self.address, f"--state-dir={self.state}", "--threads=2", *flags)
        try:
            with tensord.connect(self.address) as session:
                yield session
        finally:
            self.daemon.kill()

    def terminate(self):
        self.daemon.process.terminate()
        return self.daemon.process.wait(PATIENCE_SECONDS)

    def control(self, *arguments):
        command = [BUILD / "client/cli/tensorctl", "--address", self.address, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    def files(self):
        return {path: path.read_bytes() for path in self.state.rglob("*") if path.is_file()}

    def refusal(self, *flags):
        """What a daemon says as it declines to start. It must change no file."""
        before = self.files()
        command = [BUILD / "daemon/tensord", f"--socket={self.address}2", "--threads=1", *flags]
        result = subprocess.run(
            [*command, f"--state-dir={self.state}", "--exit-when-idle=0"],
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
            check=False,
        )
        assert result.returncode == 1, result.stderr
        assert "listening" not in result.stderr
        assert self.files() == before
        return result.stderr

    def rewrite_manifest(self, edit):
        """With a checksum that fits."""
        contents = edit(self.manifest.read_bytes()[:-16])
        self.manifest.write_bytes(contents + digest(contents))


class _Hash(ctypes.Structure):
    _fields_ = (("low", ctypes.c_uint64), ("high", ctypes.c_uint64))


def digest(contents):
    function = ctypes.CDLL("libxxhash.so.0").XXH3_128bits
    function.restype = _Hash
    result = function(contents, ctypes.c_size_t(len(contents)))
    return (result.high << 64 | result.low).to_bytes(16, "big")


def strings(values):
    return np.array(values, dtype=object)


def _priority_queue(g):
    return g.ops.PriorityQueueV2(component_types=["float32"], shapes=[[]], shared_name="urgent")


def _static_table(g):
    return g.ops.HashTableV2(key_dtype="int32", value_dtype="int64", shared_name="static")


def _unset_variable(g):
    return g.ops.VarHandleOp(dtype="int32", shape=[2], container="model", shared_name="unset")


def _shuffled(session, name):
    queue = session.queue(name, "int64", (), shuffle=True, reserve=2, seed=7, capacity=30)
    queue.put_many(np.arange(20))
    queue.take_many(5)
    return queue


def fill(session):
    for dtype in DTYPES:
        session.put(np.arange(6).reshape(2, 3).astype(dtype), dtype)
    session.put(np.zeros((0, 4), "float32"), "empty")
    session.put(strings(WORDS), "words")
    session.put(np.int32(7), "lease", ttl=CENTURY)
    session.put(WEIGHTS, "second/é", device="CPU:1")
    for version in range(3):
        session.publish("bundle", {"w": WEIGHTS, "tied": WEIGHTS, "a/b": np.int64(version)})

    g = tensord.Graph()
    g.variable(-WEIGHTS, name="w", container="model")
    g.variable(1.0, name="private")
    session.run([g.initializer(), g.ops.VarIsInitializedOp(_unset_variable(g))])
    session.run(g.ops.LookupTableImportV2(_static_table(g), np.int32([1, -2]), np.int64([10, 20])))
    rows = [np.int64([5, 1, 3]), np.float32([50, 10, 30])]
    session.run(g.ops.QueueEnqueueManyV2(_priority_queue(g), rows))

    session.table("vectors", "int64", "float32", [2], default=[-1, -2]).insert([4], [[1, 2]])
    names = session.table("names", "string", "string")
    names.insert(["a", "gone", ""], ["x", "y", "z"])
    names.remove(["gone"])
    session.table("vacant", "int32", "int32")

    jobs = session.queue("jobs", ["int32", "string"], capacity=3)
    for number in range(3):
        jobs.put(np.full(number, number, "int32"), f"job {number}")
    jobs.take()
    jobs.close()
    session.queue("padded", "int32", [None], pad=True).put([1, 2])
    _shuffled(session, "shuffled")

    barrier = session.barrier("barrier", ["int32", "string"], [[2], []])
    barrier.insert(0, ["late"], [[1, 2]])
    barrier.insert(0, ["first", "second"], [[3, 4], [5, 6]])
    barrier.insert(1, ["first", "second"], ["f", "s"])
    barrier.close()

    dense = session.accumulator("dense", "float32", [2])
    dense.set_step(5)
    dense.apply([1, 2])
    dense.apply([3, 6])
    sparse = session.accumulator("sparse", "float64", sparse=True)
    sparse.apply_sparse([9, 2], [[1], [2]])
    sparse.apply_sparse([9, 4], [[3], [4]])


def check_tensors(session):
    for dtype in DTYPES:
        expected = np.arange(6).reshape(2, 3).astype(dtype)
        np.testing.assert_array_equal(session.get(dtype).numpy(), expected, strict=True)
    assert session.get("empty").shape == (0, 4)
    assert session.get("words").numpy().tolist() == WORDS
    assert session.get("second/é").device.endswith("CPU:1")
    assert (session.get("second/é").numpy() == WEIGHTS).all()
    lifetimes = {entry.name: entry.ttl for entry in session.list() if entry.ttl}
    assert list(lifetimes) == ["lease"]
    assert 0 < lifetimes["lease"] < CENTURY
    bundle = session.get_bundle("bundle")
    assert (bundle.version, list(bundle), bundle["a/b"].numpy()) == (3, ["w", "tied", "a/b"], 2)
    assert (bundle["tied"].numpy() == WEIGHTS).all()
    assert session.publish("bundle", {"w": WEIGHTS}, expected_version=3) == 4


def check_variables_and_tables(session):
    g = tensord.Graph()
    assert (session.get("model/w").numpy() == -WEIGHTS).all()
    assert {entry.name for entry in session.list() if entry.kind == "variable"} == {
        "model/w",
        "model/unset",
    }
    assert not session.run(g.ops.VarIsInitializedOp(_unset_variable(g)))
    found = g.ops.LookupTableFindV2(_static_table(g), np.int32([-2, 1, 0]), np.int64(0))
    assert session.run(found).tolist() == [20, 10, 0]
    with pytest.raises(tensord.Unimplemented):
        session.table("static").insert([3], [30])
    assert session.table("vectors").lookup([4, 5]).tolist() == [[1, 2], [-1, -2]]
    names = session.table("names")
    names.insert(["new"], ["n"])
    assert names.lookup(["", "gone", "a", "new"]).tolist() == [b"z", b"", b"x", b"n"]
    assert session.table("vacant").size() == 0


def check_queues(session):
    jobs = session.queue("jobs", ["int32", "string"], capacity=3)
    assert [(numbers.tolist(), text) for numbers, text in jobs] == [
        ([1], b"job 1"),
        ([2, 2], b"job 2"),
    ]
    padded = session.queue("padded")
    padded.put([3])
    assert padded.take_many(2).tolist() == [[1, 2], [3, 0]]
    twin = _shuffled(session, "twin")
    assert session.queue("shuffled").take_many(13).tolist() == twin.take_many(13).tolist()
    g = tensord.Graph()
    taken = g.ops.QueueDequeueManyV2(_priority_queue(g), 3, component_types=["int64", "float32"])
    assert session.run(taken.output(1)).tolist() == [10, 30, 50]


def check_barriers_and_accumulators(session):
    barrier = session.barrier("barrier")
    with pytest.raises(tensord.Cancelled):
        barrier.insert(0, ["new"], [[0, 0]])
    barrier.insert(1, ["late"], ["l"])
    assert [column.tolist() for column in barrier.take(3)] == [
        [b"late", b"first", b"second"],
        [[1, 2], [3, 4], [5, 6]],
        [b"l", b"f", b"s"],
    ]
    dense = session.accumulator("dense")
    dense.apply([100, 100], step=4)  # which is stale
    mean, count = dense.take(2)
    assert (mean.tolist(), count) == ([2, 4], 2)
    sparse = session.accumulator("sparse")
    sparse.apply_sparse([2], [[6]])
    indices, rows, count = sparse.take_sparse(3)
    assert (indices.tolist(), rows.tolist(), count) == ([2, 4, 9], [[4], [4], [2]], 3)


def check(session):
    """That the daemon has what `fill` made. This uses it up."""
    check_tensors(session)
    check_variables_and_tables(session)
    check_queues(session)
    check_barriers_and_accumulators(session)
