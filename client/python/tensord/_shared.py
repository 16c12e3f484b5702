"""Tables, accumulators, queues and barriers: state that processes share by name."""

from __future__ import annotations

import operator
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from tensord import _dtypes, _literals, _native
from tensord._errors import InvalidArgument, OutOfRange
from tensord._inputs import Source
from tensord._link import Link
from tensord._memory import Array, lay_out_strings
from tensord._pickling import link_to
from tensord._run import fetched_value, seconds_of
from tensord._signatures import dtype_name, shape_pattern
from tensord._tensor import Tensor

_Result = TypeVar("_Result")
_Specs = tuple["_native.Spec", ...]

_NEVER_STALE = 2**63 - 1


def _spec(dtype: object, shape: Any) -> _native.Spec:
    try:
        return dtype_name(dtype), shape_pattern(shape)
    except (TypeError, ValueError) as error:
        raise InvalidArgument(f"a shape cannot be {shape!r}: {error}") from None


def _components(dtypes: Any, shapes: Any, *, has_options: bool = False) -> _Specs:
    """No specs, for a name alone."""
    if dtypes is None:
        if shapes is not None or has_options:
            raise InvalidArgument("give the dtype along with the other parameters, or just a name")
        return ()
    if not isinstance(dtypes, list | tuple):
        return (_spec(dtypes, shapes),)
    if shapes is not None and not isinstance(shapes, Iterable):
        raise InvalidArgument(f"a list of dtypes needs a list of shapes, not {shapes!r}")
    shapes = [None] * len(dtypes) if shapes is None else list(shapes)
    if not dtypes or len(shapes) != len(dtypes):
        raise InvalidArgument(f"an element cannot have {len(dtypes)} dtypes, {len(shapes)} shapes")
    return tuple(map(_spec, dtypes, shapes))


def _int64(number: int, what: str) -> int:
    if not -(2**63) <= operator.index(number) < 2**63:
        raise InvalidArgument(f"{what} cannot be {number}: int64 cannot hold it")
    return number


def _bare_or_tuple(components: Sequence[Any]) -> Any:
    return components[0] if len(components) == 1 else tuple(components)


class _Opened:
    """One process's td_shared, and what its takes got just as a signal handler raised."""

    def __init__(self, session: _native.Session, shared: _native.Shared) -> None:
        self.session, self.shared = session, shared
        self.kept: defaultdict[object, deque[_native.Reply]] = defaultdict(deque)


