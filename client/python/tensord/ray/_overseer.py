"""Starting and stopping the cluster's daemons, and the one actor that gives each node a keeper."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tensord._errors import Error, FailedPrecondition, InvalidArgument, Unavailable
from tensord.ray import _actors
from tensord.ray._daemon import RESERVED_SETTINGS
from tensord.ray._keeper import Keeper

_POLL_SECONDS = 1.0

# These belong to the cluster and not to a job, and take none of the CPUs that tasks ask for.
_ACTOR = {
    "namespace": _actors.NAMESPACE,
    "lifetime": "detached",
    "get_if_exists": True,
    "num_cpus": 0,
}


def nodes() -> list[str]:
    """The ids of the cluster's live nodes, sorted."""
    _actors.this_node()
    return sorted(node["NodeID"] for node in ray.nodes() if node["Alive"])


class Overseer:
    """It has no state but its settings, so Ray can restart it on any node."""

    def __init__(self, settings: Mapping[str, object]) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._is_stopping = False
        threading.Thread(target=self._greet_new_nodes, daemon=True).start()

    def _greet_new_nodes(self) -> None:
        """Once each, so that a daemon that cannot start is tried again only when it is needed."""
        greeted: set[str] = set()
        while True:
            with suppress(Error, ray.exceptions.RayError):
                live = set(nodes())
                for node in live - greeted:
                    self._keeper(node)
                greeted = live
            time.sleep(_POLL_SECONDS)

    def _keeper(self, node: str) -> Any:
        with self._lock:
            if self._is_stopping:
                raise FailedPrecondition("tensord.ray.stop() has been called")
            options = {
                "name": _actors.keeper_name(node),
                "scheduling_strategy": NodeAffinitySchedulingStrategy(node, soft=False),
                # Ray would hide the GPUs from an actor that reserves none.
                "runtime_env": {"env_vars": {"RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1"}},
            }
            return ray.remote(Keeper).options(**_ACTOR, **options).remote(self._settings)

    def settings(self) -> Mapping[str, object]:
        return self._settings

    def cover(self, node: str) -> Any:
        """The node's keeper, which is made if there is none, and may still be starting."""
        if node not in nodes():
            raise Unavailable(f"Ray node {node} is lost, or was never in this cluster")
        return self._keeper(node)

    def retire(self) -> None:
        with self._lock:
            self._is_stopping = True


def start(**settings: str | float | bool | os.PathLike[str]) -> None:
    """Starts a daemon on every node, and on each that joins later, unless they run already.

    Settings are the daemon's flags, as in `memory_limit="8G"`, and `port`, where it listens.
    """
    if reserved := sorted(RESERVED_SETTINGS.intersection(settings)):
        raise InvalidArgument(f"tensord.ray does not take {reserved[0]!r}: it manages that itself")
    wanted = {
        name: str(Path(value).absolute()) if isinstance(value, os.PathLike) else value
        for name, value in settings.items()
    }
    here, is_new = _actors.this_node(), _actors.find(_actors.OVERSEER) is None
    options = {
        "name": _actors.OVERSEER,
        "max_restarts": -1,
        "max_task_retries": -1,
        "scheduling_strategy": "DEFAULT",  # and not the caller's placement group
    }
    overseer = ray.remote(Overseer).options(**_ACTOR, **options).remote(wanted)
    running = _actors.result(overseer.settings.remote(), here)
    if wanted and wanted != running:
        raise FailedPrecondition(f"tensord runs with the settings {running}: call stop() first")
    try:
        for node in nodes():
            _actors.await_daemon(node)
    except Error:
        if is_new:
            stop()
        raise


def stop() -> None:
    """Ends every node's daemon, and with it all its tensors. Views stay valid."""
    here, overseer = _actors.this_node(), _actors.find(_actors.OVERSEER)
    if overseer is not None:
        _actors.result(overseer.retire.remote(), here)
    keepers = {node: _actors.find(_actors.keeper_name(node)) for node in nodes()}
    calls = [keeper.stop.remote() for keeper in keepers.values() if keeper]
    ray.wait(calls, num_returns=len(calls))
    for actor in filter(None, [*keepers.values(), overseer]):
        ray.kill(actor)
