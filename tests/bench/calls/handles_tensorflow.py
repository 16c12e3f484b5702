"""TensorFlow's side of handles.py, in its own process: STYLE INTER_OP_THREADS."""

import sys
import time
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tests.bench.callables import make_callable
from tests.bench.calls.handles import RUNS
from tests.bench.contest import serve

v1 = tf.compat.v1


def by_run(session: Any, holder: Any, successor: Any) -> Callable[[Any], Any]:
    """Handles are objects, which TensorFlow collects."""
    return lambda h: session.run(successor, {holder: h.handle})


def by_callable(session: Any, holder: Any, successor: Any) -> Callable[[Any], Any]:
    """Handles are bare strings, and each run deletes the one that it has read."""
    with tf.control_dependencies([successor]):
        delete = tf.raw_ops.DeleteSessionTensor(handle=holder)
    call = make_callable(session, [holder], [successor], [delete])
    return lambda h: call(h)[0]


def main(style: str, threads: int) -> None:
    v1.disable_eager_execution()
    session = v1.Session(config=v1.ConfigProto(inter_op_parallelism_threads=threads))
    first = h = session.run(v1.get_session_handle(tf.constant(0.0)))
    holder, x = v1.get_session_tensor(first.handle, tf.float32)
    step = {"run": by_run, "callable": by_callable}[style](
        session, holder, v1.get_session_handle(x + 1)
    )
    if style == "callable":
        h = first.get_raw_handle()

    def attempt() -> tuple[float, float]:
        nonlocal h
        start = time.perf_counter()
        for _ in range(RUNS):
            h = step(h)
        seconds = (time.perf_counter() - start) / RUNS
        return seconds, float(session.run(x, {holder: getattr(h, "handle", h)}))

    serve(tf.__version__, attempt)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
