"""Crashes, full disks, damage, and snapshots that are taken while clients are busy."""

import itertools
import random
import resource
import shutil
import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest
import tensord

from tests.python import state
from tests.python.support import LARGE, wait_until

SIZE = 1 << 14  # a few such updates are too much for the loop thread, so runs overlap
ITEMS = 8


@pytest.fixture
def keeper(tmp_path_factory):
    return state.Keeper(tmp_path_factory.mktemp("keeper"))


@contextmanager
def busy(keeper, *steps):
    """Repeats each step(session, count) on a thread of its own, until the daemon goes."""
    failures = []

    def repeat(step):
        try:
            with tensord.connect(keeper.address) as session:
                for count in itertools.count(1):
                    step(session, count)
        except (tensord.Unavailable, tensord.Cancelled):
            pass
        except Exception as failure:
            failures.append(failure)

    threads = [threading.Thread(target=repeat, args=[step]) for step in steps]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        keeper.daemon.kill()
        for thread in threads:
            thread.join()
    assert not failures


class Bank:
    """Each run adds one to every account, and moves an item between two queues meanwhile."""

    def __init__(self):
        g = self.graph = tensord.Graph()
        zeros = np.zeros(SIZE, "int64")
        self.accounts = [g.variable(zeros, name=f"{i}", container="bank") for i in range(6)]
        self.moves = [self._move("left", "right"), self._move("right", "left")]

    def _move(self, source, target):
        g = self.graph
        source, target = (
            g.ops.FIFOQueueV2(component_types=["int64"], shapes=[[]], shared_name=name)
            for name in (source, target)
        )
        last = item = g.ops.QueueDequeueV2(source, component_types=["int64"])
        ones = g.constant(np.ones(SIZE, "int64"))
        for account in self.accounts:
            with g.control_dependencies([last]):
                last = g.group(account.assign_add(ones))
        with g.control_dependencies([last]):
            return g.ops.QueueEnqueueV2(target, [item])

    def open(self, session):
        session.run(self.graph.initializer())
        session.queue("left", "int64", ()).put_many(np.arange(ITEMS))
        session.queue("right", "int64", ())

    def workers(self):
        return [lambda session, _, move=move: session.run(move) for move in self.moves * 2]

    def audit(self, session):
        """How many runs it has seen."""
        balances = {int(x) for i in range(6) for x in np.unique(session.get(f"bank/{i}").numpy())}
        assert len(balances) == 1
        items = []
        for queue in map(session.queue, ("left", "right")):
            if queue.size():
                taken = queue.take_many(queue.size())
                queue.put_many(taken)
                items += taken.tolist()
        assert sorted(items) == list(range(ITEMS))
        return balances.pop()


def test_kill_at_any_moment_leaves_a_whole_snapshot_and_no_half_run(keeper):
    bank, chance = Bank(), random.Random(8)
    with keeper.running() as session:
        bank.open(session)
        session.snapshot()
    floor = 0
    for _ in range(30):
        with keeper.running("--snapshot-interval=0.001") as session:
            assert bank.audit(session) >= floor
            with busy(keeper, *bank.workers()):
                wait_until(lambda floor=floor: session.get("bank/5").numpy()[0] > floor)
                floor = session.get("bank/5").numpy()[0]
                session.snapshot()
                time.sleep(chance.uniform(0, 0.02))
    (keeper.state / "data/draft-1").write_bytes(b"left")
    (keeper.state / "data" / ("0" * 32)).write_bytes(b"behind")
    with keeper.running() as session:
        assert session.stats()["snapshot_bytes"] == sum(map(len, keeper.files().values()))
        assert bank.audit(session) >= floor


