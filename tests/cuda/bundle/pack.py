"""Makes the GPU bundle: pack BUILD FOLDER. ./dev gpu-bundle runs this from the top of the tree."""

import gzip
import json
import lzma
import math
import re
import shutil
import struct
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import Any

from tests.cuda.bundle import binaries, manifest
from tests.tools.repair_wheel import licences_of, packages_of

NAME = "tensord-gpu"
MOST_PACKED_BYTES = 50_000_000

SOURCE = Path.cwd()
STANDIN = "tests/cuda/standin"
PACKAGE = "client/python/tensord"

# Besides what the tests name, these are for the demo and the benchmark.
PROGRAM_FOLDERS = (
    "daemon",
    "client/cli",
    "docs/examples/mnist",
    "tests/bench/gpu",
    "tests/bench/training",
)
SCRIPTS = (
    "docs/examples/mnist/demo.sh",
    "tests/bench/**/*.py",
    "tests/cuda/*.py",
    "tests/cuda/bundle/*.py",
    "tests/python/conftest.py",
    "tests/python/cuda.py",
    "tests/python/remote.py",
    "tests/python/state.py",
    "tests/python/support.py",
    "tests/python/test_gpu.py",
    "tests/tools/*.py",
)

DATA_PACKAGE = "dataset-fashion-mnist"
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
TRAINING_IMAGES = 35_000  # as many as the demo's 700 steps draw


def introspect(build: Path, topic: str) -> Any:
    return json.loads(subprocess.check_output(["meson", "introspect", f"--{topic}", build]))


def make(build: Path, targets: list[Path]) -> None:
    if subprocess.call(["ninja", "-C", build, *targets]):
        sys.exit("the build failed")


def output_of(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def put(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


# ---- Programs ----


def needed_files(build: Path, tests: list[dict[str, Any]]) -> set[Path]:
    """The outputs of the build that the tests, the demo and the benchmark use."""
    dependencies = {target for test in tests for target in test["depends"]}
    folders = {build / folder for folder in (*PROGRAM_FOLDERS, PACKAGE)}
    return {
        file
        for target in introspect(build, "targets")
        for file in map(Path, target["filename"])
        if target["id"] in dependencies
        or (file.parent in folders and target["type"] in ("executable", "shared module"))
    }


def carry_programs(build: Path, files: set[Path], bundle: Path) -> set[str]:
    """Returns the Debian packages whose libraries came too."""
    copies = {}
    for file in files:
        copy = bundle / "build" / file.relative_to(build)
        if file.is_relative_to(build / PACKAGE):
            copies[file] = copy.with_name("_native.abi3.so")  # it keeps to the limited API
        elif not file.is_relative_to(build / STANDIN):
            copies[file] = copy
    libraries = binaries.carry(copies, bundle / "lib")
    for copy in copies.values():
        if f"{SOURCE}/".encode() in copy.read_bytes():
            sys.exit(f"{copy.name} has a path into {SOURCE}, which the host will not have")
    foreign = (library for library in libraries if not library.is_relative_to(build))
    return {package for library in foreign for package in packages_of(library.name)}


def carry_scripts(tests: list[dict[str, Any]], build: Path, bundle: Path) -> None:
    named = {Path(word) for test in tests for word in test["cmd"]}
    scripts = {path for path in named if path.is_relative_to(SOURCE) and path.is_file()}
    scripts |= {path for pattern in SCRIPTS for path in SOURCE.glob(pattern)}
    for script in scripts:
        if not script.is_relative_to(build):
            copy = bundle / script.relative_to(SOURCE)
            put(copy, script.read_bytes())
            shutil.copymode(script, copy)
    for module in (SOURCE / PACKAGE).glob("*.py"):
        put(bundle / "build" / PACKAGE / module.name, module.read_bytes())
    # Without this, any package named "tests" that the host has installed would come first.
    put(bundle / "tests/__init__.py", b"")
    shutil.copy("tests/cuda/bundle/run.sh", bundle / "run")
    shutil.copy("docs/gpu-testing.md", bundle / "README.md")


def carry_pytest(bundle: Path) -> None:
    requirements = "tests/cuda/bundle/requirements.txt"
    print(f"dev: installing with pip, into the bundle: what {requirements} lists", flush=True)
    options = ["--quiet", "--disable-pip-version-check", "--no-compile", "--no-deps"]
    options += ["--only-binary=:all:", "--platform=any", f"--target={bundle / 'python'}"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *options, "-r", requirements], check=True
    )


# ---- Data ----


def first_items(idx: bytes, count: int) -> bytes:
    """An IDX file of bytes, cut to so many along its first dimension."""
    rank = idx[3]
    item_size = math.prod(struct.unpack_from(f">{rank - 1}I", idx, 8))
    return idx[:4] + struct.pack(">I", count) + idx[8 : 4 + 4 * rank + count * item_size]


def carry_data(bundle: Path) -> None:
    for file in FASHION_MNIST.glob("*.gz"):
        content = file.read_bytes()
        if file.name.startswith("train"):
            content = gzip.compress(first_items(gzip.decompress(content), TRAINING_IMAGES), 1)
        put(bundle / "data" / file.name, content)


# ---- The whole ----


def describe(build: Path, tests: list[dict[str, Any]]) -> manifest.Manifest:
    options = {option["name"]: option["value"] for option in introspect(build, "buildoptions")}
    (major,) = re.findall(r"release (\d+)", output_of(options["nvcc_program"], "--version"))
    return manifest.Manifest(
        revision=output_of("git", "describe", "--always", "--dirty") or "unknown",
        architectures=options["gpu_architectures"],
        cuda_major=int(major),
        standin=str(build / STANDIN),
        tests=[manifest.relocated(test, SOURCE, build) for test in tests],
    )


def pack(bundle: Path) -> Path:
    archive = bundle.with_suffix(".tar.xz")
    # Many of the programs hold the same kernels, which a long window stores once.
    filters = [{"id": lzma.FILTER_LZMA2, "preset": 1, "dict_size": 128 << 20}]
    with (
        lzma.open(archive, "wb", filters=filters) as stream,
        tarfile.open(fileobj=stream, mode="w") as tar,
    ):
        tar.add(bundle, bundle.name)
    return archive


def main(build: Path, folder: Path) -> None:
    make(build, [Path("build.ninja")])
    tests = [test for test in introspect(build, "tests") if manifest.suits_hardware(test)]
    files = needed_files(build, tests)
    make(build, sorted(file.relative_to(build) for file in files))

    shutil.rmtree(folder, ignore_errors=True)
    bundle = folder / NAME
    packages = carry_programs(build, files, bundle)
    carry_scripts(tests, build, bundle)
    carry_pytest(bundle)
    carry_data(bundle)
    # Check is linked statically.
    for package in packages | {"check", DATA_PACKAGE}:
        for name, text in licences_of(package).items():
            put(bundle / "licenses" / name, text)
    describe(build, tests).write(bundle)

    archive = pack(bundle)
    size = archive.stat().st_size
    print(f"{bundle}\n{archive}: {size / 1e6:.1f} MB, with {len(tests)} of Meson's tests")
    if size >= MOST_PACKED_BYTES:
        sys.exit(f"the archive must be under {MOST_PACKED_BYTES / 1e6:.0f} MB")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve())
