"""Sparse gradients in an accumulator of an in-process TensorFlow session, as callables."""

import sys

import tensorflow as tf

from tests.bench.callables import make_callable, make_session
from tests.bench.state import gradients

v1 = tf.compat.v1
NEVER_STALE = 2**62


def main(row_count: int) -> None:
    session = make_session()
    indices = v1.placeholder(tf.int64, [None])
    rows = v1.placeholder(tf.float32, [None, gradients.SHAPE[1]])
    accumulator = v1.SparseConditionalAccumulator(tf.float32, gradients.SHAPE)
    applying = accumulator.apply_grad(indices, rows, local_step=NEVER_STALE)
    taken = accumulator.take_grad(gradients.GRADIENT_COUNT)
    apply = make_callable(session, feeds=[indices, rows], targets=[applying])
    take = make_callable(session, fetches=[taken.indices, taken.values])
    gradients.serve(tf.__version__, row_count, apply, take)


if __name__ == "__main__":
    main(int(sys.argv[1]))
