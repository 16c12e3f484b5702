"""What a graph's first run costs for each node: sending, import, gradients, planning, execution."""

import gc
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensord
from tensord import Graph, Output

from tests.bench.cost import probe
from tests.bench.cost.probe import Daemon, show

SIZES = (10**3, 10**4, 10**5)

# A small graph stays in the processor's caches and in pages that have been used before. A pass that
# was quadratic would cost a hundred times as much for each node of the largest.
LINEAR_RATIO = 3

ONES = np.ones((1, 1), np.float32)


class Work(NamedTuple):
    runs: list[Output]
    expected: float  # from the last run, with ONES fed


def chain(graph: Graph, x: Output, size: int) -> Work:
    last = x
    for _ in range(size):
        last = last + x
    return Work([last], size + 1)


def fan_in(graph: Graph, x: Output, size: int) -> Work:
    """In two halves, since a node takes at most 65,536 inputs."""
    first, second = (graph.ops.AddN([-x for _ in range(size // 2)]) for _ in range(2))
    return Work([first + second], -size)


def fan_out(graph: Graph, x: Output, size: int) -> Work:
    """Here outputs count as nodes."""
    half = size // 2
    parts = [graph.ops.Unpack(graph.ops.Tile(x, [half, 1]), num=half) for _ in range(2)]
    first, second = (graph.ops.AddN([part.output(i) for i in range(half)]) for part in parts)
    return Work([first + second], size)


def layers(graph: Graph, x: Output, size: int) -> Work:
    """Dense layers, each with a variable that accumulates a product."""
    last, updates, bias = x, [], graph.constant(np.zeros(1, np.float32))
    for _ in range(size // 8):
        weights = graph.variable(ONES)
        last = graph.ops.Relu(graph.ops.BiasAdd(graph.ops.MatMul(last, weights), bias))
        updates.append(weights.assign_add(graph.ops.MatMul(last, x)))
    initializer = graph.initializer()
    with graph.control_dependencies(updates):
        return Work([initializer, graph.ops.Identity(last)], 1)


def gradients(graph: Graph, x: Output, size: int) -> Work:
    """The daemon adds three nodes for each two of these."""
    last, depth = x, size // 5
    for _ in range(depth):
        last = graph.ops.Relu(graph.ops.MatMul(last, x))
    return Work(graph.gradients(last, [x]), depth + 1)


Shape = Callable[[Graph, Output, int], Work]
SHAPES: dict[str, Shape] = {
    "a chain": chain,
    "a wide sum": fan_in,
    "nodes with many outputs": fan_out,
    "layers with variables and updates": layers,
    "gradients": gradients,
}


class Cost(NamedTuple):
    """CPU seconds for each node."""

    daemon: float
    client: float


def first_run(daemon: Daemon, shape: Shape, size: int) -> Cost:
    gc.collect()
    with tensord.connect(daemon.address) as session:
        start = Cost(daemon.cpu_seconds, time.process_time())
        graph = Graph()
        x = graph.placeholder("float32")
        work = shape(graph, x, size)
        result = [session.run(fetch, {x: ONES}) for fetch in work.runs][-1]
        end = Cost(daemon.cpu_seconds, time.process_time())
        assert result.item() == work.expected, (shape, size, result)
    return Cost(*((after - before) / size for before, after in zip(start, end, strict=True)))


def survey(build: Path, rounds: int) -> None:
    print("\nA first run's CPU µs for a node, daemon/Python client, at 10^3, 10^4 and 10^5 nodes")
    for label, shape in SHAPES.items():
        with probe.started(build) as daemon:
            first_run(daemon, shape, SIZES[0])
            costs = [first_run(daemon, shape, size) for size in SIZES]
        ratio = max(large / small for small, large in zip(costs[0], costs[-1], strict=True))
        figures = "  ".join(f"{cost.daemon * 1e6:.1f}/{cost.client * 1e6:.1f}" for cost in costs)
        show(label, f"{figures}: {ratio:.2f} times", ratio < LINEAR_RATIO, f"under {LINEAR_RATIO}")
