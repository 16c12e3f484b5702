"""A second network, which shares no size, activation or optimizer with the demo's.

Each step is one run, which takes a gradient and applies it.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from tests.bench.contest import Row
from tests.bench.training import step
from tests.bench.venue import Venue

SIZES = (300, 1536, 896, 512, 37)
ACTIVATIONS = ("tanh", "relu", "sigmoid")
BATCH_SIZES = (1, 32, 256)
BATCH_COUNT = 16  # after which they come round again
# Small enough that the contenders' rounding errors do not grow apart.
LEARNING_RATE, MOMENTUM = 0.0005, 0.9


def make_layers() -> list[tuple[Any, Any]]:
    """The first weights and biases."""
    random = np.random.default_rng(2)
    return [
        (
            random.normal(0, inputs**-0.5, (inputs, outputs)).astype(np.float32),
            random.normal(0, 0.1, outputs).astype(np.float32),
        )
        for inputs, outputs in itertools.pairwise(SIZES)
    ]


def make_batches(size: int, convert: Callable[[Any], Any]) -> list[tuple[Any, Any]]:
    """Features, and their classes as integers."""
    random = np.random.default_rng(3)
    return [
        (
            convert(random.normal(0, 1, (size, SIZES[0])).astype(np.float32)),
            convert(random.integers(SIZES[-1], size=size)),
        )
        for _ in range(BATCH_COUNT)
    ]


def row(venue: Venue, size: int) -> Row:
    # Each set-up takes seconds to start, so this is the one that wins at the demo's step.
    tensorflow = [
        venue.python(
            f"resource variables, {step.CORES} ops at once, oneDNN on",
            *("training.second_tensorflow", step.CORES, size),
            TF_ENABLE_ONEDNN_OPTS="1",
        )
    ]
    pytorch = [
        venue.python(f"fused SGD, weights {layout}", "training.second_pytorch", layout, size)
        for layout in ("out-in", "in-out")
    ]
    return Row(
        work=f"a second network's step, batch {size}",
        contenders={
            "tensord": [venue.python("Python client", "training.second_python", size)],
            "TensorFlow": tensorflow,
            "PyTorch": pytorch,
        },
        repeats=BATCH_COUNT if size < 256 else BATCH_COUNT // 2,
        result_name="loss",
        tolerance=0.002,
        floor=step.floor(venue, SIZES, size, 1),
    )


def rows(venue: Venue) -> list[Row]:
    return [row(venue, size) for size in BATCH_SIZES[: 1 if venue.is_rehearsal else None]]
