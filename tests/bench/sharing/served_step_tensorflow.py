"""The client of the tiny step. Its target is an address, or "own" for TensorFlow's server."""

import socket
import subprocess
import sys
import time

import tensorflow.compat.v1 as tf

from tests.bench.contest import serve
from tests.tools.namespaces import configure, require_isolation

HOST, PORT = "127.0.0.1", 2222  # in a network with nothing else, so the port is free
OWN_ADDRESS = f"{HOST}:{PORT}"


def config_of(threads: int) -> tf.ConfigProto:
    return tf.ConfigProto(inter_op_parallelism_threads=threads)


def be_server(threads: int) -> None:
    require_isolation("TensorFlow's server, which listens on every interface,")
    tf.distribute.Server({"local": [OWN_ADDRESS]}, config=config_of(threads)).join()


def is_listening() -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, PORT)) == 0


def start_server(threads: int) -> str:
    """It ends with the namespaces."""
    require_isolation("TensorFlow's server")
    configure("link set lo up")
    command = [sys.executable, "-m", __spec__.name, "server", str(threads)]
    server = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=sys.stderr)
    while not is_listening():
        if server.poll() is not None:
            sys.exit("TensorFlow's server did not start")
        time.sleep(0.05)
    return f"grpc://{OWN_ADDRESS}"


def be_client(target: str, threads: int) -> None:
    tf.disable_v2_behavior()
    counter = tf.Variable(0, dtype=tf.int64)
    step = counter.assign_add(1)
    with tf.Session(target, config=config_of(threads)) as session:
        session.run(counter.initializer)

        def attempt() -> tuple[float, float]:
            start = time.perf_counter()
            count = session.run(step)
            return time.perf_counter() - start, float(count)

        serve(tf.__version__, attempt)


def main(target: str, threads: int) -> None:
    if target == "server":
        be_server(threads)
    else:
        be_client(start_server(threads) if target == "own" else target, threads)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
