"""A tensor pickles as its handle, with a lease: a name that keeps the value for a while."""

import copyreg
import secrets
import threading
from contextlib import suppress
from multiprocessing.reduction import ForkingPickler
from typing import Any, NoReturn

from tensord import _native
from tensord._credentials import credentials_for
from tensord._errors import Error, NotFound, Unavailable
from tensord._link import Link
from tensord._tensor import Tensor

PICKLE_LEASE_SECONDS = 60.0

# A lease is ended by shortening it, since deleting a name takes its handle from every holder.
_MOMENT = 1e-6

# The sessions that serve what was unpickled, by daemon.
_links: dict[int, Link] = {}


def _lease(tensor: Tensor, *, is_loaded_once: bool = False) -> tuple[Any, ...]:
    link, lease = tensor._link, f"pickle/{secrets.token_hex(16)}"
    try:
        _native.put(link.session(), tensor._tensor, lease, None, PICKLE_LEASE_SECONDS)
    except Error as error:
        hint = "; close a session only after its queues have sent" if link.is_closed else ""
        raise type(error)(f"cannot pickle {tensor!r}: {error}{hint}") from None
    return _load, (link.address, link.daemon, tensor.handle, lease, is_loaded_once)


def _lease_for_one_load(tensor: Tensor) -> tuple[Any, ...]:
    try:
        return _lease(tensor, is_loaded_once=True)
    except Error as error:
        # A queue pickles on a thread that drops what fails, so its receiver would wait for ever.
        if threading.current_thread().name != "QueueFeederThread":
            raise
        return _raise, (error,)


def _raise(error: Error) -> NoReturn:
    raise error


def link_to(address: str | None, daemon: int) -> Link:
    if daemon not in _links:
        link = Link(address, credentials_for(address))
        if link.daemon != daemon:
            link.close()
            raise Unavailable("the daemon that held what was pickled has gone")
        _links.setdefault(daemon, link)
    return _links[daemon]


def _load(
    address: str | None, daemon: int, handle: str, lease: str, is_loaded_once: bool
) -> Tensor:
    link = link_to(address, daemon)
    session = link.session()
    try:
        tensor = _native.get(session, lease)
    except NotFound:
        raise NotFound(
            f"the lease on the pickled tensor {handle!r} is over: load a pickle within "
            f"{PICKLE_LEASE_SECONDS:g} seconds, or put the tensor under a name"
        ) from None
    # The lease has a handle of its own, which serves if the sender's has ended.
    with suppress(NotFound):
        tensor = _native.get(session, handle)
    if is_loaded_once:
        _native.put(session, tensor, lease, None, _MOMENT)
    return Tensor(link, tensor)


copyreg.pickle(Tensor, _lease)
# A queue delivers each message once. Full leases would keep a minute of its traffic in memory.
ForkingPickler.register(Tensor, _lease_for_one_load)
