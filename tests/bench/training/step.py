"""The demo's training step: its inputs, its contenders, and what the Python ones share."""

import gzip
import itertools
import os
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
STYLES = ("ref", "resource")
CORES = len(os.sched_getaffinity(0))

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


def floor(venue: Venue, sizes: tuple[int, ...], batch_size: int, batch_count: int) -> Setup:
    """For a network whose optimizer has one slot. The first layer passes no gradient back."""
    layers = [inputs * outputs for inputs, outputs in itertools.pairwise(sizes)]
    weights, passed_back = sum(layers), sum(layers[1:])
    multiplies = batch_count * batch_size * (2 * weights + passed_back)
    return floor_for(venue, multiplies, weights, batch_count * (weights + passed_back), 2 * weights)


def floor_for(venue: Venue, multiplies: int, stored: int, read: int, updated: int) -> Setup:
    """The counts are of float32 elements: see floor.c."""
    program = venue.build / "tests/bench/training/floor"
    command = [str(part) for part in (program, multiplies, stored, read, updated)]
    return Setup(
        "the longer of its multiply-adds at the peak rate, and its memory traffic", command
    )


def tensorflow_setups(venue: Venue) -> list[Setup]:
    """Ref variables, and leaving oneDNN off, are each slower by a fifth or more."""
    return [
        venue.python(
            f"resource variables, {ops} ops at once, oneDNN on",
            *("training.step_tensorflow", venue.folder, "resource", ops),
            TF_ENABLE_ONEDNN_OPTS="1",
        )
        for ops in sorted({1, CORES})
    ]


def row(venue: Venue) -> Row:
    write_inputs(venue)
    pytorch = [
        venue.python(label, "training.step_pytorch", venue.folder, *way, "cpu")
        for label, way in PYTORCH_SETUPS.items()
        if way == ("fused", "out-in")  # the fastest on a CPU
    ]
    return Row(
        work="the demo's step, Python client",
        contenders={
            "tensord": [venue.python("Python client", "training.step_python", venue.folder)],
            "TensorFlow": tensorflow_setups(venue),
            "PyTorch": pytorch,
        },
        repeats=20,
        result_name="loss",
        tolerance=0.002,
        target=3,
        floor=floor(venue, SIZES, BATCH_SIZE, BATCHES_PER_STEP),
    )


def tensorflow_row(venue: Venue) -> Row:
    write_inputs(venue)
    ours = [
        venue.python(
            f"{style} variables",
            "training.step_tensorflow",
            *(venue.folder, style, 0, venue.target),
            no_grpc_proxy="127.0.0.1",
        )
        for style in STYLES
    ]
    return Row(
        work="the demo's step from stock TensorFlow",
        contenders={
            "tensord": ours,
            "TensorFlow": tensorflow_setups(venue),
        },
        repeats=20,
        result_name="loss",
        tolerance=0.002,
        target=2,
        floor=floor(venue, SIZES, BATCH_SIZE, BATCHES_PER_STEP),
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
