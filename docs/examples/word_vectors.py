"""Worker processes train word vectors in step with each other, and one is killed on the way."""

import argparse
import itertools
import multiprocessing
import os
import re
import signal
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensord

WORKERS, BATCH, WIDTH, WORDS, RATE = 4, 256, 16, 1000, 0.1


class Shared(NamedTuple):
    vocabulary: tensord.Table  # from a word to its id; rare words get 0
    vectors: tensord.Table  # from an id to its row; a word's row as a neighbour is at WORDS + id
    gradients: tensord.Accumulator
    tokens: tensord.Queue  # each asks for the gradient of one batch, at one step


def loss_and_gradient(vectors: tensord.Table, text: Any, batch: int) -> tuple[float, Any, Any]:
    """The model learns to tell the word that comes next from a random one."""
    random = np.random.default_rng(batch)
    places = random.integers(len(text) - 1, size=BATCH)
    ids = np.stack([text[places], WORDS + text[places + 1], WORDS + random.choice(text, BATCH)])
    word, following, noise = vectors.lookup(ids)
    margin = (word * (following - noise)).sum(axis=1, keepdims=True)
    slope = -np.exp(-np.logaddexp(0, margin))
    rows = np.concatenate([slope * (following - noise), slope * word, -slope * word])
    return np.logaddexp(0, -margin).mean(), ids.ravel(), rows


def work(shared: Shared, words: list[bytes], fatal_batch: int) -> None:
    text = shared.vocabulary.lookup(words)
    for step, batch in shared.tokens:
        if batch == fatal_batch:
            os.kill(os.getpid(), signal.SIGKILL)
        _, ids, rows = loss_and_gradient(shared.vectors, text, batch)
        shared.gradients.apply_sparse(ids, rows, step)


def gather(shared: Shared, step: int, batches: Iterator[int]) -> tuple[Any, Any, int]:
    """A token may die with its worker, so missing gradients are asked for again.

    If that worker was only slow, the gradient that comes too late for its step is dropped.
    """
    while multiprocessing.active_children():
        for _ in range(WORKERS - shared.gradients.size()):
            shared.tokens.put(step, next(batches))
        try:
            return shared.gradients.take_sparse(WORKERS, timeout=1)
        except tensord.DeadlineExceeded:
            print(f"step {step}: asking again")
    raise SystemExit("every worker has died")


def train(shared: Shared, words: list[bytes], steps: int) -> None:
    common = [word for word, _ in Counter(words).most_common(WORDS - 1)]
    shared.vocabulary.insert(common, range(1, 1 + len(common)))
    first_vectors = np.random.default_rng(0).normal(0, 0.1, (2 * WORDS, WIDTH))
    shared.vectors.insert(range(2 * WORDS), first_vectors)
    arguments = shared, words, WORKERS * steps // 2
    workers = [multiprocessing.Process(target=work, args=arguments) for _ in range(WORKERS)]
    for worker in workers:
        worker.start()

    text, batches = shared.vocabulary.lookup(words), itertools.count(1)
    for step in range(steps + 1):
        if step % 50 == 0 or step == steps:
            print(f"step {step}: loss {loss_and_gradient(shared.vectors, text, 0)[0]:.3f}")
        ids, rows, _ = gather(shared, step, batches)
        shared.vectors.insert(ids, shared.vectors.lookup(ids) - RATE * rows)
    shared.tokens.close()
    for worker in workers:
        worker.join()
    print("the workers' exit codes:", *sorted(worker.exitcode or 0 for worker in workers))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, nargs="?", default="/usr/share/common-licenses/GPL-3")
    parser.add_argument("--steps", type=int, default=200)
    options = parser.parse_args()
    words = re.findall(rb"[\w\x80-\xff]+", options.text.read_bytes().lower())
    if len(words) < 2:
        parser.error("the text has fewer than two words")
    with tensord.connect() as session:
        job = f"word-vectors-{os.getpid()}"
        shared = Shared(
            session.table(f"{job}/vocabulary", str, "int64", default=0),
            session.table(f"{job}/vectors", "int64", "float32", [WIDTH]),
            session.accumulator(f"{job}/gradients", "float32", [2 * WORDS, WIDTH], sparse=True),
            session.queue(f"{job}/tokens", ["int64", "int64"]),
        )
        try:
            train(shared, words, options.steps)
        finally:
            for each in shared:
                session.delete(each.name)


if __name__ == "__main__":
    main()
