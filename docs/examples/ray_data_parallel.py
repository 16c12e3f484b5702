"""Data-parallel training on a Ray cluster, checked against the same training in one process.

The model classifies made-up texts from the mean of their words' vectors. The vectors are sharded
over every node's daemon. The dense weights live in the driver's, and travel as a bundle.
"""

import argparse
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import ray
import tensord
import tensord.ray

WORDS, WIDTH, LENGTH, HIDDEN, CLASSES, BATCH, RATE = 2000, 16, 8, 32, 4, 240, 0.5
SHAPES = {"hidden": (WIDTH, HIDDEN), "bias": (HIDDEN,), "output": (HIDDEN, CLASSES)}
Arrays = dict[str, Any]


def initial_values() -> Arrays:
    random = np.random.default_rng(0)
    shapes = {**SHAPES, "vectors": (WORDS, WIDTH)}
    return {name: random.normal(0, 0.3, shape).astype("float32") for name, shape in shapes.items()}


def batch_at(step: int) -> tuple[Any, Any]:
    """A text's words are equal to its class, modulo CLASSES. Low ids are the commonest."""
    random = np.random.default_rng([1, step])
    labels = random.integers(CLASSES, size=BATCH)
    ranks = random.zipf(1.3, (BATCH, LENGTH)) % (WORDS // CLASSES)
    return ranks * CLASSES + labels[:, None], labels


def loss_of(
    vectors: tensord.Output, weights: Mapping[str, tensord.Output], labels: tensord.Output
) -> tensord.Output:
    """These texts' part of the mean over a whole batch, so the workers' gradients just add up."""
    ops = vectors.graph.ops
    hidden = ops.tanh(vectors.reduce_mean(1) @ weights["hidden"] + weights["bias"])
    losses = ops.sparse_softmax_cross_entropy_with_logits(hidden @ weights["output"], labels)
    return losses.reduce_sum() / BATCH


class Worker:
    """Computes the gradients of a part of each batch, in the daemon of its own node."""

    def __init__(self, embedding: tensord.ray.ShardedEmbedding, part: slice) -> None:
        self.embedding, self.part = embedding, part
        g = tensord.Graph()
        self.vectors, self.labels = g.placeholder("float32"), g.placeholder("int64")
        self.weights = {name: g.placeholder("float32") for name in SHAPES}
        loss = loss_of(self.vectors, self.weights, self.labels)
        sparse, *dense = g.gradients(loss, [self.vectors, *self.weights.values()])
        self.fetches = loss, sparse, [g.get_session_handle(gradient) for gradient in dense]

    def step(self, step: int, bundle: tensord.Bundle) -> tuple[float, list[tensord.Tensor]]:
        ids, labels = (array[self.part] for array in batch_at(step))
        feeds = {self.vectors: self.embedding.lookup(ids), self.labels: labels}
        feeds |= {self.weights[name]: bundle[name] for name in SHAPES}
        loss, sparse, dense = tensord.ray.session().run(self.fetches, feeds)
        self.embedding.apply_sparse(ids, sparse, step)
        return float(loss), dense


def train_on_cluster(embedding: tensord.ray.ShardedEmbedding, count: int, steps: int) -> Arrays:
    session, start = tensord.ray.session(), initial_values()
    embedding.insert(np.arange(WORDS), start["vectors"])
    actor: Any = ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(Worker)
    workers = [actor.remote(embedding, slice(first, None, count)) for first in range(count)]

    g, optimizer = tensord.Graph(), tensord.optimizers.Adagrad(RATE)
    weights = {name: g.variable(start[name]) for name in SHAPES}
    handles = {name: g.get_session_handle(weight) for name, weight in weights.items()}
    parts = tuple(tuple(g.placeholder("float32") for _ in SHAPES) for _ in workers)
    sums = [g.ops.add_n(list(gradients)) for gradients in zip(*parts, strict=True)]
    update = optimizer.apply(sums, list(weights.values()))
    session.run(g.initializer())

    name = f"{embedding.name}-weights"
    for step in range(steps):
        session.publish(name, session.run(handles), ttl=60)
        bundle = session.get_bundle(name)
        results = ray.get([worker.step.remote(step, bundle) for worker in workers])
        losses, gradients = zip(*results, strict=True)
        session.run(update, {parts: gradients})
        embedding.update(optimizer, count)
        if step % 10 == 0 or step == steps - 1:
            print(f"step {step}: loss {sum(losses):.4f}")
    return {**session.run(weights), "vectors": embedding.lookup(np.arange(WORDS))}


def train_alone(steps: int) -> Arrays:
    """With whole batches, and the vectors in an ordinary variable."""
    g = tensord.Graph()
    variables = {name: g.variable(value) for name, value in initial_values().items()}
    ids, labels = g.placeholder("int64"), g.placeholder("int64")
    loss = loss_of(g.ops.gather(variables["vectors"], ids), variables, labels)
    update = tensord.optimizers.Adagrad(RATE).minimize(loss)
    session = tensord.ray.session()
    session.run(g.initializer())
    for step in range(steps):
        session.run(update, {(ids, labels): batch_at(step)})
    return dict(session.run(variables))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--steps", type=int, default=50)
    options = parser.parse_args()
    if not 1 <= options.workers <= BATCH:
        parser.error(f"--workers must be from 1 to {BATCH}")

    ray.init()  # the cluster at $RAY_ADDRESS, or else a new one on this machine
    tensord.ray.start()
    embedding = tensord.ray.sharded_embedding(f"vectors-{os.getpid()}", WIDTH)
    print(f"{options.workers} workers, {len(embedding.nodes)} shards")
    try:
        together = train_on_cluster(embedding, options.workers, options.steps)
    finally:
        embedding.delete()
    alone = train_alone(options.steps)
    difference = np.max([np.abs(together[name] - alone[name]).max() for name in alone])
    print(f"the largest difference from one process's parameters: {difference:.1e}")
    if not difference < 1e-4:
        raise SystemExit("that is more than rounding explains")


if __name__ == "__main__":
    main()
