"""The list of a table's shards. It is fixed when the table is made, and each shard keeps a copy.

The copy is a bundle with the table's name. Whoever opens that later finds the same shards in the
same order, whichever daemons have come or gone, and no key is ever looked for in the wrong place.
"""

from __future__ import annotations

import secrets
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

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

_Result = TypeVar("_Result")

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
    is_whole: bool = False  # every shard was made: the bundle's second version


def read_record(session: Session, name: str) -> Record | None:
    try:
        bundle = session.get_bundle(name)
    except NotFound:
        return None
    if bundle.keys() != {"kind", "numbers", "hosts"}:
        raise AlreadyExists("an ordinary bundle has the name")
    identity, number, *daemons = bundle["numbers"].numpy().tolist()
    hosts = tuple(host.decode() for host in bundle["hosts"].numpy())
    kind = bundle["kind"].numpy().item().decode()
    return Record(kind, identity, number, tuple(daemons), hosts, bundle.version > 1)


def _store(session: Session, name: str, record: Record) -> None:
    """Does nothing if another process came first."""
    numbers = np.array([record.identity, record.number, *record.daemons], np.uint64)
    members = {"kind": record.kind, "numbers": numbers, "hosts": list(record.hosts)}
    with suppress(Aborted):
        session.publish(name, members, expected_version=1 if record.is_whole else 0)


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

    @property
    def is_whole(self) -> bool:
        return any(record.is_whole for record in self._records.values())

    def settle(self, make: Callable[[Session], None]) -> Layout:
        """The layout that was found, or a new one over all the hosts, with `make` called on each.

        Makers that race agree through shard 0, and each finishes what the others have begun.
        """
        record = self._records.get(self.first.daemon) or self._begin()
        found = {other.number: self._places[daemon] for daemon, other in self._records.items()}
        identities = {other.identity for other in self._records.values()}
        if len(found) < len(self._records) or len(identities) > 1:
            raise self._conflict()
        listed = {n: self._places.get(daemon) for n, daemon in enumerate(record.daemons)}
        places = {number: place for number, place in listed.items() if place} | found

        def is_ours(session: Session, _: int) -> bool:
            stored = read_record(session, self._name)
            return stored is not None and stored.identity == record.identity

        def claim(session: Session, number: int) -> None:
            _store(session, self._name, record._replace(number=number, is_whole=False))
            if not is_ours(session, number):
                raise FailedPrecondition("it has a shard of another table of that name")
            make(session)

        def finish(session: Session, number: int) -> None:
            _store(session, self._name, record._replace(number=number, is_whole=True))

        if record.is_whole or self.is_whole:
            # A shard may have been made since the survey. If not, it was deleted.
            late = self._each(is_ours, {n: places[n] for n in places if n not in found})
            places = {n: place for n, place in places.items() if late.get(n, True)}
        else:
            self._each(claim, places)
            if len(places) == len(listed):
                self._each(finish, places)
        absent = map(Place, map(AbsentHost, record.hosts), record.daemons)
        return Layout(record.identity, tuple(places.get(*pair) for pair in enumerate(absent)))

    def _each(
        self, call: Callable[[Session, int], _Result], places: Mapping[int, Place]
    ) -> dict[int, _Result]:
        results, errors = fan_out(lambda n: call(places[n].host.session(), n), places)
        if errors:
            raise failure(self._what, {str(places[n].host): error for n, error in errors.items()})
        return results

    def _begin(self) -> Record:
        session, identity = self.first.host.session(), secrets.randbits(64)
        hosts = tuple(str(place.host) for place in self._places.values())
        _store(session, self._name, Record(self._kind, identity, 0, tuple(self._places), hosts))
        if stored := read_record(session, self._name):
            return stored
        raise Aborted(f"{self._what} was deleted while it was being made")

    def _conflict(self) -> Error:
        errors = {
            str(self._places[daemon].host): FailedPrecondition(
                f"has shard {record.number} of {len(record.daemons)}"
            )
            for daemon, record in self._records.items()
        }
        return failure(f"{self._what}: these shards are not of one table", errors)
