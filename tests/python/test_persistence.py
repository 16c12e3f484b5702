"""What a state directory keeps, and what a snapshot writes."""

import dataclasses
import json
import shutil
from dataclasses import astuple

import numpy as np
import pytest
import tensord

from tests.python import state
from tests.python.support import LARGE, wait_until
from tests.tools.private_daemon import PATIENCE_SECONDS

MIB = 1 << 20
SMALL = 4096  # more than a manifest of a few objects takes


@pytest.fixture
def keeper(tmp_path_factory):
    return state.Keeper(tmp_path_factory.mktemp("keeper"))


def noise(seed):
    """A MiB."""
    return np.random.default_rng(seed).random(LARGE, "float32")


def test_every_kind_comes_back_after_sigterm_and_can_be_saved_again(keeper):
    with keeper.running(*state.FLAGS) as session:
        state.fill(session)
        unnamed = session.put(1).handle
        assert keeper.terminate() == 0
    with keeper.running(*state.FLAGS) as session:
        with pytest.raises(tensord.NotFound):
            session.get(unnamed)
        assert keeper.terminate() == 0
    with keeper.running(*state.FLAGS) as session:
        state.check(session)
        assert keeper.terminate() == 0


def test_a_snapshot_of_version_1_is_read(keeper):
    shutil.copytree(state.VERSION_1, keeper.state)
    with keeper.running(*state.FLAGS) as session:
        state.check(session)


def test_files_are_named_by_their_digests_and_private(keeper):
    with keeper.running() as session:
        session.put(state.WEIGHTS, "w")
        saved = session.snapshot()
    data = keeper.state / "data" / state.digest(state.WEIGHTS.tobytes()).hex()
    files = keeper.files()
    assert set(files) == {keeper.manifest, data}
    assert files[data] == state.WEIGHTS.tobytes()
    assert astuple(saved) == (1, 1, sum(map(len, files.values())), saved.bytes)
    assert all(path.stat().st_mode & 0o077 == 0 for path in [keeper.state, *files])


def test_only_what_changed_is_written(keeper):
    g = tensord.Graph()
    variable = g.variable(noise(0), name="v", container="c")
    keys = np.arange(4 * LARGE)
    with keeper.running() as session:
        session.run(g.initializer())
        session.put(noise(1), "tensor")
        session.publish("bundle", {"same": noise(2), "changed": noise(3)})
        session.table("table", "int64", "int64").insert(keys, keys + 1)
        session.queue("queue", "float32").put(noise(4))
        first = session.snapshot()
        assert first.bytes_written > 21 * MIB
        assert session.snapshot() == dataclasses.replace(first, bytes_written=0)

        session.publish("bundle", {"same": noise(2), "changed": noise(5)})
        assert MIB < session.snapshot().bytes_written < MIB + SMALL
        session.run(variable.assign_add(noise(6)))
        assert MIB < session.snapshot().bytes_written < MIB + SMALL
        session.queue("queue").put(noise(7))
        assert MIB < session.snapshot().bytes_written < MIB + SMALL
        session.table("table").insert([5], [-5])
        assert session.snapshot().bytes_written < 2 * MIB + SMALL  # one batch of its values
        session.delete("tensor")
        last = session.snapshot()
        assert last.bytes_written < SMALL
        assert sum(map(len, keeper.files().values())) == last.bytes < first.bytes + SMALL
    with keeper.running() as session:
        assert session.snapshot().bytes_written < SMALL
        assert (session.get("c/v").numpy() == noise(0) + noise(6)).all()
        assert (session.table("table").lookup(keys) == np.where(keys == 5, -5, keys + 1)).all()


CHANGES = {
    "default": lambda s: s.table("names", default="?"),
    "insert": lambda s: s.table("vacant").insert([1], [2]),
    "remove": lambda s: s.table("vectors").remove([4]),
    "import": lambda s: s.table("names").import_(["p"], ["q"]),
    "take": lambda s: s.queue("shuffled").take(),
    "close": lambda s: s.queue("padded").close(),
    "complete": lambda s: s.barrier("barrier").insert(1, ["late"], ["l"]),
    "take a tuple": lambda s: s.barrier("barrier").take(),
    "cancel": lambda s: s.barrier("barrier").close(cancel=True),
    "step": lambda s: s.accumulator("dense").set_step(9),
    "take a sum": lambda s: s.accumulator("sparse").take_sparse(),
    "lifetime": lambda s: s.put(np.int32(7), "lease"),
}


def test_each_change_is_noticed_and_reading_is_none(keeper):
    with keeper.running(*state.FLAGS) as session:
        state.fill(session)
        number = session.snapshot().number
        session.table("vectors").lookup([4])
        session.get("model/w").numpy()
        assert session.barrier("barrier").size() == session.queue("jobs").size() == 2
        assert session.snapshot().number == number
        for name, change in CHANGES.items():
            records = keeper.manifest.read_bytes()[40:-16]
            change(session)
            session.snapshot()
            assert keeper.manifest.read_bytes()[40:-16] != records, name


