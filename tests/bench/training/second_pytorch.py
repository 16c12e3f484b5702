"""The second network in eager PyTorch."""

import sys
from typing import Any

import torch
from torch.nn import functional

from tests.bench.training import second, step


def main(layout: str, batch_size: int) -> None:
    torch.set_flush_denormal(True)  # as TensorFlow does
    transposed = layout == "out-in"  # as torch.nn.Linear keeps its weights
    layers = [
        [
            torch.tensor(value.T.copy() if transposed else value, requires_grad=True)
            for value in pair
        ]
        for pair in second.make_layers()
    ]
    optimizer = torch.optim.SGD(
        [value for pair in layers for value in pair],
        lr=second.LEARNING_RATE,
        momentum=second.MOMENTUM,
        fused=True,
    )

    def take_step(batch: tuple[Any, Any]) -> float:
        x, classes = batch
        optimizer.zero_grad()
        for (w, b), activation in zip(layers, (*second.ACTIVATIONS, None), strict=True):
            x = functional.linear(x, w, b) if transposed else torch.addmm(b, x, w)
            x = getattr(torch, activation)(x) if activation else x
        loss = functional.cross_entropy(x, classes)
        loss.backward()
        optimizer.step()
        return float(loss.item())

    step.serve(torch.__version__, second.make_batches(batch_size, torch.tensor), take_step)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
