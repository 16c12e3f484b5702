"""Maps a model's worth of GPU tensors that another process made.

Tensor i is filled with i + 1. A contender has started CUDA before it is timed, and is checked by
the first and last element of every tensor, which it reads through its own mapping.
"""

from tests.bench.contest import Row, Score
from tests.bench.report import against_target
from tests.bench.venue import Venue

TENSOR_BYTES = 32 << 20
TARGET_BYTES, TARGET_SECONDS = 10 << 30, 0.05
# Each of the two contenders has its own tensors, and every process has a context.
SHARE_OF_GPU = 0.3


def row(venue: Venue) -> Row:
    size = 80 << 10 if venue.is_rehearsal else TENSOR_BYTES
    total = min(TARGET_BYTES, int(venue.gpu_bytes * SHARE_OF_GPU))
    count = 5 if venue.is_rehearsal else total // size

    def verdict(scores: list[Score]) -> str:
        ours, peer = (score.median for score in scores)
        return f"{ours * 1e3:.1f} ms, {peer / ours:.2f} times the speed of PyTorch; " + (
            against_target(ours < TARGET_SECONDS, f"{TARGET_SECONDS * 1e3:.0f} ms")
            if total == TARGET_BYTES
            else f"this GPU is too small for the target's {TARGET_BYTES >> 30} GiB"
        )

    arguments = (count, size // 4)
    return Row(
        work=f"a second process maps {count} tensors, {count * size / 2**30:.3g} GiB in all",
        contenders={
            "tensord": venue.tensord("gpu/mapping", *arguments),
            "PyTorch": [venue.gpu_peer("torch.multiprocessing", "gpu.mapping_pytorch", *arguments)],
        },
        repeats=2,
        result_name="checksum",
        tolerance=1e-12,
        verdict=verdict,
    )
