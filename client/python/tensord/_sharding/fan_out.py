"""Calls on many daemons at once. A call releases the GIL while it waits, so threads overlap."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from tensord._errors import Error

_Result = TypeVar("_Result")

# Threads start as they are needed. Past this many, the GIL and not the network sets the pace.
MOST_THREADS = 64


def _new_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MOST_THREADS, "tensord-shards")


_pool = _new_pool()


def _after_fork() -> None:
    global _pool
    _pool = _new_pool()


os.register_at_fork(after_in_child=_after_fork)


def fan_out(
    call: Callable[[int], _Result], numbers: Iterable[int]
) -> tuple[dict[int, _Result], dict[int, Error]]:
    """Waits for every call, and gives the results and the failures, each in the given order."""

    def attempt(number: int) -> _Result | Error:
        try:
            return call(number)
        except Error as error:
            return error

    numbers = list(numbers)
    futures = {number: _pool.submit(attempt, number) for number in numbers[1:]}
    try:
        outcomes = {number: attempt(number) for number in numbers[:1]}
        outcomes.update((number, future.result()) for number, future in futures.items())
    finally:
        for future in futures.values():
            future.cancel()
    results = {n: outcome for n, outcome in outcomes.items() if not isinstance(outcome, Error)}
    return results, {n: outcome for n, outcome in outcomes.items() if isinstance(outcome, Error)}