def test_sigterm_lets_runs_finish_the_changes_that_they_began(keeper):
    bank = Bank()
    with keeper.running() as session:
        bank.open(session)
        session.snapshot()
    for _ in range(5):
        with keeper.running() as session:
            before = bank.audit(session)
            with busy(keeper, *bank.workers()):
                wait_until(lambda before=before: session.get("bank/0").numpy()[0] > before + 20)
                assert keeper.terminate() == 0
    with keeper.running() as session:
        assert bank.audit(session) > before + 20


def test_names_that_change_during_a_snapshot_are_saved_as_of_one_moment(keeper):
    def put_both(session, count):
        session.put(np.int64(count), "first")
        session.put(np.int64(count), "last")

    def saved(name):
        manifest = keeper.manifest.read_bytes()
        device = manifest.index(b"CPU:0", manifest.index(name))
        return np.frombuffer(manifest, "int64", 1, device + len(b"CPU:0") + 8)[0]

    with keeper.running() as session:
        session.put(np.int64(0), "first")
        for i in range(100):  # clients are let in after each
            session.publish(f"between {i}", {"member": i})
        session.put(np.int64(0), "last")
        with busy(keeper, put_both):
            wait_until(lambda: session.get("last").numpy() > 0)
            for _ in range(30):
                session.snapshot()
                assert saved(b"first") - saved(b"last") in (0, 1)


