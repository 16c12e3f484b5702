"""The connection behind a session: made again after a fork, and only ever to one daemon."""

from __future__ import annotations

import os
import threading
from pathlib import Path

from tensord import _native
from tensord._credentials import Credentials
from tensord._errors import Unavailable

# A wheel brings its own daemon, which need not be on the PATH. It is named at import, and not in
# connect, because changing the environment is unsafe while another thread is inside libtensord.
_BUNDLED_DAEMON = Path(__file__).absolute().parent / "bin" / "tensord"
if _BUNDLED_DAEMON.exists() and not os.environ.get("TENSORD_DAEMON"):
    os.environ["TENSORD_DAEMON"] = str(_BUNDLED_DAEMON)


class _Process:
    """Replaced in a forked child, where an inherited lock may be held for ever."""

    def __init__(self) -> None:
        self.lock = threading.RLock()


_process = _Process()


def _after_fork() -> None:
    global _process
    _process = _Process()


os.register_at_fork(after_in_child=_after_fork)


class Link:
    def __init__(self, address: str | None, credentials: Credentials) -> None:
        # Fixed now, for a child or an unpickler with another environment or working directory.
        address = address or os.environ.get("TENSORD_ADDRESS") or None
        self.address = (
            str(Path(address).absolute()) if address and "://" not in address else address
        )
        self._credentials = credentials
        self._session = credentials.connect(address)
        self._process = _process
        self.is_closed = False
        self.daemon = _native.daemon_id(self._session)

    @property
    def is_remote(self) -> bool:
        return "://" in (self.address or "")

    def session(self) -> _native.Session:
        """This process's session. Calls on a closed one fail with Unavailable."""
        if self._process is not _process and not self.is_closed:
            with _process.lock:
                if self._process is not _process:
                    self._session = self._reconnect()
                    self._process = _process
        return self._session

    def _reconnect(self) -> _native.Session:
        session = self._credentials.connect(self.address)
        if _native.daemon_id(session) != self.daemon:
            _native.disconnect(session)
            raise Unavailable("the session's daemon has gone, and another has its address")
        return session

    def close(self) -> None:
        self.is_closed = True
        self._credentials = Credentials()
        _native.disconnect(self._session)
