"""Puts a large array in a store, and gets one that another process has put. Word i is i.

A get is timed from a reference to a NumPy array. The last array is gone by then, and was of another
object, so each store is asked. A put is timed until it returns its reference. A cold one has pages
that the store has never used, since all its objects are kept. A warm one reuses the last object's.
"""

import time
from collections.abc import Callable
from itertools import cycle
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt

from tests.bench.contest import Row, Setup
from tests.bench.sharing.enclosure import enclosed
from tests.bench.venue import Venue
from tests.tools.offline_ray import OFFLINE, OWN_FILES

ARRAY_BYTES = 256 << 20
OBJECTS_TO_GET = 2
WORDS_IN_PAGE = 512
# Both stores free an object a moment after its last reference goes.
FREEING_SECONDS = 0.02

Words = npt.NDArray[np.int64]
Attempt = Callable[[], tuple[float, float]]


class Store(Protocol):
    def put(self, array: Words) -> Any: ...

    def put_elsewhere(self, size: int) -> Any:
        """Has another process put `words(size)`."""

    def get(self, reference: Any) -> Words: ...


def words(size: int) -> Words:
    return np.arange(size // 8, dtype=np.int64)


def sample(array: Words) -> float:
    """Reads from every page."""
    return float(array[::WORDS_IN_PAGE].sum() + array[-1])


def getting(store: Store, size: int, *, is_read: bool) -> Attempt:
    references = cycle([store.put_elsewhere(size) for _ in range(OBJECTS_TO_GET)])

    def attempt() -> tuple[float, float]:
        reference = next(references)
        start = time.perf_counter()
        array = store.get(reference)
        result = sample(array) if is_read else 0
        seconds = time.perf_counter() - start
        return seconds, result + float(array[-1])

    return attempt


def putting(store: Store, size: int, *, is_cold: bool) -> Attempt:
    array, kept = words(size), []

    def attempt() -> tuple[float, float]:
        time.sleep(FREEING_SECONDS)
        start = time.perf_counter()
        reference = store.put(array)
        seconds = time.perf_counter() - start
        if is_cold:
            kept.append(reference)
        return seconds, sample(store.get(reference))

    return attempt


def attempt_at(store: Store, work: str, size: int) -> Attempt:
    if work in ("get", "read"):
        return getting(store, size, is_read=work == "read")
    return putting(store, size, is_cold=work == "cold")


def size_at(venue: Venue) -> int:
    return 1 << 20 if venue.is_rehearsal else ARRAY_BYTES


def row(
    venue: Venue, work: str, text: str, repeats: int, target: float | None, floor: Setup
) -> Row:
    size = size_at(venue)
    ray = venue.python("one node", "sharing.store_ray", work, size, **OFFLINE)
    return Row(
        work=text.format(f"{size >> 20} MiB"),
        contenders={
            "tensord": [venue.python("Python client", "sharing.store_tensord", work, size)],
            "Ray": [enclosed(ray, *OWN_FILES)],
        },
        repeats=repeats,
        result_name="checksum",
        tolerance=1e-12,
        target=target,
        floor=floor,
    )


def floor(venue: Venue, label: str, work: str) -> Setup:
    return venue.python(label, "sharing.store_floor", work, size_at(venue))


def get_rows(venue: Venue) -> list[Row]:
    mapping = floor(venue, "mmap of a shared file, as an array", "get")
    reading = floor(venue, "those reads, of an array in this process", "read")
    return [
        row(venue, "get", "`get` of {} from another process", 300, 8, mapping),
        row(venue, "read", "`get` of {}, and a read from every page", 30, None, reading),
    ]


def put_rows(venue: Venue) -> list[Row]:
    fresh = floor(venue, "one copy, to fresh private pages", "cold")
    return [
        row(venue, "warm", "`put` of {}, warm", 5, 1, floor(venue, "one copy", "warm")),
        row(venue, "cold", "`put` of {}, cold", 2, 1, fresh),
    ]
