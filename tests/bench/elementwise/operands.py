"""What the contenders at elementwise work share. The chain is elu(1.5 x + 0.25) x - 0.5."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from tests.bench import contest

PERIOD = 1009  # a prime, so that no block of a kernel's is like the next
SAMPLES = 1000


def operand(count: int, seed: int) -> Any:
    """Of both signs, with a sum that is far from 0."""
    return np.resize(np.random.default_rng(seed).uniform(-1, 2, PERIOD).astype(np.float32), count)


def sampled_sum(values: Any) -> float:
    """Of elements from all over the array, so that a check takes little time at any size."""
    flat = np.asarray(values).reshape(-1)
    return float(flat[:: -max(1, flat.size // SAMPLES)].sum(dtype=np.float64))


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def serve(version: str, work: Callable[[], object], result: Callable[[], Any]) -> None:
    """The result is read once, after a repeat: reading each would disturb the caches."""
    work()
    work()
    total = sampled_sum(result())
    contest.serve(version, lambda: (timed(work), total))
