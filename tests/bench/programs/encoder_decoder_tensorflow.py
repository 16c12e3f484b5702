"""The encoder-decoder's training step as a callable, in process or on the daemon at a target."""

import sys
import time
from typing import Any

import numpy as np
import tensorflow as tf

from docs.examples import encoder_decoder as example
from tests.bench import contest
from tests.bench.callables import make_callable

v1 = tf.compat.v1


def set_weights(session: Any) -> None:
    """An op's seed depends on its place in the graph, which differs between the two styles."""
    random = np.random.default_rng(1)
    for variable in v1.trainable_variables():
        if "bias" not in variable.name:
            shape = variable.shape.as_list()
            limit = (6 / sum(shape)) ** 0.5
            variable.load(random.uniform(-limit, limit, shape), session)


def main(target: str, style: str, ops: int, threads: int, width: int, batch_size: int) -> None:
    v1.disable_eager_execution()
    if style == "ref":
        v1.disable_resource_variables()
        v1.disable_control_flow_v2()
    entries = example.read_dictionary(example.DICTIONARY)
    model = example.Model(entries, width)
    config = v1.ConfigProto(inter_op_parallelism_threads=ops, intra_op_parallelism_threads=threads)
    session = v1.Session(target, config=config)
    session.run([v1.global_variables_initializer(), v1.tables_initializer()])
    set_weights(session)
    feeds = [model.letters, model.sounds, model.dropout_rate]
    train = make_callable(session, feeds, [model.loss], [model.train])
    batches = model.batches(entries, batch_size)

    def attempt() -> tuple[float, float]:
        batch = next(batches)
        values = [np.asarray(batch[feed], feed.dtype.as_numpy_dtype) for feed in feeds]
        start = time.perf_counter()
        (loss,) = train(*values)
        return time.perf_counter() - start, float(loss)

    contest.serve(tf.__version__, attempt)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], *map(int, sys.argv[3:]))
