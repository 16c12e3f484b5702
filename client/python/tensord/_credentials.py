"""What a session shows to a remote daemon. It stays in its process: no pickle or repr has it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NoReturn
from weakref import WeakValueDictionary

from tensord import _native

FilePath = str | os.PathLike[str]


def _anchored(path: FilePath | None) -> str | None:
    """For a forked child, which connects again, perhaps from another working directory."""
    return None if path is None else str(Path(path).absolute())


class Credentials:
    """What is None comes from the environment."""

    def __init__(
        self,
        token: str | None = None,
        token_file: FilePath | None = None,
        ca_file: FilePath | None = None,
    ) -> None:
        self._arguments = (token, _anchored(token_file), _anchored(ca_file))

    def connect(self, address: str | None) -> _native.Session:
        session = _native.connect(address, *self._arguments)
        if address and any(self._arguments):
            _in_use[address] = self
        return session

    def __reduce__(self) -> NoReturn:
        raise TypeError("credentials cannot be pickled or copied")


_in_use: WeakValueDictionary[str, Credentials] = WeakValueDictionary()


def credentials_for(address: str | None) -> Credentials:
    """Those of this process's latest session with that address, while it lasts."""
    return _in_use.get(address or "") or Credentials()