def test_a_sparse_sum_comes_back_exactly_whether_its_gradients_wait_or_not(keeper):
    random = np.random.default_rng(1)
    counts = {"waiting": 5, "added up": 70}
    with keeper.running() as session:
        accumulators = [session.accumulator(name, "float16", sparse=True) for name in counts]
        for accumulator, count in zip(accumulators, counts.values(), strict=True):
            for _ in range(count):
                accumulator.apply_sparse(random.integers(20, size=9), random.random((9, 3)))
        session.snapshot()
        before = [accumulator.take_sparse() for accumulator in accumulators]
        saved = keeper.manifest.read_bytes()
    keeper.manifest.write_bytes(saved)  # a clean stop saved the empty ones
    with keeper.running() as session:
        after = [session.accumulator(name).take_sparse() for name in counts]
    assert [count for _, _, count in after] == list(counts.values())
    np.testing.assert_equal(after, before)


def test_a_snapshot_keeps_no_memory_and_needs_none_of_the_limit(keeper):
    with keeper.running("--memory-limit=12M") as session:
        keys = np.arange(LARGE // 2)
        session.table("table", "int64", "int64").insert(keys, keys)
        tied = session.put(noise(0))
        session.publish("tied", {f"copy {i}": tied for i in range(20)})
        with pytest.raises(tensord.ResourceExhausted):
            for i in range(12):
                session.put(noise(i), f"filler {i}")
        used = session.stats()["bytes_in_use"]
        session.snapshot()
        assert session.stats()["bytes_in_use"] == used
    assert "--memory-limit" in keeper.refusal("--memory-limit=4M")
    with keeper.running("--memory-limit=12M") as session:
        assert session.stats()["bytes_in_use"] <= used


def tie_strings(session):
    text = session.put(state.strings([b"x" * MIB]))
    session.publish("tied", dict.fromkeys(map(str, range(20)), text))


def tie_small_tensors(session):
    session.publish("tied", dict.fromkeys(map(str, range(2000)), session.put(noise(0)[:1000])))


@pytest.mark.parametrize("tie", [tie_strings, tie_small_tensors])
def test_what_shared_memory_comes_back_under_the_same_limit(keeper, tie):
    with keeper.running("--memory-limit=4M") as session:
        tie(session)
        session.snapshot()
        used, last = session.stats()["bytes_in_use"], session.get("tied/19").numpy().tolist()
    with keeper.running("--memory-limit=4M") as session:
        assert session.stats()["bytes_in_use"] <= used
        assert session.get("tied/19").numpy().tolist() == last


def save_rows_that_come_back_as_copies(session):
    rows = np.stack([noise(i) for i in range(6)])
    barrier = session.barrier("barrier", ["float32"], [[LARGE]])
    barrier.insert(0, list("abcdef"), session.put(rows, "rows"))
    session.snapshot()
    return rows


def test_what_fitted_comes_back_though_it_now_takes_more(keeper, capfd):
    with keeper.running("--memory-limit=8M") as session:
        rows = save_rows_that_come_back_as_copies(session)
    assert "--memory-limit" in keeper.refusal("--memory-limit=5M")
    for _ in range(2):
        with keeper.running("--memory-limit=8M") as session:
            assert "until the daemon restarts" in capfd.readouterr().err
            assert (session.get("rows").numpy() == rows).all()
            with pytest.raises(tensord.ResourceExhausted):
                session.put(noise(0))
            session.snapshot()
    with keeper.running("--memory-limit=8M") as session:
        session.delete("rows")
        assert (session.barrier("barrier").take()[1] == rows[:1]).all()
        session.snapshot()
    with keeper.running("--memory-limit=8M") as session:
        assert session.stats()["memory_limit"] == 8 * MIB


def test_only_what_the_limit_counts_decides_a_restore_and_the_raised_limit(keeper):
    with keeper.running("--memory-limit=8M") as session:
        session.publish("records", dict.fromkeys(map(str, range(8000)), session.put(0)))
        assert MIB < session.stats()["record_bytes"] < 4 * MIB  # which are free
        save_rows_that_come_back_as_copies(session)
    with keeper.running("--memory-limit=7M") as session:
        stats = session.stats()
        assert stats["memory_limit"] == stats["bytes_in_use"]
        assert session.get("records/7").numpy() == 0


def test_an_absent_cpu_device_takes_no_more_of_the_limit(keeper):
    with keeper.running("--memory-limit=8M", "--cpu-devices=2") as session:
        session.put(1, "first", device="CPU:1")
        save_rows_that_come_back_as_copies(session)
    with keeper.running("--memory-limit=8M") as session:
        assert session.get("first").device.endswith("CPU:0")


def test_no_queue_can_hold_what_a_snapshot_cannot(session):
    g = tensord.Graph()
    with pytest.raises(tensord.InvalidArgument, match="component_types"):
        session.run(g.ops.QueueSizeV2(g.ops.FIFOQueueV2(component_types=["resource"])))


@pytest.mark.parametrize("count", [1, 70])
def test_a_sparse_sum_with_no_rows_comes_back(keeper, count):
    with keeper.running() as session:
        accumulator = session.accumulator("sum", "float32", sparse=True)
        for _ in range(count):
            accumulator.apply_sparse(np.zeros(0, "int64"), np.zeros((0, 3)))
        session.snapshot()
    with keeper.running() as session:
        indices, rows, found = session.accumulator("sum").take_sparse()
        assert (indices.shape, rows.shape, found) == ((0,), (0, 3), count)


def test_the_tensors_of_an_absent_gpu_are_held_to_the_limit(keeper):
    def move_to_a_gpu(contents):
        host_memory_in_use = bytes(8)
        return contents[:32] + host_memory_in_use + contents[40:].replace(b"CPU:0", b"GPU:9")

    with keeper.running() as session:
        for i in range(6):
            session.put(noise(i), f"layer {i}")
        session.snapshot()
    keeper.rewrite_manifest(move_to_a_gpu)
    assert "--memory-limit" in keeper.refusal("--memory-limit=4M")


def test_equal_bytes_come_back_as_separate_tensors(keeper):
    g = tensord.Graph()
    first, _ = (g.variable(np.int64(0), name=name, container="c") for name in "ab")
    with keeper.running() as session:
        session.run(g.initializer())
        session.put(state.strings([b""]), "text")  # which is stored as eight zeros too
        session.snapshot()
    with keeper.running() as session:
        session.run(first.assign_add(np.int64(1)))
        found = [session.get(name).numpy().tolist() for name in ("c/a", "c/b", "text")]
        assert found == [1, 0, [b""]]


def colliding(count, size):
    """Tensors with one digest. XXH3 only adds up a word whose low half equals that of its key."""
    tensors = np.zeros((count, size // 4), "uint32")
    tensors[:, [0, 16]] = 0x396CFEB8, 0x2C81017C
    tensors[:, 1], tensors[:, 17] = range(count), range(count, 0, -1)
    assert len({state.digest(tensor.tobytes()) for tensor in tensors}) == 1
    return tensors


@pytest.mark.parametrize("size", [SMALL // 2, SMALL * 2])
def test_tensors_that_were_built_to_share_a_digest_stay_apart(keeper, size):
    tensors = colliding(4, size)
    for count in (2, 4):
        with keeper.running() as session:
            session.publish("all", {str(i): tensors[i] for i in reversed(range(count))})
            session.snapshot()
    with keeper.running() as session:
        assert (np.stack([session.get(f"all/{i}").numpy() for i in range(4)]) == tensors).all()


def test_time_to_live_runs_on_while_no_daemon_does(keeper):
    with keeper.running() as session:
        session.put(noise(0), "brief", ttl=1000)
        session.publish("long", {"w": 1}, ttl=1000)
        session.snapshot()

    def backdate(contents):
        at = contents.index(b"brief") + len(b"brief")
        return contents[:at] + (1).to_bytes(8, "little") + contents[at + 8 :]

    keeper.rewrite_manifest(backdate)
    with keeper.running() as session:
        (entry,) = (entry for entry in session.list() if entry.kind == "bundle")
        assert 1000 - PATIENCE_SECONDS < entry.ttl < 1000
        assert session.stats()["names"] == session.snapshot().object_count == 1
    assert list(keeper.files()) == [keeper.manifest]


def test_the_tensors_of_an_absent_device_go_to_the_host(keeper, capfd):
    with keeper.running() as session:
        session.put(state.WEIGHTS, "w")
        session.snapshot()
    keeper.rewrite_manifest(lambda contents: contents.replace(b"CPU:0", b"GPU:9"))
    with keeper.running() as session:
        assert session.get("w").device.endswith("CPU:0")
        assert (session.get("w").numpy() == state.WEIGHTS).all()
    assert "1 tensor(s) are now on CPU:0" in capfd.readouterr().err


def test_snapshots_come_at_the_interval(keeper):
    with keeper.running("--snapshot-interval=0.01") as session:
        session.put(5, "five")
        wait_until(lambda: session.stats()["snapshot_number"] == 1)
        stats = session.stats()
        assert stats["snapshot_bytes"] == keeper.manifest.stat().st_size
        assert stats["snapshot_time"] >= int(keeper.manifest.stat().st_mtime) - 1
        assert stats["snapshot_failures"] == 0
    with keeper.running() as session:
        assert session.get("five").numpy() == 5


def test_tensorctl_saves_and_stop_returns_only_once_all_is_saved(keeper):
    with keeper.running() as session:
        session.put(1, "one")
        saved = json.loads(keeper.control("--json", "snapshot").stdout)
        size = keeper.manifest.stat().st_size
        assert saved == {"number": 1, "object_count": 1, "bytes": size, "bytes_written": size}
        assert keeper.control("snapshot").stdout == (
            f"snapshot 1 holds 1 object in {size} B; nothing had changed\n"
        )
        session.put(2, "two")
        assert keeper.control("stop").returncode == 0
    with keeper.running() as session:
        assert session.get("two").numpy() == 2


def test_a_daemon_with_no_state_directory_says_so(session):
    with pytest.raises(tensord.FailedPrecondition, match="--state-dir"):
        session.snapshot()
