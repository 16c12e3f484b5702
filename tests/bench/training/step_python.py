"""The demo's step from tensord's Python client."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import tensord

from tests.bench.training import step


def main(folder: Path) -> None:
    g = tensord.Graph()
    parameters = [g.variable(value) for value in step.read_parameters(folder)]
    sums = [g.variable(g.ops.Fill(shape, np.float32(0)), trainable=False) for shape in step.SHAPES]

    images = g.placeholder("float32", [step.BATCH_SIZE, step.SIZES[0]])
    labels = g.placeholder("float32", [step.BATCH_SIZE, step.SIZES[-1]])
    x = images
    for layer, (w, b) in enumerate(zip(parameters[::2], parameters[1::2], strict=True)):
        x = (g.ops.Elu(x) if layer else x) @ w + b
    loss = g.ops.SoftmaxCrossEntropyWithLogits(x, labels).reduce_mean()

    clear = g.group(*(total.initializer for total in sums))
    adding = g.group(*map(tensord.Variable.assign_add, sums, g.gradients(loss, parameters)))
    with g.control_dependencies([adding]):  # a run of one output costs the client least
        accumulate = g.ops.Identity(loss)
    optimizer = tensord.optimizers.Adagrad(step.LEARNING_RATE, step.INITIAL_SQUARES)
    apply = optimizer.apply(sums, parameters)

    with tensord.connect() as session:
        session.run(g.initializer())

        def take_step(batches: list[tuple[Any, Any]]) -> float:
            session.run(clear)
            total = sum(float(session.run(accumulate, {images: x, labels: y})) for x, y in batches)
            session.run(apply)
            return total / len(batches)

        step.serve(tensord.__version__, step.read_steps(folder, np.array), take_step)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
