"""A remote session outlasts the network's failures, and no more than its grace period."""

import json
import os
import random
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensord

from tests.python.relay import Relay
from tests.python.remote import Keys, ListeningDaemon, tensorctl
from tests.python.support import PACKAGE, wait_until
from tests.python.test_interrupts import alarm, stopped
from tests.tools import namespaces
from tests.tools.private_daemon import PATIENCE_SECONDS

# Longer than any test's patience, so that what is freed in time was not freed by its lapse.
LONG_GRACE = 10 * PATIENCE_SECONDS
SHORT_GRACE = 1
WINDOW = 1 << 20

both_transports = pytest.mark.parametrize("scheme", ["tcp", "tls"])
short_grace = pytest.mark.parametrize("grace", [SHORT_GRACE])


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    return Keys(tmp_path_factory.mktemp("keys"), "127.0.0.1", f"{namespaces.SUBNET}.2")


@pytest.fixture(autouse=True)
def environment(keys, monkeypatch):
    monkeypatch.delenv("TENSORD_TOKEN", raising=False)
    monkeypatch.setenv("TENSORD_TOKEN_FILE", str(keys.token))
    monkeypatch.setenv("TENSORD_CA_FILE", str(keys.certificate))


@pytest.fixture
def scheme():
    return "tcp"


@pytest.fixture
def grace():
    return LONG_GRACE


@pytest.fixture
def daemon(tmp_path_factory, keys, scheme, grace):
    folder = tmp_path_factory.mktemp("daemon")
    flags = "--listen-grace", str(grace), "--state-dir", folder / "state"
    daemon = ListeningDaemon(folder, keys, *flags, tls=scheme == "tls")
    yield daemon
    daemon.kill()


@pytest.fixture
def session(daemon):
    """A local one, which no outage touches."""
    with tensord.connect(daemon.socket) as session:
        yield session


@pytest.fixture
def relay(daemon):
    relay = Relay(daemon.port)
    yield relay
    relay.close()


@pytest.fixture
def address(relay, scheme):
    return f"{scheme}://127.0.0.1:{relay.port}"


@pytest.fixture
def remote(address):
    with tensord.connect(address) as remote:
        yield remote


@pytest.fixture
def pool():
    with ThreadPoolExecutor() as pool:
        yield pool


def wait_for(session, **counters):
    wait_until(lambda: counters.items() <= session.stats().items())


def keep_cutting(relay, shortest, longest):
    seeded = random.Random(7)
    relay.lifetimes = iter(lambda: seeded.randrange(shortest, longest), None)
    relay.cut()


@both_transports
def test_every_run_is_applied_once_wherever_the_stream_is_cut(remote, relay, pool, scheme):
    held = remote.put(5)
    g = tensord.Graph()
    add = g.variable(0).assign_add(1)
    remote.run(g.initializer())
    keep_cutting(relay, 1, 1500 if scheme == "tcp" else 8000)
    counts = pool.map(lambda _: int(remote.run(add)), range(400))
    assert max(counts) == 400
    assert int(remote.run(add)) == 401
    assert int(held) == 5
    assert relay.connections > 5


def test_blocked_takes_get_each_element_once_through_cuts(session, remote, relay, pool):
    queue = session.queue("q", "int64", [], capacity=2)
    far = remote.queue("q")
    keep_cutting(relay, 1, 1200)
    takers = [pool.submit(lambda: [int(element) for element in far]) for _ in range(3)]
    for number in range(300):
        queue.put(number)
    queue.close()
    assert sorted(number for taker in takers for number in taker.result()) == list(range(300))
    assert relay.connections > 5


