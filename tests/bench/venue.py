"""Where a row of the benchmark is held."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tests.bench.contest import Row, Setup

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")


@dataclass(frozen=True)
class Venue:
    build: Path
    folder: Path  # empty, for the row's inputs; the daemon's --files-root
    target: str  # the daemon's, for TensorFlow's sessions
    data: Path  # Fashion-MNIST's files
    gpu_bytes: int
    is_rehearsal: bool  # the GPU may be the stand-in, so sizes are tiny and peers use the CPU

    def tensord(self, program: str, *arguments: object) -> list[Setup]:
        path = self.build / f"tests/bench/{program}-tensord"
        return [Setup("C client", [str(path), *map(str, arguments)])]

    def python(self, label: str, module: str, *arguments: object, **environment: str) -> Setup:
        """The module, named from this folder, can import the tensord that was built."""
        command = [sys.executable, "-m", f"tests.bench.{module}", *map(str, arguments)]
        path = filter(None, (str(self.build / "client/python"), os.getenv("PYTHONPATH")))
        return Setup(label, command, {"PYTHONPATH": os.pathsep.join(path), **environment})

    def gpu_peer(self, label: str, module: str, *arguments: object) -> Setup:
        """The module's last argument is PyTorch's name for the device."""
        command = [sys.executable, "-m", f"tests.bench.{module}", *map(str, arguments)]
        if self.is_rehearsal:
            # PyTorch cannot be loaded with the stand-in's cuBLAS in place of its own.
            return Setup(label, [*command, "cpu"], {"LD_LIBRARY_PATH": ""})
        return Setup(label, [*command, "cuda"])


# What `--only` can name. Its rows share a daemon.
Event = Callable[[Venue], Row | list[Row]]
