"""tensord as the store. An object that another process has put is known by its name."""

import sys
from itertools import count
from multiprocessing import get_context

import tensord

from tests.bench.contest import serve
from tests.bench.sharing.store import Words, attempt_at, words


def put_named(name: str, size: int) -> None:
    with tensord.connect() as session:
        session.put(words(size), name)


class Tensord:
    def __init__(self) -> None:
        self._session = tensord.connect()
        self._numbers = count()

    def put(self, array: Words) -> tensord.Tensor:
        return self._session.put(array)

    def put_elsewhere(self, size: int) -> str:
        name = f"words{next(self._numbers)}"
        other = get_context("spawn").Process(target=put_named, args=(name, size))
        other.start()
        other.join()
        return name

    def get(self, reference: str | tensord.Tensor) -> Words:
        return (self._session.get(reference) if isinstance(reference, str) else reference).numpy()


if __name__ == "__main__":
    serve(tensord.__version__, attempt_at(Tensord(), sys.argv[1], int(sys.argv[2])))
