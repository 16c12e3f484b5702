"""Tensors that live in the tensord daemon, shared between processes with no copy."""

from tensord import _forks, _native, optimizers
from tensord._bundle import Bundle
from tensord._errors import (
    Aborted,
    AlreadyExists,
    Cancelled,
    DataLoss,
    DeadlineExceeded,
    Error,
    FailedPrecondition,
    Internal,
    InvalidArgument,
    NotFound,
    OutOfRange,
    PermissionDenied,
    ResourceExhausted,
    Unauthenticated,
    Unavailable,
    Unimplemented,
    Unknown,
)
from tensord._functions import Function
from tensord._graph import Graph
from tensord._output import Output, Variable
from tensord._pickling import PICKLE_LEASE_SECONDS
from tensord._records import Entry, Snapshot
from tensord._run import PartialRun, register_feed, register_fetch
from tensord._session import Session, connect
from tensord._shared import Accumulator, Barrier, Queue, Table
from tensord._tensor import Draft, Tensor

_forks.register()

__version__: str = _native.version

__all__ = [
    "PICKLE_LEASE_SECONDS",
    "Aborted",
    "Accumulator",
    "AlreadyExists",
    "Barrier",
    "Bundle",
    "Cancelled",
    "DataLoss",
    "DeadlineExceeded",
    "Draft",
    "Entry",
    "Error",
    "FailedPrecondition",
    "Function",
    "Graph",
    "Internal",
    "InvalidArgument",
    "NotFound",
    "OutOfRange",
    "Output",
    "PartialRun",
    "PermissionDenied",
    "Queue",
    "ResourceExhausted",
    "Session",
    "Snapshot",
    "Table",
    "Tensor",
    "Unauthenticated",
    "Unavailable",
    "Unimplemented",
    "Unknown",
    "Variable",
    "connect",
    "optimizers",
    "register_feed",
    "register_fetch",
]
