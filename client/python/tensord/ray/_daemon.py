"""One node's daemon, as a child of this process: its credentials, and the peers that it trusts.

Secrets are kept in memfds, which the daemon opens through /proc. They end with this process,
however it ends, and so does the daemon.
"""

from __future__ import annotations

import ctypes
import json
import os
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from socket import AF_INET, AF_INET6, AF_UNIX, SO_REUSEADDR, SOL_SOCKET, socket

from tensord._errors import FailedPrecondition

_PR_SET_PDEATHSIG = 1

# What this module gives the daemon, or what would end it behind Ray's back.
RESERVED_SETTINGS = frozenset(
    [
        "socket",
        "listen",
        "listen_insecure",
        "token_file",
        "read_token_file",
        "tls_cert",
        "tls_key",
        "peers",
        "config",
        "exit_when_idle",
    ]
)


@dataclass(frozen=True)
class Access:
    """What another node needs to reach a daemon. The private key never leaves its node."""

    address: str
    certificate: str
    token: str = field(repr=False)
    read_token: str = field(repr=False)


def _program(name: str) -> str:
    daemon = shutil.which(os.environ.get("TENSORD_DAEMON") or "tensord")
    found = daemon
    if daemon and name != "tensord":
        found = shutil.which(name, path=Path(daemon).parent) or shutil.which(name)
    if not found:
        raise FailedPrecondition(f"{name} is not on the PATH of this node's Ray workers")
    return found


def _make_credentials(host: str) -> dict[str, str]:
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        command = [_program("tensorctl"), "credentials", folder, host]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            raise FailedPrecondition(done.stderr.strip())
        return {file.name: file.read_text() for file in Path(folder).iterdir()}


def _reserve_port(host: str) -> socket:
    """Bound but not listening, so that the daemon can bind it and no other is given it."""
    reservation = socket(AF_INET6 if ":" in host else AF_INET)
    reservation.setsockopt(SOL_SOCKET, SO_REUSEADDR, 1)
    reservation.bind((host, 0))
    return reservation


def _hide(secret: str) -> str:
    """A path from which this user can read `secret`, while this process lives."""
    descriptor = os.memfd_create("tensord-secret")
    os.fchmod(descriptor, 0o400)
    os.write(descriptor, secret.encode())
    return f"/proc/{os.getpid()}/fd/{descriptor}"


def _replace(path: Path, text: str) -> None:
    draft = path.with_suffix(".new")
    draft.write_text(text)
    draft.replace(path)


def _spawn(command: list[str], log: Path) -> subprocess.Popen[bytes]:
    """The signal comes when the spawning thread ends, so call this from the main one."""
    prctl, parent = ctypes.CDLL(None).prctl, os.getpid()

    def tie_to_parent() -> None:
        prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
        if os.getppid() != parent:
            os._exit(1)

    with log.open("w") as output:
        return subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            preexec_fn=tie_to_parent,
        )


class Daemon:
    def __init__(self, address: Path, log: Path, host: str, settings: Mapping[str, object]) -> None:
        self._folder, self._lock = address.parent, threading.Lock()
        self._peers: dict[str, tuple[Access, dict[str, str]]] = {}
        self._write_peers()
        credentials = _make_credentials(host)
        config = {name.replace("_", "-"): value for name, value in settings.items()}
        self._reservation = _reserve_port(host)
        port = config.pop("port", 0) or self._reservation.getsockname()[1]
        listen = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        config |= {
            "socket": str(address),
            "listen": listen,
            "peers": str(self._folder / "peers.json"),
            "token-file": _hide(credentials["token"]),
            "read-token-file": _hide(credentials["read-token"]),
            "tls-cert": _hide(credentials["cert.pem"]),
            "tls-key": _hide(credentials["key.pem"]),
        }
        file = self._folder / "config.json"
        file.write_text(json.dumps(config))
        self.process = _spawn([_program("tensord"), "--config", str(file)], log)
        self._await_socket(address, log)
        self.access = Access(
            f"tls://{listen}",
            credentials["cert.pem"],
            credentials["token"].strip(),
            credentials["read-token"].strip(),
        )

    def _await_socket(self, address: Path, log: Path) -> None:
        """With no deadline, since a daemon that restores a snapshot may take minutes."""
        while self.process.poll() is None:
            with socket(AF_UNIX) as probe:
                if probe.connect_ex(str(address)) == 0:
                    return
            time.sleep(0.01)
        reason = " ".join(log.read_text(errors="replace").splitlines()[-2:])
        raise FailedPrecondition(f"the daemon exited with {self.process.returncode}: {reason}")

    def trust(self, node: str, access: Access) -> str:
        """Lets the daemon pull from that node's. Returns the path of the node's certificate."""
        certificate = self._folder / f"{node}.pem"
        with self._lock:
            if node not in self._peers or self._peers[node][0] != access:
                _replace(certificate, access.certificate)
                entry = {
                    "address": access.address,
                    "token_file": _hide(access.read_token),
                    "ca_file": str(certificate),
                }
                # A node that has come back has a new id, and may have its old address.
                for other, (known, _) in list(self._peers.items()):
                    if other == node or known.address == access.address:
                        self._forget(other)
                self._peers[node] = access, entry
                self._write_peers()
        return str(certificate)

    def distrust(self, node: str) -> None:
        with self._lock:
            if node in self._peers:
                self._forget(node)
                self._write_peers()

    def _forget(self, node: str) -> None:
        _, entry = self._peers.pop(node)
        os.close(int(Path(entry["token_file"]).name))

    def _write_peers(self) -> None:
        entries = [entry for _, entry in self._peers.values()]
        _replace(self._folder / "peers.json", json.dumps(entries))

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()
