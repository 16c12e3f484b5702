"""The demo's network, on made-up digits. Gradients add up in the daemon over several batches."""

import argparse
import itertools
import math

import numpy as np
import tensord

PIXELS, CLASSES, BATCH_SIZE, BATCHES_PER_STEP = 784, 10, 10, 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hidden", type=int, default=1200)
    parser.add_argument("--steps", type=int, default=100)
    options = parser.parse_args()
    random = np.random.default_rng(0)

    g = tensord.Graph()
    images = g.placeholder("float32", [None, PIXELS], "images")
    labels = g.placeholder("int32", [None], "labels")
    x = images
    for inputs, outputs in itertools.pairwise([PIXELS, options.hidden, options.hidden, CLASSES]):
        limit = math.sqrt(6 / (inputs + outputs))
        weights = g.variable(random.uniform(-limit, limit, (inputs, outputs)), "float32")
        x = (x if x is images else g.ops.elu(x)) @ weights + g.variable([0.0] * outputs)
    loss = g.ops.sparse_softmax_cross_entropy_with_logits(x, labels).reduce_mean()

    parameters = list(g.variables)
    sums = [g.variable(g.ops.zeros_like(p.initial_value), trainable=False) for p in parameters]
    clear = g.group(*(total.initializer for total in sums))
    accumulate = g.group(*map(tensord.Variable.assign_add, sums, g.gradients(loss, parameters)))
    apply = tensord.optimizers.Adagrad(0.01).apply(sums, parameters)

    digits = random.normal(0, 0.3, (CLASSES, PIXELS))
    with tensord.connect() as session:
        session.run(g.initializer())
        for step in range(options.steps):
            session.run(clear)
            losses = []
            for _ in range(BATCHES_PER_STEP):
                chosen = random.integers(CLASSES, size=BATCH_SIZE)
                batch = digits[chosen] + random.normal(0, 0.5, (BATCH_SIZE, PIXELS))
                losses.append(session.run([loss, accumulate], {images: batch, labels: chosen})[0])
            session.run(apply)
            print(f"step {step}: loss {np.mean(losses):.4f}")


if __name__ == "__main__":
    main()
