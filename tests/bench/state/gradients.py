"""Four sparse gradients of an embedding are applied from Python, and then their mean is taken."""

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from tests.bench import contest
from tests.bench.contest import Row
from tests.bench.state import setups
from tests.bench.state.results import read_each_page
from tests.bench.venue import Venue

GRADIENT_COUNT = 4
SHAPE = (100_000, 64)  # of the embedding


def serve(
    version: str,
    row_count: int,
    apply: Callable[[Any, Any], object],
    take: Callable[[], tuple[Any, Any]],
) -> None:
    """Each attempt has its own indices. They are distinct and ascend, as TensorFlow needs."""
    random = np.random.default_rng(1)
    gradients = random.random((GRADIENT_COUNT, row_count, SHAPE[1]), np.float32)

    def attempt() -> tuple[float, float]:
        lists = [np.sort(random.choice(SHAPE[0], row_count, replace=False)) for _ in gradients]
        start = time.perf_counter()
        for indices, rows in zip(lists, gradients, strict=True):
            apply(indices, rows)
        taken, means = take()
        read_each_page(taken)
        read_each_page(means)
        seconds = time.perf_counter() - start
        return seconds, float((means.sum(axis=1) * taken).sum())

    contest.serve(version, attempt)


def serve_floor(row_count: int) -> None:
    """Copies the gradients side by side."""
    gathered = np.empty((GRADIENT_COUNT, row_count, SHAPE[1]), np.float32)
    applied, one = 0, np.ones(1)

    def copy(_: Any, rows: Any) -> None:
        nonlocal applied
        np.copyto(gathered[applied % GRADIENT_COUNT], rows)
        applied += 1

    serve(np.__version__, row_count, copy, lambda: (one, gathered.reshape(-1, SHAPE[1])))


def row(venue: Venue) -> Row:
    row_count = 64 if venue.is_rehearsal else 4096
    return Row(
        work="four sparse gradients of 4,096 x 64, then a take",
        contenders={
            "tensord": [venue.python("Python client", "state.gradients_tensord", row_count)],
            "TensorFlow": [
                setups.tensorflow(venue, "callables", "state.gradients_tensorflow", row_count)
            ],
        },
        repeats=40,
        result_name="checksum",
        tolerance=1e-7,
        target=2,
        floor=venue.python("one copy of the gradients", "state.gradients", row_count),
    )


if __name__ == "__main__":
    serve_floor(int(sys.argv[1]))
