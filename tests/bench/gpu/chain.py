"""Five elementwise ops on a large matrix: fused, they read and write as much as a copy does.

x[i, j] is the sum of two ramps from -1 to 1, and y = elu(1.5 x + 0.25) x - 0.5. Each contender is
timed until it has y's last element on the host, and is then checked by the mean of x y.
"""

from tests.bench.contest import Row, Score
from tests.bench.report import against_target
from tests.bench.venue import Venue

COLUMNS = 4096
# So far beyond any cache, and so long beside a call to the daemon, that neither counts.
MOST_BYTES = 2 << 30
# The contenders hold their matrices at once, and unfused ops each make one more.
MATRICES_AT_ONCE = 24
TARGET_SHARE = 0.85


def row(venue: Venue) -> Row:
    columns = 260 if venue.is_rehearsal else COLUMNS
    size = min(MOST_BYTES, venue.gpu_bytes // MATRICES_AT_ONCE)
    rows = 9 if venue.is_rehearsal else size // (4 * columns)

    def verdict(scores: list[Score]) -> str:
        ours, copy, eager = (score.median for score in scores)
        return (
            f"{copy / ours:.1%} of a copy's {8 * rows * columns / copy / 1e9:.0f} GB/s, and "
            f"{eager / ours:.2f} times the speed of eager PyTorch; "
            + against_target(copy / ours >= TARGET_SHARE, f"{TARGET_SHARE:.0%}")
        )

    return Row(
        work=f"five elementwise ops on {rows} by {columns} float32 values",
        contenders={
            "tensord": venue.tensord("gpu/chain", rows, columns),
            "copy": [venue.gpu_peer("PyTorch's copy_", "gpu.chain_pytorch", "copy", rows, columns)],
            "PyTorch": [venue.gpu_peer("eager", "gpu.chain_pytorch", "eager", rows, columns)],
        },
        repeats=20,
        result_name="checksum",
        tolerance=1e-4,
        verdict=verdict,
    )
