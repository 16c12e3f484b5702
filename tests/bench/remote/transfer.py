"""Moves a large tensor over loopback, beside a plain socket and plain TLS.

Every contender reuses its buffers. Word i of the tensor is i, and the receiver's copy is summed,
untimed. Run as a program, this starts the daemons that one of tensord's contenders needs.
"""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.bench.contest import Row, Score, Setup
from tests.bench.report import against_target
from tests.bench.venue import Venue
from tests.tools.private_daemon import private_daemon

TENSOR_BYTES = 256 << 20
TARGET = 0.8
PLAIN = {"tcp": "socket", "tls": "TLS"}


def row(venue: Venue) -> Row:
    size = 1 << 20 if venue.is_rehearsal else TENSOR_BYTES
    keys = venue.folder / "keys"
    tensorctl = venue.build / "client/cli/tensorctl"
    subprocess.run([tensorctl, "credentials", keys, "127.0.0.1"], check=True, capture_output=True)

    def ours(label: str, scheme: str, work: str) -> list[Setup]:
        arguments = map(str, (venue.build, keys, scheme, work, size))
        return [Setup(label, [sys.executable, "-m", "tests.bench.remote.transfer", *arguments])]

    contenders = {}
    for scheme, plain in PLAIN.items():
        for work in ("put", "get", "pull"):
            contenders[f"{work} {scheme}"] = ours("C client", scheme, work)
        files = [str(keys / "cert.pem"), str(keys / "key.pem")] if scheme == "tls" else []
        command = [str(venue.build / "tests/bench/remote/socket"), str(size), *files]
        contenders[plain] = [Setup("one blocking connection", command)]
        contenders[f"call {scheme}"] = ours("median of 1000 small gets", scheme, "call")
    contenders["tail tls"] = ours("their 99th percentile", "tls", "tail")
    contenders["busy tls"] = ours("the same, while another client transfers", "tls", "busy")

    def verdict(scores: list[Score]) -> str:
        seconds = {name: score.median for name, score in zip(contenders, scores, strict=True)}
        lines = []
        for scheme, plain in PLAIN.items():
            shares = {
                work: seconds[plain] / seconds[f"{work} {scheme}"]
                for work in ("put", "get", "pull")
            }
            lines.append(
                f"{plain} moves {size / seconds[plain] / 1e9:.2f} GB/s; "
                + "".join(f"{work} {share:.0%}, " for work, share in shares.items())
                + against_target(min(shares.values()) >= TARGET, f"{TARGET:.0%}")
            )
        quiet, busy = seconds["tail tls"] * 1e6, seconds["busy tls"] * 1e6
        lines.append(f"99% of small calls take {quiet:.0f} µs, and {busy:.0f} µs during transfers")
        return "\n  ".join(lines)

    return Row(
        work=f"{size >> 20} MiB between a remote client and its daemon, and between two daemons",
        contenders=contenders,
        repeats=5,
        result_name="checksum",
        tolerance=1e-12,
        verdict=verdict,
    )


def main(build: Path, keys: Path, scheme: str, work: str, size: str) -> int:
    token, certificate = str(keys / "token"), str(keys / "cert.pem")
    flags = ["--listen", "127.0.0.1:0", "--token-file", token]
    if scheme == "tls":
        flags += ["--tls-cert", certificate, "--tls-key", str(keys / "key.pem")]
    with ExitStack() as stack:
        far = Path(stack.enter_context(private_daemon(build, *flags)))
        found = re.search(rf"{scheme}://\S+", far.with_name("log").read_text())
        assert found
        addresses = [found[0]]
        if work == "pull":
            peers = far.with_name("peers.json")
            peer = {"address": found[0], "token_file": token, "ca_file": certificate}
            peers.write_text(json.dumps([peer]))
            addresses.append(stack.enter_context(private_daemon(build, "--peers", str(peers))))
        os.environ.pop("TENSORD_TOKEN", None)
        os.environ.update(TENSORD_TOKEN_FILE=token, TENSORD_CA_FILE=certificate)
        return subprocess.call([build / "tests/bench/remote/tensord", work, size, *addresses])


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:6]))
