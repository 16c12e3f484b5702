"""Tables and embeddings that are sharded over the cluster's daemons."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from tensord._errors import InvalidArgument
from tensord._session import Session
from tensord._sharding.embedding import ShardedEmbedding, open_embedding
from tensord._sharding.hosts import Host, SessionHost
from tensord._sharding.table import ShardedTable, open_table
from tensord.ray import _sessions


@dataclass(frozen=True)
class _Node:
    id: str

    def session(self) -> Session:
        return _sessions.session(self.id)

    def __str__(self) -> str:
        return self.id


def _host(node: object) -> Host:
    if isinstance(node, Session):
        return SessionHost.of(node)
    if isinstance(node, str):
        return _Node(node)
    raise InvalidArgument(f"a shard's node is a Ray id or a Session, not {node!r}")


def _hosts(nodes: Iterable[str | Session] | None) -> list[Host]:
    if isinstance(nodes, str | Session):
        raise InvalidArgument("`nodes` must be a list, even of one node")
    return [_host(node) for node in (_sessions.nodes() if nodes is None else nodes)]


def sharded_table(
    name: str,
    key: object = None,
    value: object = None,
    shape: Iterable[int] = (),
    *,
    default: object = None,
    nodes: Iterable[str | Session] | None = None,
) -> ShardedTable:
    """Like `Session.table`, with a shard on each of `nodes`: by default, all that are alive.

    A table that exists keeps the shards that it was made with.
    """
    return open_table(_hosts(nodes), name, key, value, shape, default=default)


def sharded_embedding(
    name: str,
    width: int | None = None,
    dtype: object = "float32",
    *,
    nodes: Iterable[str | Session] | None = None,
) -> ShardedEmbedding:
    """Likewise, makes or checks an embedding with rows of `width`; with just a name, finds one."""
    return open_embedding(_hosts(nodes), name, width, dtype)
