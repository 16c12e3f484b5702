"""Elementwise work from the Python client. Operands are fed by handle."""

import sys
from typing import Any

import tensord

from tests.bench.elementwise import operands


def main(work: str, count: int) -> None:
    session, g = tensord.connect(), tensord.Graph()
    x, y = g.placeholder("float32"), g.placeholder("float32")
    feeds = {x: session.put(operands.operand(count, 0))}
    if work == "multiply":
        feeds[y] = session.put(operands.operand(count, 1))
        fetch = g.get_session_handle(x * y)
    elif work == "chain":
        fetch = g.get_session_handle(g.ops.elu(x * 1.5 + 0.25) * x - 0.5)
    else:
        fetch = x.reduce_sum(0)
    latest: Any = None

    def run() -> None:
        nonlocal latest
        latest = None
        latest = session.run(fetch, feeds)

    operands.serve(tensord.__version__, run, lambda: latest)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
