"""A daemon of one's own, for the length of a `with` block."""

import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

PATIENCE_SECONDS = 60


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.002)


def is_listening(address: str) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(address) == 0


@contextmanager
def private_daemon(build: Path, *flags: str) -> Iterator[str]:
    """Yields the daemon's address."""
    with tempfile.TemporaryDirectory(prefix="tensord-") as folder:
        address, log = f"{folder}/socket", Path(folder, "log")
        with log.open("w") as errors:
            command = [str(build / "daemon/tensord"), "--socket", address, *flags]
            daemon = subprocess.Popen(command, stderr=errors)
        try:
            wait_until(lambda: daemon.poll() is not None or is_listening(address))
            if daemon.poll() is not None:
                raise RuntimeError(f"the daemon did not start: {log.read_text()}")
            yield address
        finally:
            daemon.terminate()
            daemon.wait()


def tensorflow_target(address: str) -> str:
    """Where a private daemon that was given --grpc serves TensorFlow's sessions."""
    found = re.search(r"grpc://\S+", Path(address).with_name("log").read_text())
    assert found
    return found[0]
