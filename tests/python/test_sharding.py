"""Sharded tables and embeddings, over local daemons and with no Ray."""

import os
import pickle
import signal
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensord
from tensord._sharding.embedding import open_embedding
from tensord._sharding.hosts import SessionHost
from tensord._sharding.keys import shards_of
from tensord._sharding.table import open_table
from tensord.optimizers import SGD, Adagrad, Adam

from tests.python.support import Daemon, wait_until

KEYS = np.arange(60)


@pytest.fixture
def daemons(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    daemons = [Daemon(str(folder / name), "--threads", "1") for name in "abc"]
    yield daemons
    for daemon in daemons:
        daemon.kill()


def connect(daemons):
    return [SessionHost.of(tensord.connect(daemon.address)) for daemon in daemons]


@pytest.fixture
def hosts(daemons):
    return connect(daemons)


@pytest.fixture
def table(hosts):
    table = open_table(hosts, "t", "int64", "int64", default=-1)
    table.insert(KEYS, KEYS * 10)
    return table


def names_on(hosts):
    return {entry.name for host in hosts for entry in host.session().list()} - {""}


def documented_hash(key):
    x = zlib.crc32(key) if isinstance(key, bytes) else key % 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


@pytest.mark.parametrize("count", [1, 3, 512, 65536])
def test_the_hash_is_the_documented_one(count):
    assert documented_hash(0x9E3779B97F4A7C15) == 0xE220A8397B1DCDAF  # SplitMix64's first output
    small, texts = [0, 1, -1, 2**31 - 1, -(2**31)], [b"", b"a\0", b"\xff", "é".encode()]
    for keys, dtype in [(small, "int32"), ([*small, -(2**63)], "int64"), (texts, object)]:
        expected = [documented_hash(key) % count for key in keys]
        assert shards_of(np.array(keys, dtype), count).tolist() == expected
    assert shards_of(np.array(["é"]), count) == documented_hash("é".encode()) % count


def test_regular_keys_spread_evenly():
    numbers = np.arange(64_000)
    for keys in numbers * 64, numbers << 32, np.array([f"user{n}" for n in numbers], object):
        assert np.bincount(shards_of(keys, 64)) == pytest.approx([1000] * 64, rel=0.15)


@pytest.mark.parametrize(
    ("key", "value", "shape"), [("int64", "float32", [3]), ("int32", str, []), (str, "int8", [2])]
)
def test_it_agrees_with_one_table(hosts, key, value, shape):
    random = np.random.default_rng(0)

    def draw(dtype, size):
        numbers = random.integers(-40, 40, size)
        return numbers.astype(str if dtype is str else dtype)

    default = draw(value, shape)
    sharded = open_table(hosts, "t", key, value, shape, default=default)
    whole = hosts[0].session().table("whole", key, value, shape, default=default)
    assert (sharded.dtypes, sharded.shapes) == (whole.dtypes, whole.shapes)
    for size in [[100], [], [0], [4, 5], [2, 0], [1]]:
        keys, values, gone = draw(key, size), draw(value, size + shape), draw(key, size[:1])
        asked = draw(key, size)
        for each in sharded, whole:
            each.remove(gone)
            each.insert(keys, values)
        for wanted in keys, asked:
            np.testing.assert_array_equal(sharded.lookup(wanted), whole.lookup(wanted), strict=True)
        assert sharded.size() == whole.size()
    ours, theirs = (
        dict(zip(*(array.tolist() for array in each.export()), strict=True))
        for each in (sharded, whole)
    )
    assert ours == theirs


def test_each_daemon_has_only_its_own_keys(hosts, table):
    for number, host in enumerate(hosts):
        own = KEYS[table.shard_of(KEYS) == number].tolist()
        assert own == sorted(host.session().table("t/rows").export()[0])
        assert own == sorted(table.export(number)[0])
        assert table.nodes[number] == host.address
    assert table.lookup(hosts[1].session().put(KEYS)).tolist() == (KEYS * 10).tolist()


def test_a_stalled_shard_does_not_hold_up_the_calls_to_the_others(daemons, hosts, table):
    last = hosts[2].session().table("t/rows")
    daemons[0].process.send_signal(signal.SIGSTOP)
    daemons[1].process.send_signal(signal.SIGSTOP)
    remover = threading.Thread(target=table.remove, args=[KEYS], daemon=True)
    remover.start()
    wait_until(lambda: last.size() == 0)
    for daemon in daemons:
        daemon.process.send_signal(signal.SIGCONT)
    remover.join()
    assert table.size() == 0


def test_a_mistake_reaches_no_shard(table):
    for call, message in [
        (lambda: table.insert([1, 2, 3], [1, 2]), r"need values of shape \[3\], not \[2\]"),
        (lambda: table.insert([1, 2], [1, 2.5]), '"t": values: int64 cannot hold'),
        (lambda: table.remove(["a"]), '"t": keys'),
        (lambda: table.export(3), "no shard 3"),
    ]:
        with pytest.raises(tensord.InvalidArgument, match=message):
            call()
    assert table.lookup(KEYS).tolist() == (KEYS * 10).tolist()


def test_a_refused_opening_leaves_nothing(hosts):
    hosts[2].session().publish("model", {"w": 1})
    for call, error, message in [
        (lambda: open_table(hosts, "t"), tensord.NotFound, 'no sharded table "t"'),
        (lambda: open_table([], "t"), tensord.InvalidArgument, "not 0"),
        (lambda: open_table(hosts * 2, "t", str, str), tensord.InvalidArgument, "twice"),
        (lambda: open_table(hosts, "t", "float32", str), tensord.InvalidArgument, "float32"),
        (lambda: open_table(hosts, "model", str, str), tensord.AlreadyExists, "/c: an ordinary"),
        (lambda: open_embedding(hosts, "e", 0), tensord.InvalidArgument, "width of 0"),
        (lambda: open_embedding(hosts, "e", 2, "int32"), tensord.InvalidArgument, "not int32"),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert names_on(hosts) == {"model", "model/w"}


def test_a_name_keeps_the_shards_that_it_was_made_with(hosts):
    made = open_table(hosts[:2], "t", "int64", "int64", default=-1)
    made.insert(KEYS, KEYS)
    for found in open_table(hosts[::-1], "t"), open_table(hosts[::-1], "t", "int64", "int64"):
        assert found.nodes == made.nodes
        assert found.lookup([*KEYS, 99]).tolist() == [*KEYS, -1]
    assert names_on(hosts[2:]) == set()
    with pytest.raises(tensord.InvalidArgument, match="Conflicting"):
        open_table(hosts, "t", "int64", "float32")
    with pytest.raises(tensord.AlreadyExists, match="a sharded table has the name"):
        open_embedding(hosts, "t")
    open_table(hosts[2:], "t", "int64", "int64")
    with pytest.raises(tensord.FailedPrecondition, match="not of one table"):
        open_table(hosts, "t")


def test_makers_that_race_get_one_table(daemons):
    def make(hosts, key):
        for number in range(10):
            open_table(hosts, f"t{number}", "int64", "int64").insert(key, 1)

    lists = [connect(daemons) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(make, lists, range(4)))
    assert [open_table(lists[0], f"t{number}").size() for number in range(10)] == [4] * 10


def test_another_process_uses_a_pickle(daemons, table):
    script = f"""
        import pickle
        table = pickle.loads({pickle.dumps(table)!r})
        table.insert(100, 7)
        print(table.lookup(range(101)).sum())
    """
    assert int(daemons[0].run(script)) == KEYS.sum() * 10 - 40 + 7
    assert table.lookup(100) == 7


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_has_threads_of_its_own(table):
    if not (child := os.fork()):
        status = 1
        try:
            signal.alarm(60)
            status = int(table.lookup(KEYS).sum() != KEYS.sum() * 10)
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


def test_what_was_deleted_is_not_mistaken_for_a_new_table_of_its_name(hosts, table):
    pickled = pickle.dumps(table)
    table.delete()
    assert names_on(hosts) == set()
    open_table(hosts[::-1], "t", "int64", "int64")
    for stale in table, pickle.loads(pickled):
        with pytest.raises(tensord.NotFound, match="deleted"):
            stale.lookup(KEYS)
        stale.delete()
    assert open_table(hosts, "t").size() == 0


@pytest.mark.parametrize("left", [0, 2])
def test_a_shard_that_missed_a_deletion_does_not_bring_back_the_rest_empty(hosts, table, left):
    others = [number for number in range(3) if number != left]
    open_table([hosts[number] for number in others], "t").delete()
    remnant = open_table(hosts, "t", "int64", "int64")
    assert remnant.lost() == others
    remnant.delete()
    assert names_on(hosts) == set()


def test_a_shards_rows_that_were_removed_by_hand_are_missed(hosts, table):
    hosts[1].session().delete("t/rows")
    for each in table, open_table(hosts, "t"):
        with pytest.raises(tensord.NotFound, match="shard 1 of 3"):
            each.lookup(KEYS)
    hosts[0].session().delete("t/rows")
    with pytest.raises(tensord.NotFound, match="t/rows"):
        open_table(hosts, "t", "int64", "int64")


@pytest.mark.parametrize("lost", [0, 2])
@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_lost_daemon_fails_only_its_own_keys(daemons, hosts, table, lost, is_replaced):
    kept, pickled = KEYS[table.shard_of(KEYS) != lost], pickle.dumps(table)
    daemons[lost].kill()
    if is_replaced:
        daemons[lost].start()
        hosts = connect(daemons)
    message = f'"t": shard {lost} of 3, on {daemons[lost].address}: [^;]*$'
    for value, each in enumerate([table, pickle.loads(pickled), open_table(hosts, "t")]):
        with pytest.raises(tensord.Unavailable, match=message):
            each.lookup(KEYS)
        with pytest.raises(tensord.Unavailable, match=message):
            each.insert(KEYS, KEYS + value)
        assert each.lookup(kept).tolist() == (kept + value).tolist()
        assert each.lost() == [lost]
    table.delete()
    assert names_on(host for number, host in enumerate(hosts) if number != lost) == set()


def test_nothing_is_made_while_a_daemon_is_down(daemons, hosts):
    daemons[1].kill()
    with pytest.raises(tensord.Unavailable, match=daemons[1].address):
        open_table(hosts, "t", "int64", "int64")
    assert names_on(hosts[::2]) == set()


@pytest.mark.parametrize(("kind", "dtype"), [(SGD, "float32"), (Adagrad, "float64")])
def test_updates_match_those_of_a_whole_matrix(hosts, kind, dtype):
    random = np.random.default_rng(0)
    matrix, squares = random.normal(size=(30, 4)), np.full((30, 4), 0.1)
    matrix[20:] = 0
    embedding = open_embedding(hosts, "e", 4, dtype)
    embedding.insert(range(20), matrix[:20])
    workers = [embedding, pickle.loads(pickle.dumps(embedding)), open_embedding(hosts, "e")]
    for step, shape in enumerate([(25,), (1,), (0,), (3, 5)]):
        total, rate = np.zeros_like(matrix), 1 / (1 + step)
        for worker in workers:
            ids, rows = random.integers(30, size=shape), random.normal(size=(*shape, 4))
            worker.apply_sparse(ids, rows, step)
            worker.apply_sparse(ids, rows, step - 1)  # too late
            np.add.at(total, ids, rows)
        embedding.update(kind(rate), 3, timeout=0)
        squares += total**2
        matrix -= rate * total / (np.sqrt(squares) if kind is Adagrad else 1)
        np.testing.assert_allclose(embedding.lookup(range(30)), matrix, atol=1e-5)
    embedding.delete()
    assert names_on(hosts) == set()


def test_an_update_waits_for_every_shard_and_a_timeout_changes_nothing(hosts):
    embedding = open_embedding(hosts, "e", 1)
    embedding.apply_sparse(KEYS, np.ones((60, 1)))
    # A second worker dies when it has reached one shard.
    hosts[0].session().accumulator("e/gradients").apply_sparse([], [])
    with pytest.raises(tensord.DeadlineExceeded, match=r"shard 1 of 3, .* 1 of 2 gradients"):
        embedding.update(SGD(1), 2, timeout=0.01)
    assert embedding.size() == 0
    with ThreadPoolExecutor(1) as pool:
        update = pool.submit(embedding.update, SGD(1), 2)
        embedding.apply_sparse(KEYS, np.ones((60, 1)))
        update.result()
    assert (embedding.lookup(KEYS) == -2).all()


def test_a_refused_gradient_or_update_changes_nothing(hosts):
    embedding = open_embedding(hosts, "e", 1, "float16")
    embedding.apply_sparse(KEYS, np.ones((60, 1)))
    for call, error in [
        (lambda: embedding.apply_sparse(KEYS - 1, np.ones((60, 1))), tensord.InvalidArgument),
        (lambda: embedding.apply_sparse(KEYS, np.ones((60, 2))), tensord.InvalidArgument),
        (lambda: embedding.update(SGD(1), 0), tensord.InvalidArgument),
        (lambda: embedding.update(SGD("fast")), tensord.InvalidArgument),
        (lambda: embedding.update(Adagrad(1, initial_accumulator=1e-9)), tensord.InvalidArgument),
        (lambda: embedding.update(Adam(1)), tensord.Unimplemented),
    ]:
        with pytest.raises(error, match='sharded embedding "e"'):
            call()
    embedding.update(SGD(1))
    assert (embedding.lookup(KEYS) == -1).all()


def test_training_carries_on_with_the_rows_that_are_left(daemons, hosts):
    embedding = open_embedding(hosts, "e", 1)
    kept = KEYS[embedding.shard_of(KEYS) != 1]
    daemons[1].kill()
    embedding.apply_sparse(kept, np.ones((len(kept), 1)))
    with pytest.raises(tensord.Unavailable, match="shard 1 of 3"):
        embedding.apply_sparse(KEYS, np.ones((60, 1)))
    with pytest.raises(tensord.Unavailable, match="shard 1 of 3"):
        embedding.update(SGD(1), 2)
    assert (embedding.lookup(kept) == -2).all()


def test_opening_the_name_again_accepts_a_shard_that_was_restored(daemons, tmp_path):
    saver = Daemon(daemons[0].address + "-saved", "--state-dir", str(tmp_path / "state"))
    try:
        hosts = connect([saver, *daemons])
        embedding = open_embedding(hosts, "e", 1)
        embedding.apply_sparse(KEYS, np.ones((60, 1)))
        hosts[0].session().snapshot()
        saver.kill()
        saver.start()
        assert embedding.lost() == [0]
        restored = open_embedding(connect([*daemons, saver]), "e")
        restored.update(SGD(1), timeout=0)
        assert (restored.lookup(KEYS) == -1).all()
    finally:
        saver.kill()
