"""Daemons with --listen on loopback, and their credentials."""

import os
import re
import subprocess
from pathlib import Path

from tests.python.support import BUILD, Daemon


def tensorctl(*arguments, **environment):
    return subprocess.run(
        [BUILD / "client/cli/tensorctl", *map(str, arguments)],
        env={**os.environ, **{name: str(value) for name, value in environment.items()}},
        capture_output=True,
        text=True,
    )


class Keys:
    def __init__(self, folder, *arguments):
        assert tensorctl("credentials", folder, *arguments).returncode == 0
        self.token, self.read_token = folder / "token", folder / "read-token"
        self.certificate, self.key = folder / "cert.pem", folder / "key.pem"
        self.token_flags = ["--token-file", self.token, "--read-token-file", self.read_token]
        self.tls_flags = ["--tls-cert", self.certificate, "--tls-key", self.key]


class ListeningDaemon(Daemon):
    """Its `address` is the remote one, and stays the same when it is started again."""

    def __init__(self, folder, keys, *flags, tls=True):
        self.socket, self.keys, self.port = str(folder / "socket"), keys, 0
        self._log = Path(folder, "log")
        super().__init__(self.socket, *keys.token_flags, *(keys.tls_flags if tls else []), *flags)

    def start(self):
        self.address = self.socket
        with self._log.open("w") as log:
            super().start("--listen", f"127.0.0.1:{self.port}", stderr=log)
        self.address = re.search(r"remote clients on (\S+)", self.log())[1]
        self.port = int(self.address.rpartition(":")[2])

    def log(self):
        return self._log.read_text()

    def connect(self, token_file=None):
        import tensord

        token_file = token_file or self.keys.token
        return tensord.connect(self.address, token_file=token_file, ca_file=self.keys.certificate)

    def tensorctl(self, *arguments, token_file=None):
        return tensorctl(
            *arguments,
            TENSORD_ADDRESS=self.address,
            TENSORD_TOKEN_FILE=token_file or self.keys.token,
            TENSORD_CA_FILE=self.keys.certificate,
        )
