"""A network that fails on demand, between two loopback ports."""

import select
import socket
import threading
from contextlib import contextmanager, suppress


class Relay:
    """`lifetimes` yields how many bytes each connection carries, both ways together."""

    def __init__(self, port):
        self._target = port
        self.lifetimes = iter(())
        self.connections = 0
        self._is_down = False
        self._lock = threading.Lock()
        self._sockets, self._threads = set(), []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                self._threads.append(threading.Thread(target=self._serve, args=[near], daemon=True))
                self._threads[-1].start()

    def _serve(self, near):
        with near, socket.socket() as far, suppress(OSError):
            with self._lock:
                if self._is_down:
                    return
                far.connect(("127.0.0.1", self._target))
                self._sockets |= {near, far}
                self.connections += 1
                left = next(self.lifetimes, 1 << 60)
            try:
                self._carry({near: far, far: near}, left)
            finally:
                with self._lock:
                    self._sockets -= {near, far}

    @staticmethod
    def _carry(other, left):
        for end in other:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while left:
            for end in select.select(list(other), [], [])[0]:
                if not (data := end.recv(min(left, 1 << 16))):
                    return
                other[end].sendall(data)
                left -= len(data)

    def cut(self):
        with self._lock:
            for end in self._sockets:
                with suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)

    @contextmanager
    def outage(self):
        self._is_down = True
        self.cut()
        try:
            yield
        finally:
            self._is_down = False

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        with self.outage():
            for thread in self._threads:
                thread.join()
        self._listener.close()
