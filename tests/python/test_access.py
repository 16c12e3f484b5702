"""Clients of other users, and in containers."""

import os
import shutil
import stat
import subprocess
import sys
import tempfile
import textwrap
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import tensord

from tests.python.support import BUILD, LARGE, PACKAGE, Daemon, wait_until
from tests.tools.private_daemon import is_listening

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 and "CI" not in os.environ, reason="only root can become another user"
)

OWNER, MEMBER, GROUP, OTHER_GROUP = 61001, 61002, 61010, 61011
NAMESPACES = ["unshare", "--pid", "--mount", "--ipc", "--net", "--uts", "--kill-child"]


@pytest.fixture
def folder():
    """Unlike pytest's own, any user may enter it."""
    with tempfile.TemporaryDirectory(prefix="tensord-") as name:
        os.chown(name, OWNER, -1)
        Path(name).chmod(0o755)
        yield Path(name)


@contextmanager
def launched(*command):
    with subprocess.Popen(
        command,
        env=os.environ | {"PYTHONPATH": f"{PACKAGE}:{Path(__file__).parents[2]}"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def as_owner(folder, groups):
    """The command for a daemon that is not root's. The build may be out of its user's reach."""
    program = shutil.copy(BUILD / "daemon/tensord", folder)
    identity = [f"--reuid={OWNER}", f"--regid={OWNER}", f"--groups={groups}"]
    return ["setpriv", *identity, program, f"--socket={folder}/socket", f"--socket-group={GROUP}"]


@contextmanager
def connection_as(address, group, supplementary):
    own_group, own_groups = os.getegid(), os.getgroups()
    os.setgroups(supplementary)
    os.setegid(group)
    os.seteuid(MEMBER)
    try:
        session = tensord.connect(str(address))
    finally:
        os.seteuid(0)
        os.setegid(own_group)
        os.setgroups(own_groups)
    with session:
        yield session


def test_a_group_is_admitted_and_no_one_else(folder):
    address = folder / "socket"
    with launched(*as_owner(folder, GROUP)):
        wait_until(lambda: is_listening(str(address)))
        facts = address.stat()
        assert (facts.st_uid, facts.st_gid, stat.S_IMODE(facts.st_mode)) == (OWNER, GROUP, 0o660)
        with connection_as(address, GROUP, []) as session:
            session.put(np.ones(LARGE), "table")
        with connection_as(address, OTHER_GROUP, [*range(60000, 60500), GROUP]) as session:
            assert session.get("table").numpy().sum() == LARGE

        for mode, cause in (0o660, "--socket-group"), (0o666, f"group {GROUP}, not user {MEMBER}"):
            address.chmod(mode)
            refused = pytest.raises(tensord.PermissionDenied, match=cause)
            with refused, connection_as(address, OTHER_GROUP, [OTHER_GROUP]):
                pass


def test_a_group_that_cannot_be_served_is_explained(folder):
    def refusal(*command):
        variables = {"XDG_RUNTIME_DIR": str(folder / "run"), "TENSORD_ADDRESS": ""}
        command = [*command, "--exit-when-idle=0"]
        result = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
        assert result.returncode == 1 and not (folder / "socket").exists()
        return result.stderr

    (folder / "run").mkdir()
    outsider = as_owner(folder, OTHER_GROUP)
    assert f"must itself be in group {GROUP}" in refusal(*outsider)
    assert 'no group "no such"' in refusal(*outsider, "--socket-group=no such")
    assert "private socket" in refusal(BUILD / "daemon/tensord", "--socket-group=root")


def test_a_container_needs_only_the_socket(folder):
    """It runs as another user, and sees neither /dev/shm nor the rest of the socket's folder."""
    script = f"""
        import os, subprocess, sys, numpy as np, tensord
        from tests.python.support import is_in_daemon_memory
        subprocess.run(["sh", "-ec", '''
            mount -t tmpfs none /run && mount -t tmpfs none /dev/shm
            touch /run/socket && mount --bind -o ro {folder}/socket /run/socket
            mount -t tmpfs none {folder}
        '''], check=True)
        tensord.connect("/run/socket").put(np.ones(1)).numpy()  # imports all that it will need
        os.setgroups([{GROUP}]), os.setgid({MEMBER}), os.setuid({MEMBER})
        session = tensord.connect("/run/socket")
        tensor = session.get("table")
        table = tensor.numpy()
        session.put(table * 2, "doubled")
        print(os.getpid(), is_in_daemon_memory(table.ctypes.data), table.sum(), flush=True)
        sys.stdin.read()
    """
    daemon = Daemon(str(folder / "socket"), f"--socket-group={GROUP}")
    command = [*NAMESPACES, "--mount-proc", sys.executable, "-c", textwrap.dedent(script)]
    try:
        with tensord.connect(daemon.address) as session:
            session.put(np.ones(LARGE, int), "table")
            with launched(*command) as container:
                assert container.stdout.readline().split() == ["1", "True", str(LARGE)]
                assert session.get("doubled").numpy().sum() == 2 * LARGE
                task = Path(f"/proc/{container.pid}/task/{container.pid}")
                pid = int((task / "children").read_text())
                name = Path(f"/proc/{pid}/comm").read_text().strip()
                assert f"{name}[{pid}]" in listing(daemon.address)
            wait_until(lambda: f"[{pid}]" not in listing(daemon.address))
    finally:
        daemon.kill()


def test_a_daemon_in_a_container_serves_clients_that_it_cannot_see(folder):
    address = str(folder / "socket")
    with launched(*NAMESPACES, "--mount-proc", BUILD / "daemon/tensord", "--socket", address):
        wait_until(lambda: is_listening(address))
        with tensord.connect(address) as session:
            tensor = session.put(np.ones(LARGE))
            assert tensor.numpy().sum() == LARGE
            assert " unknown " in listing(address)


def listing(address):
    command = [BUILD / "client/cli/tensorctl", "--address", address, "ls"]
    return subprocess.check_output(command, text=True)
