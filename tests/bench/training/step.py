"""The demo's training step: its inputs, its contenders, and what the Python ones share."""

import gzip
import itertools
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tests.bench import contest
from tests.bench.contest import Row, Score, Setup
from tests.bench.report import against_target
from tests.bench.venue import Venue

SIZES = (784, 1200, 1200, 10)
BATCHES_PER_STEP, BATCH_SIZE = 5, 10
STEP_COUNT = 400  # after which the batches come round again
LEARNING_RATE, INITIAL_SQUARES = 0.01, 0.1
WORK = "the demo's step: clear, accumulate five batches of ten, apply Adagrad"
GPU_TARGET_RATIO = 3

SHAPES = [shape for pair in itertools.pairwise(SIZES) for shape in (pair, pair[1:])]
NAMES = ("w1", "b1", "w2", "b2", "w3", "b3")
PYTORCH_SETUPS = {
    f"{adagrad} Adagrad, weights {layout}": (adagrad, layout)
    for adagrad in ("fused", "foreach")
    for layout in ("in-out", "out-in")
}


def idx_bytes(path: Path, header_size: int, count: int) -> Any:
    with gzip.open(path) as file:
        return np.frombuffer(file.read(header_size + count), np.uint8, offset=header_size)


def write_inputs(venue: Venue) -> None:
    """The first weights and every batch, as files of bare float32 values."""
    random = np.random.default_rng(1)
    count = STEP_COUNT * BATCHES_PER_STEP * BATCH_SIZE
    arrays = {
        "images": idx_bytes(venue.data / "train-images-idx3-ubyte.gz", 16, count * SIZES[0]) / 255,
        "labels": np.eye(SIZES[-1])[idx_bytes(venue.data / "train-labels-idx1-ubyte.gz", 8, count)],
    }
    for name, shape in zip(NAMES, SHAPES, strict=True):
        limit = (6 / sum(shape)) ** 0.5 if len(shape) == 2 else 0
        arrays[name] = random.uniform(-limit, limit, shape)
    for name, array in arrays.items():
        array.astype(np.float32).tofile(venue.folder / name)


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
    upcoming = itertools.cycle(steps)

    def attempt() -> tuple[float, float]:
        batches = next(upcoming)
        start = time.perf_counter()
        loss = take_step(batches)
        return time.perf_counter() - start, loss

    contest.serve(version, attempt)


def row(venue: Venue) -> Row:
    write_inputs(venue)

    def peer(name: str, *arguments: str) -> list[str]:
        return [
            sys.executable,
            "-m",
            f"tests.bench.training.step_{name}",
            str(venue.folder),
            *arguments,
        ]

    def verdict(scores: list[Score]) -> str:
        ours, *peers = scores
        rival = min(peers, key=lambda score: score.median)
        return f"{rival.median / ours.median:.2f} times the speed of the fastest peer, {rival.name}"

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
    pytorch = [Setup(label, peer("pytorch", *way, "cpu")) for label, way in PYTORCH_SETUPS.items()]
    tensord = venue.tensord("training/step", venue.folder, "CPU:0")
    return Row(
        work=WORK,
        contenders={"tensord": tensord, "TensorFlow": tensorflow, "PyTorch": pytorch},
        repeats=20,
        result_name="loss",
        tolerance=0.002,
        verdict=verdict,
    )


def gpu_row(venue: Venue) -> Row:
    """Both contenders take each batch from the host, and bring its loss back."""
    write_inputs(venue)

    def verdict(scores: list[Score]) -> str:
        ratio = scores[1].median / scores[0].median
        outcome = against_target(ratio >= GPU_TARGET_RATIO, str(GPU_TARGET_RATIO))
        return f"{ratio:.2f} times the speed of eager PyTorch; {outcome}"

    pytorch = [
        venue.gpu_peer(label, "training.step_pytorch", venue.folder, *way)
        for label, way in PYTORCH_SETUPS.items()
    ]
    return Row(
        work=WORK,
        contenders={
            "tensord": venue.tensord("training/step", venue.folder, "GPU:0"),
            "PyTorch": pytorch,
        },
        repeats=40,
        result_name="loss",
        tolerance=0.002,
        verdict=verdict,
    )
