"""Gives a forked `multiprocessing.Process` its own holds on the tensors among its arguments.

`start()` drops the arguments as soon as it has forked, and with them perhaps the last hold. So the
parent stays in the fork until the child has taken its own, as a spawned child does by unpickling.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from multiprocessing.process import BaseProcess

from tensord._bundle import Bundle
from tensord._errors import Error, NotFound
from tensord._tensor import Tensor

# Room for the largest bundle. It keeps a long list of other things from slowing a start.
_MOST_OBJECTS_SEARCHED = 100_000


class _Handover:
    def __init__(self, tensors: list[Tensor]) -> None:
        self._tensors = tensors
        self._reading, self._writing = os.pipe()

    def take(self) -> None:
        os.close(self._reading)
        # A byte, since another thread's fork may have copied this end and would hold it open.
        with suppress(BrokenPipeError), os.fdopen(self._writing, "wb", buffering=0) as parent:
            with suppress(Error):  # the daemon is out of reach, as using a tensor will say
                for tensor in self._tensors:
                    with suppress(NotFound):
                        tensor._hold_after_fork()
            parent.write(b"\0")

    def wait(self) -> None:
        os.close(self._writing)
        with os.fdopen(self._reading, "rb", buffering=0) as child:
            child.read(1)


_forking = threading.local()


def _tensors_in(root: object) -> Iterator[Tensor]:
    """Breadth first, through lists, tuples, dicts and bundles."""
    found = [root]
    for item in found:
        if isinstance(item, Tensor):
            yield item
        elif isinstance(item, list | tuple | dict | Bundle):
            parts = item.values() if isinstance(item, dict | Bundle) else item
            found.extend(islice(parts, _MOST_OBJECTS_SEARCHED - len(found)))


def _before() -> None:
    # multiprocessing has no hook here, but the function of its that forks has the Process in hand.
    forker = sys._getframe().f_back
    if forker and forker.f_globals.get("__name__") == "multiprocessing.popen_fork":
        started = [vars(item) for item in forker.f_locals.values() if isinstance(item, BaseProcess)]
        if tensors := list(_tensors_in(started)):
            _forking.handover = _Handover(tensors)


def _in_parent() -> None:
    if handover := vars(_forking).pop("handover", None):
        handover.wait()


def _in_child() -> None:
    if handover := vars(_forking).pop("handover", None):
        handover.take()


def register() -> None:
    os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
