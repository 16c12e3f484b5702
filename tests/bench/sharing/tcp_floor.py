"""A byte to another process and back, over loopback TCP."""

import os
import socket
import time

from tests.bench.contest import serve


def main() -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        near = socket.create_connection(listener.getsockname())
        far, _ = listener.accept()
    if not os.fork():
        near.close()
        while byte := far.recv(1):
            far.send(byte)
        os._exit(0)

    def attempt() -> tuple[float, float]:
        start = time.perf_counter()
        near.send(b"x")
        near.recv(1)
        return time.perf_counter() - start, 0

    serve("TCP", attempt)


if __name__ == "__main__":
    main()
