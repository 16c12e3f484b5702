"""A large square product of resident tensors, beside the library that tensord uses for it."""

import sys
import time
from pathlib import Path

import numpy as np

from tests.bench import contest
from tests.bench.contest import Row, Setup
from tests.bench.training import step
from tests.bench.venue import Venue


def row(venue: Venue) -> Row:
    side = 96 if venue.is_rehearsal else 2048
    operands = venue.folder / "operands"
    np.random.default_rng(4).normal(0, 1, (2, side, side)).astype(np.float32).tofile(operands)
    direct = [str(venue.build / "tests/bench/training/square-openblas"), str(operands), str(side)]
    return Row(
        work="2048-square float32 product",
        contenders={
            "tensord": [venue.python("Python client", "training.square", operands, side)],
            "OpenBLAS": [Setup(f"cblas_sgemm on {step.CORES} threads", direct)],
        },
        repeats=5,
        result_name="norm",
        tolerance=1e-5,
        target=0.95,
        floor=step.floor_for(venue, side**3, 2 * side**2, 2 * side**2, side**2),
    )


def main(operands: Path, side: int) -> None:
    import tensord

    g = tensord.Graph()
    a, b = map(g.variable, np.fromfile(operands, np.float32).reshape(2, side, side))
    product = g.get_session_handle(a @ b)
    with tensord.connect() as session:
        session.run(g.initializer())

        def attempt() -> tuple[float, float]:
            start = time.perf_counter()
            result = session.run(product)
            seconds = time.perf_counter() - start
            return seconds, float(np.sqrt(np.square(result.numpy()).sum(dtype=np.float64)))

        contest.serve(tensord.__version__, attempt)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
