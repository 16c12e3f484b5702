"""Elementwise ops and sums, on float32 tensors that are already where they are computed.

A result that is a tensor stays there too, and letting go of the one before is part of the time.
"""

from tests.bench.contest import Row, Setup
from tests.bench.venue import Event, Venue

POWERS = range(3, 9)  # of ten: the numbers of elements
LARGE = 10**7  # from here on no cache holds the tensors, so memory sets the pace
BANDWIDTH_SHARE = 0.85
CHAIN_POWER = 7

# A peer's large results come from malloc. So tuned, it reuses them and backs them with huge pages,
# where by default it would map fresh pages for each.
KEEN_MALLOC = {
    "GLIBC_TUNABLES": ":".join(
        f"glibc.malloc.{setting}"
        for setting in ("mmap_max=0", "arena_max=1", f"trim_threshold={1 << 33}", "hugetlb=1")
    )
}


def floor(venue: Venue, work: str, count: int) -> Setup:
    program = venue.build / "tests/bench/elementwise/stream"
    return Setup(f"a bare {work} in C", [str(program), work, str(count)])


def ours(venue: Venue, work: str, count: int) -> list[Setup]:
    return [venue.python("Python client", "elementwise.resident_tensord", work, count)]


def resident_row(venue: Venue, work: str, power: int) -> Row:
    count = 10**power
    peer = "elementwise.resident_tensorflow"
    return Row(
        work=f"{work} of 10^{power} resident elements",
        contenders={
            "tensord": ours(venue, work, count),
            "TensorFlow's handles": [venue.python("callables", peer, work, count, **KEEN_MALLOC)],
        },
        repeats=max(3, min(500, 2 * 10**8 // count)),
        result_name="sum",
        tolerance=1e-3,  # TensorFlow adds in long runs
        target=1,
        floor=floor(venue, work, count),
        floor_target=BANDWIDTH_SHARE if count >= LARGE else None,
    )


def resident_rows(work: str) -> Event:
    return lambda venue: [
        resident_row(venue, work, power) for power in (POWERS[:1] if venue.is_rehearsal else POWERS)
    ]


def chain_row(venue: Venue) -> Row:
    count = 1000 if venue.is_rehearsal else 10**CHAIN_POWER
    return Row(
        work=f"five elementwise ops on 10^{CHAIN_POWER} elements",
        contenders={
            "tensord": ours(venue, "chain", count),
            "PyTorch": [
                venue.python(form, "elementwise.chain_pytorch", form, count, **KEEN_MALLOC)
                for form in ("new tensors", "in place")
            ],
        },
        repeats=10,
        result_name="sum",
        tolerance=1e-4,
        target=2.5,
        floor=floor(venue, "copy", count),
    )


EVENTS: dict[str, Event] = {
    "multiply": resident_rows("multiply"),
    "sum": resident_rows("sum"),
    "chain": chain_row,
}
