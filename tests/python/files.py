"""Running tensorctl put and get against one daemon, which a module's tests share."""

import io
import json
import struct
import subprocess

import numpy as np
import tensord

from tests.python.support import BUILD, Daemon, wait_until
from tests.tools.private_daemon import PATIENCE_SECONDS


class Tensorctl:
    def __init__(self, address, session):
        self.session = session
        self.command = [BUILD / "client/cli/tensorctl", "--address", address]

    def run(self, *words, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        return subprocess.run([*self.command, *words], timeout=PATIENCE_SECONDS, **options)

    def __call__(self, *words, **options):
        """Its output. It must succeed, and say nothing else."""
        result = self.run(*words, **options)
        assert (result.returncode, result.stderr) == (0, b"")
        return result.stdout

    def refusal(self, *words, status=1, **options):
        result = self.run(*words, **options)
        assert (result.returncode, result.stdout) == (status, b""), result.stderr
        return result.stderr.decode()

    def members(self, name):
        return {key: tensor.numpy() for key, tensor in self.session.wait(name).items()}

    def wait_until_empty(self):
        counters = ("names", "handles", "pins", "bytes_in_use")
        wait_until(lambda: not any(self.session.stats()[counter] for counter in counters))


def running_tensorctl(tmp_path_factory):
    daemon = Daemon(str(tmp_path_factory.mktemp("daemon") / "socket"), "--memory-limit", "512M")
    try:
        with tensord.connect(daemon.address) as session:
            yield Tensorctl(daemon.address, session)
    finally:
        daemon.kill()


def assert_same(found, expected):
    """Two mappings of arrays. Byte order is no difference, and nor is how strings are kept."""
    assert sorted(found) == sorted(expected)
    for key, array in expected.items():
        assert found[key].shape == array.shape, key
        if array.dtype.kind in "SUO":
            wanted = [item.encode() if isinstance(item, str) else item for item in array.flat]
            assert list(found[key].flat) == wanted, key
        else:
            assert found[key].dtype.name == array.dtype.name, key
            assert found[key].tobytes() == np.asarray(array, found[key].dtype).tobytes(), key


def saved(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def npy_bytes(header, data=b""):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + data


def npy_of(descr, shape, data=b""):
    return npy_bytes(repr({"descr": descr, "fortran_order": False, "shape": shape}), data)


def safetensors_bytes(header, data=b""):
    text = (header if isinstance(header, str) else json.dumps(header)).encode()
    return struct.pack("<Q", len(text)) + text + data
