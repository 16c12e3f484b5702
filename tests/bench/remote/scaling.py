"""The costs from which docs/ray.md works out what limits a cluster. It has no peers.

One Python client talks to eight daemons, over TLS on loopback. They share its cores, so each cost
is also given as CPU time on each side, which is what adds up when nodes are added.
"""

import argparse
import ctypes
import json
import os
import re
import socket
import statistics
import struct
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensord
from tensord._sharding.embedding import open_embedding
from tensord._sharding.hosts import SessionHost

from tests.tools.private_daemon import private_daemon

SHARDS, WIDTH, ROWS = 8, 64, 1 << 20
FEW, MANY = 8 * SHARDS, 1 << 16  # keys in a call
PULLED_BYTES = 64 << 20
SESSIONS = 128


class Node(NamedTuple):
    socket: str
    address: str
    pid: int


class Cost(NamedTuple):
    """Medians, in seconds."""

    elapsed: float
    client: float
    daemons: float


def pid_behind(path: str) -> int:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.connect(path)
        credentials = probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return int(struct.unpack("3i", credentials)[0])


def node_at(path: str) -> Node:
    tensord.connect(path).close()  # a daemon that answers has logged all its addresses
    found = re.search(r"remote clients on (\S+)", Path(path).with_name("log").read_text())
    assert found
    return Node(path, found[1], pid_behind(path))


def cpu_clock(pid: int) -> int:
    clock = ctypes.c_int()
    if code := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(code, os.strerror(code))
    return clock.value


def footprint(pid: int) -> tuple[int, ...]:
    """KiB of private memory, threads and descriptors."""
    status = Path(f"/proc/{pid}/status").read_text()
    memory, threads = map(int, re.findall(r"^(?:RssAnon|Threads):\s*(\d+)", status, re.MULTILINE))
    return memory, threads, len(list(Path(f"/proc/{pid}/fd").iterdir()))


@contextmanager
def cluster(build: Path) -> Iterator[list[Node]]:
    """Daemons that trust each other. The environment gets their credentials."""
    tensorctl = str(build / "client/cli/tensorctl")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        subprocess.check_output([tensorctl, "credentials", folder, "127.0.0.1"])
        token, certificate = str(folder / "token"), str(folder / "cert.pem")
        os.environ.pop("TENSORD_TOKEN", None)
        os.environ.update(TENSORD_TOKEN_FILE=token, TENSORD_CA_FILE=certificate)
        peers = folder / "peers.json"
        peers.write_text("[]")
        flags = ["--listen", "127.0.0.1:0", "--token-file", token, "--peers", str(peers)]
        flags += ["--tls-cert", certificate, "--tls-key", str(folder / "key.pem"), "--threads", "1"]
        nodes = [node_at(stack.enter_context(private_daemon(build, *flags))) for _ in range(SHARDS)]
        trust = {"token_file": token, "ca_file": certificate}
        peers.write_text(json.dumps([{"address": node.address, **trust} for node in nodes]))
        yield nodes


class Meter:
    def __init__(self, nodes: list[Node], rounds: int) -> None:
        self._clocks, self._rounds = [cpu_clock(node.pid) for node in nodes], rounds
        print(f"\n  {'':<44}{'elapsed':>13}{'client CPU':>13}{'daemon CPU':>13}")

    def _read(self) -> Cost:
        daemons = sum(map(time.clock_gettime, self._clocks))
        return Cost(time.perf_counter(), time.process_time(), daemons)

    def measure(
        self,
        label: str,
        work: Callable[[], object],
        *,
        units: float = 1,
        repeats: int = 1,
        prepare: Callable[[], object] = lambda: None,
    ) -> None:
        """Prints the cost of one of the work's units. The first round warms up."""
        samples = []
        for _ in range(1 + self._rounds):
            prepare()
            before = self._read()
            for _ in range(repeats):
                work()
            samples.append(np.subtract(self._read(), before) / (units * repeats))
        cost = Cost(*map(statistics.median, zip(*samples[1:], strict=True)))
        print(f"  {label:<44}{''.join(f'{part * 1e6:10.3f} us' for part in cost)}", flush=True)


