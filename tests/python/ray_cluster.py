"""One real Ray cluster for all tests, in namespaces from which there is no route out.

The head and the driver share a network and a process namespace, whose end ends everything. Every
other node has its own of both, and its own folder for Ray's files. They meet on a bridge.

A test that is marked `@in_cluster` has its body run by the driver, which is this module's `main`.
"""

import atexit
import functools
import importlib
import inspect
import os
import subprocess
import sys
import tempfile
import time
import traceback
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

import pytest

from tests.python.support import BUILD, PACKAGE, wait_until
from tests.tools.namespaces import ENDS_WITH_PARENT, Network, isolated
from tests.tools.offline_ray import (
    HEAD_FLAGS,
    OFFLINE,
    OWN_FILES,
    PORT,
    RAY_FILES,
    declare_no_cloud,
    head_is_up,
    ray_start,
)

ROOT = Path(__file__).resolve().parents[2]
PATIENCE_SECONDS = 180
HEAD = Network.address
SETTINGS = {"threads": 1, "memory_limit": "1G"}

ENVIRONMENT = {
    "PYTHONPATH": f"{PACKAGE}:{ROOT}",
    "TENSORD_BUILD": str(BUILD),
    "TENSORD_DAEMON": str(BUILD / "daemon/tensord"),
    "RAY_ADDRESS": f"{HEAD}:{PORT}",
    **OFFLINE,
    # A node that refuses connections is given up in a second. A slow one has five times 10 s.
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "200",
}
OWN_PROCESSES = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]


def node_command(address, flags):
    return ray_start(address, flags, cores=2, store_bytes=80_000_000)


class Cluster:
    """What a test's body is given. `nodes` has the driver's node, and another that stays."""

    def __init__(self):
        import ray
        import tensord.ray

        self._processes = {}
        self._network = Network()
        self._spare = None
        declare_no_cloud()
        subprocess.Popen(node_command(HEAD, HEAD_FLAGS))
        second = self._launch()
        wait_until(head_is_up)
        ray.init(_node_ip_address=HEAD, _temp_dir=RAY_FILES)
        self.nodes = [ray.get_runtime_context().get_node_id(), self._await(*second)]
        tensord.ray.start(**SETTINGS)

    def _launch(self):
        node = self._network.add_node()
        start = node_command(node.address, f"--address {HEAD}:{PORT}")
        return node.address, subprocess.Popen(node.command(*OWN_PROCESSES, *OWN_FILES, *start))

    def _await(self, address, process):
        import ray

        def joined():
            assert process.poll() is None, "the node did not start"
            return [node["NodeID"] for node in ray.nodes() if node["NodeManagerAddress"] == address]

        wait_until(lambda: not time.sleep(0.05) and joined())
        [node] = joined()
        self._processes[node] = process
        return node

    def add_node(self):
        return self._await(*self._launch())

    def spare(self):
        """A third node, which a test may lose."""
        if self._spare not in self._processes:
            self._spare = self.add_node()
        return self._spare

    def lose(self, node):
        """Kills every process of the node at once, and waits for Ray to notice."""
        import tensord.ray

        process = self._processes.pop(node)
        process.kill()
        process.wait()
        wait_until(lambda: not time.sleep(0.05) and node not in tensord.ray.nodes())

    def on(self, node):
        """Options that put a task or an actor on that node."""
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        return {"scheduling_strategy": NodeAffinitySchedulingStrategy(node, soft=False)}

    def run(self, script, *arguments):
        """What a Python script prints, as another driver on the head. It must succeed."""
        command = [sys.executable, script, *map(str, arguments)]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def describe(error):
    """With the innermost test's variables, since no assertion here is rewritten by pytest."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    tests = [frame for frame in frames if Path(frame.f_code.co_filename).name.startswith("test_")]
    variables = tests[-1].f_locals.items() if tests else ()
    lines = [f"    {name} = {value!r:.200}\n" for name, value in variables]
    return "".join([*traceback.format_exception(error), *lines])


def main(descriptor):
    connection = Connection(descriptor)
    os.set_inheritable(descriptor, False)
    cluster = Cluster()
    while True:
        try:
            module, name, arguments = connection.recv()
        except EOFError:
            os._exit(0)
        try:
            getattr(importlib.import_module(module), name).body(cluster, **arguments)
            connection.send(None)
        except BaseException as error:
            connection.send(describe(error))


class Driver:
    def __init__(self):
        self._connection, theirs = Pipe()
        self._log = tempfile.TemporaryFile("a+", errors="replace")  # noqa: SIM115
        path = f"{BUILD / 'client/cli'}:{os.environ['PATH']}"
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("RAY_", "TENSORD_"))}
        script = f"from tests.python.ray_cluster import main; main({theirs.fileno()})"
        self._process = subprocess.Popen(
            [*ENDS_WITH_PARENT, *isolated(*OWN_FILES, sys.executable, "-uc", script)],
            env={**inherited, **ENVIRONMENT, "PATH": path},
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            pass_fds=[theirs.fileno()],
        )
        theirs.close()
        atexit.register(self.end)

    def call(self, module, name, arguments):
        start = self._log.seek(0, os.SEEK_END)
        try:
            self._connection.send((module, name, arguments))
            if self._connection.poll(PATIENCE_SECONDS):
                failure = self._connection.recv()
            else:
                failure = "the test did not finish"
                self.end()
        except (EOFError, OSError):
            failure = "the cluster has ended"
        if failure:
            self._log.seek(start)
            pytest.fail(f"{failure}\nThe cluster's output:\n{self._log.read()}", pytrace=False)

    def end(self):
        self._process.kill()
        self._process.wait()


driver = functools.cache(Driver)


def in_cluster(body):
    """The body takes a Cluster, and then any parameters that can be pickled."""

    def test(**arguments):
        module = Path(inspect.getfile(body)).resolve().relative_to(ROOT).with_suffix("")
        driver().call(".".join(module.parts), body.__name__, arguments)

    signature = inspect.signature(body)
    test.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])
    test.__name__, test.__dict__["body"] = body.__name__, body
    test.pytestmark = getattr(body, "pytestmark", [])
    return test
