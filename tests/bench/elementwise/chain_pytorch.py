"""The chain of five ops in eager PyTorch."""

import sys

import torch
from torch.nn import functional

from tests.bench.elementwise import operands


def main(form: str, count: int) -> None:
    x = torch.from_numpy(operands.operand(count, 0)).clone()
    y = torch.empty_like(x)

    def with_new_tensors() -> None:
        nonlocal y
        y = functional.elu(x * 1.5 + 0.25) * x - 0.5

    def in_place() -> None:
        functional.elu_(torch.mul(x, 1.5, out=y).add_(0.25)).mul_(x).sub_(0.5)

    operands.serve(
        torch.__version__, in_place if form == "in place" else with_new_tensors, lambda: y
    )


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