class _Shared:
    def __init__(self, link: Link, name: str, shared: _native.Shared | None = None) -> None:
        self._link, self._name = link, name
        session = link.session()
        self._opened = _Opened(session, shared or self._find(session))
        self._kind, self._specs = _native.describe_shared(self._opened.shared)

    def _find(self, session: _native.Session) -> _native.Shared:
        raise NotImplementedError

    @property
    def name(self) -> str:
        return self._name

    @property
    def dtypes(self) -> tuple[str, ...]:
        """Of a table's key and value, an accumulator's gradient, or an element's components."""
        return tuple(dtype for dtype, _ in self._specs)

    @property
    def shapes(self) -> tuple[tuple[int | None, ...] | None, ...]:
        """Of the same. None, as a shape or a size, is unknown."""
        return tuple(
            None if shape is None else tuple(None if size < 0 else size for size in shape)
            for _, shape in self._specs
        )

    def size(self) -> int:
        """Keys, gradients since the last take, elements, or complete elements."""
        return self._call("size")[1]

    def _current(self) -> _Opened:
        """A forked child finds it again by name."""
        session = self._link.session()
        if self._opened.session is not session:
            self._opened = _Opened(session, self._find(session))
        return self._opened

    def _source(self, what: str, value: object, dtype: str) -> Source:
        if dtype == _dtypes.STRING and type(value) is np.ndarray and value.dtype == object:
            # Each pass over the objects misses the cache, so laying them out is also their check.
            with suppress(TypeError):  # the longer way names the culprit
                return Source(lay_out_strings(value))
        try:
            return Source(_literals.convert(value, dtype))
        except InvalidArgument as error:
            raise InvalidArgument(f'{self._kind} "{self._name}": {what}: {error}') from None

    def _batch(self, what: str, rows: object, dtype: str, row: Sequence[int] | None) -> Source:
        """An empty list has no way to show the shape of its rows."""
        if isinstance(rows, (list, tuple)) and not rows and row:
            rows = np.empty((0, *(max(size, 0) for size in row)))
        return self._source(what, rows, dtype)

    def _call(
        self,
        verb: str,
        *sources: Source,
        number: int = 0,
        flag: bool = False,
        timeout: float | None = None,
    ) -> _native.Reply:
        shared, seconds = self._current().shared, seconds_of(timeout)
        inputs = tuple([source.input(self._link) for source in sources])
        replies: list[_native.Reply] = []
        _native.call_shared(shared, verb, inputs, number, flag, seconds, replies)
        return replies[0]

    def _arrays(self, reply: _native.Reply) -> list[Any]:
        return [fetched_value(self._link, tensor) for tensor in reply[0]]

    def _take(
        self,
        verb: str,
        count: int,
        allow_fewer: bool,
        timeout: float | None,
        arrange: Callable[[list[Any], int], _Result],
    ) -> _Result:
        """Whatever is raised once the reply has come, the next such take gets it."""
        opened, seconds = self._current(), seconds_of(timeout)
        key = verb, _int64(count, "count"), allow_fewer
        replies: list[_native.Reply] = []
        try:
            if key in opened.kept:
                with suppress(IndexError):
                    # One call: a signal handler could raise between a pop and an append.
                    replies.extend(map(deque.popleft, [opened.kept[key]]))
            if not replies:
                _native.call_shared(opened.shared, verb, (), count, allow_fewer, seconds, replies)
            return arrange(self._arrays(replies[0]), replies[0][1])
        except BaseException:
            if replies:
                opened.kept[key].appendleft(replies[0])
            raise

    def __reduce__(self) -> tuple[Any, ...]:
        return _load, (type(self), self._link.address, self._link.daemon, self._name)

    def __repr__(self) -> str:
        return f"<tensord.{type(self).__name__} {self._name!r} of {', '.join(self.dtypes)}>"


def _load(
    kind: Callable[..., _Shared], address: str | None, daemon: int, name: str, *rest: object
) -> _Shared:
    return kind(link_to(address, daemon), name, *rest)


class Table(_Shared):
    """A hash table. Keys have any shape, and values that shape and then the shape of one."""

    def __init__(
        self, link: Link, name: str, shared: _native.Shared | None = None, default: object = None
    ) -> None:
        self._default = default
        super().__init__(link, name, shared)

    @staticmethod
    def _open(
        link: Link, name: str, key: object, value: object, shape: Any, default: object
    ) -> Table:
        if (key is None) != (value is None):
            raise InvalidArgument("a table needs the dtypes of both its keys and its values")
        if key is None:
            specs = _components(None, None, has_options=_spec(str, shape)[1] != ())
        else:
            specs = _spec(key, ()), _spec(value, shape)
        if default is not None:
            dtype = specs[1][0] if specs else Table(link, name).dtypes[1]
            given = default.eval() if isinstance(default, Tensor) else default
            try:
                default = _literals.convert(_literals.freeze(given), dtype)
            except InvalidArgument as error:
                raise InvalidArgument(f'table "{name}": default: {error}') from None
        return Table(link, name, _open_table(link, name, specs, default), default)

    def _find(self, session: _native.Session) -> _native.Shared:
        return _open_table(self._link, self._name, (), self._default)

    def _keys(self, keys: object) -> Source:
        return self._source("keys", keys, self._specs[0][0])

    def _values(self, values: object) -> Source:
        return self._batch("values", values, *self._specs[1])

    def insert(self, keys: object, values: object) -> None:
        self._call("table_insert", self._keys(keys), self._values(values))

    def lookup(self, keys: object) -> Any:
        """The value of each key, or the default where there is none."""
        return self._arrays(self._call("table_lookup", self._keys(keys)))[0]

    def remove(self, keys: object) -> None:
        self._call("table_remove", self._keys(keys))

    def export(self) -> tuple[Array, Array]:
        """All the keys and values at one moment, in no order."""
        keys, values = self._arrays(self._call("table_export"))
        return keys, values

    def import_(self, keys: object, values: object) -> None:
        """Replaces all the contents in one step."""
        self._call("table_import", self._keys(keys), self._values(values))

    def __reduce__(self) -> tuple[Any, ...]:
        load, arguments = super().__reduce__()
        return load, (*arguments, None, self._default)


