"""Runs, whole and partial, with nested fetches and feeds and the classes that users register."""

from __future__ import annotations

import copy
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np

from tensord import _dtypes, _literals, _native
from tensord._errors import FailedPrecondition, InvalidArgument
from tensord._graph import Graph
from tensord._inputs import Source
from tensord._link import Link
from tensord._output import HandleHolder, Node, Output, Persistent
from tensord._plain import PlainRun
from tensord._replica import Built, Replica
from tensord._tensor import Tensor

_Class = TypeVar("_Class")
_Assemble: TypeAlias = Callable[[Iterator[Any]], Any]
_Inputs: TypeAlias = "dict[_native.Output, _native.Input]"
_File: TypeAlias = str | os.PathLike[str]


def seconds_of(timeout: float | None) -> float:
    return _native.forever if timeout is None else timeout or _native.no_wait


@functools.singledispatch
def _split(fetch: object) -> tuple[object, Callable[[Any], object]]:
    raise InvalidArgument(f"cannot fetch a value of type {type(fetch).__name__}")


@functools.singledispatch
def _expand(key: object, value: Any) -> Mapping[Any, object]:
    if not isinstance(key, tuple):
        raise InvalidArgument(f"cannot feed a key of type {type(key).__name__}")
    if not isinstance(value, list | tuple) or len(value) != len(key):
        raise InvalidArgument(f"a tuple of {len(key)} keys needs a list of as many values")
    return dict(zip(key, value, strict=True))


@functools.singledispatch
def _keys(key: object) -> Iterable[object]:
    if not isinstance(key, list | tuple | dict):
        raise InvalidArgument(
            f"cannot declare a feed of type {type(key).__name__}: give register_feed its `keys`"
        )
    return key.values() if isinstance(key, dict) else key


def register_fetch(
    kind: type[_Class], split: Callable[[_Class], tuple[object, Callable[[Any], object]]]
) -> None:
    """`split(fetch)` gives what to fetch instead, and a function from that to the result."""
    _split.register(kind, split)


def register_feed(
    kind: type[_Class],
    expand: Callable[[_Class, Any], Mapping[Any, object]],
    keys: Callable[[_Class], Iterable[object]] | None = None,
) -> None:
    """`expand(key, value)` gives the feeds that one with a key of this class stands for.

    `keys(key)` gives their keys alone, for `Session.partial_run`, which has no values yet.
    """
    _expand.register(kind, expand)
    if keys:
        _keys.register(kind, keys)


def _flatten(fetch: Any, outputs: list[Output]) -> _Assemble:
    """Appends the outputs, and returns what puts their values back in the same structure."""
    if isinstance(fetch, Output):
        outputs.append(fetch)
        return next
    if _split.dispatch(type(fetch)) is _split.dispatch(object):
        if fetch is None:
            return lambda values: None
        if isinstance(fetch, dict):
            members = {key: _flatten(value, outputs) for key, value in fetch.items()}
            return lambda values: _updated(fetch, {k: part(values) for k, part in members.items()})
        if isinstance(fetch, list | tuple):
            parts = [_flatten(item, outputs) for item in fetch]
            make = getattr(fetch, "_make", type(fetch))
            return lambda values: make([part(values) for part in parts])
    inner, finish = _split(fetch)
    assemble = _flatten(inner, outputs)
    return lambda values: finish(assemble(values))


def _updated(original: dict[Any, Any], values: dict[Any, Any]) -> dict[Any, Any]:
    result = copy.copy(original)
    result.update(values)
    return result


def _pairs(feeds: Mapping[Any, object]) -> Iterator[tuple[Output, object]]:
    for key, value in feeds.items():
        if isinstance(key, Output):
            yield key, value
        else:
            yield from _pairs(_expand(key, value))


def _declared(key: object) -> Iterator[Output]:
    if isinstance(key, Output):
        yield key
    else:
        for inner in _keys(key):
            yield from _declared(inner)


def _kept(replica: Replica) -> _Inputs:
    return {replica[node][0].output: tensor for node, tensor in replica.kept.copy().items()}


def _input(
    link: Link, output: Output, dtype: str | None, value: object, sources: list[Source]
) -> _native.Input:
    """`sources` keeps the memory behind the result."""
    try:
        if dtype is None:
            raise InvalidArgument("the node has no output")
        if isinstance(value, str) and dtype != _dtypes.STRING:
            return value
        if isinstance(output, HandleHolder) and isinstance(value, Tensor):
            value = value.handle
        sources.append(Source(_literals.convert(value, dtype)))
        return sources[-1].input(link)
    except InvalidArgument as error:
        raise InvalidArgument(f'feed "{output.name}": {error}') from None


class _Feeds:
    """What one run sends. It keeps the memory behind `inputs`."""

    def __init__(self, link: Link, replica: Replica, kept: _Inputs) -> None:
        self._link, self._replica = link, replica
        self._sources: list[Source] = []
        self.assigned: dict[Node, _native.Tensor] = {}
        self.inputs = dict(kept)

    def add(self, output: Output, value: object) -> None:
        built = self._replica.find(output, self._link)
        sent = _input(self._link, output, built.dtype, value, self._sources)
        if isinstance(output, Persistent):
            sent = _native.put(self._link.session(), sent, None, None, 0)
            self.assigned[output._node] = sent
        self.inputs[built.output] = sent


def fetched_value(link: Link, tensor: _native.Tensor) -> Any:
    """A read-only view, or a scalar."""
    if scalar := _native.read_scalar(tensor):
        dtype, raw = scalar
        return np.frombuffer(raw, _dtypes.to_numpy(dtype))[0]
    array = Tensor(link, tensor).numpy()
    return array if array.ndim else array[()]


