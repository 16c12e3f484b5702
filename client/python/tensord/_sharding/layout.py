"""The list of a table's shards. It is fixed when the table is made, and each shard keeps a copy.

The copy is a bundle with the table's name. Whoever opens that later finds the same shards in the
same order, whichever daemons have come or gone, and no key is ever looked for in the wrong place.
"""

from __future__ import annotations

import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from tensord._errors import (
    Aborted,
    AlreadyExists,
    Error,
    FailedPrecondition,
    InvalidArgument,
    NotFound,
    Unavailable,
)
from tensord._session import Session
from tensord._sharding.fan_out import fan_out
from tensord._sharding.hosts import AbsentHost, Host
from tensord._sharding.keys import MOST_SHARDS

_MOST_NAMED = 4  # hosts in one error


class Place(NamedTuple):
    host: Host
    daemon: int


class Layout(NamedTuple):
    identity: int  # random, so that a name which is deleted and made again has another
    places: tuple[Place, ...]


class Record(NamedTuple):
    """What one shard keeps."""

    kind: str
    identity: int
    number: int
    daemons: tuple[int, ...]
    hosts: tuple[str, ...]


def read_record(session: Session, name: str) -> Record | None:
    try:
        bundle = session.get_bundle(name)
    except NotFound:
        return None
    if bundle.keys() != {"kind", "numbers", "hosts"}:
        raise AlreadyExists("an ordinary bundle has the name")
    identity, number, *daemons = bundle["numbers"].numpy().tolist()
    hosts = tuple(host.decode() for host in bundle["hosts"].numpy())
    return Record(bundle["kind"].numpy().item().decode(), identity, number, tuple(daemons), hosts)


def _claim(session: Session, name: str, record: Record) -> Record:
    """Stores the record unless another process came first, and gives the one that stands."""
    numbers = np.array([record.identity, record.number, *record.daemons], np.uint64)
    members = {"kind": record.kind, "numbers": numbers, "hosts": list(record.hosts)}
    with suppress(Aborted):
        session.publish(name, members, expected_version=0)
        return record
    if stored := read_record(session, name):
        return stored
    raise Aborted("it was deleted while it was being made")


def failure(what: str, errors: Mapping[str, Error]) -> Error:
    """One error for those of many hosts, with the code of the first."""
    parts = [f"{where}: {error}" for where, error in errors.items()]
    rest = [f"and {len(parts) - _MOST_NAMED} more"] if len(parts) > _MOST_NAMED else []
    first = next(iter(errors.values()))
    return type(first)(f"{what}: {'; '.join(parts[:_MOST_NAMED] + rest)}")


class Survey:
    """What some hosts have under a name."""

    def __init__(self, kind: str, name: str, hosts: Sequence[Host]) -> None:
        what = f'{kind} "{name}"'
        if not 1 <= len(hosts) <= MOST_SHARDS:
            raise InvalidArgument(f"{what} needs 1 to {MOST_SHARDS} daemons, not {len(hosts)}")
        self._kind, self._name, self._what = kind, name, what

        def ask(number: int) -> tuple[Place, Record | None]:
            session = hosts[number].session()
            return Place(hosts[number], session._link.daemon), read_record(session, name)

        answers, errors = fan_out(ask, range(len(hosts)))
        self._places = {place.daemon: place for place, _ in answers.values()}
        self._records = {place.daemon: record for place, record in answers.values() if record}
        if len(self._places) < len(answers):
            raise InvalidArgument(f"{what}: a daemon is listed twice")
        # A host that is down matters only to its own keys, once the list of shards is known.
        if fatal := {
            str(hosts[number]): error
            for number, error in errors.items()
            if not (self._records and isinstance(error, Unavailable))
        }:
            raise failure(what, fatal)
        if others := {record.kind for record in self._records.values()} - {kind}:
            raise AlreadyExists(f"{what}: a {others.pop()} has the name")

    @property
    def first(self) -> Place:
        """The host of the lowest shard that was found, or else where shard 0 would go."""
        by_number = sorted(self._records, key=lambda daemon: self._records[daemon].number)
        return self._places[next(iter(by_number or self._places))]

    @property
    def is_found(self) -> bool:
        return bool(self._records)

    def settle(self) -> Layout:
        """The layout that was found, or a new one over all the hosts.

        Makers that race agree through shard 0, and each finishes what the others have begun.
        """
        record = self._records.get(self.first.daemon) or self._claim_first()
        found = {other.number: self._places[daemon] for daemon, other in self._records.items()}
        identities = {other.identity for other in self._records.values()}
        if len(found) < len(self._records) or len(identities) > 1:
            raise self._conflict()
        places = tuple(
            found.get(number) or self._places.get(daemon) or Place(AbsentHost(host), daemon)
            for number, (daemon, host) in enumerate(zip(record.daemons, record.hosts, strict=True))
        )

        def claim(number: int) -> None:
            own = record._replace(number=number)
            if _claim(places[number].host.session(), self._name, own) != own:
                raise FailedPrecondition("it has a shard of another table of that name")

        present = (number for number, place in enumerate(places) if place.daemon in self._places)
        if errors := fan_out(claim, (number for number in present if number not in found))[1]:
            raise failure(self._what, {str(places[n].host): error for n, error in errors.items()})
        return Layout(record.identity, places)

    def _claim_first(self) -> Record:
        hosts = tuple(str(place.host) for place in self._places.values())
        proposal = Record(self._kind, secrets.randbits(64), 0, tuple(self._places), hosts)
        return _claim(self.first.host.session(), self._name, proposal)

    def _conflict(self) -> Error:
        errors = {
            str(self._places[daemon].host): FailedPrecondition(
                f"has shard {record.number} of {len(record.daemons)}"
            )
            for daemon, record in self._records.items()
        }
        return failure(f"{self._what}: these shards are not of one table", errors)
