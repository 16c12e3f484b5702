"""Look-ups in a large table, from Python: an array of keys goes in, and one of values comes out."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tests.bench import contest
from tests.bench.contest import Row, Setup
from tests.bench.state import setups
from tests.bench.state.results import read_each_page
from tests.bench.venue import Venue

ABSENT = -1  # the default value
VECTOR_WIDTH = 16


@dataclass(frozen=True)
class Contents:
    keys: Any
    values: Any
    candidates: Any  # the keys, and a tenth as many that are absent


def make_contents(kind: str, size: int) -> Contents:
    random = np.random.default_rng(1)
    candidates: Any = random.choice(2**62, size + size // 10, replace=False)
    if kind == "strings":
        candidates = np.array([b"%x" % key for key in candidates.tolist()], object)
    values: Any = np.arange(size)
    if kind == "vectors":
        values = random.random((size, VECTOR_WIDTH), np.float32)
    return Contents(candidates[:size], values, candidates)


def serve(version: str, contents: Contents, look_up: Callable[[Any], Any]) -> None:
    """Each attempt has keys of its own, so that it does not find its entries in the cache."""
    random, count = np.random.default_rng(2), len(contents.keys) // 10
    weights = random.random(count)  # so that the order of the values counts

    def attempt() -> tuple[float, float]:
        keys = contents.candidates[random.integers(len(contents.candidates), size=count)]
        start = time.perf_counter()
        values = look_up(keys)
        read_each_page(values)
        seconds = time.perf_counter() - start
        return seconds, float(np.einsum("ij,i->", values.reshape(count, -1), weights))

    contest.serve(version, attempt)


def rows(venue: Venue) -> list[Row]:
    size = 1000 if venue.is_rehearsal else 10**6

    def row(work: str, kind: str, tables: list[str], bytes_each: int, **options: Any) -> Row:
        ours = [venue.python("Python client", "state.lookup_tensord", kind, size)]
        theirs = [
            setups.tensorflow(venue, f"{table} table", "state.lookup_tensorflow", kind, size, table)
            for table in tables
        ]
        floor = [venue.build / "tests/bench/state/lookup-floor", size, bytes_each, size // 10]
        return Row(
            work=work,
            contenders={"tensord": ours, "TensorFlow": theirs},
            result_name="checksum",
            tolerance=1e-12,
            floor=Setup("prefetched random reads on one core", [str(word) for word in floor]),
            **options,
        )

    every = ["mutable", "dense", "static"]
    return [
        row("100,000 look-ups in a table of a million", "numbers", every, 16, repeats=40, target=3),
        row("100,000 look-ups of rows of 16 floats", "vectors", ["dense"], 72, repeats=10),
        row("100,000 look-ups by string keys", "strings", ["dense", "static"], 40, repeats=5),
    ]
