"""A sharded table of rows that can be trained. Beside each shard is an accumulator for its rows."""

from __future__ import annotations

import functools
import operator
import time
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from tensord._errors import DeadlineExceeded, Error, InvalidArgument, Unavailable, Unimplemented
from tensord._graph import Graph
from tensord._output import Output
from tensord._session import Session
from tensord._sharding.hosts import Host
from tensord._sharding.table import Definition, Shard, ShardedTable, rows_name
from tensord._shared import Table
from tensord._signatures import dtype_name
from tensord.optimizers import SGD, Adagrad, Optimizer

_DTYPES = ("float16", "float32", "float64")
_FIRST_PAUSE, _LONGEST_PAUSE = 0.0002, 0.02  # seconds between looks at the accumulators


def _gradients_name(name: str) -> str:
    return f"{name}/gradients"


def _squares_name(name: str) -> str:
    return f"{name}/squares"


class _Update(NamedTuple):
    """A graph that takes a shard's gradients and changes its rows, all inside its daemon."""

    rate: Output
    first_square: Output
    done: Output


@functools.lru_cache(maxsize=256)
def _update(name: str, dtype: str, width: int, is_adagrad: bool) -> _Update:
    graph = Graph()
    ops = graph.ops

    def table(shared_name: str) -> Output:
        return ops.MutableHashTableOfTensorsV2(
            key_dtype="int64", value_dtype=dtype, value_shape=[width], shared_name=shared_name
        )

    with graph.device("CPU:0"):
        rate, first_square = graph.placeholder(dtype, ()), graph.placeholder(dtype, ())
        accumulator = ops.SparseConditionalAccumulator(
            dtype=dtype,
            shape=[None, width],
            reduction_type="SUM",
            shared_name=_gradients_name(name),
        )
        ids = ops.SparseAccumulatorTakeGradient(accumulator, 1, dtype=dtype)
        direction, zeros, writes = ids.output(1), graph.constant(np.zeros(width), dtype), []
        if is_adagrad:
            slots = table(_squares_name(name))
            squares = ops.LookupTableFindV2(slots, ids, zeros + first_square) + ops.Square(
                direction
            )
            writes.append(ops.LookupTableInsertV2(slots, ids, squares))
            direction = direction * ops.Rsqrt(squares)
        rows = table(rows_name(name))
        updated = ops.LookupTableFindV2(rows, ids, zeros) - rate * direction
        done = graph.group(*writes, ops.LookupTableInsertV2(rows, ids, updated))
    return _Update(rate, first_square, done)


class _TrainedShard(Shard):
    def __init__(self, session: Session, definition: Definition) -> None:
        super().__init__(session, definition)
        self.gradients = session.accumulator(_gradients_name(definition.name))

    @staticmethod
    def make(session: Session, definition: Definition) -> None:
        Shard.make(session, definition)
        name, _, dtype, shape, _ = definition
        session.accumulator(_gradients_name(name), dtype, [None, *shape], sparse=True, sum=True)

    @staticmethod
    def names(name: str) -> list[str]:
        return [*Shard.names(name), _gradients_name(name), _squares_name(name)]


class ShardedEmbedding(ShardedTable):
    """Rows by id, where a missing row is zero. Workers `apply_sparse`, and one calls `update`."""

    _kind: ClassVar = "sharded embedding"
    _shard: ClassVar = _TrainedShard

    def apply_sparse(self, ids: object, rows: object, step: int | None = None) -> None:
        """Adds one gradient, with a row for each id. Ids have any shape, and may repeat.

        A shard drops it if `step` is less than the number of updates that it has had.
        """
        flat, gradient = self._pairs(ids, rows)
        if len(flat) and flat.min() < 0:
            raise InvalidArgument(f"{self._what}: an id with a gradient cannot be {flat.min()}")
        parts, nothing = self._split(flat), np.empty(0, np.intp)

        # A shard with none of the ids gets an empty gradient, so that all have the same count.
        def apply(shard: _TrainedShard, number: int) -> None:
            part = parts.get(number, nothing)
            shard.gradients.apply_sparse(flat[part], gradient[part], step)

        errors = self._try(apply, self._all)[1]
        self._check({n: e for n, e in errors.items() if n in parts or type(e) is not Unavailable})

    def update(self, optimizer: Optimizer, count: int = 1, *, timeout: float | None = None) -> None:
        """Waits until every shard has `count` gradients, and then steps along the sum of all.

        No row leaves its daemon. A timeout changes nothing. If shards are lost, the others are
        updated before Unavailable is raised.
        """
        if type(optimizer) not in (SGD, Adagrad) or isinstance(optimizer.learning_rate, Output):
            raise Unimplemented(
                f"{self._what} takes SGD or Adagrad with a number as its rate, not {optimizer!r}"
            )
        if operator.index(count) < 1:
            raise InvalidArgument(f"{self._what}: count must be 1 or more, but is {count}")
        name, _, dtype, (width,), _ = self._definition
        update = _update(name, dtype, width, isinstance(optimizer, Adagrad))
        feeds = {update.rate: self._array("learning_rate", optimizer.learning_rate, dtype)}
        if isinstance(optimizer, Adagrad):
            first_square = self._array("initial_accumulator", optimizer.initial_accumulator, dtype)
            if not first_square > 0:
                raise InvalidArgument(
                    f"{self._what}: initial_accumulator must be over 0 in {dtype}"
                )
            feeds[update.first_square] = first_square
        lost = self._wait_for(count, timeout)
        live = (number for number in self._all if number not in lost)
        errors = self._try(lambda shard, _: shard.session.run(update.done, feeds), live)[1]
        self._check(errors | lost)

    def _wait_for(self, count: int, timeout: float | None) -> dict[int, Error]:
        """Gives the shards that are lost.

        It polls. With takes that wait, a worker that died halfway through its apply would leave
        some shards a step ahead of the rest, and Ctrl-C would leave takes waiting on other threads.
        """
        started, pause = time.monotonic(), _FIRST_PAUSE
        lost: dict[int, Error] = {}
        held = dict.fromkeys(self._all, 0)
        while True:
            sizes, errors = self._try(lambda shard, _: shard.gradients.size(), held)
            self._check({n: error for n, error in errors.items() if type(error) is not Unavailable})
            lost |= errors
            if not (held := {number: size for number, size in sizes.items() if size < count}):
                return lost
            if timeout is not None and time.monotonic() - started >= timeout:
                late = "it has {} of {} gradients"
                self._check({n: DeadlineExceeded(late.format(held[n], count)) for n in held})
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)


def open_embedding(
    hosts: Sequence[Host], name: str, width: int | None = None, dtype: object = "float32"
) -> ShardedEmbedding:
    what = f'{ShardedEmbedding._kind} "{name}"'
    if dtype_name(dtype) not in _DTYPES:
        raise InvalidArgument(f"{what} holds {', '.join(_DTYPES)}, not {dtype_name(dtype)}")
    if width is not None and operator.index(width) < 1:
        raise InvalidArgument(f"{what} cannot have a width of {width}")

    def open_first(session: Session) -> Table:
        if width is None:
            return session.table(rows_name(name))
        return session.table(rows_name(name), "int64", dtype, [width])

    return ShardedEmbedding._open(hosts, name, width is not None, open_first)