def test_a_table_that_changes_during_a_snapshot_is_saved_as_of_one_moment(keeper):
    keys = np.arange(LARGE // 2)
    spread = keys[::997]

    def overwrite(session, count):
        session.table("table").insert(spread, state.strings([b"%9d" % count] * len(spread)))

    def remove_and_restore(session, _):
        session.table("table").remove(spread + 1)
        session.table("table").insert(spread + 1, state.strings([b"kept"] * len(spread)))

    with keeper.running() as session:
        session.table("table", "int64", "string").insert(keys, state.strings([b"kept"] * len(keys)))
        with busy(keeper, overwrite, remove_and_restore):
            wait_until(lambda: session.table("table").lookup([0])[0] != b"kept")
            session.snapshot()
    with keeper.running() as session:
        table = session.table("table")
        assert len(set(table.lookup(spread))) == len(set(table.lookup(spread + 1))) == 1
        assert set(table.lookup(keys[keys % 997 > 1])) == {b"kept"}


def test_a_resource_that_is_made_during_the_pause_is_saved_with_the_puts_after_it(keeper):
    def make(session, count):
        session.queue(f"queue {count}", "int32")
        session.put(count, "made")

    with keeper.running() as session:
        session.put(0, "made")
        session.queue("slow to capture", "int8", ()).put_many(np.zeros(200_000, "int8"))
        with busy(keeper, make):
            wait_until(lambda: session.get("made").numpy() > 0)
            session.snapshot()
    with keeper.running() as session:
        assert session.queue(f"queue {session.get('made').numpy()}").size() == 0


def test_neither_a_parked_run_nor_an_endless_one_holds_a_snapshot_up(keeper):
    g = tensord.Graph()
    counter = g.variable(np.int64(0), name="counter", container="c")

    def count_up(i):
        with g.control_dependencies([counter.assign_add(np.int64(1))]):
            return i + 0

    endless = g.while_loop(lambda i: i < 1, count_up, 0)
    with keeper.running() as session:
        session.run(g.initializer())
        session.queue("empty", "int32")
        with busy(keeper, lambda s, _: s.queue("empty").take(), lambda s, _: s.run(endless)):
            wait_until(lambda: session.stats()["waiters"] and session.get("c/counter").numpy())
            session.snapshot()
            seen = session.get("c/counter").numpy()
            wait_until(lambda: session.get("c/counter").numpy() > seen)
    with keeper.running() as session:
        assert 0 < session.get("c/counter").numpy() <= seen


def test_a_full_disk_leaves_the_last_snapshot_and_the_daemon_running(keeper):
    def limit_files(size):
        limits = size, resource.RLIM_INFINITY
        resource.prlimit(keeper.daemon.process.pid, resource.RLIMIT_FSIZE, limits)

    with keeper.running() as session:
        session.put(state.WEIGHTS, "w")
        session.snapshot()
        before = keeper.files()
        session.put(state.WEIGHTS + 1, "w")
        session.put(np.arange(LARGE), "large")
        for i in range(3):
            session.put(np.full(500, i), f"small {i}")
        for size in 0, 100, 5000, LARGE:
            limit_files(size)
            with pytest.raises(tensord.ResourceExhausted, match="cannot write"):
                session.snapshot()
            assert keeper.files() == before
        session.delete("large")
        limit_files(5000)  # enough for all but the manifest
        result = keeper.control("stop")
        assert (result.returncode, keeper.files()) == (1, before)
        assert "still running" in result.stderr
        assert session.stats()["snapshot_failures"] == 5

        limit_files(resource.RLIM_INFINITY)
        assert session.snapshot().number == 2
        session.put(state.WEIGHTS + 2, "w")
        limit_files(0)
        assert keeper.terminate() == 1
    with keeper.running() as session:
        assert (session.get("w").numpy() == state.WEIGHTS + 1).all()


def test_damage_to_any_file_is_named_and_nothing_is_overwritten(keeper):
    shutil.copytree(state.VERSION_1, keeper.state)
    chance = random.Random(8)
    for path, good in keeper.files().items():
        flipped = bytearray(good)
        flipped[chance.randrange(len(good))] ^= 1 << chance.randrange(8)
        for bad in flipped, good[: chance.randrange(len(good))], b"", good + b"\0", None:
            if bad is None:
                path.unlink()
            else:
                path.write_bytes(bad)
            message = keeper.refusal()
            assert "is damaged" in message
            assert path.name in message
        path.write_bytes(good)


def test_a_manifest_that_breaks_the_format_is_refused_despite_its_checksum(keeper):
    with keeper.running() as session:
        session.put(np.int16([1, 2]), "aa")
        session.put(np.int16([1, 2]), "bb")
        session.snapshot()
    good = keeper.manifest.read_bytes()
    shape = b"\x05" + np.int64([1, 2]).tobytes()
    for old, new, cause in [
        (b"bb", b"aa", "twice"),
        (b"bb", b"b;", "holds a ';'"),
        (b"CPU:0", b"TPU:0", "no device"),
        (shape, b"\x14" + shape[1:], "no dtype"),
        (shape, b"\x05" + np.int64([1, 1 << 50]).tobytes(), "4 bytes are not"),
        (shape, b"\x05" + np.int64([13, 2]).tobytes(), "not from -1 to 12"),
        (good[40:49], good[40:48] + b"\x09", "no kind"),
        (good[40:49], np.int64(3).tobytes() + b"\x01", "ends early"),
        (good[40:49], np.int64(1).tobytes() + b"\x01", "left over"),
    ]:
        keeper.manifest.write_bytes(good)
        keeper.rewrite_manifest(lambda contents, old=old, new=new: contents.replace(old, new, 1))
        assert cause in keeper.refusal()


def test_a_newer_version_is_told_from_damage(keeper):
    shutil.copytree(state.VERSION_1, keeper.state)
    keeper.rewrite_manifest(lambda contents: contents[:8] + b"\x02" + contents[9:])
    message = keeper.refusal()
    assert "format version 2" in message
    assert "damaged" not in message


def test_a_file_that_is_removed_under_a_daemon_is_written_again(keeper):
    with keeper.running() as session:
        session.put(state.WEIGHTS, "w")
        session.snapshot()
        for path in keeper.files():
            path.unlink()
            assert session.snapshot().bytes_written > 0
    with keeper.running() as session:
        assert (session.get("w").numpy() == state.WEIGHTS).all()


def test_two_daemons_cannot_share_a_directory(keeper):
    with keeper.running() as session:
        assert "another daemon is using it" in keeper.refusal()
        session.put(1, "one")
        assert session.snapshot().number == 1
