"""Times tensord beside its peers. ./dev bench runs this from the top of the tree."""

import argparse
import os
import platform
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from tests.bench import contest, step
from tests.tools.private_daemon import private_daemon

# Each is given the build, and an empty folder for its inputs.
ROWS: dict[str, Callable[[Path, Path], contest.Row]] = {
    "step": step.row,
}


def hardware() -> str:
    facts = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.*)$", facts, re.MULTILINE)
    vectors = next((name for name in ("avx512f", "avx2", "asimd") if name in facts.split()), "none")
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
        f"widest vectors {vectors}, {memory:.0f} GiB, Linux {platform.release()}, "
        f"load {os.getloadavg()[0]:.1f} at the start"
    )


def print_scores(row: contest.Row, scores: list[contest.Score]) -> None:
    print(f"\n  {'':<20}{'median':>11}{'p90':>11}{'p99':>11}{row.result_name:>11}  set-up")
    for score in scores:
        times = (score.median, score.percentile(90), score.percentile(99))
        cells = "".join(f"{seconds * 1e3:8.2f} ms" for seconds in times)
        print(f"  {score.name:<20}{cells}{score.results[-1]:11.5f}  {score.setup}")
    ours, *peers = scores
    rival = min(peers, key=lambda score: score.median)
    print(
        f"\n  {rival.median / ours.median:.2f} times the speed of the fastest peer, {rival.name}. "
        f"Each was timed {len(ours.seconds)} times."
    )


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench", description="Times tensord and its peers.")
    parser.add_argument("build", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--only", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--rounds", type=int, default=15, help="turns for each contender")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")

    print(hardware())
    for name in arguments.only:
        with private_daemon(arguments.build) as address, tempfile.TemporaryDirectory() as folder:
            os.environ["TENSORD_ADDRESS"] = address
            row = ROWS[name](arguments.build, Path(folder))
            print(f"\n{name}: {row.work}", flush=True)
            try:
                print_scores(row, contest.hold(row, arguments.rounds))
            except contest.ContestError as error:
                print(f"bench: {error}", file=sys.stderr)
                return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
