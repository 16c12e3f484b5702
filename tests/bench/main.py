"""Times tensord beside its peers. ./dev bench runs this from the top of the tree."""

import argparse
import dataclasses
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from tests.bench import contest, page, report
from tests.bench.calls import rows as calls
from tests.bench.elementwise import rows as elementwise
from tests.bench.gpu import chain, mapping
from tests.bench.programs import encoder_decoder, image_classifier
from tests.bench.remote import transfer
from tests.bench.sharing import rows as sharing
from tests.bench.state import rows as state
from tests.bench.training import rows as training
from tests.bench.training import step
from tests.bench.venue import FASHION_MNIST, Event, Venue
from tests.tools.private_daemon import private_daemon, tensorflow_target

EVENTS: dict[str, Event] = {
    **calls.EVENTS,
    **training.EVENTS,
    **elementwise.EVENTS,
    **sharing.EVENTS,
    **state.EVENTS,
    "encoder-decoder": encoder_decoder.row,
    "image-classifier": image_classifier.row,
    "remote": transfer.row,
    "gpu-step": step.gpu_row,
    "gpu-chain": chain.row,
    "gpu-mapping": mapping.row,
}

# These measure costs and hold no contest. Each is a program, given the build and the rounds.
SURVEYS = {"cost": "tests.bench.cost.main", "scaling": "tests.bench.remote.scaling"}
NAMES = [*EVENTS, *SURVEYS]


def needs_gpu(name: str) -> bool:
    return name.startswith("gpu-")


def ask(build: Path, address: str, command: str) -> Any:
    tensorctl = [str(build / "client/cli/tensorctl"), "--address", address, "--json"]
    return json.loads(subprocess.check_output([*tensorctl, command]))


def hardware() -> str:
    facts = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.*)$", facts, re.MULTILINE)
    vectors = next((name for name in ("avx512f", "avx2", "asimd") if name in facts.split()), "none")
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
        f"widest vectors {vectors}, {memory:.0f} GiB, Linux {platform.release()}, "
        f"load {os.getloadavg()[0]:.1f} at the start"
    )


def shortened(row: contest.Row, arguments: argparse.Namespace) -> contest.Row:
    if arguments.rehearse or arguments.no_trials:
        contenders = {name: setups[-1:] for name, setups in row.contenders.items()}
        row = dataclasses.replace(row, contenders=contenders)
    return dataclasses.replace(row, repeats=1) if arguments.rehearse else row


def hold_event(name: str, arguments: argparse.Namespace, gpu_bytes: int) -> list[page.Line]:
    build = arguments.build.resolve()
    lines = []
    with (
        tempfile.TemporaryDirectory() as folder,
        private_daemon(build, "--grpc", "127.0.0.1:0", "--files-root", folder) as address,
    ):
        os.environ["TENSORD_ADDRESS"] = address
        target = tensorflow_target(address)
        venue = Venue(build, Path(folder), target, arguments.data, gpu_bytes, arguments.rehearse)
        rows = EVENTS[name](venue)
        for row in rows if isinstance(rows, list) else [rows]:
            print(f"\n{name}: {row.work}", flush=True)
            outcome = contest.hold(shortened(row, arguments), arguments.rounds)
            if needs_gpu(name) and not ask(build, address, "stats")["gpu_launches"]:
                raise contest.ContestError("tensord did not use the GPU")
            if arguments.rehearse:
                print(f"  rehearsed, with no figures: all agree on the {row.result_name}")
            else:
                report.print_outcome(row, outcome)
                lines += [] if row.verdict else [page.line_of(row, outcome)]
    return lines


def survey(name: str, arguments: argparse.Namespace) -> None:
    build = arguments.build.resolve()
    command = [sys.executable, "-m", SURVEYS[name], str(build), str(arguments.rounds)]
    environment = os.environ | {"PYTHONPATH": str(build / "client/python")}
    sys.stdout.flush()
    output = subprocess.DEVNULL if arguments.rehearse else None
    if status := subprocess.call(command, env=environment, stdout=output):
        raise contest.ContestError(f"it ended with status {status}")


def rewrite_page(ledger: page.Ledger) -> int:
    names = [name for name in EVENTS if not needs_gpu(name)]
    if missing := [name for name in names if name not in ledger.events]:
        print(f"bench: the page also needs: {' '.join(missing)}", file=sys.stderr)
        return 1
    page.rewrite([line for name in names for line in ledger.lines(name)])
    return 0


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description="Times tensord and its peers.")
    parser.add_argument("build", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--only", nargs="+", choices=NAMES, help="default: all that can run here")
    parser.add_argument("--rounds", type=int, default=7, help="turns for each contender")
    parser.add_argument("--data", type=Path, default=FASHION_MNIST, help="Fashion-MNIST's folder")
    parser.add_argument(
        "--rehearse", action="store_true", help="check the results at tiny sizes, and show no times"
    )
    parser.add_argument(
        "--no-trials", action="store_true", help="give each contender its last set-up, not its best"
    )
    parser.add_argument(
        "--page", action="store_true", help="then put the latest results in docs/performance.md"
    )
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if arguments.rehearse:
        arguments.rounds = 1
    return arguments


def main() -> int:
    arguments = parse_arguments()
    with private_daemon(arguments.build) as address:
        listing = ask(arguments.build, address, "devices")
    gpu = next((device for device in listing["devices"] if device["kind"] == "GPU"), None)
    print(hardware())
    print(gpu["description"] if gpu else f"no GPU: {listing['gpu_absence']}")

    ledger = page.Ledger(arguments.build / "bench.json")
    failures = 0
    for name in arguments.only or [name for name in NAMES if gpu or not needs_gpu(name)]:
        try:
            if needs_gpu(name) and not gpu:
                raise contest.ContestError("it needs a GPU")
            if name in SURVEYS:
                survey(name, arguments)
            else:
                lines = hold_event(name, arguments, gpu["memory_limit"] if gpu else 0)
                if not (arguments.rehearse or arguments.no_trials):
                    ledger.record(name, lines)
        except contest.ContestError as error:
            print(f"bench: {name}: {error}", file=sys.stderr, flush=True)
            failures += 1
    if failures:
        return 1
    return rewrite_page(ledger) if arguments.page else 0


if __name__ == "__main__":
    sys.exit(main())
