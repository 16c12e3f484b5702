"""Large tensors between a remote client and its daemon."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import tensord

from tests.python.remote import Keys, ListeningDaemon
from tests.python.support import wait_until
from tests.python.throttle import Throttle

MIB = 1 << 20
WORDS = np.arange(MIB)  # 8 MiB


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    return Keys(tmp_path_factory.mktemp("keys"))


@pytest.fixture(scope="module", params=["tcp", "tls"])
def far(request, keys, tmp_path_factory):
    folder = tmp_path_factory.mktemp("far")
    flags = ["--memory-limit", "3G", "--cpu-devices", "2"]
    daemon = ListeningDaemon(folder, keys, *flags, tls=request.param == "tls")
    yield daemon
    daemon.process.terminate()
    assert daemon.process.wait() == 0


@pytest.fixture
def throttle(far):
    """Each test that uses it must leave nothing in the daemon."""
    with closing(Throttle(far)) as throttle, far.connect() as onlooker:
        yield throttle
        throttle.resume.set()
        wait_until(lambda: onlooker.stats()["pins"] == onlooker.stats()["bytes_in_use"] == 0)


@pytest.fixture
def remote(keys, throttle):
    session = tensord.connect(throttle.address, token_file=keys.token, ca_file=keys.certificate)
    with session:
        yield session


@pytest.mark.parametrize("size", [256, 257, 256 << 10, (256 << 10) + 1, MIB + 1, 5 * MIB - 1])
def test_any_size_comes_back(remote, size):
    sent = np.random.default_rng(size).integers(0, 256, size, np.uint8)
    assert np.array_equal(remote.put(sent).numpy(), sent)
    assert remote.stats()["pins"] == 0


@pytest.mark.parametrize("far", ["tcp"], indirect=True)
def test_a_tensor_may_pass_2_gib(far):
    sent = np.zeros((2 << 30) + 12345, np.uint8)
    marks = [0, (1 << 30) + 1, (2 << 30) + 1, sent.size - 1]
    sent[marks] = [1, 2, 3, 4]
    with far.connect() as session:
        received = session.put(sent).numpy()
    assert received.size == sent.size
    assert received[marks].tolist() == [1, 2, 3, 4]
    assert np.count_nonzero(received) == 4


def test_feeds_constants_and_fetches_go_on_the_side(remote, throttle):
    graph = tensord.Graph()
    x = graph.placeholder("int64")
    total, small = remote.run([x + graph.constant(WORDS), graph.constant(7)], {x: WORDS})
    assert np.array_equal(total, 2 * WORDS)
    assert small == 7
    assert throttle.connections == 2


def test_strings_come_back(remote):
    strings = [b"", b"a\0b" * MIB, *(b"%d" % i for i in range(1000))]
    assert remote.put(np.array(strings, object)).numpy().tolist() == strings


def test_a_bundle_of_many_members_comes_back(remote):
    members = {f"w{i}": WORDS[i : 2 * i + 500] for i in range(300)}
    remote.publish("model", members)
    bundle = remote.wait("model")
    assert list(bundle) == list(members)
    assert all(np.array_equal(bundle[key].numpy(), members[key]) for key in members)
    assert remote.stats()["pins"] == 0
    remote.delete("model")


@pytest.mark.parametrize("count", [3, MIB])
def test_a_draft_reaches_its_device(remote, count):
    draft = remote.empty(count, "int64", device="CPU:1")
    draft.numpy()[:] = WORDS[:count]
    tensor = remote.put(draft)
    assert tensor.device.endswith("CPU:1")
    assert np.array_equal(tensor.numpy(), WORDS[:count])


def test_tensorctl_puts_and_gets(far, tmp_path):
    np.save(tmp_path / "in.npy", WORDS)
    assert far.tensorctl("put", "file", tmp_path / "in.npy").returncode == 0
    assert far.tensorctl("get", "file", tmp_path / "out.npy").returncode == 0
    assert far.tensorctl("rm", "file").returncode == 0
    assert np.array_equal(np.load(tmp_path / "out.npy"), WORDS)


def test_a_cut_transfer_goes_on_from_where_it_was(remote, throttle):
    throttle.cut_after = MIB  # so one that began again would never end
    tensor = remote.put(WORDS)
    assert throttle.connections > 7
    assert np.array_equal(tensor.numpy(), WORDS)
    assert throttle.connections > 14


def test_side_connections_that_never_get_through_are_an_error(remote, throttle):
    throttle.refuses = True
    with pytest.raises(tensord.Unavailable, match=f"no side connection to {throttle.address}"):
        remote.put(WORDS)
    assert remote.stats()["bytes_in_use"] == 0


def test_stalled_transfers_hold_up_nothing(far, remote, throttle):
    throttle.stall_after = MIB
    count = 10  # more than the daemon has carriers
    with ThreadPoolExecutor(count) as pool:
        puts = [pool.submit(remote.put, WORDS[: MIB // 4]) for _ in range(count)]
        wait_until(lambda: throttle.carried >= count * MIB)
        assert remote.put(5).numpy() == 5
        assert [entry.kind for entry in remote.list()].count("draft") == count
        with far.connect() as other:
            assert np.array_equal(other.put(WORDS).numpy(), WORDS)
        throttle.resume.set()
    assert all(put.result().shape == (MIB // 4,) for put in puts)


def test_closing_the_session_ends_its_transfer(remote, throttle):
    tensor = remote.put(WORDS)
    throttle.stall_after = MIB
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(tensor.numpy)
        throttle.stalled.wait()
        throttle.stall_after = float("inf")
        remote.close()
        assert isinstance(reading.exception(), tensord.Unavailable)


def test_what_cannot_fit_is_refused_before_it_is_sent(remote, throttle):
    with pytest.raises(tensord.ResourceExhausted, match="memory-limit"):
        remote.publish("model", {"fits": WORDS, "does not": np.zeros(4 << 30, np.uint8)})
    assert throttle.carried < 1 << 16
    assert remote.stats()["bytes_in_use"] == 0


def test_a_read_only_token_reads_and_computes_but_stores_nothing(far, keys, remote):
    tensor = remote.put(WORDS)
    with far.connect(keys.read_token) as reader:
        assert np.array_equal(reader.get(tensor.handle).numpy(), WORDS)
        graph = tensord.Graph()
        x, y = graph.placeholder("int64"), graph.placeholder("int64")
        assert np.array_equal(reader.run(x + y, {x: WORDS, y: 5}), WORDS + 5)
        with pytest.raises(tensord.PermissionDenied):
            reader.put(WORDS)
        assert reader.stats()["pins"] == 0
