"""A table whose keys are spread over daemons. Each shard is an ordinary table, NAME/rows."""

from __future__ import annotations

import functools
import pickle
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from tensord import _dtypes, _literals
from tensord._errors import Error, InvalidArgument, NotFound, Unavailable
from tensord._inputs import as_array
from tensord._memory import Array
from tensord._session import Session
from tensord._sharding.fan_out import fan_out
from tensord._sharding.hosts import Host
from tensord._sharding.keys import shards_of, split
from tensord._sharding.layout import Layout, Survey, failure, read_record
from tensord._shared import Table
from tensord._tensor import Draft, Tensor

_Result = TypeVar("_Result")
_Sharded = TypeVar("_Sharded", bound="ShardedTable")

# A host that is down can take seconds to say so. Calls within this time of that fail at once.
RETRY_SECONDS = 5.0


class Definition(NamedTuple):
    name: str
    key: str
    value: str
    shape: tuple[int, ...]
    default: object


def rows_name(name: str) -> str:
    return f"{name}/rows"


class Shard:
    """What one process has open on one daemon."""

    def __init__(self, session: Session, definition: Definition) -> None:
        self.session = session
        self.table = session.table(rows_name(definition.name), default=definition.default)

    @staticmethod
    def make(session: Session, definition: Definition) -> None:
        name, key, value, shape, default = definition
        session.table(rows_name(name), key, value, shape, default=default)

    @staticmethod
    def names(name: str) -> list[str]:
        """Of all that it may hold, besides its record."""
        return [rows_name(name)]


