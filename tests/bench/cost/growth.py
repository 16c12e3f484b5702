"""Graphs that gain a node for each run, as in a script that builds its ops inside its loop."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensord

from tests.bench.cost import probe
from tests.bench.cost.probe import Daemon, megabytes, show
from tests.bench.report import duration
from tests.tools.private_daemon import tensorflow_target

SIZES = (10**3, 10**5)
RUNS_IN_A_ROUND = 40
FLAT_RATIO = 1.5

# Each run needs the whole chain, so its plans would take several times the cache's limit.
CHAIN_SIZE, CHAIN_RUNS = 10_000, 200
PLAN_CACHE_BYTES = 128 << 20
BYTES_BESIDE_PLANS = 48 << 20  # the program, the graph, and the plan that is being made

ONE = np.float32(1)

# Adds a node that needs only the graph's placeholder, and runs it.
Grow = Callable[[], float]
MakeGraph = Callable[[Daemon, ExitStack, int], Grow]


class Pair(NamedTuple):
    """Seconds, in the graph of each size."""

    small: float
    large: float

    @property
    def is_flat(self) -> bool:
        return self.large < FLAT_RATIO * self.small

    def __str__(self) -> str:
        return (
            f"{duration(self.small)}, {duration(self.large)}: {self.large / self.small:.2f} times"
        )


def native_graph(daemon: Daemon, stack: ExitStack, size: int) -> Grow:
    session = stack.enter_context(tensord.connect(daemon.address))
    last = x = tensord.Graph().placeholder("float32")
    for _ in range(size):
        last = -last
    session.run(last, {x: ONE})
    return lambda: float(session.run(x + x, {x: ONE}))


def tensorflow_graph(daemon: Daemon, stack: ExitStack, size: int) -> Grow:
    os.environ.update(no_grpc_proxy="127.0.0.1", TF_CPP_MIN_LOG_LEVEL="3")
    import tensorflow as tf  # takes seconds, which the other surveys need not wait for

    v1, graph = tf.compat.v1, tf.Graph()
    definition, dtype = v1.GraphDef(), v1.AttrValue(type=tf.float32.as_datatype_enum)
    definition.node.add(name="n0", op="Placeholder", attr={"dtype": dtype})
    for i in range(size):
        definition.node.add(name=f"n{i + 1}", op="Neg", input=[f"n{i}"], attr={"T": dtype})
    with graph.as_default():
        x, last = tf.import_graph_def(definition, return_elements=["n0:0", f"n{size}:0"])
    session = v1.Session(tensorflow_target(daemon.address), graph)
    stack.callback(session.close)
    session.run(last, {x: ONE})

    def grow() -> float:
        with graph.as_default():
            return float(session.run(tf.raw_ops.AddV2(x=x, y=x), {x: ONE}))

    return grow


def time_run(daemon: Daemon, grow: Grow) -> tuple[float, float]:
    """Its seconds: in all, and of the daemon's CPU."""
    cpu, start = daemon.cpu_seconds, time.perf_counter()
    total = grow()
    elapsed = time.perf_counter() - start
    assert total == 2
    return elapsed, daemon.cpu_seconds - cpu


def time_growth(build: Path, rounds: int, make: MakeGraph) -> tuple[Pair, Pair]:
    """Medians, as time_run gives them. The sizes alternate, so both find the caches as cold."""
    with ExitStack() as stack:
        daemons = [
            stack.enter_context(probe.started(build, "--grpc", "127.0.0.1:0")) for _ in SIZES
        ]
        graphs = [make(daemon, stack, size) for daemon, size in zip(daemons, SIZES, strict=True)]
        runs = [list(map(time_run, daemons, graphs)) for _ in range(RUNS_IN_A_ROUND * rounds)]
    elapsed, spent = np.median(runs, axis=0).T.tolist()
    return Pair(*elapsed), Pair(*spent)


def survey_plan_cache(build: Path) -> None:
    with probe.started(build) as daemon, tensord.connect(daemon.address) as session:
        last = x = tensord.Graph().placeholder("float32")
        for length in range(1, CHAIN_SIZE + CHAIN_RUNS):
            last = last + x
            assert length < CHAIN_SIZE or session.run(last, {x: ONE}) == length + 1
        peak, bound = probe.status_of(daemon.pid, "VmHWM"), PLAN_CACHE_BYTES + BYTES_BESIDE_PLANS
    what = f"peak memory, {CHAIN_RUNS} plans of 10^4 nodes"
    show(what, megabytes(peak), peak < bound, megabytes(bound))


def survey(build: Path, rounds: int) -> None:
    print("\nAdding a node and running it, in graphs of 10^3 and 10^5 nodes")
    target = f"under {FLAT_RATIO}"
    elapsed, spent = time_growth(build, rounds, native_graph)
    show("Python client, in all", str(elapsed), elapsed.is_flat, target)
    show("  of the daemon's CPU", str(spent), spent.is_flat, target)
    elapsed, spent = time_growth(build, rounds, tensorflow_graph)
    show("stock TensorFlow, in all", f"{elapsed}; its client checks the whole graph for cycles")
    show("  of the daemon's CPU", str(spent), spent.is_flat, target)
    survey_plan_cache(build)
