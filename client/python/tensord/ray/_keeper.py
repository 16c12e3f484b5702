"""The actor beside each daemon, which keeps what Ray's tasks and objects refer to.

What is passed becomes a parcel: a bundle with a random name that shares its members' bytes. Each
reference to it carries an anchor, an empty Ray object that the keeper owns. Ray counts references
to the anchor wherever they go, and the parcel ends with its last anchor. A copy on another node has
the same name, so a worker finds either with one call to its daemon, and ends with the original.
"""

from __future__ import annotations

import os
import secrets
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any

import ray

from tensord._errors import Error, FailedPrecondition, NotFound, Unavailable
from tensord._session import connect
from tensord.ray import _actors
from tensord.ray._daemon import Access, Daemon
from tensord.ray._desk import Desk

PARCEL_PREFIX = "ray/parcel/"

# Nobody counts references to an anchor whose owner is lost, so copies get this long.
ORPHAN_SECONDS = 600.0

_WATCH_SECONDS = 2.0
_MOMENT = 1e-6

# Keys and handles.
Contents = tuple[tuple[str, str], ...]


@dataclass
class _Parcel:
    name: str
    contents: Contents
    anchors: int = 0
    borrowers: set[str] = field(default_factory=set)


@dataclass
class _Copy:
    origin: str
    pulled: Future[None] = field(default_factory=Future)


class Keeper:
    """Ray calls its public methods one at a time, and none of them waits for another node."""

    def __init__(self, settings: Mapping[str, object]) -> None:
        self._node = _actors.this_node()
        self._desk = Desk(self._node)
        self._lock = threading.Lock()
        self._parcels: dict[str, _Parcel] = {}
        self._by_contents: dict[Contents, _Parcel] = {}
        self._copies: dict[str, _Copy] = {}
        self._released: SimpleQueue[_Parcel] = SimpleQueue()
        self._is_stopping = False
        self._failure: Error | None = None
        try:
            self._start(settings)
        except (
            Error,
            OSError,
        ) as error:  # for check(), since Ray would bury it in the actor's death
            message = f"cannot start tensord on Ray node {self._node}: {error}"
            self._failure = FailedPrecondition(message)

    def _start(self, settings: Mapping[str, object]) -> None:
        self._desk.prepare()
        host = ray.util.get_node_ip_address()
        self._daemon = Daemon(self._desk.daemon_socket, self._desk.log, host, settings)
        self._session = connect(self._desk.daemon_socket)
        for entry in self._session.list():  # from a snapshot
            if entry.kind == "bundle" and entry.name.startswith(PARCEL_PREFIX):
                self._session.delete(entry.name)
        for duty in (self._die_with_daemon, self._release_anchors, self._watch_origins):
            threading.Thread(target=duty, daemon=True).start()
        self._desk.open({"fetch": self._fetch, "route": self._route})

    def _die_with_daemon(self) -> None:
        self._daemon.process.wait()
        if not self._is_stopping:
            os._exit(1)

    def check(self) -> None:
        if self._failure:
            raise self._failure
        if self._daemon.process.returncode is not None:
            raise _actors.lost(self._node)

    def access(self) -> Access:
        self.check()
        return self._daemon.access

    def stop(self) -> None:
        self._is_stopping = True
        if not self._failure:
            self._daemon.stop()
        self._desk.remove()

    # ---- Parcels that began here ----

    def hold(self, contents: Contents) -> tuple[str, Any]:
        """The name of the parcel with these contents, and a new anchor for it."""
        anchor = ray.put(None)
        with self._lock:
            parcel = self._by_contents.get(contents)
            if parcel is None:
                parcel = _Parcel(PARCEL_PREFIX + secrets.token_hex(16), contents)
                members = {key: self._session.get(handle) for key, handle in contents}
                self._session.publish(parcel.name, members)
                self._parcels[parcel.name] = self._by_contents[contents] = parcel
            parcel.anchors += 1
        # Ray has no public way to hear of this. Ray Data relies on the same call.
        core = ray._private.worker.global_worker.core_worker
        core.add_object_out_of_scope_callback(anchor, lambda _: self._released.put(parcel))
        return parcel.name, anchor

    def lend(self, name: str, borrower: str) -> Access:
        """Says where to pull, and promises to tell that node when the parcel ends."""
        with self._lock:
            if name not in self._parcels:
                raise NotFound("its daemon has restarted, or Ray no longer counts the reference")
            self._parcels[name].borrowers.add(borrower)
        return self.access()

    def _release_anchors(self) -> None:
        while True:
            parcel = self._released.get()
            with self._lock:
                parcel.anchors -= 1
                if parcel.anchors:
                    continue
                del self._parcels[parcel.name], self._by_contents[parcel.contents]
            self._end(parcel.name)
            for node in parcel.borrowers:
                with suppress(Unavailable):  # then the borrower finds out by asking
                    if keeper := _actors.find(_actors.keeper_name(node)):
                        keeper.drop_copy.remote(parcel.name)

    def _end(self, name: str) -> None:
        """By replacement, since deleting would take the members' handles from their holders."""
        with suppress(Error):
            self._session.publish(name, {}, ttl=_MOMENT)

    # ---- Copies of other nodes' parcels ----

    def _fetch(self, origin: str, name: str) -> None:
        """Returns once the parcel is in this node's daemon. Concurrent calls share one pull."""
        mine = _Copy(origin)
        with self._lock:
            copy = self._copies.setdefault(name, mine)
        if copy is mine:
            try:
                self._pull(name, copy)
                copy.pulled.set_result(None)
            except Exception as error:
                with self._lock:
                    self._copies.pop(name, None)
                copy.pulled.set_exception(error)
        copy.pulled.result()

    def _pull(self, name: str, copy: _Copy) -> None:
        access = _actors.ask_keeper(copy.origin, "lend", name, self._node)
        self._daemon.trust(copy.origin, access)
        members = self._session.pull_bundle(access.address, name, version=1)  # 2 is its end
        with self._lock:
            if self._copies.get(name) is copy:  # or it ended meanwhile
                self._session.publish(name, members)

    def drop_copy(self, name: str) -> None:
        with self._lock:
            self._copies.pop(name, None)
            self._end(name)

    def _watch_origins(self) -> None:
        """Asks for the parcels, since a keeper that was replaced has a name but has none."""
        while True:
            time.sleep(_WATCH_SECONDS)
            by_origin: dict[str, list[str]] = {}
            with self._lock:
                for name, copy in self._copies.items():
                    if copy.pulled.done():
                        by_origin.setdefault(copy.origin, []).append(name)
            for origin, names in by_origin.items():
                with suppress(Unavailable):
                    self._check_origin(origin, names)

    def _check_origin(self, origin: str, names: list[str]) -> None:
        try:
            orphans = _actors.ask_keeper(origin, "unknown_among", names)
        except Unavailable:
            if _actors.find(_actors.keeper_name(origin)):
                return  # it is slow, or Ray has yet to give up on it
            orphans = names
            self._daemon.distrust(origin)
        for name in orphans:
            with self._lock, suppress(Error):
                if name in self._copies:
                    self._session.publish(name, self._session.get_bundle(name), ttl=ORPHAN_SECONDS)
                    del self._copies[name]

    def unknown_among(self, names: list[str]) -> list[str]:
        with self._lock:
            return [name for name in names if name not in self._parcels]

    # ---- Sessions with other nodes ----

    def _route(self, node: str) -> tuple[str, str, str]:
        """The address, the token and the certificate's path."""
        _actors.await_daemon(node)
        access = _actors.ask_keeper(node, "access")
        return access.address, access.token, self._daemon.trust(node, access)