class ShardedTable:
    """A Table over many daemons. A call is atomic on each shard, but not across them.

    It pickles as its name and its list of shards, and connects to each on first use.
    """

    _kind: ClassVar = "sharded table"
    _shard: ClassVar[type[Shard]] = Shard

    def __init__(self, definition: Definition, layout: Layout) -> None:
        self._definition, self._layout = definition, layout
        self._shards: dict[int, Any] = {}
        self._outages: dict[int, tuple[float, str]] = {}  # until when, and why

    @classmethod
    def _open(
        cls: type[_Sharded],
        hosts: Sequence[Host],
        name: str,
        is_defined: bool,
        open_first: Callable[[Session], Table],
    ) -> _Sharded:
        """`open_first` checks the user's parameters on one daemon, before the rest are touched."""
        survey = Survey(cls._kind, name, hosts)
        if not (is_defined or survey.is_found):
            raise NotFound(f'there is no {cls._kind} "{name}"')
        session = survey.first.host.session()
        if survey.is_whole:
            session.table(rows_name(name))  # so that rows which were removed do not come back empty
        first = open_first(session)
        key, value = first.dtypes
        shape = tuple(size or 0 for size in first.shapes[1] or ())
        definition = Definition(name, key, value, shape, first._default)
        return cls(definition, survey.settle(lambda each: cls._shard.make(each, definition)))

    @property
    def name(self) -> str:
        return self._definition.name

    @property
    def dtypes(self) -> tuple[str, str]:
        """Of a key and a value."""
        return self._definition.key, self._definition.value

    @property
    def shapes(self) -> tuple[tuple[()], tuple[int, ...]]:
        """Of the same."""
        return (), self._definition.shape

    @property
    def nodes(self) -> tuple[str, ...]:
        """Where each shard lives."""
        return tuple(str(place.host) for place in self._layout.places)

    def shard_of(self, keys: object) -> Any:
        """For each key, its index in `nodes`. This asks no daemon."""
        array = self._keys(keys)
        shards = shards_of(array.ravel(), len(self._all))
        return shards.astype(np.int64).reshape(array.shape)[()]

    def lost(self) -> list[int]:
        """The shards that cannot be reached now."""
        errors = self._try(lambda shard, _: shard.table.size(), self._all)[1]
        self._check({n: error for n, error in errors.items() if type(error) is not Unavailable})
        return list(errors)

    def insert(self, keys: object, values: object) -> None:
        """If some shards fail, the others still take their keys."""
        flat, rows = self._pairs(keys, values)
        parts = self._split(flat)
        self._ask(lambda shard, n: shard.table.insert(flat[parts[n]], rows[parts[n]]), parts)

    def lookup(self, keys: object) -> Any:
        """The value of each key, or the default where there is none, in a new array."""
        array = self._keys(keys)
        flat, (_, _, dtype, shape, _) = array.ravel(), self._definition
        parts = self._split(flat)
        is_string = dtype == _dtypes.STRING
        rows = np.empty((len(flat), *shape), object if is_string else _dtypes.to_numpy(dtype))

        def fill(shard: Shard, number: int) -> None:
            rows[parts[number]] = shard.table.lookup(flat[parts[number]])

        self._ask(fill, parts)
        return rows.reshape(array.shape + shape)[()]

    def remove(self, keys: object) -> None:
        flat = self._keys(keys).ravel()
        parts = self._split(flat)
        self._ask(lambda shard, n: shard.table.remove(flat[parts[n]]), parts)

    def size(self) -> int:
        return sum(self._ask(lambda shard, _: shard.table.size(), self._all).values())

    def export(self, shard: int | None = None) -> tuple[Array, Array]:
        """All the keys and values, or those of one shard, in no order."""
        if shard is not None and shard not in self._all:
            raise InvalidArgument(f"{self._what} has no shard {shard} among its {len(self._all)}")
        chosen = self._all if shard is None else [shard]
        parts = self._ask(lambda opened, _: opened.table.export(), chosen).values()
        keys, values = map(np.concatenate, zip(*parts, strict=True))
        return keys, values

    def delete(self) -> None:
        """Removes it for everyone, from every shard that can be reached."""

        def clear(number: int) -> None:
            session = self._session(number)
            # The record goes last, so that what is left after a failure can be found and deleted.
            for name in (*self._shard.names(self.name), self.name):
                with suppress(NotFound):
                    session.delete(name)

        errors = fan_out(clear, self._all)[1]
        self._shards.clear()
        gone = Unavailable, NotFound
        self._check({n: error for n, error in errors.items() if not isinstance(error, gone)})

    # Arguments are checked whole, so that a mistake reaches no shard.

    def _array(self, what: str, value: object, dtype: str) -> Array:
        try:
            given = value.numpy() if isinstance(value, Tensor | Draft) else value
            array = _literals.convert(given, dtype)
            return array if isinstance(array, np.ndarray) else as_array(array)[0]
        except InvalidArgument as error:
            raise InvalidArgument(f"{self._what}: {what}: {error}") from None

    def _keys(self, keys: object) -> Array:
        return self._array("keys", keys, self._definition.key)

    def _pairs(self, keys: object, values: object) -> tuple[Array, Array]:
        """A vector of keys, and a row for each."""
        array, rows = self._keys(keys), self._array("values", values, self._definition.value)
        shape = self._definition.shape
        if rows.shape != array.shape + shape and (array.size or rows.size):
            raise InvalidArgument(
                f"{self._what}: keys of shape {list(array.shape)} need values of shape "
                f"{list(array.shape + shape)}, not {list(rows.shape)}"
            )
        return array.ravel(), rows.reshape(array.size, *shape)

    def _split(self, keys: Array) -> dict[int, Array]:
        return split(keys, len(self._all))

    # Reaching the shards

    @property
    def _what(self) -> str:
        return f'{self._kind} "{self.name}"'

    @property
    def _all(self) -> range:
        return range(len(self._layout.places))

    def _session(self, number: int) -> Session:
        place = self._layout.places[number]
        session = place.host.session()
        if session._link.daemon != place.daemon:
            raise Unavailable("its daemon has gone, and another has taken its place")
        record = read_record(session, self.name)
        if not record or record.identity != self._layout.identity:
            raise NotFound("it has been deleted")
        return session

    def _try(
        self, call: Callable[[Any, int], _Result], numbers: Iterable[int]
    ) -> tuple[dict[int, _Result], dict[int, Error]]:
        """Calls `call(shard, number)` on all of the shards at once."""

        def on_shard(number: int) -> _Result:
            until, reason = self._outages.get(number, (0, ""))
            if time.monotonic() < until:
                raise Unavailable(reason)
            try:
                if not (shard := self._shards.get(number)):
                    shard = self._shards[number] = self._shard(
                        self._session(number), self._definition
                    )
                return call(shard, number)
            except Unavailable as error:
                self._shards.pop(number, None)
                self._outages[number] = time.monotonic() + RETRY_SECONDS, str(error)
                raise

        return fan_out(on_shard, numbers)

    def _check(self, errors: Mapping[int, Error]) -> None:
        if errors:
            places = self._layout.places
            named = {f"shard {n} of {len(places)}, on {places[n].host}": errors[n] for n in errors}
            raise failure(self._what, named)

    def _ask(
        self, call: Callable[[Any, int], _Result], numbers: Iterable[int]
    ) -> dict[int, _Result]:
        results, errors = self._try(call, numbers)
        self._check(errors)
        return results

    def __reduce__(self) -> tuple[Any, ...]:
        return _load, (pickle.dumps((type(self), self._definition, self._layout)),)

    def __repr__(self) -> str:
        return f"<tensord.ray.{type(self).__name__} {self.name!r} in {len(self._all)} shards>"


@functools.lru_cache(maxsize=256)
def _load(state: bytes) -> Any:
    """A worker is sent the same table with task after task, and opens its shards only once."""
    kind, definition, layout = pickle.loads(state)
    return kind(definition, layout)


def open_table(
    hosts: Sequence[Host],
    name: str,
    key: object = None,
    value: object = None,
    shape: Iterable[int] = (),
    *,
    default: object = None,
) -> ShardedTable:
    def open_first(session: Session) -> Table:
        return session.table(rows_name(name), key, value, shape, default=default)

    return ShardedTable._open(hosts, name, key is not None or value is not None, open_first)
