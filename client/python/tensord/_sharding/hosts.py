"""The daemons that shards can live on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NoReturn, Protocol

from tensord._errors import Unavailable
from tensord._link import Link
from tensord._pickling import link_to
from tensord._session import Session


class Host(Protocol):
    """It pickles with no secret and loads without connecting. `str` gives its name in errors."""

    def session(self) -> Session:
        """This process's session with the daemon, which the caller does not close."""


@dataclass(frozen=True)
class AbsentHost:
    """Stands for the host of a shard that no daemon had when its table was opened."""

    name: str

    def session(self) -> NoReturn:
        raise Unavailable("no daemon had it when the table was opened")

    def __str__(self) -> str:
        return self.name


def _session_over(link: Link) -> Session:
    session = Session.__new__(Session)
    session._link = link
    return session


@dataclass(frozen=True)
class SessionHost:
    """The daemon of a session that the user opened. Another process opens one of its own."""

    address: str | None
    daemon: int
    given: Session | None = None

    @staticmethod
    def of(session: Session) -> SessionHost:
        return SessionHost(session._link.address, session._link.daemon, session)

    def session(self) -> Session:
        return self.given or _session_over(link_to(self.address, self.daemon))

    def __reduce__(self) -> tuple[Any, ...]:
        return SessionHost, (self.address, self.daemon)

    def __str__(self) -> str:
        return self.address or "the default daemon"
