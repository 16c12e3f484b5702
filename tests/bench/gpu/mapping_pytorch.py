"""The tensors of mapping.py, shared as torch.multiprocessing does it.

Only the receiver's part is timed, and it keeps its process: both favour PyTorch.
"""

import pickle
import sys
import time
from multiprocessing.connection import Connection

import torch

from tests.bench import contest


def offer(line: Connection, count: int, elements: int, device: str) -> None:
    tensors = [torch.full((elements,), i + 1.0, device=device) for i in range(count)]
    while line.recv():
        line.send(tensors)


def main(count: int, elements: int, device: str) -> None:
    processes = torch.multiprocessing.get_context("spawn")
    line, far_end = processes.Pipe()
    owner = processes.Process(target=offer, args=(far_end, count, elements, device), daemon=True)
    owner.start()
    far_end.close()
    torch.zeros(1, device=device).item()

    def attempt() -> tuple[float, float]:
        line.send(True)
        message = line.recv_bytes()
        start = time.perf_counter()
        tensors = pickle.loads(message)
        seconds = time.perf_counter() - start
        ends = [tensor[0].item() + tensor[-1].item() for tensor in tensors]
        return seconds, sum(value * (i + 1) for i, value in enumerate(ends)) / count**2

    contest.serve(torch.__version__, attempt)
    line.send(False)
    owner.join()


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
