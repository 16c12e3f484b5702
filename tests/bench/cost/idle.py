"""What a daemon costs before it has work, and when it has none."""

import gc
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensord

from tests.bench.cost import probe
from tests.bench.cost.probe import MEGABYTE, Daemon, megabytes, show
from tests.bench.report import duration

READY_SECONDS = 0.050
IDLE_BYTES = 30 * MEGABYTE
SETTLE_SECONDS = 8  # freed pages are kept for three, and the allocator then looks once more
LEAST_WATCH_SECONDS = 4
CLIENTS = 16
ALL_DOORS = ("--grpc", "127.0.0.1:0", "--metrics", "127.0.0.1:0")


def time_to_answer(build: Path, flags: tuple[str, ...]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        address = f"{folder}/socket"
        command = [str(build / "daemon/tensord"), "--socket", address, *flags]
        start = time.perf_counter()
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            try:
                while process.poll() is None:
                    try:
                        with tensord.connect(address) as session:
                            session.put(np.float32(1))
                            return time.perf_counter() - start
                    except tensord.Unavailable:
                        time.sleep(0.0002)
                raise ChildProcessError(f"the daemon ended with status {process.returncode}")
            finally:
                process.terminate()


def survey_start(build: Path, rounds: int) -> None:
    print("\nFrom exec to the answer to a put")
    for label, flags in (("with no flags", ()), ("with --grpc and --metrics", ALL_DOORS)):
        times = [time_to_answer(build, flags) for _ in range(3 * rounds)]
        median = statistics.median(times)
        figure = f"{duration(median)}, at worst {duration(max(times))}"
        show(label, figure, median < READY_SECONDS, duration(READY_SECONDS))


def stay_connected(daemon: Daemon, stack: ExitStack) -> None:
    for number in range(CLIENTS):
        session = stack.enter_context(tensord.connect(daemon.address))
        session.put(np.float32(1), name=f"kept-{number}", ttl=3600)
        session.run(tensord.Graph().constant(1) + 1)


def compute(daemon: Daemon, stack: ExitStack) -> None:
    session = stack.enter_context(tensord.connect(daemon.address))
    graph = tensord.Graph()
    x = graph.placeholder("float32")
    total = graph.ops.Sum(graph.ops.Tanh(x @ x), [0, 1])
    for _ in range(3):
        session.run(total, {x: np.ones((2048, 2048), np.float32)})


def come_and_go(daemon: Daemon, stack: ExitStack) -> None:
    with tensord.connect(daemon.address) as session:
        held = [session.put(np.zeros(256, np.float32)) for _ in range(30_000)]
        last = tensord.Graph().placeholder("float32")
        feeds = {last: held[0]}
        for _ in range(30_000):
            last = -last
        session.run(last, feeds)
        stay_connected(daemon, stack)  # whose records lie above all that is about to be freed


HISTORIES: dict[str, Callable[[Daemon, ExitStack], None]] = {
    "never used": lambda daemon, stack: None,
    f"{CLIENTS} silent clients, and names with a TTL": stay_connected,
    "after large products, their client silent": compute,
    "after a large graph and many handles": come_and_go,
}


class Activity(NamedTuple):
    switches: dict[str, int]
    cpu_seconds: float


def activity_once_settled(daemons: list[Daemon]) -> list[Activity]:
    time.sleep(SETTLE_SECONDS)
    return [Activity(probe.switches_of(daemon.pid), daemon.cpu_seconds) for daemon in daemons]


def show_idling(label: str, daemon: Daemon, earlier: Activity) -> None:
    later = probe.switches_of(daemon.pid)
    wakeups = sum(count - earlier.switches.get(thread, 0) for thread, count in later.items())
    spent, resident = daemon.cpu_seconds - earlier.cpu_seconds, daemon.resident
    is_met = wakeups == 0 and spent == 0 and resident < IDLE_BYTES
    figure = f"{wakeups}, {duration(spent)}, {megabytes(resident)}"
    show(label, figure, is_met, f"none and {IDLE_BYTES // MEGABYTE} MB")


@contextmanager
def watching_idle_daemons(build: Path) -> Iterator[None]:
    """They idle for as long as the block takes, so that even a rare wake-up shows."""
    with ExitStack() as stack, ThreadPoolExecutor() as background:
        daemons = [stack.enter_context(probe.started(build, *ALL_DOORS)) for _ in HISTORIES]
        for daemon, live_through in zip(daemons, HISTORIES.values(), strict=True):
            live_through(daemon, stack)
        gc.collect()  # or a later collection would call on the daemons, to drop graphs
        start = time.monotonic() + SETTLE_SECONDS
        settled = background.submit(activity_once_settled, daemons)
        yield
        time.sleep(max(0, start + LEAST_WATCH_SECONDS - time.monotonic()))
        watched = duration(time.monotonic() - start)
        print(f"\nIdle for {watched}: wake-ups of all threads, CPU time, resident memory")
        for label, daemon, earlier in zip(HISTORIES, daemons, settled.result(), strict=True):
            show_idling(label, daemon, earlier)
