"""A private daemon seen from outside, and the form in which a cost is printed."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.bench.remote.scaling import cpu_clock, pid_behind
from tests.bench.report import against_target
from tests.tools.private_daemon import private_daemon

MEGABYTE = 10**6


def status_of(pid: int, field: str) -> int:
    """A size from the process's status, in bytes."""
    found = re.search(rf"^{field}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text(), re.M)
    assert found
    return int(found[1]) * 1024


def switches_of(pid: int) -> dict[str, int]:
    """How often each of its threads has left a core."""
    counts = {}
    for thread in Path(f"/proc/{pid}/task").iterdir():
        try:
            status = (thread / "status").read_text()
        except (FileNotFoundError, ProcessLookupError):
            continue
        counts[thread.name] = sum(map(int, re.findall(r"ctxt_switches:\s*(\d+)", status)))
    return counts


@dataclass(frozen=True)
class Daemon:
    address: str
    pid: int

    @property
    def resident(self) -> int:
        return status_of(self.pid, "VmRSS")

    @property
    def cpu_seconds(self) -> float:
        return time.clock_gettime(cpu_clock(self.pid))

    @property
    def environment(self) -> dict[str, str]:
        return os.environ | {"TENSORD_ADDRESS": self.address}


@contextmanager
def started(build: Path, *flags: str) -> Iterator[Daemon]:
    with private_daemon(build, *flags) as address:
        yield Daemon(address, pid_behind(address))


def megabytes(size: float) -> str:
    return f"{size / MEGABYTE:.1f} MB"


def show(what: str, figure: str, is_met: bool | None = None, target: str = "") -> None:
    verdict = "" if is_met is None else f"; {against_target(is_met, target)}"
    print(f"  {what:<44}{figure}{verdict}", flush=True)
