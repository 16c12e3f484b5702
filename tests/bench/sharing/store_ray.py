"""Ray as the store, with one node in this process's namespaces, which end with it."""

import json
import os
import subprocess
import sys
import time
from typing import Any

import ray

from tests.bench.contest import serve
from tests.bench.sharing.store import Words, attempt_at, words
from tests.tools import offline_ray
from tests.tools.namespaces import Network

# Of the machine's memory. The store's file is sparse, and its tmpfs may have half.
STORE_SHARE = 0.4
SETTINGS = {
    "automatic_object_spilling_enabled": False,  # a full store is an error, and not a slow put
    "free_objects_period_milliseconds": 0,  # so that the next put finds the same pages
}


def start_ray() -> None:
    address = Network().address
    offline_ray.declare_no_cloud()
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    settings = json.dumps(SETTINGS, separators=(",", ":"))
    command = offline_ray.ray_start(
        address,
        f"{offline_ray.HEAD_FLAGS} --system-config={settings}",
        cores=len(os.sched_getaffinity(0)),
        store_bytes=int(STORE_SHARE * memory),
    )
    head = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=sys.stderr)
    while not offline_ray.head_is_up():
        if head.poll() is not None:
            sys.exit("Ray did not start")
        time.sleep(0.05)
    ray.init(
        f"{address}:{offline_ray.PORT}",
        _node_ip_address=address,
        _temp_dir=offline_ray.RAY_FILES,
        log_to_driver=False,
    )


class Ray:
    def put(self, array: Words) -> Any:
        return ray.put(array)

    def put_elsewhere(self, size: int) -> Any:
        """A task's result is the caller's own, so a get need not ask the worker about it."""
        reference = ray.remote(max_calls=1)(words).remote(size)  # no worker is left to idle
        ray.wait([reference])
        return reference

    def get(self, reference: Any) -> Words:
        array: Words = ray.get(reference)
        return array


if __name__ == "__main__":
    start_ray()
    serve(ray.__version__, attempt_at(Ray(), sys.argv[1], int(sys.argv[2])))
