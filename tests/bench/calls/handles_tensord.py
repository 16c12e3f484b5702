"""tensord's side of handles.py."""

import time

import numpy as np
import tensord

from tests.bench.calls.handles import RUNS
from tests.bench.contest import serve


def main() -> None:
    session, graph = tensord.connect(), tensord.Graph()
    x = graph.placeholder("float32")
    successor = graph.get_session_handle(x + 1)
    h = session.put(np.float32(0))

    def attempt() -> tuple[float, float]:
        nonlocal h
        start = time.perf_counter()
        for _ in range(RUNS):
            h = session.run(successor, {x: h})
        return (time.perf_counter() - start) / RUNS, float(h)

    serve(tensord.__version__, attempt)


if __name__ == "__main__":
    main()
