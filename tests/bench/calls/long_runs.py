"""What spinning costs a run that needs every core. The peer is the same client with no rings."""

import sys
import time

import numpy as np

from tests.bench.calls.counting import SOCKET_ALONE
from tests.bench.contest import Row, Score, serve
from tests.bench.venue import Venue

SIZE = 384  # the product takes about a millisecond on two cores


def row(venue: Venue) -> Row:
    def verdict(scores: list[Score]) -> str:
        rings, socket = (score.median for score in scores)
        return f"with rings, they take {rings / socket:.2f} times as long"

    size = 8 if venue.is_rehearsal else SIZE
    quiet = {"OPENBLAS_NUM_THREADS": "1"}  # NumPy's own threads spin
    return Row(
        work=f"a {SIZE}-square product, then a tiny run",
        contenders={
            "tensord": [venue.python("rings", "calls.long_runs", size, **quiet)],
            "tensord, socket": [
                venue.python("no rings", "calls.long_runs", size, **quiet, **SOCKET_ALONE)
            ],
        },
        repeats=200,
        result_name="tiny result",
        tolerance=0,
        verdict=verdict,
    )


def main(size: int) -> None:
    import tensord  # only a contender can

    session, graph = tensord.connect(), tensord.Graph()
    x = graph.placeholder("float32")
    product, successor = graph.get_session_handle(x @ x), graph.get_session_handle(x + 1)
    matrix, one = session.put(np.ones((size, size), np.float32)), session.put(np.float32(1))

    def attempt() -> tuple[float, float]:
        start = time.perf_counter()
        session.run(product, {x: matrix})
        two = session.run(successor, {x: one})
        return time.perf_counter() - start, float(two)

    serve(tensord.__version__, attempt)


if __name__ == "__main__":
    main(int(sys.argv[1]))
