"""tensord on a Ray cluster: a daemon on each node, and tensors that tasks pass between them."""

try:
    import ray as _ray  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError("tensord.ray needs Ray: pip install 'tensord[ray]'") from error

from tensord._sharding.embedding import ShardedEmbedding
from tensord._sharding.table import ShardedTable
from tensord.ray import _references
from tensord.ray._overseer import start, stop
from tensord.ray._sessions import nodes, session
from tensord.ray._sharded import sharded_embedding, sharded_table

__all__ = [
    "ShardedEmbedding",
    "ShardedTable",
    "nodes",
    "session",
    "sharded_embedding",
    "sharded_table",
    "start",
    "stop",
]

_references.register()
