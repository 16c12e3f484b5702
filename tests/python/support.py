"""Daemons and other Python processes for the tests."""

import os
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from pathlib import Path

from tests.tools.private_daemon import PATIENCE_SECONDS, is_listening, wait_until

BUILD = Path(os.environ.get("TENSORD_BUILD", "build/test")).resolve()
PACKAGE = BUILD / "client/python"

# Elements enough for a tensor to be mapped, where a small one is copied.
LARGE = 1 << 18

FEW_DESCRIPTORS = ["sh", "-c", 'ulimit -n 256 && exec "$@"', "sh"]


def is_in_daemon_memory(address):
    mappings = Path("/proc/self/maps").read_text().splitlines()
    ranges = [line.split()[0].split("-") for line in mappings if "memfd:" in line]
    return any(int(start, 16) <= address < int(end, 16) for start, end in ranges)


class Daemon:
    """A private daemon that a test may kill and replace. It may open only 256 descriptors."""

    def __init__(self, address, *flags):
        self.address, self._flags = address, flags
        self.start()

    def start(self, *flags, stderr=None):
        command = [*FEW_DESCRIPTORS, BUILD / "daemon/tensord", "--socket", self.address]
        self.process = subprocess.Popen([*command, *self._flags, *flags], stderr=stderr)
        wait_until(lambda: self.process.poll() is not None or is_listening(self.address))
        assert self.process.poll() is None

    def kill(self):
        self.process.kill()
        self.process.wait()

    @contextmanager
    def client(self, script):
        """Runs `script` in a new interpreter, under the same limit, with `session` connected."""
        start = "import os, sys, numpy as np, tensord\nsession = tensord.connect()\n"
        with subprocess.Popen(
            [*FEW_DESCRIPTORS, sys.executable, "-uc", start + textwrap.dedent(script)],
            env={**os.environ, "PYTHONPATH": str(PACKAGE), "TENSORD_ADDRESS": self.address},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    def run(self, script):
        """What `script` printed. It must succeed."""
        with self.client(script) as process:
            output, _ = process.communicate(timeout=PATIENCE_SECONDS)
        assert process.returncode == 0
        return output.strip()
