"""Runs commands side by side, within time limits, whatever becomes of any of them."""

import math
import os
import signal
import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

POLL_SECONDS = 0.05
GRACE_SECONDS = 1  # to write out what is buffered, once asked to end


class Verdict(Enum):
    """Those in capitals are failures."""

    PASSED = "passed"
    SKIPPED = "skipped"
    CUT_SHORT = "cut short"
    FAILED = "FAILED"
    TIMED_OUT = "TIMED OUT"
    NOT_RUN = "NOT RUN"

    @property
    def is_failure(self) -> bool:
        return self.value.isupper()


@dataclass(frozen=True)
class Job:
    name: str
    command: list[str]
    seconds: float
    environment: dict[str, str] = field(default_factory=dict)
    is_parallel: bool = True
    may_be_cut_short: bool = False  # it checks as much as its time allows
    # What the output shows to be wrong, if anything, even though the command succeeded.
    complaint: Callable[[str], str] = lambda _: ""
    highlight: str = ""  # a pattern for the lines that sum the output up
    reason_to_skip: str = ""


@dataclass(frozen=True)
class Outcome:
    job: Job
    verdict: Verdict
    remark: str = ""
    seconds: float = 0
    output: str = ""


def signal_session(leader: int, number: signal.Signals) -> None:
    """Check gives each test a process group of its own, so a signal to the group would miss it."""
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(ProcessLookupError, PermissionError):
            if os.getsid(int(entry.name)) == leader:
                os.kill(int(entry.name), number)


class Running:
    def __init__(self, job: Job, folder: Path, deadline: float) -> None:
        self.job = job
        self.start = time.monotonic()
        self.deadline = min(deadline, self.start + job.seconds)
        self.was_asked_to_end = False
        self.log = tempfile.TemporaryFile()  # noqa: SIM115 (finish closes it)
        self.process = subprocess.Popen(
            job.command,
            cwd=folder,
            env=os.environ | job.environment,
            stdin=subprocess.DEVNULL,
            stdout=self.log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    def is_over(self) -> bool:
        if self.process.poll() is not None:
            return True
        if time.monotonic() > self.deadline and not self.was_asked_to_end:
            self.was_asked_to_end = True
            signal_session(self.process.pid, signal.SIGTERM)
        return time.monotonic() > self.deadline + GRACE_SECONDS

    def judge(self, output: str) -> tuple[Verdict, str]:
        if self.was_asked_to_end and not self.job.may_be_cut_short:
            return Verdict.TIMED_OUT, ""
        if not self.was_asked_to_end and self.process.returncode:
            return Verdict.FAILED, f"status {self.process.returncode}"
        if complaint := self.job.complaint(output):
            return Verdict.FAILED, complaint
        if self.was_asked_to_end:
            return Verdict.CUT_SHORT, "nothing was reported in its time"
        return Verdict.PASSED, ""

    def finish(self) -> Outcome:
        """It does not wait for what it kills: a process can be stuck in the driver."""
        signal_session(self.process.pid, signal.SIGKILL)
        with self.log:
            self.log.seek(0)
            output = self.log.read().decode(errors="replace")
        return Outcome(self.job, *self.judge(output), time.monotonic() - self.start, output)


def begin(job: Job, folder: Path, deadline: float, waves: int) -> Running | Outcome:
    """A job that may be cut short leaves an equal share of the time to each later wave of jobs."""
    if job.reason_to_skip:
        return Outcome(job, Verdict.SKIPPED, job.reason_to_skip)
    now = time.monotonic()
    if now >= deadline:
        return Outcome(job, Verdict.NOT_RUN, "no time was left")
    if job.may_be_cut_short:
        deadline = now + (deadline - now) / waves
    try:
        return Running(job, folder, deadline)
    except OSError as error:
        return Outcome(job, Verdict.NOT_RUN, f"{job.command[0]}: {error.strerror}")


def run_all(jobs: list[Job], folder: Path, width: int, deadline: float) -> Iterator[Outcome]:
    """Yields each job's outcome as it ends. `deadline` is on the clock of time.monotonic."""
    waiting = deque(sorted(jobs, key=lambda job: not job.is_parallel))
    running: list[Running] = []
    try:
        while waiting or running:
            while waiting and len(running) < (width if waiting[0].is_parallel else 1):
                waves = math.ceil(len(waiting) / width)
                begun = begin(waiting.popleft(), folder, deadline, waves)
                if isinstance(begun, Running):
                    running.append(begun)
                else:
                    yield begun
            time.sleep(POLL_SECONDS)
            for each in [each for each in running if each.is_over()]:
                running.remove(each)
                yield each.finish()
    finally:
        for each in running:
            each.finish()
