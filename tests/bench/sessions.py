"""The contenders at a TensorFlow program: it runs on the daemon, and in its own process."""

import os
import sys

from tests.bench.contest import Setup
from tests.bench.venue import Venue

STYLES = {"ref": "ref variables", "resource": "resource variables"}  # each with its control flow


def contenders(venue: Venue, module: str, *arguments: object) -> dict[str, list[Setup]]:
    """The module's first arguments are a target, a style, the ops at once, and their threads."""

    def command(*first: object) -> list[str]:
        return [sys.executable, "-m", f"tests.bench.{module}", *map(str, (*first, *arguments))]

    ours = [
        Setup(label, command(venue.target, style, 0, 0), {"no_grpc_proxy": "127.0.0.1"})
        for style, label in STYLES.items()
    ]
    cores = len(os.sched_getaffinity(0))
    theirs = [
        Setup(
            f"{label}, {ops} ops at once on {threads} threads, oneDNN {'on' if onednn else 'off'}",
            command("", style, ops, threads),
            {"TF_ENABLE_ONEDNN_OPTS": str(onednn)},
        )
        for style, label in STYLES.items()
        for ops, threads in sorted({(1, cores), (cores, 1), (cores, cores)})
        for onednn in (0, 1)
    ]
    return {"tensord, client": ours, "TensorFlow": theirs}