def _values(link: Link, wanted: Iterable[Built], results: Mapping[Built, Any]) -> Iterator[Any]:
    for built in wanted:
        if built.dtype is None:
            yield None
        elif built.is_handle:
            yield Tensor(link, results[built])
        else:
            yield fetched_value(link, results[built])


def _replica_for(link: Link, graph: Graph, involved: Iterable[Output]) -> Replica:
    for output in involved:
        if graph._own(output)._node.scope:
            raise InvalidArgument(
                f"{output!r} is inside a branch, a loop or a function: cannot fetch or feed it"
            )
    return Replica.of(graph, link)


def _sort(wanted: list[Built]) -> tuple[dict[Built, _native.Output], tuple[_native.Output, ...]]:
    """The fetches, each once, and the targets."""
    fetched = {built: built.output for built in wanted if built.dtype}
    return fetched, tuple(built.output for built in wanted if not built.dtype)


def _run_plain(
    link: Link, replica: Replica, plain: PlainRun, values: Iterable[object], timeout: float | None
) -> Any:
    sources: list[Source] = []
    inputs: list[_native.Input] = []
    for value in values:
        key, dtype, as_it_is = plain.fed[len(inputs)]
        if type(value) is Tensor and value._dtype == as_it_is:
            inputs.append(value._tensor)
        else:
            inputs.append(_input(link, key, dtype, value, sources))
    output, dtype, is_handle = plain.wanted
    seconds = _native.forever if timeout is None else seconds_of(timeout)
    result = _native.run_plain(replica.graph, plain.keys, inputs, output, bool(dtype), seconds)
    if is_handle:
        return Tensor(link, result)
    return fetched_value(link, result) if dtype else None


def run(
    link: Link,
    fetches: object,
    feeds: Mapping[Any, object],
    timeout: float | None = None,
    trace: _File | None = None,
) -> Any:
    if not isinstance(fetches, Output) or trace is not None:
        return _run_any(link, fetches, feeds, timeout, trace, None)
    replica = Replica.of(fetches.graph, link)
    plain = replica.plain_runs.get((fetches, *feeds))
    if plain and not replica.kept:
        return _run_plain(link, replica, plain, feeds.values(), timeout)
    result = _run_any(link, fetches, feeds, timeout, None, None)
    if not plain and all(isinstance(key, Output) for key in feeds):
        fed = [replica.find(key, link) for key in feeds]
        replica.plain_runs.remember(fetches, replica.find(fetches, link), list(feeds), fed)
    return result


def _run_any(
    link: Link,
    fetches: object,
    feeds: Mapping[Any, object],
    timeout: float | None,
    trace: _File | None,
    partial: PartialRun | None,
) -> Any:
    outputs: list[Output] = []
    assemble, pairs = _flatten(fetches, outputs), list(_pairs(feeds))
    involved = [*outputs, *(output for output, _ in pairs)]
    if not involved and trace is None:
        return assemble(iter(()))
    graph = partial._graph if partial else involved[0].graph if involved else Graph()
    replica = _replica_for(link, graph, involved)
    wanted = [replica.find(output, link) for output in outputs]
    sent = _Feeds(link, replica, partial._unsent if partial else _kept(replica))
    for output, value in pairs:
        sent.add(output, value)
    fetched, targets = _sort(wanted)
    if trace is not None:
        # A path that cannot be written fails before the run has any effect.
        Path(trace).open("ab").close()
    results, json = _native.run(
        replica.graph,
        tuple(sent.inputs.items()),
        tuple(fetched.values()),
        targets,
        seconds_of(timeout),
        partial._opened() if partial else None,  # in no variable, which a traceback would keep
        trace is not None,
    )
    replica.kept.update(sent.assigned)
    if partial:
        partial._unsent = {}
    if trace is not None:
        Path(trace).write_bytes(json)
    return assemble(_values(link, wanted, dict(zip(fetched, results, strict=True))))


class PartialRun:
    """One run of a graph, in rounds. The daemon keeps its values until it is closed or dropped."""

    def __init__(self, link: Link, fetches: object, feeds: object) -> None:
        outputs: list[Output] = []
        _flatten(fetches, outputs)
        if not outputs:
            raise InvalidArgument("a partial run needs something to fetch")
        keys = list(_declared(feeds))
        self._link, self._graph = link, outputs[0].graph
        replica = _replica_for(link, self._graph, [*outputs, *keys])
        fetched, targets = _sort([replica.find(output, link) for output in outputs])
        fed = dict.fromkeys(replica.find(key, link).output for key in keys)
        # Persistent inputs that no round will feed go with the first.
        self._unsent = {key: value for key, value in _kept(replica).items() if key not in fed}
        self._capsule: _native.PartialRun | None = _native.create_partial_run(
            replica.graph, (*fed, *self._unsent), tuple(fetched.values()), targets
        )

    def _opened(self) -> _native.PartialRun:
        if (opened := self._capsule) is None:
            raise FailedPrecondition("the partial run is closed")
        return opened

    def run(
        self,
        fetches: object,
        feeds: Mapping[Any, object] | None = None,
        *,
        timeout: float | None = None,
        trace: _File | None = None,
    ) -> Any:
        """One round, like `Session.run`. It executes every node that the feeds so far allow."""
        self._opened()
        return _run_any(self._link, fetches, feeds or {}, timeout, trace, self)

    def close(self) -> None:
        """A round that another thread has under way still finishes."""
        self._capsule, self._unsent = None, {}

    def __enter__(self) -> PartialRun:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
