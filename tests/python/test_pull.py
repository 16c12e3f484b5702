"""One daemon copies tensors from another."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import tensord

from tests.python.remote import Keys, ListeningDaemon, tensorctl
from tests.python.support import BUILD, Daemon, is_in_daemon_memory, wait_until
from tests.python.throttle import Throttle

MIB = 1 << 20
WORDS = np.arange(MIB // 2)  # 4 MiB


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    return Keys(tmp_path_factory.mktemp("keys"))


@pytest.fixture
def far(keys, tmp_path):
    daemon = ListeningDaemon(tmp_path, keys)
    yield daemon
    daemon.kill()


@pytest.fixture
def source(far):
    with tensord.connect(far.socket) as session:
        yield session


@pytest.fixture
def throttle(far):
    with closing(Throttle(far)) as throttle:
        yield throttle


@pytest.fixture
def peer(throttle):
    return throttle.address


@pytest.fixture
def trust(keys, tmp_path):
    def write(*addresses, token=keys.read_token):
        files = {"token_file": str(token), "ca_file": str(keys.certificate)}
        (tmp_path / "new").write_text(json.dumps([{"address": a, **files} for a in addresses]))
        return (tmp_path / "new").rename(tmp_path / "peers.json")

    return write


@pytest.fixture
def daemon(peer, trust, tmp_path):
    daemon = Daemon(str(tmp_path / "near"), "--peers", trust(peer), "--memory-limit", "64M")
    yield daemon
    daemon.process.terminate()
    assert daemon.process.wait() == 0


def assert_nothing_is_left(session, source):
    stats = session.stats()
    assert (stats["handles"], stats["bytes_in_use"]) == (0, 0)
    wait_until(lambda: source.stats()["pins"] == 0)


def test_a_copy_is_mapped_shared_and_freed(daemon, session, source, peer):
    original = source.put(WORDS, name="x")
    copy = session.pull(peer, "x")
    assert np.array_equal(copy.numpy(), WORDS)
    assert is_in_daemon_memory(copy.numpy().ctypes.data)
    with tensord.connect(daemon.address) as other:
        assert other.pull(peer, original.handle).handle == copy.handle
        assert other.pull(peer, "x").handle == copy.handle
    assert session.stats()["bytes_pulled"] == WORDS.nbytes
    del copy
    wait_until(lambda: session.stats()["bytes_in_use"] == 0)
    assert np.array_equal(session.pull(peer, "x").numpy(), WORDS)
    assert session.stats()["pulls"] == 2
    wait_until(lambda: session.stats()["record_bytes"] == 0)
    assert_nothing_is_left(session, source)


def test_a_name_gives_what_it_stands_for_now(session, source, peer):
    source.put(1, name="x")
    first = session.pull(peer, "x")
    source.put(2, name="x")
    assert (first.numpy(), session.pull(peer, "x").numpy()) == (1, 2)


def test_a_bundle_arrives_with_its_version_and_every_kind_of_member(session, source, peer):
    members = {"large": WORDS, "text": [b"a" * MIB, b""], "empty": np.zeros((0, 3)), "one": 1.5}
    source.publish("model", {})
    assert len(session.pull_bundle(peer, "model")) == 0
    source.publish("model", members)
    bundle = session.pull_bundle(peer, "model", 2)
    assert (bundle.version, list(bundle)) == (2, list(members))
    assert all(np.array_equal(bundle[key].numpy(), source.get(f"model/{key}")) for key in members)
    twice = session.pull(peer, ["model/large", "model/large"])
    assert [copy.handle for copy in twice] == [bundle["large"].handle] * 2
    assert session.stats()["pulls"] == len(members)
    with pytest.raises(tensord.NotFound, match="is at version 2, not 1"):
        session.pull_bundle(peer, "model", 1)


def test_tied_weights_are_pulled_once_and_stay_tied(session, source, peer):
    words = source.put(WORDS)
    rows = words.reshape([2, -1])
    source.publish("model", {"a": words, "rows": rows, "equal": WORDS, "b": words})
    bundle = session.pull_bundle(peer, "model")
    assert bundle["a"].handle == bundle["b"].handle != bundle["equal"].handle
    assert all(np.array_equal(bundle[key], source.get(f"model/{key}")) for key in bundle)
    assert session.stats()["bytes_pulled"] == session.stats()["bytes_in_use"] == 3 * WORDS.nbytes
    del bundle
    assert_nothing_is_left(session, source)


def test_pulls_at_once_share_one_transfer(session, source, throttle, peer):
    handle = source.put(WORDS, name="x").handle
    throttle.stall_after = MIB
    with ThreadPoolExecutor(12) as pool:
        pulls = [pool.submit(session.pull, peer, name) for name in ["x", handle] * 6]
        wait_until(lambda: session.stats()["calls_under_way"] == len(pulls))
        throttle.resume.set()
    assert len({pull.result().handle for pull in pulls}) == 1
    assert session.stats()["bytes_pulled"] == WORDS.nbytes


def test_another_pull_takes_over_from_one_that_is_cancelled(
    daemon, session, source, throttle, peer
):
    handle = source.put(WORDS, name="x").handle
    throttle.stall_after = MIB
    with ThreadPoolExecutor() as pool, tensord.connect(daemon.address) as quitter:
        pool.submit(quitter.pull, peer, handle)
        throttle.stalled.wait()
        throttle.stall_after = float("inf")
        second = pool.submit(session.pull, peer, handle)
        wait_until(lambda: session.stats()["calls_under_way"] == 2)
        quitter.close()
        assert np.array_equal(second.result().numpy(), WORDS)


def count_waiters(daemon):
    listed = tensorctl("sessions", "--json", TENSORD_ADDRESS=daemon.address)
    return sum(session["waiter_count"] for session in json.loads(listed.stdout)["sessions"])


def test_a_bundle_that_others_complete_outlives_a_cut_question(
    daemon, session, source, throttle, peer
):
    source.publish("model", {"w": WORDS})
    throttle.stall_after = MIB
    with ThreadPoolExecutor() as pool, tensord.connect(daemon.address) as quitter:
        pool.submit(quitter.pull, peer, "model/w")
        throttle.stalled.wait()
        pull = pool.submit(session.pull_bundle, peer, "model")
        wait_until(lambda: count_waiters(daemon) == 1)

        throttle.stalled.clear()
        throttle.stall_after = 0  # for the question with which it takes over
        quitter.close()
        throttle.stalled.wait()
        throttle.stall_after = float("inf")
        session.pull(peer, "model/w")
        throttle.cut_after = 0
        throttle.resume.set()
    assert (pull.result().version, list(pull.result())) == (1, ["w"])
    assert np.array_equal(pull.result()["w"].numpy(), WORDS)


def test_a_version_stays_whole_while_it_is_replaced(session, source, throttle, peer):
    source.publish("model", {"a": WORDS, "b": WORDS + 1})
    throttle.stall_after = MIB
    with ThreadPoolExecutor() as pool:
        pull = pool.submit(session.pull_bundle, peer, "model")
        throttle.stalled.wait()
        source.publish("model", {"a": 0, "b": 0})
        throttle.resume.set()
    assert pull.result().version == 1
    assert np.array_equal(pull.result()["b"].numpy(), WORDS + 1)


def test_a_cut_pull_goes_on_from_where_it_was(session, source, throttle, peer):
    source.publish("model", {"a": WORDS, "b": WORDS + 1})
    throttle.cut_after = MIB
    bundle = session.pull_bundle(peer, "model")
    assert np.array_equal(bundle["a"].numpy() + 1, bundle["b"].numpy())
    assert throttle.connections > 7
    assert session.stats()["bytes_pulled"] == 2 * WORDS.nbytes


def test_a_lost_peer_fails_what_lived_only_there(far, session, source, throttle, peer):
    kept = source.put(3)
    copy = session.pull(peer, kept.handle)
    source.publish("model", {"small": 1, "large": WORDS})
    throttle.stall_after = MIB
    with ThreadPoolExecutor(8) as pool:
        pulls = [pool.submit(session.pull_bundle, peer, "model") for _ in range(8)]
        wait_until(lambda: session.stats()["calls_under_way"] == len(pulls))
        throttle.stalled.wait()
        far.kill()
        throttle.cut_after = 0
        throttle.resume.set()
    for pull in pulls:
        assert isinstance(pull.exception(), tensord.Unavailable)
        assert peer in str(pull.exception())
    assert session.stats()["handles"] == 1
    assert session.pull(peer, kept.handle).handle == copy.handle


def test_a_silent_peer_gives_the_deadline_or_else_unavailable(session, source, throttle, peer):
    source.put(WORDS, name="x")
    throttle.stall_after = MIB
    with ThreadPoolExecutor() as pool:
        patient = pool.submit(session.pull, peer, "x")
        throttle.stalled.wait()
        with pytest.raises(tensord.DeadlineExceeded, match=peer):
            session.pull(peer, "x", timeout=0.05)
    with pytest.raises(tensord.Unavailable, match=f"{peer}: it has been silent"):
        patient.result()
    throttle.resume.set()
    assert_nothing_is_left(session, source)


def test_a_restarted_peer_is_dialled_again(far, session, source, peer):
    source.put(1, name="x")
    assert session.pull(peer, "x").numpy() == 1
    far.kill()
    far.start()
    tensord.connect(far.socket).put(2, name="x")
    assert session.pull(peer, "x").numpy() == 2


def test_a_pull_that_fails_leaves_nothing(session, source, peer):
    source.publish("model", {"fits": WORDS, "does not": source.empty(65 * MIB, "uint8")})
    with pytest.raises(tensord.ResourceExhausted, match="memory-limit"):
        session.pull_bundle(peer, "model")
    with pytest.raises(tensord.NotFound, match=f"{peer}.*missing"):
        session.pull(peer, ["model/fits", "missing"])
    assert_nothing_is_left(session, source)


def test_only_peers_that_are_listed_now_are_dialled(session, source, throttle, peer, trust):
    source.put(1, name="x")
    with pytest.raises(tensord.PermissionDenied, match="start it with --peers"):
        source.pull(peer, "x")
    trust()
    with pytest.raises(tensord.PermissionDenied, match="does not list it"):
        session.pull(peer, "x")
    trust().write_text("[")
    with pytest.raises(tensord.FailedPrecondition, match=r"peers\.json: line 1"):
        session.pull(peer, "x")
    assert throttle.connections == 0
    trust(peer)
    assert session.pull(peer, "x").numpy() == 1


def test_a_wrong_token_is_named(session, peer, trust, tmp_path):
    trust(peer, token=Keys(tmp_path / "other").token)
    with pytest.raises(tensord.Unauthenticated, match=peer):
        session.pull(peer, "x")


@pytest.mark.parametrize(
    ("peers", "complaint"),
    [
        ({}, "a list of peers"),
        ([{"address": "tcp://127.0.0.1:1"}], "token_file"),
        ([{"address": "tcp://127.0.0.1:1", "token_file": "t", "ca": "c"}], "peer 1"),
        ([{"address": "socket", "token_file": "t"}], "is not tcp://HOST:PORT"),
    ],
)
def test_a_bad_file_of_peers_stops_the_start(tmp_path, peers, complaint):
    (tmp_path / "peers").write_text(json.dumps(peers))
    command = [BUILD / "daemon/tensord", "--socket", "socket", "--peers", "peers"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert complaint in result.stderr
