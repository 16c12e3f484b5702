"""Sessions: storing, finding and publishing tensors, and running graphs."""

from __future__ import annotations

import operator
import os
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NoReturn, SupportsIndex, overload

from tensord import _dtypes, _eager, _native, _run
from tensord._bundle import Bundle
from tensord._credentials import Credentials, FilePath
from tensord._errors import InvalidArgument
from tensord._inputs import Source
from tensord._link import Link
from tensord._operators import Ops
from tensord._records import Entry, Snapshot
from tensord._shared import Accumulator, Barrier, Queue, Table
from tensord._tensor import Draft, Tensor, checked_name, seconds_to_live


def _version(number: int, what: str) -> int:
    if number < 0:
        raise InvalidArgument(f"{what} must be 0 or more, but is {number}")
    return number


class Session:
    """A connection to one daemon. Any thread may use it, and so may a forked child."""

    def __init__(
        self,
        address: FilePath | None = None,
        *,
        token: str | None = None,
        token_file: FilePath | None = None,
        ca_file: FilePath | None = None,
    ) -> None:
        path = None if address is None else os.fspath(address)
        self._link = Link(path, Credentials(token, token_file, ca_file))

    def put(
        self,
        value: object,
        name: str | None = None,
        device: str | None = None,
        ttl: float | None = None,
    ) -> Tensor:
        """Stores a buffer, a DLPack object or a Python value, with one copy.

        A Tensor or a Draft needs none, and an array on a GPU stays there. A `name` keeps the tensor
        after this session, until it is deleted or replaced or `ttl` seconds pass.
        """
        name, seconds, source = checked_name(name), seconds_to_live(ttl), Source(value)
        sent = source.input(self._link, device)
        return Tensor(self._link, _native.put(self._link.session(), sent, name, device, seconds))

    def empty(
        self,
        shape: SupportsIndex | Iterable[SupportsIndex],
        dtype: object = "float32",
        device: str | None = None,
    ) -> Draft:
        """Reserves a tensor's memory, with undefined contents, to fill and then commit."""
        sizes = shape if isinstance(shape, Iterable) else [shape]
        return Draft(self._link, tuple(map(operator.index, sizes)), _dtypes.name_of(dtype), device)

    def get(self, name: str) -> Tensor:
        """Holds what a name, a handle or "bundle/key" stands for."""
        return Tensor(self._link, _native.get(self._link.session(), name))

    def delete(self, name: str | Tensor | Table | Accumulator | Queue | Barrier) -> None:
        """Removes a name, a handle, a bundle or shared state for everyone. Views stay valid."""
        if isinstance(name, Table | Accumulator | Queue | Barrier):
            name = name.name
        _native.delete(self._link.session(), name.handle if isinstance(name, Tensor) else name)

    def publish(
        self,
        name: str,
        tensors: Mapping[str, object],
        *,
        expected_version: int | None = None,
        ttl: float | None = None,
        device: str | None = None,
    ) -> int:
        """Makes `tensors` the bundle's next version, all or none, and returns its number.

        With `expected_version`, raises Aborted unless that is the current one; 0 expects no bundle.
        With no `device`, each member stays on the host or the GPU where it is.
        """
        seconds = seconds_to_live(ttl)
        expected = _version(expected_version or 0, "expected_version")
        sources = {key: _member(key, value) for key, value in tensors.items()}
        members = self._members(sources, device)
        is_conditional = expected_version is not None
        session = self._link.session()
        return _native.publish(session, name, members, seconds, is_conditional, expected, device)

    def _members(
        self, sources: Mapping[str, Source], device: str | None
    ) -> tuple[tuple[str, _native.Input], ...]:
        """Tied weights are stored first, once, and then sent by handle."""
        identities = {key: source.identity() for key, source in sources.items()}
        uses = Counter(identities.values())
        inputs: dict[Hashable, _native.Input] = {}
        for key, identity in identities.items():
            if identity not in inputs:
                sent = sources[key].input(self._link, device)
                if uses[identity] > 1:
                    sent = _native.put(self._link.session(), sent, None, device, 0)
                inputs[identity] = sent
        return tuple((key, inputs[identity]) for key, identity in identities.items())

    def get_bundle(self, name: str) -> Bundle:
        """The bundle's current version, or NotFound."""
        return self._bundle(name, _native.get_bundle(self._link.session(), name))

    def wait(self, name: str, newer_than: int = 0, timeout: float | None = None) -> Bundle:
        """Blocks until the bundle has a version above `newer_than`, and returns the latest.

        Raises DeadlineExceeded after `timeout` seconds.
        """
        version = _version(newer_than, "newer_than")
        seconds = _run.seconds_of(timeout)
        session = self._link.session()
        found = _native.wait_bundle(session, name, version, seconds)
        return self._bundle(name, found)

    @overload
    def pull(self, peer: str, name: str, *, timeout: float | None = None) -> Tensor: ...  # type: ignore[overload-overlap]

    @overload
    def pull(
        self, peer: str, name: Iterable[str], *, timeout: float | None = None
    ) -> Sequence[Tensor]: ...

    def pull(
        self, peer: str, name: str | Iterable[str], *, timeout: float | None = None
    ) -> Tensor | Sequence[Tensor]:
        """Has the daemon copy a name or a handle, or a list of them, from one of its --peers.

        While a copy is held, by any session, later pulls of that tensor share it. Raises
        Unavailable if the peer is lost.
        """
        names = (name,) if isinstance(name, str) else tuple(name)
        found = _native.pull(self._link.session(), peer, names, _run.seconds_of(timeout))
        tensors = [Tensor(self._link, tensor) for tensor in found]
        return tensors[0] if isinstance(name, str) else tensors

    def pull_bundle(
        self, peer: str, name: str, version: int | None = None, *, timeout: float | None = None
    ) -> Bundle:
        """Pulls the peer's current version, whole. Raises NotFound if that is not `version`."""
        wanted, seconds = _version(version or 0, "version"), _run.seconds_of(timeout)
        found = _native.pull_bundle(self._link.session(), peer, name, wanted, seconds)
        return self._bundle(name, found)

    def _bundle(self, name: str, found: _native.Bundle) -> Bundle:
        version, members = found
        return Bundle(name, version, {key: Tensor(self._link, tensor) for key, tensor in members})

    def table(
        self,
        name: str,
        key: object = None,
        value: object = None,
        shape: Iterable[int] = (),
        *,
        default: object = None,
    ) -> Table:
        """Makes or checks a table with these dtypes and values of `shape`; with none, finds one.

        `default` is what a missing key gives. A table's first is also that of those who give none.
        """
        return Table._open(self._link, name, key, value, shape, default)

    def accumulator(
        self,
        name: str,
        dtype: object = None,
        shape: Iterable[int | None] | None = None,
        *,
        sparse: bool = False,
        sum: bool = False,
    ) -> Accumulator:
        """Makes or checks an accumulator of gradients; with just a name, finds one."""
        return Accumulator._open(self._link, name, dtype, shape, sparse, sum)

    def queue(
        self,
        name: str,
        dtypes: object = None,
        shapes: Iterable[Any] | None = None,
        *,
        capacity: int | None = None,
        pad: bool = False,
        shuffle: bool = False,
        reserve: int = 0,
        seed: int = 0,
    ) -> Queue:
        """Makes or checks a queue; with just a name, finds one.

        Its elements have one dtype and shape, or a list of each. Batches need the shapes. With
        `pad`, sizes may be None. With `shuffle`, a take leaves `reserve` elements until the close.
        """
        return Queue._open(
            self._link, name, dtypes, shapes, capacity, (pad, shuffle, reserve, seed)
        )

    def barrier(
        self, name: str, dtypes: object = None, shapes: Iterable[Any] | None = None
    ) -> Barrier:
        """Makes or checks a barrier, whose shapes are fully known; with just a name, finds one."""
        return Barrier._open(self._link, name, dtypes, shapes)

    def run(
        self,
        fetches: object,
        feeds: Mapping[Any, object] | None = None,
        *,
        timeout: float | None = None,
        trace: str | os.PathLike[str] | None = None,
    ) -> Any:
        """Computes outputs, alone or in nested lists, tuples and dicts, and returns the same form.

        Raises DeadlineExceeded after `timeout` seconds. Ctrl-C cancels the run. `trace` is a file
        to write the run's steps to, as Chrome trace JSON.
        """
        return _run.run(self._link, fetches, feeds or {}, timeout, trace)

    def partial_run(self, fetches: object, feeds: object = ()) -> _run.PartialRun:
        """Opens a run that is fed and fetched in rounds. Both are outputs, alone or nested."""
        return _run.PartialRun(self._link, fetches, feeds)

    @property
    def ops(self) -> Ops[Any]:
        """Every op as a method that runs at once, and gives a Tensor for each output."""
        return Ops(lambda op, *inputs, **named: _eager.apply(self._link, op, inputs, named))

    def list(self) -> list[Entry]:
        """Everything resident, in no set order."""
        return [Entry(*fields) for fields in _native.list_entries(self._flushed())]

    def stats(self) -> dict[str, int]:
        """The daemon's counters: "handles", "bytes_in_use", "sessions" and more."""
        return dict(_native.list_stats(self._flushed()))

    def snapshot(self) -> Snapshot:
        """Saves all that is named to the daemon's --state-dir, and waits for the disk."""
        return Snapshot(*_native.save_snapshot(self._link.session()))

    def _flushed(self) -> _native.Session:
        """The session, once the daemon has seen all that it has dropped."""
        session = self._link.session()
        _native.flush(session)
        return session

    def close(self) -> None:
        """Gives up the session's holds. Views stay valid, and later calls raise Unavailable."""
        self._link.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Session cannot be pickled or copied: connect() in each process")

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _member(key: str, value: object) -> Source:
    if not isinstance(key, str):
        raise InvalidArgument(f"a bundle's keys are strings, but one is {key!r}")
    try:
        return Source(value)
    except InvalidArgument as error:
        raise InvalidArgument(f"member {key!r}: {error}") from None


def connect(
    address: FilePath | None = None,
    *,
    token: str | None = None,
    token_file: FilePath | None = None,
    ca_file: FilePath | None = None,
) -> Session:
    """Opens a session. The default address is $TENSORD_ADDRESS, then the user's private socket.

    The rest are for a tls:// or tcp:// address, in place of $TENSORD_TOKEN, $TENSORD_TOKEN_FILE and
    $TENSORD_CA_FILE.
    """
    return Session(address, token=token, token_file=token_file, ca_file=ca_file)