@both_transports
def test_frames_of_many_windows_cross_in_both_directions_at_once(remote, relay, pool):
    def echo(seed):
        text = random.Random(seed).randbytes(3 * WINDOW // 2).hex()
        return remote.put(text).numpy().item() == text.encode()

    keep_cutting(relay, 1, WINDOW)
    assert all(pool.map(echo, range(3)))
    assert relay.connections > 5


def test_a_large_tensor_crosses_through_cuts(remote, relay):
    array = np.arange(WINDOW)
    keep_cutting(relay, 1, 4 * WINDOW)
    assert np.array_equal(remote.put(array).numpy(), array)
    assert relay.connections > 3


def test_a_resumed_session_has_the_rights_that_it_had(session, relay, address, keys):
    session.put(1, name="shared")
    with tensord.connect(address, token_file=keys.read_token) as reader:
        held = reader.get("shared")
        relay.cut()
        with pytest.raises(tensord.PermissionDenied):
            reader.delete("shared")
        assert int(held) == 1
    assert relay.connections == 2


def test_a_take_that_is_served_in_an_outage_arrives_after_it(session, remote, relay, pool):
    queue = session.queue("q", "int64", [])
    take = pool.submit(remote.queue("q").take)
    wait_for(session, calls_under_way=1)
    with relay.outage():
        queue.put(7)
        wait_for(session, calls_under_way=0)
        assert not take.done()
    assert take.result() == 7


def test_a_timeout_that_passes_in_an_outage_takes_nothing(session, remote, relay, pool):
    queue = session.queue("q", "int64", [])
    take = pool.submit(remote.queue("q").take, timeout=0.5)
    wait_until(lambda: session.stats()["calls_under_way"] or take.done())
    with relay.outage():
        wait_for(session, calls_under_way=0)
        queue.put(7)
    assert isinstance(take.exception(), tensord.DeadlineExceeded)
    assert queue.size() == 1


CALLS = {
    "put": lambda remote: remote.put(1),
    "put_more_than_the_window": lambda remote: remote.put("x" * (3 * WINDOW)),
    "run": lambda remote: remote.run(tensord.Graph().constant(1) + 1),
    "wait": lambda remote: remote.wait("never"),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_ctrl_c_ends_a_call_in_an_outage(session, remote, relay, call):
    with relay.outage(), pytest.raises(KeyboardInterrupt), alarm(signal.default_int_handler):
        call(remote)
    assert int(remote.put(3)) == 3
    wait_for(session, handles=0, calls_under_way=0, sessions=2)


def test_a_take_that_is_interrupted_in_an_outage_loses_nothing(session, remote, relay):
    session.queue("q", "int64", []).put(7)
    queue = remote.queue("q")
    with relay.outage(), pytest.raises(KeyboardInterrupt), alarm(signal.default_int_handler):
        queue.take()
    assert queue.take(timeout=PATIENCE_SECONDS) == 7
    assert queue.size() == 0


def test_ctrl_c_ends_a_connect_that_gets_no_answer():
    silent = socket.create_server(("127.0.0.1", 0))
    with silent, pytest.raises(KeyboardInterrupt), alarm(signal.default_int_handler):
        tensord.connect(f"tcp://127.0.0.1:{silent.getsockname()[1]}")


@short_grace
def test_heartbeats_keep_a_session_whose_program_is_busy(daemon):
    script = f"""
        import ctypes
        held = session.put(4)
        ctypes.PyDLL(None).usleep({int(2 * SHORT_GRACE * 1e6)})  # keeps the interpreter's lock
        print(int(held + 1))
    """
    assert daemon.run(script) == "5"


@short_grace
@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_a_dead_client_loses_all_but_its_names(daemon, session, fate):
    script = """
        held = session.put(1), session.put(2, name="kept")
        try:
            session.wait("never")
        except tensord.Unavailable as error:
            print(error)
    """
    with daemon.client(script) as client:
        wait_for(session, calls_under_way=1, handles=2)
        client.send_signal(fate)
        wait_for(session, sessions=1, calls_under_way=0, handles=1)
        assert int(session.get("kept")) == 2
        if fate == signal.SIGSTOP:
            client.send_signal(signal.SIGCONT)
            assert "it freed the session" in client.stdout.readline()


@short_grace
def test_a_call_fails_when_the_daemon_stays_silent(daemon, remote):
    with stopped(daemon), pytest.raises(tensord.Unavailable, match="out of reach"):
        remote.stats()


@both_transports
def test_a_session_never_moves_to_a_restarted_daemon(daemon, remote, address):
    held = remote.put(1)
    daemon.kill()
    daemon.start()
    for call in (held.numpy, remote.stats):
        with pytest.raises(tensord.Unavailable, match="it has restarted"):
            call()
    with tensord.connect(address) as fresh:
        wait_for(fresh, sessions=1)


def test_names_outlive_a_restart_that_ends_the_session(daemon, remote, address):
    remote.put(6, name="kept")
    daemon.process.terminate()
    assert daemon.process.wait(PATIENCE_SECONDS) == 0
    with pytest.raises(tensord.Unavailable, match="it has exited"):
        remote.get("kept")
    daemon.start()
    with tensord.connect(address) as fresh:
        assert int(fresh.get("kept")) == 6


def test_a_daemon_stops_without_waiting_for_an_absent_client(daemon, remote, relay):
    with relay.outage():
        daemon.process.terminate()
        assert daemon.process.wait(PATIENCE_SECONDS) == 0


def test_a_session_that_is_killed_in_an_outage_hears_why(daemon, remote, relay):
    held = remote.put(1)
    (listed,) = json.loads(daemon.tensorctl("sessions", "--json").stdout)["sessions"]
    with relay.outage():
        assert tensorctl("--address", daemon.socket, "kill", listed["id"]).returncode == 0
    with pytest.raises(tensord.Unavailable, match=r"killed by process \d+ \(tensorctl\)"):
        held.numpy()


def test_a_disconnect_frees_at_once_or_as_soon_as_an_outage_ends(session, relay, address):
    first, second = tensord.connect(address), tensord.connect(address)
    held = first.put(1), second.put(2)
    first.close()
    wait_for(session, sessions=2, handles=1)
    with relay.outage():
        second.close()
    wait_for(session, sessions=1, handles=0)
    del held


@both_transports
def test_an_exit_frees_at_once_but_a_childs_exit_frees_nothing(daemon, session):
    script = """
        import ctypes
        held = session.put(8)
        leave = ctypes.CDLL(None).exit  # with no finalizer of Python's
        if not os.fork():
            leave(int(session.get(held.handle)))
        print(os.waitstatus_to_exitcode(os.wait()[1]), int(held + 1))
        leave(0)
    """
    assert daemon.run(script) == "8 9"
    wait_for(session, sessions=1, handles=0)


def test_training_through_a_partition_equals_training_without(keys):
    if "CI" not in os.environ and (reason := namespaces.why_unavailable()):
        pytest.skip(reason)
    output = subprocess.check_output(
        namespaces.isolated(
            sys.executable, "-m", "tests.python.partitioned_training", keys.token.parent
        ),
        env={**os.environ, "PYTHONPATH": f"{PACKAGE}:{Path.cwd()}"},
        timeout=PATIENCE_SECONDS,
    )
    report = json.loads(output)
    assert report["resumed"]
    assert report["broken"] == report["unbroken"]
    assert report["broken"]["steps"] == 60
    assert report["broken"]["weights"] == pytest.approx(range(8), abs=1)
    assert report["left"] == ["kept"]
    assert "Unavailable" in report["error"]
    assert "out of reach" in report["error"]
    assert report["kept"] == 2
