"""Ctrl-C ends any wait, even for a stopped daemon, and leaves nothing behind."""

import fcntl
import os
import pickle
import signal
import socket
import threading
from contextlib import contextmanager

import numpy as np
import pytest
import tensord

from tests.python.support import LARGE, wait_until


@contextmanager
def stopped(daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    os.waitpid(daemon.process.pid, os.WUNTRACED)
    try:
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)


@contextmanager
def alarm(handler):
    previous = signal.signal(signal.SIGALRM, handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


CALLS = {
    "connect": lambda session, tensor: tensord.connect(session._link.address),
    "put": lambda session, tensor: session.put(1),
    "put_large": lambda session, tensor: session.put(np.ones(LARGE)),
    "put_more_than_the_socket_holds": lambda session, tensor: session.put("x" * (4 << 20)),
    "empty": lambda session, tensor: session.empty(LARGE),
    "get": lambda session, tensor: session.get(tensor.handle),
    "numpy": lambda session, tensor: tensor.numpy(),
    "delete": lambda session, tensor: session.delete("absent"),
    "publish": lambda session, tensor: session.publish("b", {"w": tensor}, ttl=0.001),
    "get_bundle": lambda session, tensor: session.get_bundle("absent"),
    "wait": lambda session, tensor: session.wait("never"),
    "stats": lambda session, tensor: session.stats(),
    "pickle": lambda session, tensor: pickle.dumps(tensor),
    "eager": lambda session, tensor: tensor + tensor,
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_ctrl_c_ends_a_call_to_a_stopped_daemon(daemon, session, call, monkeypatch):
    monkeypatch.setattr("tensord._pickling.PICKLE_LEASE_SECONDS", 0.001)
    tensor = session.put(np.ones(LARGE))
    assert float((tensor + tensor).reduce_max()) == 2
    threads = threading.enumerate()
    with stopped(daemon), pytest.raises(KeyboardInterrupt), alarm(signal.default_int_handler):
        call(session, tensor)
    assert threading.enumerate() == threads
    assert float((tensor + tensor).reduce_max()) == 2
    del tensor
    counters = ("handles", "pins", "bytes_in_use", "calls_under_way")
    wait_until(lambda: not any(map(session.stats().get, counters)))
    wait_until(lambda: session.stats()["sessions"] == 1)


def test_a_handler_that_returns_may_use_the_session_and_the_wait_goes_on(session):
    with alarm(lambda *_: session.publish("model", {"w": 1})):
        assert session.wait("model").version == 1


def test_a_handler_may_close_the_session_that_it_interrupts(daemon, session):
    with stopped(daemon), pytest.raises(tensord.Unavailable), alarm(lambda *_: session.close()):
        session.put("x" * (4 << 20))


def test_ctrl_c_ends_a_connect_to_a_full_queue(tmp_path_factory):
    address = str(tmp_path_factory.mktemp("full") / "socket")
    with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as first:
        listener.bind(address)
        listener.listen(0)
        first.connect(address)
        with pytest.raises(KeyboardInterrupt) as raised, alarm(signal.default_int_handler):
            tensord.connect(address)
    assert raised.value.__context__ is None  # it did not first give up with Unavailable


def test_ctrl_c_ends_a_wait_for_another_process_to_start_the_daemon(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("home")
    monkeypatch.delenv("TENSORD_ADDRESS", raising=False)
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(home))
    monkeypatch.setenv("TENSORD_DAEMON", str(home / "absent"))
    (home / "tensord").mkdir(0o700)
    with (home / "tensord/socket.log").open("w") as log:
        fcntl.flock(log, fcntl.LOCK_EX)
        with pytest.raises(KeyboardInterrupt) as raised, alarm(signal.default_int_handler):
            tensord.connect()
    assert raised.value.__context__ is None
