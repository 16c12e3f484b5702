"""Finding and calling this package's actors, with Ray's failures turned into tensord's."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import Any

import ray

from tensord._errors import Error, FailedPrecondition, Unavailable

NAMESPACE = "tensord"
OVERSEER = "overseer"

# Ray's health checks give up on a silent node in about a minute.
PATIENCE_SECONDS = 90.0


def keeper_name(node: str) -> str:
    return f"keeper-{node}"


def find(name: str) -> Any:
    """The live actor, or None."""
    try:
        return ray.get_actor(name, namespace=NAMESPACE)
    except ValueError:
        return None
    except ray.exceptions.GetTimeoutError as error:
        raise Unavailable("Ray's head node does not answer") from error


def overseer() -> Any:
    actor = find(OVERSEER) if ray.is_initialized() else None
    if actor is None:
        raise FailedPrecondition("tensord is not running on Ray: call tensord.ray.start() first")
    return actor


def this_node() -> str:
    if not ray.is_initialized():
        raise FailedPrecondition("this process is not in a Ray cluster: call ray.init() first")
    return str(ray.get_runtime_context().get_node_id())


def lost(node: str) -> Unavailable:
    return Unavailable(f"the daemon of Ray node {node} is gone")


def result(call: Any, node: str) -> Any:
    """What a call to an actor on `node` returns."""
    try:
        return ray.get(call, timeout=PATIENCE_SECONDS)
    except ray.exceptions.RayTaskError as error:
        raise error.cause if isinstance(error.cause, Error) else error from None
    except ray.exceptions.GetTimeoutError:
        raise Unavailable(f"Ray node {node} gave no answer in {PATIENCE_SECONDS:g} s") from None
    except (ray.exceptions.RayActorError, ray.exceptions.ActorUnschedulableError) as error:
        raise lost(node) from error


def ask_keeper(node: str, method: str, *arguments: object) -> Any:
    keeper = find(keeper_name(node))
    if keeper is None:
        raise lost(node)
    return result(getattr(keeper, method).remote(*arguments), node)


def _check(keeper: Any, node: str) -> None:
    try:
        result(keeper.check.remote(), node)
    except FailedPrecondition:
        ray.kill(keeper)  # so that the next need is a new attempt
        raise


def await_daemon(node: str) -> None:
    """Starts the node's daemon if it has none, and returns once it serves."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        keeper = find(keeper_name(node)) or result(overseer().cover.remote(node), node)
        with suppress(Unavailable):  # Ray has yet to see that the keeper, or the node, has died
            return _check(keeper, node)
        time.sleep(0.1)
    raise lost(node)
