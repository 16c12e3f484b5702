"""How TensorFlow's contenders are started."""

from tests.bench.contest import Setup
from tests.bench.venue import Venue

# Huge pages, and freed memory that stays mapped: what tensord gives its own buffers.
TUNED_MALLOC = (
    "glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold=33554432"
    ":glibc.malloc.trim_threshold=1073741824"
)


def tensorflow(venue: Venue, label: str, module: str, *arguments: object) -> Setup:
    return venue.python(f"{label}, tuned malloc", module, *arguments, GLIBC_TUNABLES=TUNED_MALLOC)
