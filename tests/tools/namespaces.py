"""Several machines on one, as network namespaces that are joined by a bridge.

All of it lies inside a user namespace, so it needs no privilege and cannot reach the host's
network. A test starts a script with `isolated`, and the script makes a `Network`:

    subprocess.run(isolated(sys.executable, "script.py"), check=True)

    with Network() as network:
        node = network.add_node()
        subprocess.Popen(node.command("tensord", "--listen", f"{node.address}:7070"))
        with node.partitioned():
            ...
"""

import os
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import TracebackType

# Reserved for documentation, so that it is nobody's.
SUBNET = "192.0.2"
BRIDGE = "switch"
MOST_NODES = 16
HOST_NAMESPACE = "TENSORD_TEST_HOST_NAMESPACE"
# Goes before `isolated`, whose first process ignores the signals that end its caller.
ENDS_WITH_PARENT = ["setpriv", "--pdeathsig", "KILL"]

Word = str | os.PathLike[str]


def current_namespace() -> str:
    return str(Path("/proc/self/ns/net").readlink())


def isolated(*command: Word) -> list[Word]:
    """Runs `command` with a network of its own. Whatever it has started ends when it does."""
    return [
        *("env", f"{HOST_NAMESPACE}={current_namespace()}"),
        *("unshare", "--user", "--map-root-user", "--net"),
        *("--pid", "--fork", "--kill-child", "--mount-proc"),
        *command,
    ]


def require_isolation(what: str) -> None:
    if os.environ.get(HOST_NAMESPACE, current_namespace()) == current_namespace():
        raise RuntimeError(f"{what} is only for a process that was started by `isolated`")


def why_unavailable() -> str | None:
    """What keeps this user from making such networks here, if anything."""
    probe = isolated("sh", "-c", 'PATH="$PATH:/usr/sbin:/sbin" ip link add type veth')
    result = subprocess.run(probe, capture_output=True, text=True, check=False)
    return f"no network namespaces: {result.stderr.strip()}" if result.returncode else None


def configure(*lines: str, prefix: list[Word] | None = None) -> None:
    environment = {**os.environ, "PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}
    command = [*(prefix or []), "ip", "-batch", "-"]
    subprocess.run(command, input="\n".join(lines) + "\n", text=True, env=environment, check=True)


def hardware_address(number: int) -> str:
    return f"02:00:00:00:00:{number:02x}"


def neighbours(device: str) -> Iterator[str]:
    """Fixed, since a failure of ARP would give a partition away, and outlast it."""
    for number in range(1, MOST_NODES + 2):
        yield f"neighbour add {SUBNET}.{number} lladdr {hardware_address(number)} dev {device}"


class Node:
    """A machine with one interface, at `address`."""

    def __init__(self, number: int) -> None:
        self.address = f"{SUBNET}.{number}"
        self._port = f"port{number}"
        self._holder = subprocess.Popen(
            ["unshare", "--net", "sh", "-c", "echo && exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout
        if not self._holder.stdout.readline():
            raise RuntimeError("cannot make a network namespace")
        configure(
            f"link add {self._port} type veth peer name eth0 netns {self._holder.pid}",
            f"link set {self._port} master {BRIDGE} up",
        )
        configure(
            "link set lo up",
            f"address add {self.address}/24 dev eth0",
            f"link set eth0 address {hardware_address(number)} up",
            *neighbours("eth0"),
            f"route add default via {Network.address}",
            prefix=self.command(),
        )

    def command(self, *command: Word) -> list[Word]:
        """Runs `command` on this node, as the very process that is started."""
        return ["nsenter", f"--net=/proc/{self._holder.pid}/ns/net", *command]

    def unplug(self) -> None:
        """Its packets vanish, in both directions, and nobody is told."""
        configure(f"link set {self._port} nomaster")

    def plug_in(self) -> None:
        configure(f"link set {self._port} master {BRIDGE}")

    @contextmanager
    def partitioned(self) -> Iterator[None]:
        self.unplug()
        try:
            yield
        finally:
            self.plug_in()

    def close(self) -> None:
        self._holder.kill()
        self._holder.communicate()


class Network:
    """The calling process is on it too, at `address`."""

    address = f"{SUBNET}.1"

    def __init__(self) -> None:
        require_isolation("a Network")
        if any(name == BRIDGE for _, name in socket.if_nameindex()):
            raise RuntimeError("this process has a Network already")
        self._nodes: list[Node] = []
        configure(
            "link set lo up",
            f"link add {BRIDGE} address {hardware_address(1)} type bridge",
            f"address add {self.address}/24 dev {BRIDGE}",
            f"link set {BRIDGE} up",
            *neighbours(BRIDGE),
        )

    def add_node(self) -> Node:
        if len(self._nodes) == MOST_NODES:
            raise RuntimeError(f"a Network has at most {MOST_NODES} nodes")
        self._nodes.append(Node(len(self._nodes) + 2))
        return self._nodes[-1]

    def __enter__(self) -> "Network":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        for node in self._nodes:
            node.close()
        configure(f"link delete {BRIDGE}")
