"""The chain of chain.py in eager PyTorch, or a copy of its result."""

import sys
import time
from typing import Any

import torch
from torch.nn import functional

from tests.bench import contest


def main(method: str, rows: int, columns: int, device: str) -> None:
    def ramp(count: int) -> Any:
        return (2 * torch.arange(count, dtype=torch.float64) / count - 1).float().to(device)

    x = ramp(rows)[:, None] + ramp(columns)

    def compute() -> Any:
        return functional.elu(x * 1.5 + 0.25) * x - 0.5

    source = compute() if method == "copy" else None

    def attempt() -> tuple[float, float]:
        start = time.perf_counter()
        y = compute() if source is None else torch.empty_like(source).copy_(source)
        y[-1, -1].item()
        seconds = time.perf_counter() - start
        return seconds, (x * y).mean(1).mean().item()

    contest.serve(torch.__version__, attempt)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
