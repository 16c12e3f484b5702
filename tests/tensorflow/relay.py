"""A loopback relay to a daemon's gRPC port, whose connections a test can cut."""

import os
import socket
import threading
from contextlib import suppress


def port_of(target):
    return int(target.rpartition(":")[2])


class Relay:
    """With a `user`, the daemon sees connections that belong to that user."""

    def __init__(self, daemon, user=None):
        self._port = port_of(daemon.target)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._user = user
        self._sockets = []
        self.target = f"grpc://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def cut(self):
        """Ends the connections so far. New ones are still accepted."""
        sockets, self._sockets = self._sockets, []
        for end in sockets:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError):
            while True:
                near, far = self._listener.accept()[0], socket.socket()
                if self._user is not None:
                    os.fchown(far.fileno(), self._user, -1)
                far.connect(("127.0.0.1", self._port))
                self._sockets += [near, far]
                for ends in (near, far), (far, near):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    @staticmethod
    def _pump(source, sink):
        with source, suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)
