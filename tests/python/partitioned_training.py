"""Trains on a daemon in another network namespace, with and without partitions.

Prints what came of it as JSON. test_outages.py runs this in isolation, with a folder of keys.
"""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tensord

from tests.python.support import BUILD, wait_until
from tests.tools.namespaces import Network
from tests.tools.private_daemon import is_listening

STEPS = 60
GRACE = 3


def train(session, before_step):
    """A step that was lost or repeated would change both results."""
    random = np.random.default_rng(0)
    g = tensord.Graph()
    x, y = g.placeholder("float64"), g.placeholder("float64")
    weights, steps = g.variable(np.zeros((8, 1))), g.variable(0, trainable=False)
    error = x @ weights - y
    step = [tensord.optimizers.Momentum(0.01).minimize((error * error).reduce_mean())]
    step.append(steps.assign_add(1))
    session.run(g.initializer())
    for number in range(STEPS):
        batch = random.normal(size=(32, 8))
        before_step(number)
        session.run(step, {x: batch, y: batch @ np.arange(8.0)[:, None]})
    return {"weights": session.run(weights).ravel().tolist(), "steps": int(session.run(steps))}


def main(folder):
    with Network() as network, ThreadPoolExecutor() as pool:
        node, local_address, log = network.add_node(), folder / "socket", folder / "log"
        command = [BUILD / "daemon/tensord", "--socket", local_address, "--log-level", "debug"]
        command += ["--listen", f"{node.address}:7070", "--listen-grace", str(GRACE)]
        command += ["--token-file", folder / "token"]
        command += ["--tls-cert", folder / "cert.pem", "--tls-key", folder / "key.pem"]
        with log.open("w") as errors:
            subprocess.Popen(node.command(*command), stderr=errors)
        wait_until(lambda: is_listening(str(local_address)))
        local = tensord.connect(local_address)
        session = tensord.connect(f"tls://{node.address}:7070")

        def heal_once_noticed():
            wait_until(lambda: "is out of reach" in log.read_text())
            node.plug_in()

        def partition(number):
            if number == STEPS // 2:
                node.unplug()
                pool.submit(heal_once_noticed)

        report = {"unbroken": train(session, lambda _: None), "broken": train(session, partition)}
        report["resumed"] = "resumes the session" in log.read_text()

        held = session.put(1.0), session.put(2.0, name="kept")
        with node.partitioned():
            call = pool.submit(session.stats)
            wait_until(lambda: local.stats()["sessions"] == 1)
            report["left"] = [entry.name for entry in local.list()]
            report["error"] = repr(call.exception())
        del held
        report["kept"] = float(tensord.connect(f"tls://{node.address}:7070").get("kept"))
        print(json.dumps(report))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
