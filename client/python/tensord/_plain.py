"""Plain runs: one output, with a few feeds. Most are repeated, and so are looked up only once."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from tensord import _native
from tensord._output import HandleHolder, Output, Persistent

if TYPE_CHECKING:
    from tensord._replica import Built

# A script that makes new outputs for each run must not fill its memory with them.
_MOST_REMEMBERED = 1024


class PlainRun:
    """What the library needs for it, but for the values."""

    __slots__ = ("fed", "keys", "wanted")

    def __init__(self, wanted: Built, keys: Iterable[Output], fed: Sequence[Built]) -> None:
        self.wanted = wanted
        self.keys = tuple(built.output for built in fed)
        # With each key, the dtype of a Tensor that can go just as it is.
        self.fed = [
            (key, built.dtype, None if isinstance(key, HandleHolder) else built.dtype)
            for key, built in zip(keys, fed, strict=True)
        ]


class PlainRuns(dict[tuple[object, ...], PlainRun]):
    """By the output that is wanted, and then those that are fed."""

    def remember(
        self, fetch: Output, wanted: Built, keys: Sequence[Output], fed: Sequence[Built]
    ) -> None:
        """Passes over a run that is not plain."""
        if len(keys) > _native.most_plain_feeds or len({built.output for built in fed}) < len(fed):
            return
        if any(isinstance(key, Persistent) for key in keys):
            return
        if len(self) >= _MOST_REMEMBERED:
            self.clear()
        self[(fetch, *keys)] = PlainRun(wanted, keys, fed)
