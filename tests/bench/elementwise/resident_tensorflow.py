"""A multiply or a sum in an in-process TensorFlow session, as a callable.

Starting TensorFlow takes longer than a row does, so one process tries handles with ops on the
calling thread and on the session's own, and keeps the faster. After its version, it says how
variables would compare.
"""

import statistics
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tests.bench.callables import make_callable
from tests.bench.elementwise import operands

v1 = tf.compat.v1


class Way(NamedTuple):
    label: str
    work: Callable[[], object]
    result: Callable[[], Any]


def by_handles(session: Any, work: str, values: list[Any]) -> Way:
    """Session.run wraps and collects handles at a cost. Here a run deletes the last one's."""
    source = v1.placeholder(tf.float32)
    put = make_callable(session, [source], [tf.raw_ops.GetSessionHandle(value=source)], [])
    handles = [np.asarray(put(value)[0]) for value in values]
    holders = [v1.placeholder(tf.string, []) for _ in values]
    x, *others = (tf.raw_ops.GetSessionTensor(handle=each, dtype=tf.float32) for each in holders)
    if work == "sum":
        total = make_callable(session, holders, [tf.reduce_sum(x, 0)], [])
        return Way("handles", lambda: total(*handles), lambda: total(*handles))
    old = v1.placeholder(tf.string, [])
    deleter = tf.raw_ops.DeleteSessionTensor(handle=old)
    with tf.control_dependencies([deleter]):
        product = tf.raw_ops.GetSessionHandle(value=x * others[0])
    multiply = make_callable(session, [*holders, old], [product], [])
    handles.append(np.asarray(put(np.zeros(1, np.float32))[0]))

    def run() -> None:
        handles[-1] = np.asarray(multiply(*handles)[0])

    return Way("handles", run, lambda: make_callable(session, holders[:1], [x], [])(handles[-1]))


def by_variables(session: Any, work: str, values: list[Any]) -> Way:
    source = v1.placeholder(tf.float32, values[0].shape)
    variables = [v1.Variable(source) for _ in values]
    for variable, value in zip(variables, values, strict=True):
        session.run(variable.initializer, {source: value})
    if work == "sum":
        total = make_callable(session, [], [tf.reduce_sum(variables[0])], [])
        return Way("variables", total, total)
    product = v1.Variable(variables[0] * variables[1])
    multiply = make_callable(session, [], [], [product.initializer])
    return Way("variables", multiply, lambda: session.run(product))


def main(work: str, count: int) -> None:
    v1.disable_eager_execution()
    values = [operands.operand(count, seed) for seed in range(1 if work == "sum" else 2)]

    def trial(way: Way) -> float:
        way.work()
        return statistics.median(
            operands.timed(way.work) for _ in range(min(200, 2 + 10**8 // count))
        )

    def ways(is_inline: bool) -> list[Way]:
        session = v1.Session(config=v1.ConfigProto(inter_op_parallelism_threads=-is_inline))
        return [build(session, work, values) for build in (by_handles, by_variables)]

    # Which thread starts an op matters only while the op is short.
    times = {way: trial(way) for way in ways(True) + (ways(False) if count < 10**7 else [])}
    best = min((way for way in times if way.label == "handles"), key=times.__getitem__)
    variables = min(seconds for way, seconds in times.items() if way.label == "variables")
    version = f"{tf.__version__} (variables take {variables / times[best]:.2f} of this time)"
    operands.serve(version, best.work, best.result)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
