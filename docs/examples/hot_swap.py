"""A PyTorch trainer publishes its weights, and three workers swap them in with no copy."""

import argparse
import multiprocessing
import os
from pathlib import Path
from typing import Any

import tensord
import torch

WORKERS = 3


def make_model(width: int) -> Any:
    layers = torch.nn.Linear(width, width), torch.nn.ReLU(), torch.nn.Linear(width, width)
    return torch.nn.Sequential(*layers)


def shared_bytes(model: Any) -> int:
    """How much of the model lies in the daemon's memory, by this process's own mappings."""
    lines = Path("/proc/self/maps").read_text().splitlines()
    spans = [line.split()[0].split("-") for line in lines if "memfd:" in line]
    return sum(
        weight.nbytes
        for weight in model.parameters()
        if any(int(start, 16) <= weight.data_ptr() < int(end, 16) for start, end in spans)
    )


def serve(name: str, width: int, last_version: int) -> None:
    with torch.device("meta"):
        model = make_model(width)
    with tensord.connect() as session, torch.no_grad():
        version = 0
        while version < last_version:
            bundle = session.wait(name, newer_than=version, timeout=60)
            bundle.bind(model)
            version, answer = bundle.version, model(torch.ones(width)).sum()
    shared = shared_bytes(model) / 2**20
    print(f"worker: version {version} answers {answer:.4f}; {shared:.1f} MiB not duplicated")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=2048)
    parser.add_argument("--versions", type=int, default=20)
    options = parser.parse_args()
    name = f"hot-swap-{os.getpid()}"
    arguments = name, options.width, options.versions
    fork = multiprocessing.get_context("fork")  # before PyTorch has started any thread
    workers = [fork.Process(target=serve, args=arguments) for _ in range(WORKERS)]
    for worker in workers:
        worker.start()

    model = make_model(options.width)
    with tensord.connect() as session:
        for _ in range(options.versions):
            batch = torch.randn(32, options.width)
            model.zero_grad()
            (model(batch) - batch).square().mean().backward()
            for weight in model.parameters():
                weight.data -= 0.1 * weight.grad
            version = session.publish(name, model.state_dict(), ttl=60)
        for worker in workers:
            worker.join()
        session.delete(name)
    if any(worker.exitcode for worker in workers):
        raise SystemExit("a worker failed")
    print(f"trainer: version {version} answers {model(torch.ones(options.width)).sum():.4f}")


if __name__ == "__main__":
    main()
