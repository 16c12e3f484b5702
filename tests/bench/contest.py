"""Times contenders at one piece of work, each in its own process, taking turns.

A contender's process prints its version when it is ready. Then, for each line that gives a count,
it does the work so many times, and prints a line of JSON: {"seconds": [each time], "result": x}.
It exits at the end of its input. All contenders must get the same results.
"""

import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

# Thread pools spin for a while after their work, which must not be charged to the next in turn.
SETTLE_SECONDS = 0.3


class ContestError(Exception):
    pass


@dataclass(frozen=True)
class Setup:
    """One way to run a contender."""

    label: str
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)


@dataclass
class Score:
    name: str
    version: str
    setup: str
    seconds: list[float] = field(default_factory=list)
    results: list[float] = field(default_factory=list)  # one for each turn

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def percentile(self, percent: int) -> float:
        return statistics.quantiles(self.seconds, n=100, method="inclusive")[percent - 1]


@dataclass(frozen=True)
class Row:
    """A piece of work. The first contender is tensord, and each runs in its fastest set-up.

    The floor is the least that this machine needs for such work, as in a bare copy of the bytes.
    It takes its turns like a contender, but its result is not compared.
    """

    work: str
    contenders: dict[str, list[Setup]]
    repeats: int  # in one turn
    result_name: str
    tolerance: float  # relative, between the contenders' results
    target: float | None = None  # tensord's speed over that of the fastest peer
    floor: Setup | None = None
    floor_target: float | None = None  # tensord's speed over the floor's
    verdict: Callable[[list[Score]], str] | None = None  # where one ratio does not tell it


@dataclass(frozen=True)
class Outcome:
    scores: list[Score]
    floor: Score | None

    @property
    def rival(self) -> Score:
        return min(self.scores[1:], key=lambda score: score.median)

    @property
    def ratio(self) -> float:
        return self.rival.median / self.scores[0].median

    @property
    def floor_share(self) -> float | None:
        return self.floor.median / self.scores[0].median if self.floor else None


def serve(version: str, attempt: Callable[[], tuple[float, float]]) -> None:
    """A contender's side of the exchange. An attempt gives its seconds and its result."""
    print(version.split("+")[0], flush=True)
    for line in sys.stdin:
        seconds, results = zip(*(attempt() for _ in range(int(line))), strict=True)
        print(json.dumps({"seconds": seconds, "result": statistics.mean(results)}), flush=True)


class Worker:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process
        self.version = self.read_line().strip()

    def read_line(self) -> str:
        assert self.process.stdout
        line: str = self.process.stdout.readline()
        if not line.endswith("\n"):
            raise ChildProcessError(
                f"{self.process.args!r} ended with status {self.process.wait()}"
            )
        return line

    def take_turn(self, repeats: int) -> tuple[list[float], float]:
        time.sleep(SETTLE_SECONDS)
        print(repeats, file=self.process.stdin, flush=True)
        reply = json.loads(self.read_line())
        return reply["seconds"], reply["result"]


@contextmanager
def started(setup: Setup) -> Iterator[Worker]:
    """Keeps what the process says on standard error, and shows it only if the process fails."""
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            setup.command,
            env=os.environ | setup.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        ) as process,
    ):
        try:
            yield Worker(process)
        except ChildProcessError as error:
            if not process.returncode:
                raise
            log.seek(0)
            raise ContestError(f"{error}\n{log.read()}") from None


def fastest_setup(name: str, setups: list[Setup], repeats: int) -> Setup:
    def trial(setup: Setup) -> float:
        try:
            with started(setup) as worker:
                worker.take_turn(repeats)
                median = statistics.median(worker.take_turn(2 * repeats)[0])
        except ContestError as error:
            # Not every release has every set-up on every device. If none works, the contest fails.
            print(f"  trying {name} ({setup.label}): {str(error).splitlines()[-1]}", flush=True)
            return math.inf
        print(f"  trying {name} ({setup.label}): {median * 1e3:.4g} ms", flush=True)
        return median

    return min(setups, key=trial) if len(setups) > 1 else setups[0]


def check_agreement(row: Row, scores: list[Score]) -> None:
    ours, *peers = scores
    for peer in peers:
        for turn, (a, b) in enumerate(zip(ours.results, peer.results, strict=True)):
            if not math.isclose(a, b, rel_tol=row.tolerance):
                raise ContestError(
                    f"in turn {turn}, the {row.result_name} is {a} for {ours.name} "
                    f"but {b} for {peer.name}"
                )


def hold(row: Row, rounds: int) -> Outcome:
    """Round 0 warms up and is not timed. The order of turns rotates from round to round."""
    chosen = {name: fastest_setup(name, ways, row.repeats) for name, ways in row.contenders.items()}
    with ExitStack() as stack:
        entrants = []
        for name, setup in chosen.items():
            worker = stack.enter_context(started(setup))
            entrants.append((worker, Score(name, worker.version, setup.label)))
        floor = None
        if row.floor:
            floor = Score("floor", "", row.floor.label)
            entrants.append((stack.enter_context(started(row.floor)), floor))
        for number in range(1 + rounds):
            first = number % len(entrants)
            for worker, score in entrants[first:] + entrants[:first]:
                seconds, result = worker.take_turn(row.repeats)
                score.seconds += seconds if number else []
                score.results.append(result)
    scores = [score for _, score in entrants if score is not floor]
    check_agreement(row, scores)
    return Outcome(scores, floor)