def measure_sessions(node: Node) -> None:
    """Each has an embedding's shard open. This comes first, while no freed memory lies about."""

    def attach() -> object:
        return open_embedding([SessionHost.of(stack.enter_context(connect()))], "idle", WIDTH)

    def connect() -> tensord.Session:
        return tensord.connect(node.address)

    with ExitStack() as stack:
        kept = [attach()]
        sides = {"client": os.getpid(), "daemon": node.pid}
        before = {side: footprint(pid) for side, pid in sides.items()}
        kept += [attach() for _ in range(SESSIONS)]
        for side, pid in sides.items():
            memory, threads, files = np.subtract(footprint(pid), before[side]) / SESSIONS
            print(
                f"  a remote session takes, in the {side}: {memory:.0f} KiB, "
                f"{threads:.1f} threads, {files:.1f} descriptors"
            )


def measure_embedding(meter: Meter, nodes: list[Node]) -> None:
    random = np.random.default_rng(0)
    hosts = [SessionHost.of(tensord.connect(node.address)) for node in nodes]
    embedding, optimizer = open_embedding(hosts, "e", WIDTH), tensord.optimizers.SGD(1)
    for ids in np.arange(ROWS).reshape(-1, MANY):
        embedding.insert(ids, np.zeros((MANY, WIDTH), "float32"))
    meter.measure("a call", hosts[0].session().table("e/rows").size, repeats=200)

    def measure_steps(count: int, unit: str, units: int, repeats: int) -> None:
        ids, ones = random.choice(ROWS, count, replace=False), np.ones((count, WIDTH), "float32")
        expected = embedding.lookup(ids)

        def apply() -> None:
            embedding.apply_sparse(ids, ones)

        def note_and_apply() -> None:
            """The next update subtracts one for each gradient that is held."""
            apply()
            expected[...] -= hosts[0].session().accumulator("e/gradients").size()

        size = f"of {count} keys, per {unit}"
        meter.measure(
            f"look-up {size}", lambda: embedding.lookup(ids), units=units, repeats=repeats
        )
        meter.measure(f"apply {size}", apply, units=units, repeats=repeats)
        meter.measure(
            f"update {size}",
            lambda: embedding.update(optimizer),
            units=units,
            prepare=note_and_apply,
        )
        if not np.array_equal(embedding.lookup(ids), expected):
            raise SystemExit("the embedding's rows are wrong")

    measure_steps(FEW, "shard", SHARDS, 20)
    measure_steps(MANY, "key", MANY, 1)


def measure_pulls(meter: Meter, nodes: list[Node]) -> None:
    """Each round pulls a new tensor, since a daemon would not pull the same one again."""
    source, sink = (tensord.connect(node.socket) for node in nodes[:2])

    def measure(label: str, size: int, units: float) -> None:
        data = np.random.default_rng(0).integers(256, size=size, dtype="uint8")
        meter.measure(
            label,
            lambda: sink.pull(nodes[0].address, "pulled"),
            units=units,
            prepare=lambda: source.put(data, "pulled"),
        )
        if not np.array_equal(sink.pull(nodes[0].address, "pulled").numpy(), data):
            raise SystemExit("the pulled tensor is wrong")

    measure("pull of 1 KiB", 1 << 10, 1)
    measure(f"pull of {PULLED_BYTES >> 20} MiB, per MB", PULLED_BYTES, PULLED_BYTES / 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("rounds", type=int)
    options = parser.parse_args()
    print(f"\nscaling: {SHARDS} daemons over TLS on loopback, {ROWS} rows of {WIDTH} float32\n")
    with cluster(options.build) as nodes:
        measure_sessions(nodes[-1])
        meter = Meter(nodes, options.rounds)
        meter.measure("opening a session", lambda: tensord.connect(nodes[0].address).close())
        measure_embedding(meter, nodes)
        measure_pulls(meter, nodes)
    print(f"\n  Each is the median of {options.rounds}. The load is now {os.getloadavg()[0]:.1f}.")


if __name__ == "__main__":
    main()
