"""The demo's training step: its inputs, its contenders, and what the Python ones share."""

import gzip
import itertools
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tests.bench.contest import Row, Setup

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
SIZES = (784, 1200, 1200, 10)
BATCHES_PER_STEP, BATCH_SIZE = 5, 10
STEP_COUNT = 400  # after which the batches come round again
LEARNING_RATE, INITIAL_SQUARES = 0.01, 0.1

SHAPES = [shape for pair in itertools.pairwise(SIZES) for shape in (pair, pair[1:])]
NAMES = ("w1", "b1", "w2", "b2", "w3", "b3")


def idx_bytes(name: str, header_size: int, count: int) -> Any:
    with gzip.open(FASHION_MNIST / name) as file:
        return np.frombuffer(file.read(header_size + count), np.uint8, offset=header_size)


def write_inputs(folder: Path) -> None:
    """The first weights and every batch, as files of bare float32 values."""
    random = np.random.default_rng(1)
    count = STEP_COUNT * BATCHES_PER_STEP * BATCH_SIZE
    arrays = {
        "images": idx_bytes("train-images-idx3-ubyte.gz", 16, count * SIZES[0]) / 255,
        "labels": np.eye(SIZES[-1])[idx_bytes("train-labels-idx1-ubyte.gz", 8, count)],
    }
    for name, shape in zip(NAMES, SHAPES, strict=True):
        limit = (6 / sum(shape)) ** 0.5 if len(shape) == 2 else 0
        arrays[name] = random.uniform(-limit, limit, shape)
    for name, array in arrays.items():
        array.astype(np.float32).tofile(folder / name)


def read_parameters(folder: Path) -> list[Any]:
    files = zip(NAMES, SHAPES, strict=True)
    return [np.fromfile(folder / name, np.float32).reshape(shape) for name, shape in files]


def read_steps(folder: Path, convert: Callable[[Any], Any]) -> list[list[tuple[Any, Any]]]:
    """For each step, its batches of images and labels, ready for a peer to use."""
    images, labels = (
        np.fromfile(folder / name, np.float32).reshape(STEP_COUNT, BATCHES_PER_STEP, BATCH_SIZE, -1)
        for name in ("images", "labels")
    )
    return [
        [(convert(x), convert(y)) for x, y in zip(*batches, strict=True)]
        for batches in zip(images, labels, strict=True)
    ]


def serve(version: str, steps: list[Any], take_step: Callable[[Any], float]) -> None:
    """A contender's side of the exchange that contest.py describes."""
    print(version, flush=True)
    upcoming = itertools.cycle(steps)
    for line in sys.stdin:
        seconds, losses = [], []
        for batches in itertools.islice(upcoming, int(line)):
            start = time.perf_counter()
            losses.append(take_step(batches))
            seconds.append(time.perf_counter() - start)
        print(json.dumps({"seconds": seconds, "result": statistics.mean(losses)}), flush=True)


def row(build: Path, folder: Path) -> Row:
    write_inputs(folder)

    def peer(name: str, *arguments: str) -> list[str]:
        return [sys.executable, "-m", f"tests.bench.step_{name}", str(folder), *arguments]

    tensorflow = [
        Setup(
            f"{variables} variables, {ops} ops at once, oneDNN {'on' if onednn else 'off'}",
            peer("tensorflow", variables, str(ops)),
            {"TF_ENABLE_ONEDNN_OPTS": str(onednn)},
        )
        for variables in ("ref", "resource")
        for ops in sorted({1, len(os.sched_getaffinity(0))})
        for onednn in (0, 1)
    ]
    pytorch = [
        Setup(f"{adagrad} Adagrad, weights {layout}", peer("pytorch", adagrad, layout))
        for adagrad in ("fused", "foreach")
        for layout in ("in-out", "out-in")
    ]
    tensord = [Setup("C client", [str(build / "tests/bench/step-tensord"), str(folder)])]
    return Row(
        work="the demo's step: clear, accumulate five batches of ten, apply Adagrad",
        contenders={"tensord": tensord, "TensorFlow": tensorflow, "PyTorch": pytorch},
        repeats=20,
        result_name="loss",
        tolerance=0.002,
    )
