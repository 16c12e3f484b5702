"""A relay on loopback that counts bytes, and cuts or stalls a connection once it has carried many.

Only a side connection ever carries that many, so the session's own is left alone.
"""

import socket
import threading
from contextlib import suppress


class Throttle:
    def __init__(self, daemon):
        self._port = daemon.port
        self._listener = socket.create_server(("127.0.0.1", 0))
        scheme = daemon.address.partition(":")[0]
        self.address = f"{scheme}://127.0.0.1:{self._listener.getsockname()[1]}"
        self.cut_after = self.stall_after = float("inf")
        self.stalled, self.resume = threading.Event(), threading.Event()
        self.refuses = False
        self.connections = 0
        self._chunks = []
        threading.Thread(target=self._accept, daemon=True).start()

    @property
    def carried(self):
        return sum(self._chunks)

    def close(self):
        self.resume.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                self.connections += 1
                threading.Thread(target=self._relay, args=(near,), daemon=True).start()

    def _relay(self, near):
        with near, suppress(OSError), socket.create_connection(("127.0.0.1", self._port)) as far:
            if self.refuses:
                return
            back = threading.Thread(target=self._pump, args=(far, near), daemon=True)
            back.start()
            self._pump(near, far)
            back.join()

    def _pump(self, source, target):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        total = 0
        with suppress(OSError):
            while total < self.cut_after and (chunk := source.recv(1 << 16)):
                if total >= self.stall_after:
                    self.stalled.set()
                    self.resume.wait()
                target.sendall(chunk)
                self._chunks.append(len(chunk))
                total += len(chunk)
        for end in (source, target):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
