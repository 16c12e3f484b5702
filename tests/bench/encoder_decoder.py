"""A training step of the manual's encoder-decoder. Both contenders run one TensorFlow program."""

import os
import sys

from tests.bench import contest
from tests.bench.contest import Row, Score, Setup
from tests.bench.venue import Venue

WIDTH, BATCH = 256, 64  # the example's defaults
TARGET_RATIO = 1.5
STYLES = {"ref": "ref variables", "resource": "resource variables"}  # each with its control flow


def row(venue: Venue) -> Row:
    sizes = (8, 4) if venue.is_rehearsal else (WIDTH, BATCH)

    def command(target: str, style: str, ops: int = 0, threads: int = 0) -> list[str]:
        arguments = map(str, (target, style, ops, threads, *sizes))
        return [sys.executable, "-m", "tests.bench.encoder_decoder_tensorflow", *arguments]

    def verdict(scores: list[Score]) -> str:
        ratio = scores[1].median / scores[0].median
        outcome = contest.against_target(ratio >= TARGET_RATIO, str(TARGET_RATIO))
        return f"{ratio:.2f} times the speed of TensorFlow in process; {outcome}"

    tensord = [
        Setup(label, command(venue.target, style), {"no_grpc_proxy": "127.0.0.1"})
        for style, label in STYLES.items()
    ]
    cores = len(os.sched_getaffinity(0))
    tensorflow = [
        Setup(
            f"{label}, {ops} ops at once on {threads} threads, oneDNN {'on' if onednn else 'off'}",
            command("", style, ops, threads),
            {"TF_ENABLE_ONEDNN_OPTS": str(onednn)},
        )
        for style, label in STYLES.items()
        for ops, threads in sorted({(1, cores), (cores, 1), (cores, cores)})
        for onednn in (0, 1)
    ]
    return Row(
        work=f"a training step of two-layer GRUs of {WIDTH} with attention, on {BATCH} words",
        contenders={"tensord, client": tensord, "TensorFlow": tensorflow},
        repeats=8,
        result_name="loss",
        tolerance=0.01,
        verdict=verdict,
    )
