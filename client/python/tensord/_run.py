"""Runs: nested fetches and feeds, and the classes that users register as either."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias, TypeVar

from tensord import _dtypes, _literals, _native
from tensord._errors import InvalidArgument
from tensord._graph import HandleHolder, Node, Output, Persistent
from tensord._inputs import Source
from tensord._link import Link
from tensord._replica import Built, Replica
from tensord._tensor import Tensor

_Class = TypeVar("_Class")
_Assemble: TypeAlias = Callable[[Iterator[Any]], Any]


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


def register_fetch(
    kind: type[_Class], split: Callable[[_Class], tuple[object, Callable[[Any], object]]]
) -> None:
    """`split(fetch)` gives what to fetch instead, and a function from that to the result."""
    _split.register(kind, split)


def register_feed(
    kind: type[_Class], expand: Callable[[_Class, Any], Mapping[Any, object]]
) -> None:
    """`expand(key, value)` gives the feeds that one with a key of this class stands for."""
    _expand.register(kind, expand)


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


class _Feeds:
    """What one run sends. It keeps the memory behind `inputs`."""

    def __init__(self, link: Link, replica: Replica) -> None:
        self._link, self._replica = link, replica
        self._sources: list[Source] = []
        self.assigned: dict[Node, _native.Tensor] = {}
        self.inputs: dict[_native.Output, _native.Input] = {
            replica[node][0].output: tensor for node, tensor in replica.kept.copy().items()
        }

    def add(self, output: Output, value: object) -> None:
        built = self._replica.find(output, self._link)
        try:
            sent = self._input(output, built.dtype, value)
        except InvalidArgument as error:
            raise InvalidArgument(f'feed "{output.name}": {error}') from None
        if isinstance(output, Persistent):
            sent = _native.put(self._link.session(), sent, None, None, 0)
            self.assigned[output._node] = sent
        self.inputs[built.output] = sent

    def _input(self, output: Output, dtype: str | None, value: object) -> _native.Input:
        if dtype is None:
            raise InvalidArgument("the node has no output")
        if isinstance(value, str) and dtype != _dtypes.STRING:
            return value
        if isinstance(output, HandleHolder) and isinstance(value, Tensor):
            value = value.handle
        self._sources.append(Source(_literals.convert(value, dtype)))
        return self._sources[-1].input(self._link)


def _values(link: Link, wanted: Iterable[Built], results: Mapping[Built, Any]) -> Iterator[Any]:
    for built in wanted:
        if built.dtype is None:
            yield None
        elif built.is_handle:
            yield Tensor(link, results[built])
        else:
            array = Tensor(link, results[built]).numpy()
            yield array if array.ndim else array[()]


def run(link: Link, fetches: object, feeds: Mapping[Any, object], seconds: float) -> Any:
    outputs: list[Output] = []
    assemble, pairs = _flatten(fetches, outputs), list(_pairs(feeds))
    involved = [*outputs, *(output for output, _ in pairs)]
    if not involved:
        return assemble(iter(()))
    graph = involved[0].graph
    for output in involved:
        graph._own(output)
    replica = Replica.of(graph, link)
    wanted = [replica.find(output, link) for output in outputs]
    sent = _Feeds(link, replica)
    for output, value in pairs:
        sent.add(output, value)
    fetched = [built for built in dict.fromkeys(wanted) if built.dtype]
    targets = tuple(built.output for built in wanted if not built.dtype)
    results = _native.run(
        replica.graph,
        tuple(sent.inputs.items()),
        tuple(built.output for built in fetched),
        targets,
        seconds,
    )
    replica.kept.update(sent.assigned)
    return assemble(_values(link, wanted, dict(zip(fetched, results, strict=True))))
