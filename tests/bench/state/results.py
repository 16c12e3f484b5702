"""When a result counts as delivered."""

from typing import Any

PAGE_BYTES = 4096


def read_each_page(array: Any) -> None:
    """A result that is a fresh mapping has yet to take its page faults, and they belong to it."""
    array.reshape(-1)[:: PAGE_BYTES // array.itemsize].copy()
