"""The least that a put or a get could do, with no store to ask."""

import mmap
import os
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np

from tests.bench.contest import serve
from tests.bench.sharing.store import sample, words


def prepare(work: str, size: int) -> Callable[[], object]:
    if work == "get":
        file = os.memfd_create("words")
        os.ftruncate(file, size)
        return lambda: np.frombuffer(mmap.mmap(file, size, access=mmap.ACCESS_COPY), np.int64)
    array = words(size)
    if work == "warm":
        return partial(np.copyto, array.copy(), array)
    return array.copy if work == "cold" else partial(sample, array)


def main(work: Callable[[], object]) -> None:
    def attempt() -> tuple[float, float]:
        start = time.perf_counter()
        _freed_afterwards = work()
        return time.perf_counter() - start, 0

    serve(np.__version__, attempt)


if __name__ == "__main__":
    main(prepare(sys.argv[1], int(sys.argv[2])))
