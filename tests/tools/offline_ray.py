"""Starts Ray so that it asks nothing of the outside. Only for a process started by `isolated`."""

import sys
from pathlib import Path

from tests.tools.namespaces import require_isolation

RAY_FILES = "/dev/shm/ray"
PORT = 6379
HEAD_FLAGS = f"--head --include-dashboard=false --no-monitor --temp-dir {RAY_FILES} --port {PORT}"

# Goes before the command of a node, which then leaves no file behind.
OWN_FILES = ["sh", "-c", 'mount -t tmpfs tmpfs /dev/shm && exec "$@"', "sh"]

# For all of Ray's processes, drivers included.
OFFLINE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "HOME": "/dev/shm",
    # Keeps Ray's processes from looking up their route to a public DNS server: see RAY_COMMAND.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Nothing here needs these, and they take seconds of CPU.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_memory_monitor_refresh_ms": "0",
    "OPENBLAS_NUM_THREADS": "1",
}

# `ray`, which may join a cluster in spite of that setting, and is told its address.
RAY_COMMAND = """
from ray._private import ray_constants, services
from ray.scripts.scripts import main
ray_constants.ENABLE_RAY_CLUSTER = True
services.node_ip_address_from_perspective = lambda *_: {address!r}
main()
"""


def declare_no_cloud() -> None:
    """With no such file Ray asks clouds' metadata services where it is, statistics or not."""
    require_isolation("Ray")
    Path.home().joinpath("ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")


def ray_start(address: str, flags: str, *, cores: int, store_bytes: int) -> list[str]:
    common = (
        f"--block --disable-usage-stats --include-log-monitor=false --node-ip-address {address} "
        f"--num-cpus {cores} --num-gpus 0 --object-store-memory {store_bytes}"
    )
    script = RAY_COMMAND.format(address=address)
    return [sys.executable, "-c", script, "start", *f"{common} {flags}".split()]


def head_is_up() -> bool:
    return any(Path(RAY_FILES).glob("session_latest/sockets/raylet"))
