"""The demo's step in eager PyTorch, where five backward passes add up the gradients."""

import sys
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

from tests.bench.training import step


def main(folder: Path, adagrad: str, layout: str, device: str) -> None:
    torch.set_flush_denormal(True)  # as TensorFlow does
    transposed = layout == "out-in"  # as torch.nn.Linear keeps its weights
    parameters = [
        torch.tensor(value.T.copy() if transposed else value, device=device, requires_grad=True)
        for value in step.read_parameters(folder)
    ]
    layers = list(zip(parameters[::2], parameters[1::2], strict=True))
    optimizer = torch.optim.Adagrad(
        parameters,
        lr=step.LEARNING_RATE,
        initial_accumulator_value=step.INITIAL_SQUARES,
        **{adagrad: True},
    )

    def accumulate(x: Any, labels: Any) -> float:
        x, labels = x.to(device, non_blocking=True), labels.to(device, non_blocking=True)
        for layer, (w, b) in enumerate(layers):
            x = functional.elu(x) if layer else x
            x = functional.linear(x, w, b) if transposed else torch.addmm(b, x, w)
        loss = functional.cross_entropy(x, labels)
        loss.backward()
        return float(loss.item())

    def take_step(batches: list[tuple[Any, Any]]) -> float:
        optimizer.zero_grad()
        total = sum(accumulate(*batch) for batch in batches)
        optimizer.step()
        return total / len(batches)

    def on_host(array: Any) -> Any:
        return torch.tensor(array).pin_memory() if device == "cuda" else torch.tensor(array)

    step.serve(torch.__version__, step.read_steps(folder, on_host), take_step)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3], sys.argv[4])
