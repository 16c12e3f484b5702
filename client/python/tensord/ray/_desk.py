"""Where a node's processes find their daemon, and ask things of its keeper.

They ask over a Unix socket, and not through Ray, because Ray may unpickle a tensor on the very
thread that would have to deliver the answer.
"""

from __future__ import annotations

import os
import shutil
import stat
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing.connection import Client, Connection, Listener
from pathlib import Path
from typing import Any

from tensord._errors import Error, PermissionDenied
from tensord.ray import _actors


class Desk:
    def __init__(self, node: str) -> None:
        self._node = node
        # Not under $TMPDIR, on which a driver and its node's workers may disagree.
        self._folder = Path(f"/tmp/tensord-ray-{os.getuid()}-{node[:16]}")
        self._socket = self._folder / "keeper"
        self.daemon_socket = self._folder / "socket"
        self.log = self._folder / "log"

    def _check_owner(self) -> None:
        facts = self._folder.lstat()
        if facts.st_uid != os.getuid() or facts.st_mode != stat.S_IFDIR | 0o700:
            raise PermissionDenied(f"{self._folder} is not a private folder of this user")

    def prepare(self) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        self._check_owner()
        self._socket.unlink(missing_ok=True)

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def open(self, services: Mapping[str, Callable[..., object]]) -> None:
        """Serves each request on a thread of its own, for the rest of this process's life."""
        listener = Listener(str(self._socket), "AF_UNIX", backlog=1024)

        def accept() -> None:
            while True:
                with suppress(OSError):
                    arguments = listener.accept(), services
                    threading.Thread(target=_answer, args=arguments, daemon=True).start()

        threading.Thread(target=accept, daemon=True).start()

    def is_open(self) -> bool:
        """Whether both the keeper and the daemon listen. Either may be the first to die."""
        try:
            self._connect().close()
            Client(str(self.daemon_socket), "AF_UNIX").close()
        except OSError:
            return False
        return True

    def _connect(self) -> Connection[Any, Any]:
        self._check_owner()
        return Client(str(self._socket), "AF_UNIX")

    def ask(self, service: str, *arguments: object) -> Any:
        try:
            with self._connect() as connection:
                connection.send((service, arguments))
                answer = connection.recv()
        except (OSError, EOFError) as error:
            raise _actors.lost(self._node) from error
        if isinstance(answer, Error):
            raise answer
        return answer


def _answer(connection: Connection[Any, Any], services: Mapping[str, Callable[..., Any]]) -> None:
    with connection, suppress(OSError, EOFError):
        service, arguments = connection.recv()
        try:
            answer = services[service](*arguments)
        except Error as error:
            answer = error
        connection.send(answer)
