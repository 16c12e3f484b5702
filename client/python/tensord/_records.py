"""What a session reports. These are not tuples, so that later versions can add fields."""

from __future__ import annotations

from dataclasses import dataclass

from tensord._memory import Shape


@dataclass(frozen=True, slots=True)
class Entry:
    """Something resident in the daemon. A field that does not apply is empty, 0 or None."""

    kind: str  # "tensor", "bundle", "variable", "queue" and so on, as in `tensorctl ls`
    name: str
    handle: str
    dtype: str | None
    shape: Shape | None  # -1 for a size that is not fixed, and None if the rank is not
    bytes: int
    device: str
    age: float
    ttl: float  # the seconds that are left
    version: int
    item_count: int  # of a table, accumulator, queue or barrier
    waiter_count: int


@dataclass(frozen=True, slots=True)
class Snapshot:
    """What is in the daemon's state directory."""

    number: int  # it stays the same if nothing had changed
    object_count: int
    bytes: int
    bytes_written: int
