"""A private daemon that serves TensorFlow clients on loopback."""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

from tests.tools.private_daemon import PATIENCE_SECONDS, is_listening, wait_until

BUILD = Path(os.environ.get("TENSORD_BUILD", Path(__file__).parents[2] / "build/test")).resolve()
SANITIZER_REPORT = re.compile(r"Sanitizer|runtime error:")


class Daemon:
    """`target` is for TensorFlow's sessions, and `address` for native clients."""

    def __init__(self, *flags, has_gpus=False):
        self._folder = tempfile.TemporaryDirectory(prefix="tensord-")
        self._log = Path(self._folder.name, "log")
        self.address = f"{self._folder.name}/socket"
        command = [BUILD / "daemon/tensord", "--socket", self.address, "--grpc", "127.0.0.1:0"]
        environment = dict(os.environ)
        if has_gpus:
            del environment["CUDA_VISIBLE_DEVICES"]
            environment["LD_LIBRARY_PATH"] = str(BUILD / "tests/cuda/standin")
        with self._log.open("w") as log:
            self.process = subprocess.Popen([*command, *flags], stderr=log, env=environment)
        try:
            wait_until(lambda: self.process.poll() is not None or is_listening(self.address))
            assert self.process.poll() is None, f"the daemon did not start:\n{self.log()}"
            self.target = re.search(r"serving TensorFlow clients on (grpc://\S+)", self.log())[1]
        except BaseException:
            self.process.kill()
            raise

    def log(self):
        return self._log.read_text(errors="replace")

    def tensorctl(self, *arguments):
        """What `tensorctl --json` prints, which has the key "error" if the command failed."""
        command = [BUILD / "client/cli/tensorctl", "--address", self.address, "--json", *arguments]
        result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
        assert not SANITIZER_REPORT.search(result.stderr), result.stderr
        return json.loads(result.stdout)

    def stat(self, counter):
        return self.tensorctl("stats")[counter]

    def kill(self):
        """Ends it as a crash would, in place of `stop`."""
        self.process.kill()
        self.process.wait()
        self._folder.cleanup()

    def stop(self):
        """Fails unless the daemon exits cleanly."""
        self.process.terminate()
        try:
            status = self.process.wait(PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            status = self.process.wait()
        log = self.log()
        self._folder.cleanup()
        assert status == 0 and not SANITIZER_REPORT.search(log), f"exit status {status}:\n{log}"
