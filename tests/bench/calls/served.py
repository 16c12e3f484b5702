"""Runs a contender's program beside a server of its own: SERVER CORES BUILD PROGRAM [ARGUMENT...].

SERVER is "redis", "tensord" or "none". CORES is "all", or "one" to keep both to the same core.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.tools.private_daemon import PATIENCE_SECONDS, is_listening, private_daemon


@contextmanager
def private_redis() -> Iterator[str]:
    """Yields its socket. It has no port, and saves nothing."""
    with tempfile.TemporaryDirectory(prefix="redis-") as folder:
        address = f"{folder}/socket"
        command = ["redis-server", "--port", "0", "--unixsocket", address, "--dir", folder]
        command += ["--save", "", "--appendonly", "no"]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=sys.stderr) as server:
            try:
                deadline = time.monotonic() + PATIENCE_SECONDS
                while not is_listening(address):
                    if server.poll() is not None or time.monotonic() > deadline:
                        sys.exit("Redis did not start")
                    time.sleep(0.01)
                yield address
            finally:
                server.terminate()


def main(server: str, cores: str, build: str, *command: str) -> int:
    if cores == "one":
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    if server == "none":
        return subprocess.call(command)
    if server == "tensord":
        with private_daemon(Path(build)) as address:
            return subprocess.call(command, env=os.environ | {"TENSORD_ADDRESS": address})
    if not shutil.which("redis-server") or not Path(command[0]).exists():
        sys.exit("this needs redis-server, and a build that found hiredis (libhiredis-dev)")
    with private_redis() as address:
        return subprocess.call(command, env=os.environ | {"REDIS_SOCKET": address})


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
