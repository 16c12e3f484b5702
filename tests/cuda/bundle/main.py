"""The bundle's script. It needs nothing but Python's own library."""

import argparse
import os
import platform
import signal
import sys
import time
from dataclasses import replace
from pathlib import Path

from tests.cuda.bundle import jobs, stages
from tests.cuda.bundle.manifest import Manifest
from tests.cuda.bundle.report import Report

MINUTES = 8

# What each runs, and the second by which it ends. Time that one leaves goes to the next.
STAGES = {
    "facts": (stages.facts, 20),
    "tests": (stages.tests, 190),
    "bench": (stages.bench, 360),
    "sanitizer": (stages.sanitizer, 465),
}

# Processes take turns on a GPU, so more at once would gain nothing.
MOST_AT_ONCE = 8


def nvidia_libraries(major: int) -> list[Path]:
    """The folders of cuBLAS and NVRTC, unless only the system knows them. PyTorch's copies come
    before the toolkit's, since PyTorch is given the same path and needs its own."""
    toolkit = Path(stages.toolkit_program("nvcc")).resolve().parent.parent
    folders = [folder for path in sys.path for folder in Path(path).glob("nvidia/*/lib")]
    folders += [toolkit / "lib64", toolkit / "lib"]
    found = (
        next((folder for folder in folders if (folder / f"lib{name}.so.{major}").exists()), None)
        for name in ("cublas", "nvrtc")
    )
    return list(dict.fromkeys(folder for folder in found if folder))


def prepare_environment(bundle: stages.Bundle) -> None:
    inherited = os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
    if bundle.is_rehearsal:
        folders = [bundle.manifest.standin, *inherited]
    else:
        folders = [*inherited, *map(str, nvidia_libraries(bundle.manifest.cuda_major))]
    os.environ.update(
        LD_LIBRARY_PATH=os.pathsep.join(filter(None, folders)),
        PYTHONDONTWRITEBYTECODE="1",
        PYTHONUNBUFFERED="1",
        TENSORD_BUILD=str(bundle.folder / "build"),
        # Nothing may reach, or start, the user's own daemon.
        TENSORD_ADDRESS=str(bundle.folder / "build/no-daemon"),
    )


def heading(bundle: stages.Bundle) -> str:
    built = bundle.manifest
    lines = [
        f"tensord {built.revision}, built with CUDA {built.cuda_major} "
        f"for sm_{', sm_'.join(built.architectures)}",
        f"{platform.platform()}, Python {platform.python_version()}, "
        f"{len(os.sched_getaffinity(0))} cores, {time.strftime('%Y-%m-%d %H:%M %Z')}",
        f"LD_LIBRARY_PATH={os.environ['LD_LIBRARY_PATH']}",
    ]
    if bundle.is_rehearsal:
        lines.append("A REHEARSAL through the stand-in driver: nothing below ran on a GPU.")
    return "\n".join(lines)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="run", description="Tests and times tensord on this machine's GPU."
    )
    parser.add_argument("--report", type=Path, default="report.txt", help="default: %(default)s")
    parser.add_argument("--only", nargs="+", choices=STAGES, default=list(STAGES))
    parser.add_argument(
        "--minutes", type=float, default=MINUTES, help="scales every limit (default: %(default)s)"
    )
    parser.add_argument(
        "--standin", action="store_true", help="rehearse, where the bundle was made, with no GPU"
    )
    arguments = parser.parse_args()
    if not arguments.minutes > 0:
        parser.error("--minutes must be above 0")
    return arguments


def main() -> int:
    start, arguments = time.monotonic(), parse_arguments()
    folder = Path(__file__).resolve().parents[3]
    bundle = stages.Bundle(folder, Manifest.read(folder), arguments.standin)
    if bundle.is_rehearsal and not Path(bundle.manifest.standin, "libcuda.so.1").exists():
        sys.exit(f"run: the stand-in is not carried, and {bundle.manifest.standin} lacks it")
    prepare_environment(bundle)
    try:
        report = Report(arguments.report.resolve(), heading(bundle))
    except OSError as error:
        sys.exit(f"run: cannot write {arguments.report}: {error.strerror}; try --report")

    # Jobs have sessions of their own, so only unwinding from here ends them.
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    scale, width = arguments.minutes / MINUTES, min(MOST_AT_ONCE, len(os.sched_getaffinity(0)))
    for name, (list_jobs, end) in STAGES.items():
        chosen = list_jobs(bundle) if name in arguments.only else []
        scaled = [replace(job, seconds=job.seconds * scale) for job in chosen]
        for outcome in jobs.run_all(scaled, folder, width, start + end * scale):
            report.add(outcome)
    return 0 if report.close(time.monotonic() - start) else 1
