"""What a handle costs in memory, and what a million of them cost each call."""

import statistics
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.bench.cost import probe
from tests.bench.cost.probe import Daemon, show
from tests.bench.report import duration

COUNTS = (10**3, 10**4, 10**5, 10**6)
SCALAR_BYTES, OVERHEAD_BYTES = 4, 300
CALLS_IN_A_TURN = 5000  # so that waking the daemon and warming its caches stay out of the p99
CALLS = {
    "put": "put-handle",
    "get": "get-handle",
    "run by handle": "run-handle",
    "delete": "delete-handle",
    "put by name": "put-name",
    "get by name": "get-name",
    "delete by name": "delete-name",
}

# A thousand records fit in the processor's caches, and a million do not. So "flat" allows for a few
# misses in each call, where a cost that grew with the count would be a thousandfold.
MEDIAN_RATIO = 2
P99_RATIO = 4  # a p99 differs twofold between two turns of one daemon
# Among a million calls, the system itself holds one up for a few time slices.
PAUSE_SECONDS = 0.010


class Times(NamedTuple):
    median: float
    p99: float
    longest: float


class Crowd:
    """A daemon, and the program that fills it: see handles_tensord.c."""

    def __init__(self, daemon: Daemon, process: subprocess.Popen[str]) -> None:
        self.daemon, self.process = daemon, process
        self.read_line()

    def read_line(self) -> str:
        assert self.process.stdout
        if not (line := self.process.stdout.readline()):
            raise ChildProcessError(f"the client ended with status {self.process.wait()}")
        return str(line)

    def time(self, command: str, count: int = 1) -> Times:
        print(command, count, file=self.process.stdin, flush=True)
        return Times(*map(float, self.read_line().split()))

    def weigh(self, command: str, count: int) -> tuple[Times, float]:
        """Also gives the daemon's growth for each call, less the tensor itself."""
        before = self.daemon.resident
        times = self.time(command, count)
        return times, (self.daemon.resident - before) / count - SCALAR_BYTES


@contextmanager
def empty_crowd(build: Path) -> Iterator[Crowd]:
    with (
        probe.started(build) as daemon,
        subprocess.Popen(
            [build / "tests/bench/cost/handles-tensord"],
            env=daemon.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process,
    ):
        yield Crowd(daemon, process)


def show_pause(what: str, times: Times) -> None:
    figure = ", ".join(map(duration, times))
    show(what, figure, times.longest < PAUSE_SECONDS, f"{duration(PAUSE_SECONDS)} at most")


def compare_calls(crowds: list[Crowd], rounds: int) -> None:
    print("\nA call's median/p99 in µs, among 10^3, 10^4, 10^5 and 10^6 handles and as many names")
    for label, command in CALLS.items():
        turns = [[crowd.time(command, CALLS_IN_A_TURN) for crowd in crowds] for _ in range(rounds)]
        typical = [
            Times(*map(statistics.median, zip(*times, strict=True)))
            for times in zip(*turns, strict=True)
        ]
        few, many = typical[0], typical[-1]
        median, p99 = many.median / few.median, many.p99 / few.p99
        figures = "  ".join(f"{times.median * 1e6:.1f}/{times.p99 * 1e6:.1f}" for times in typical)
        is_met, target = median < MEDIAN_RATIO and p99 < P99_RATIO, f"{MEDIAN_RATIO}/{P99_RATIO}"
        show(label, f"{figures}: {median:.1f}/{p99:.1f} times", is_met, f"under {target}")


def survey(build: Path, rounds: int) -> None:
    most = COUNTS[-1]
    with ExitStack() as stack:
        *smaller, largest = crowds = [stack.enter_context(empty_crowd(build)) for _ in COUNTS]
        for crowd, count in zip(smaller, COUNTS, strict=False):
            crowd.time("add-handle", count)
            crowd.time("add-name", count)
        adding, handle_bytes = largest.weigh("add-handle", most)
        naming, name_bytes = largest.weigh("add-name", most)
        print("\nThe daemon's resident growth for each of a million scalars")
        is_met = handle_bytes < OVERHEAD_BYTES
        show("a handle, with its hold", f"{handle_bytes:.0f} bytes", is_met, f"{OVERHEAD_BYTES}")
        show("a handle, with a name and a TTL", f"{name_bytes:.0f} bytes")

        compare_calls(crowds, rounds)

        print("\nThe median, p99 and longest of the calls")
        show_pause("that add a million handles", adding)
        show_pause("that add a million names", naming)
        show_pause("that delete those names", largest.time("remove-name", most))
        show_pause(
            "that delete half the handles, in no order", largest.time("remove-handle", most // 2)
        )
        largest.time("add-handle", most // 2)
        show_pause("of another, as a million holds end", largest.time("leave"))
