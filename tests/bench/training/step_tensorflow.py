"""The demo's step in a TensorFlow session, in process or on the daemon, as callables."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tests.bench.callables import make_callable
from tests.bench.training import step

v1 = tf.compat.v1


def main(folder: Path, variable_style: str, ops_at_once: int, target: str = "") -> None:
    v1.disable_eager_execution()
    if variable_style == "ref":
        v1.disable_resource_variables()
    values = step.read_parameters(folder)
    parameters = [v1.Variable(value) for value in values]
    sums = [v1.Variable(np.zeros_like(value)) for value in values]

    images = v1.placeholder(tf.float32, [step.BATCH_SIZE, step.SIZES[0]])
    labels = v1.placeholder(tf.float32, [step.BATCH_SIZE, step.SIZES[-1]])
    x = images
    for layer, (w, b) in enumerate(zip(parameters[::2], parameters[1::2], strict=True)):
        x = tf.nn.bias_add(tf.matmul(tf.nn.elu(x) if layer else x, w), b)
    loss = tf.reduce_mean(tf.raw_ops.SoftmaxCrossEntropyWithLogits(features=x, labels=labels)[0])

    gradients = tf.gradients(loss, parameters)
    optimizer = v1.train.AdagradOptimizer(step.LEARNING_RATE, step.INITIAL_SQUARES)
    clearing = tf.group([total.assign(tf.zeros(total.shape), read_value=False) for total in sums])
    adding = tf.group(
        [total.assign_add(g, read_value=False) for total, g in zip(sums, gradients, strict=True)]
    )
    applying = optimizer.apply_gradients(zip(sums, parameters, strict=True))

    session = v1.Session(target, config=v1.ConfigProto(inter_op_parallelism_threads=ops_at_once))
    session.run(v1.global_variables_initializer())
    clear = make_callable(session, targets=[clearing])
    accumulate = make_callable(session, [images, labels], [loss], [adding])
    apply = make_callable(session, targets=[applying])

    def take_step(batches: list[tuple[Any, Any]]) -> float:
        clear()
        total = sum(float(accumulate(*batch)[0]) for batch in batches)
        apply()
        return total / len(batches)

    step.serve(tf.__version__, step.read_steps(folder, np.array), take_step)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]), *sys.argv[4:])
