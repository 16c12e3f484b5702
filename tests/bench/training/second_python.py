"""The second network from tensord's Python client."""

import sys
from typing import Any

import numpy as np
import tensord

from tests.bench.training import second, step


def main(batch_size: int) -> None:
    g = tensord.Graph()
    features = g.placeholder("float32", [batch_size, second.SIZES[0]])
    classes = g.placeholder("int64", [batch_size])
    x = features
    for (w, b), activation in zip(second.make_layers(), (*second.ACTIVATIONS, None), strict=True):
        x = x @ g.variable(w) + g.variable(b)
        x = getattr(g.ops, activation)(x) if activation else x
    loss = g.ops.sparse_softmax_cross_entropy_with_logits(x, classes).reduce_mean()
    training = tensord.optimizers.Momentum(second.LEARNING_RATE, second.MOMENTUM).minimize(loss)
    with g.control_dependencies([training]):  # a run of one output costs the client least
        train = g.ops.Identity(loss)

    with tensord.connect() as session:
        session.run(g.initializer())

        def take_step(batch: tuple[Any, Any]) -> float:
            return float(session.run(train, {features: batch[0], classes: batch[1]}))

        step.serve(tensord.__version__, second.make_batches(batch_size, np.array), take_step)


if __name__ == "__main__":
    main(int(sys.argv[1]))
