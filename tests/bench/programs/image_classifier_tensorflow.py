"""The image classifier's training step as a callable, in process or on the daemon at a target."""

import sys
import time
from pathlib import Path

import tensorflow as tf

from docs.examples import image_classifier as example
from tests.bench import contest
from tests.bench.callables import make_callable

v1 = tf.compat.v1


def main(
    target: str, style: str, ops: str, threads: str, data: str, folder: str, *sizes: str
) -> None:
    count, batch_size = map(int, sizes)
    v1.disable_eager_execution()
    if style == "ref":
        v1.disable_resource_variables()
        v1.disable_control_flow_v2()
    images = example.write_jpegs(target, Path(data), Path(folder), count, 1)
    model = example.Model(images, batch_size)
    config = v1.ConfigProto(
        inter_op_parallelism_threads=int(ops), intra_op_parallelism_threads=int(threads)
    )
    session = v1.Session(target, config=config)
    session.run(v1.global_variables_initializer())
    session.run(model.start_reading)
    train = make_callable(session, [], [model.loss], [model.train])

    def attempt() -> tuple[float, float]:
        start = time.perf_counter()
        (loss,) = train()
        return time.perf_counter() - start, float(loss)

    contest.serve(tf.__version__, attempt)


if __name__ == "__main__":
    main(*sys.argv[1:])