def _open_table(link: Link, name: str, specs: _Specs, default: object) -> _native.Shared:
    source = None if default is None else Source(default)
    return _native.open_table(link.session(), name, specs, source.input(link) if source else None)


class Accumulator(_Shared):
    """Combines gradients. Each take adds one to its step, and older gradients are dropped."""

    @staticmethod
    def _open(
        link: Link, name: str, dtype: object, shape: Any, sparse: bool, is_sum: bool
    ) -> Accumulator:
        specs = (
            _components(None, shape, has_options=sparse or is_sum)
            if dtype is None
            else (_spec(dtype, shape),)
        )
        shared = _native.open_accumulator(link.session(), name, specs, sparse, is_sum)
        return Accumulator(link, name, shared)

    def _find(self, session: _native.Session) -> _native.Shared:
        return _native.open_accumulator(session, self._name, (), False, False)

    @property
    def is_sparse(self) -> bool:
        return self._kind == "sparse accumulator"

    def apply(self, gradient: object, step: int | None = None) -> None:
        """Adds a gradient that was computed at `step`. With no step, it is never too old."""
        self._apply("apply", step, self._source("gradient", gradient, self._specs[0][0]))

    def apply_sparse(self, indices: object, rows: object, step: int | None = None) -> None:
        """Likewise, with a row for each index. Indices may repeat, in any order."""
        dtype, shape = self._specs[0]
        row = shape[1:] if shape and -1 not in shape[1:] else None  # or it would fix those sizes
        given = _dtypes.name_if_plain(indices) or str(getattr(indices, "dtype", ""))
        is_narrow = given.removeprefix("torch.") == "int32"
        self._apply(
            "apply_sparse",
            step,
            self._source("indices", indices, "int32" if is_narrow else "int64"),
            self._batch("rows", rows, dtype, row),
        )

    def _apply(self, verb: str, step: int | None, *sources: Source) -> None:
        self._call(verb, *sources, number=_NEVER_STALE if step is None else _int64(step, "step"))

    def take(self, count: int = 1, *, timeout: float | None = None) -> tuple[Any, int]:
        """Waits for at least `count` gradients. Gives their mean or sum, and their number."""
        return self._take("take_gradient", count, False, timeout, lambda got, n: (got[0], n))

    def take_sparse(
        self, count: int = 1, *, timeout: float | None = None
    ) -> tuple[Array, Array, int]:
        """Likewise, as ascending indices, their rows, and the number of gradients."""
        return self._take("take_sparse", count, False, timeout, lambda got, n: (got[0], got[1], n))

    def set_step(self, step: int) -> None:
        self._call("set_step", number=_int64(step, "step"))


class _Closable(_Shared):
    def close(self, *, cancel: bool = False) -> None:
        """For everyone: a new element raises Cancelled, and a take that cannot be met OutOfRange.

        `cancel` also fails a queue's waiting puts, and drops a barrier's incomplete elements.
        """
        self._call("close", flag=cancel)


