"""What the bundle runs."""

import os
import re
import shutil
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from tests.cuda.bundle.jobs import Job
from tests.cuda.bundle.manifest import Manifest

NEEDS_HARDWARE = "it needs a real GPU"
LEAST_ACCURACY = 78  # percent, as the demo expects of all the data
SANITIZER_TOOLS = ("memcheck", "racecheck", "synccheck")
# Any line of the sanitizer's but its banner, a clean summary, and its notices of being cut short.
SANITIZER_FINDING = re.compile(
    r"^=+ (?!COMPUTE-SANITIZER|\w+ SUMMARY: 0 |.*(?:terminate|exit code|Target application))(\S.*)",
    re.MULTILINE,
)
BENCH_SECONDS = {"gpu-step": 100, "gpu-chain": 45, "gpu-mapping": 60}


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest
    is_rehearsal: bool

    def on_hardware(self, job: Job) -> Job:
        return replace(job, reason_to_skip=NEEDS_HARDWARE) if self.is_rehearsal else job


def toolkit_program(name: str) -> str:
    """Its path, or else just the name, which then fails to start."""
    folders = [*os.get_exec_path(), f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/bin"]
    return shutil.which(name, path=os.pathsep.join(folders)) or name


def facts(bundle: Bundle) -> list[Job]:
    def lacks_gpu(output: str) -> str:
        return "" if "GPU:0" in output else output.strip().splitlines()[-1]

    devices = [sys.executable, "-m", "tests.cuda.bundle.devices", "build"]
    return [
        bundle.on_hardware(Job("nvidia-smi", ["nvidia-smi"], 20)),
        Job("tensorctl devices", devices, 20, complaint=lacks_gpu, highlight="GPU:"),
    ]


def meson_tests(bundle: Bundle) -> list[Job]:
    return [
        Job(test.name, test.command, 140, test.environment, test.is_parallel)
        for test in bundle.manifest.tests
    ]


def pytest(bundle: Bundle, name: str, file: str) -> Job:
    def skipped_some(output: str) -> str:
        return "some tests were skipped" if re.search(r"\d+ skipped", output) else ""

    variables = {
        "PYTHONPATH": f"{bundle.folder / 'python'}{os.pathsep}{bundle.folder}",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    command = [sys.executable, "-m", "pytest", "-v", "--tb=short", "-p", "no:cacheprovider", file]
    return Job(name, command, 140, variables, complaint=skipped_some)


def demo(bundle: Bundle) -> Job:
    def shortfall(output: str) -> str:
        scores = re.findall(r"([\d.]+)% of \d+ test images", output)
        if "train: on GPU" not in output or not scores:
            return "it did not train on a GPU"
        is_enough = bundle.is_rehearsal or float(scores[-1]) >= LEAST_ACCURACY
        return "" if is_enough else f"the accuracy is {scores[-1]}%, under {LEAST_ACCURACY}%"

    command = ["docs/examples/mnist/demo.sh", "build", "--data", "data"]
    if bundle.is_rehearsal:
        name = "the demo, for too few steps to judge its accuracy"
        return Job(name, [*command, "--steps", "2"], 140, complaint=shortfall)
    return Job("the demo", command, 140, complaint=shortfall, highlight="step 700:")


def tests(bundle: Bundle) -> list[Job]:
    return [
        bundle.on_hardware(pytest(bundle, "PyTorch and CuPy", "tests/cuda/frameworks_test.py")),
        pytest(bundle, "the Python client", "tests/python/test_gpu.py"),
        demo(bundle),
        *meson_tests(bundle),
    ]


def bench(bundle: Bundle) -> list[Job]:
    command = [sys.executable, "-m", "tests.bench.main", "build", "--data", "data"]
    command += ["--rehearse"] if bundle.is_rehearsal else ["--rounds", "6"]
    return [
        Job(
            f"benchmark {row}",
            [*command, "--only", row],
            seconds,
            is_parallel=False,
            highlight="times the speed|rehearsed",
        )
        for row, seconds in BENCH_SECONDS.items()
    ]


def sanitizer(bundle: Bundle) -> list[Job]:
    """As much of each conformance family as each tool gets through in its time."""

    def findings(output: str) -> str:
        found = SANITIZER_FINDING.search(output)
        return found[1] if found else ""

    if bundle.is_rehearsal:
        return [Job("compute-sanitizer", [], 0, reason_to_skip=NEEDS_HARDWARE)]
    # The driver's errors, some of which are expected, are the tests' to judge.
    options = ["--error-exitcode", "1", "--print-limit", "20", "--report-api-errors", "no"]
    program = toolkit_program("compute-sanitizer")
    return [
        Job(
            f"{tool}: {test.name}",
            [program, "--tool", tool, *options, *test.command],
            90,
            test.environment | {"CK_FORK": "no"},
            may_be_cut_short=True,
            complaint=findings,
        )
        for tool in SANITIZER_TOOLS
        for test in meson_tests(bundle)
        if Path(test.command[0]).name == "conformance_test"
        and test.environment["CK_RUN_CASE"] != "every_cuda_kernel_has_a_case"
    ]
