"""This process's sessions with the cluster's daemons, one for each node."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from tensord._errors import InvalidArgument, Unavailable
from tensord._link import Link
from tensord._session import Session, connect
from tensord.ray import _actors
from tensord.ray._desk import Desk
from tensord.ray._overseer import nodes

__all__ = ["aside", "node_of", "nodes", "session"]

_Result = TypeVar("_Result")

_sessions: dict[str, Session] = {}
_nodes_by_daemon: dict[int, str] = {}


def aside(function: Callable[..., _Result], *arguments: object) -> Future[_Result]:
    """Calls on a new thread, where Ray's calls cannot disturb a pickle that Ray is making."""
    future: Future[_Result] = Future()

    def call() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return future


def _open_desk(node: str) -> Desk:
    """Does not depend on Ray's answer, which cannot arrive while Ray is unpickling."""
    desk = Desk(node)
    if not desk.is_open():
        started = aside(_actors.await_daemon, node)
        deadline = time.monotonic() + _actors.PATIENCE_SECONDS
        while not desk.is_open():
            if time.monotonic() > deadline:
                raise Unavailable(f"Ray node {node} has no daemon: see {desk.log}")
            if wait([started], timeout=0.02).done:
                started.result()
                break
    return desk


def _connect(node: str) -> Session:
    here = _actors.this_node()
    desk = _open_desk(here)
    if node == here:
        return connect(desk.daemon_socket)
    address, token, certificate = desk.ask("route", node)
    try:
        return connect(address, token=token, ca_file=certificate)
    except Unavailable as error:
        raise Unavailable(f"cannot reach the daemon of Ray node {node}: {error}") from None


def _is_usable(known: Session) -> bool:
    try:
        known._flushed()
    except Unavailable:
        return False
    return True


def session(node: str | None = None) -> Session:
    """This process's session with its node's daemon, or over TLS with that of another node.

    Later calls give the same one, until it is closed or its daemon is gone.
    """
    if node is not None and not isinstance(node, str):
        raise InvalidArgument(f"a node is an id from tensord.ray.nodes(), not {node!r}")
    node = node or _actors.this_node()
    known = _sessions.get(node)
    if known is None or not _is_usable(known):
        known = _sessions[node] = _connect(node)
        _nodes_by_daemon[known._link.daemon] = node
    return known


def node_of(link: Link) -> str | None:
    """None unless the link is to a daemon of the cluster."""
    return _nodes_by_daemon.get(link.daemon)