class Queue(_Closable):
    """An element with one component comes out bare, and any other as a tuple."""

    @staticmethod
    def _open(
        link: Link,
        name: str,
        dtypes: object,
        shapes: Any,
        capacity: int | None,
        order: tuple[bool, bool, int, int],
    ) -> Queue:
        if capacity is not None and _int64(capacity, "capacity") < 1:
            raise InvalidArgument(f"capacity must be 1 or more, or None, but is {capacity}")
        _, _, reserve, seed = order
        _int64(reserve, "reserve")
        _int64(seed, "seed")
        specs = _components(dtypes, shapes, has_options=bool(capacity) or any(order))
        shared = _native.open_queue(link.session(), name, specs, capacity or 0, *order)
        return Queue(link, name, shared)

    def _find(self, session: _native.Session) -> _native.Shared:
        return _native.open_queue(session, self._name, (), 0, False, False, 0, 0)

    def _element(self, components: Sequence[object], *, is_batch: bool) -> Iterator[Source]:
        if len(components) != len(self._specs):
            raise InvalidArgument(
                f'queue "{self._name}": its elements have {len(self._specs)} components, '
                f"not {len(components)}"
            )
        for position, (dtype, shape) in enumerate(self._specs):
            what, value = f"component {position}", components[position]
            yield (
                self._batch(what, value, dtype, shape)
                if is_batch
                else self._source(what, value, dtype)
            )

    def put(self, *components: object, timeout: float | None = None) -> None:
        """Adds an element, and waits for room. A Tensor or a Draft is not copied."""
        self._call("put", *self._element(components, is_batch=False), timeout=timeout)

    def put_many(self, *components: object, timeout: float | None = None) -> None:
        """Adds an element for each index of the components' first dimension.

        Rows go in as room is made, and those that have stay there if the call times out.
        """
        self._call("put_many", *self._element(components, is_batch=True), timeout=timeout)

    def take(self, *, timeout: float | None = None) -> Any:
        """Waits for an element, and gives read-only views of it."""
        return self._take("take", 1, False, timeout, lambda got, _: _bare_or_tuple(got))

    def take_many(
        self, count: int, *, allow_fewer: bool = False, timeout: float | None = None
    ) -> Any:
        """A batch. With `allow_fewer`, the last one of a closed queue may be short."""
        return self._take(
            "take_many", count, allow_fewer, timeout, lambda got, _: _bare_or_tuple(got)
        )

    def __iter__(self) -> Queue:
        return self

    def __next__(self) -> Any:
        """Takes, until the queue is closed and empty."""
        try:
            return self.take()
        except OutOfRange:
            raise StopIteration from None


class Barrier(_Closable):
    """Gathers the components of elements by key, and gives out those that are complete."""

    @staticmethod
    def _open(link: Link, name: str, dtypes: object, shapes: Any) -> Barrier:
        specs = _components(dtypes, shapes)
        return Barrier(link, name, _native.open_barrier(link.session(), name, specs))

    def _find(self, session: _native.Session) -> _native.Shared:
        return _native.open_barrier(session, self._name, ())

    def insert(self, component: int, keys: object, values: object) -> None:
        """Sets one component of some elements. `keys` are strings, with a row of values each."""
        if not 0 <= component < len(self._specs):
            raise InvalidArgument(
                f'barrier "{self._name}": there is no component {component} '
                f"among its {len(self._specs)}"
            )
        self._call(
            "barrier_insert",
            self._source("keys", keys, _dtypes.STRING),
            self._batch("values", values, *self._specs[component]),
            number=component,
        )

    def take(
        self, count: int = 1, *, allow_fewer: bool = False, timeout: float | None = None
    ) -> tuple[Array, ...]:
        """Waits for a batch of complete elements. Gives their keys, and then each component."""
        return self._take("barrier_take", count, allow_fewer, timeout, lambda got, _: tuple(got))

    def incomplete_size(self) -> int:
        return self._call("incomplete_size")[1]
