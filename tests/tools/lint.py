"""Runs every linter. ./dev installs them, and runs this from the top of the tree."""

import argparse
import importlib.util
import json
import os
import platform
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.tools import layers, ops_page

FOLDERS = ("proto", "handles", "kernels", "daemon", "client", "tests", "docs")
C_AND_CUDA = ("*.[ch]", "*.cu", "*.cuh", "*.cc")
PYTHON = ("*.py", "*.pyi")
PYTEST_SUITES = ("tests/python", "tests/tensorflow")
GCC_ON_X86_ONLY = "-mstringop-strategy=libcall"
OPS_PAGE = Path("docs/ops.md")

Command = list[str | Path]


def files(*patterns: str) -> list[Path]:
    return sorted(
        path for folder in FOLDERS for pattern in patterns for path in Path(folder).rglob(pattern)
    )


def run(command: Command, folder: Path | None = None) -> bool:
    """Shows the command's output only if it fails."""
    result = subprocess.run(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
    )
    if result.returncode:
        print(result.stdout, end="", flush=True)
    return result.returncode == 0


def run_all(commands: Iterable[Command], folder: Path | None = None) -> bool:
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda command: run(command, folder), commands))
    return bool(results) and all(results)


def compilations(build: Path) -> list[tuple[Path, list[str]]]:
    """Each source file that was not generated, with the flags that it is compiled with."""
    ours = {path.resolve() for path in files("*.c")}
    found = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        first = next(index for index, word in enumerate(words) if word.startswith("-"))
        if (source := (build / entry["file"]).resolve()) in ours:
            flags = words[first : words.index("-MD")]
            found.append((source, [flag for flag in flags if flag != GCC_ON_X86_ONLY]))
    return found


def clang_format(_: Path) -> bool:
    return run(["clang-format", "--dry-run", "--Werror", *files(*C_AND_CUDA)])


def clang_tidy_program() -> str | Path:
    """PyPI's command is a script that takes longer to start than most files take to check."""
    package = importlib.util.find_spec("clang_tidy")
    if package and package.origin:
        return Path(package.origin).with_name("data") / "bin/clang-tidy"
    return "clang-tidy-15"


def clang_tidy(build: Path) -> bool:
    # A file that is built for several instruction sets is checked for one of them.
    sources = dict(compilations(build))
    program = clang_tidy_program()
    # Left out so that version 14, the default of Debian 12, gives the same verdict.
    newer = "--checks=-bugprone-assignment-in-if-condition,-misc-confusable-identifiers"
    # By default the analyser spends minutes in all on the paths through a few loops over lists.
    extra = ["-Wno-unknown-warning-option", "-Xclang", "-analyzer-config"]
    extra += ["-Xclang", "max-nodes=40000"]
    commands: list[Command] = [
        [program, "--quiet", newer, source, "--", *flags, *extra]
        for source, flags in sources.items()
    ]
    return run_all(commands, build)


def arm_kernels(build: Path) -> bool:
    """The kernels that ask for no instruction set also compile for 64-bit Arm."""
    # The cross compiler comes with the C library's headers only; other libraries' are borrowed.
    borrowed = ["-idirafter", f"/usr/include/{platform.machine()}-linux-gnu"]
    commands: list[Command] = [
        ["aarch64-linux-gnu-gcc", *flags, *borrowed, "-fsyntax-only", source]
        for source, flags in compilations(build)
        if source.is_relative_to(Path("kernels").resolve())
        and not any(flag.startswith(("-mavx", "-march")) for flag in flags)
    ]
    return run_all(commands, build)


def shellcheck(_: Path) -> bool:
    return run(["shellcheck", "--external-sources", "dev", ".ci/run", *files("*.sh")])


def ruff(_: Path) -> bool:
    sources = files(*PYTHON)
    return run_all([["ruff", "check", *sources], ["ruff", "format", "--diff", *sources]])


def mypy(_: Path) -> bool:
    sources = [
        path
        for path in files(*PYTHON)
        if not path.stem.endswith("_test") and not any(map(path.is_relative_to, PYTEST_SUITES))
    ]
    return run(["mypy", "--config-file", "tests/tools/mypy.ini", *sources])


def layering(_: Path) -> bool:
    problems = [problem for source in files(*C_AND_CUDA) for problem in layers.violations(source)]
    for problem in problems:
        print(problem)
    return not problems


def ops_page_is_current(build: Path) -> bool:
    if OPS_PAGE.exists() and OPS_PAGE.read_text() == ops_page.render(build):
        return True
    print(f"{OPS_PAGE} differs from the op registry: run ./dev lint --fix")
    return False


CHECKS: dict[str, Callable[[Path], bool]] = {
    "clang-format": clang_format,
    "shellcheck": shellcheck,
    "ruff": ruff,
    "mypy": mypy,
    "layers": layering,
    "ops-page": ops_page_is_current,
    "arm-kernels": arm_kernels,
    "clang-tidy": clang_tidy,
}


def fix(build: Path) -> None:
    run(["clang-format", "-i", *files(*C_AND_CUDA)])
    run(["ruff", "check", "--fix-only", *files(*PYTHON)])
    run(["ruff", "format", *files(*PYTHON)])
    OPS_PAGE.write_text(ops_page.render(build))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a finished build, with the tests")
    parser.add_argument("--log", type=Path, help="where to record the results, as Meson does")
    parser.add_argument("--fix", action="store_true", help="first mend what a tool can")
    parser.add_argument("--only", nargs="+", choices=CHECKS, default=list(CHECKS))
    arguments = parser.parse_args()
    if arguments.fix:
        fix(arguments.build)
    records = []
    for name in arguments.only:
        result = "OK" if CHECKS[name](arguments.build) else "FAIL"
        print(f"lint / {name:<14}{result}", flush=True)
        records.append({"name": f"lint / {name}", "result": result})
    if arguments.log:
        arguments.log.write_text("".join(json.dumps(record) + "\n" for record in records))
    return any(record["result"] != "OK" for record in records)


if __name__ == "__main__":
    sys.exit(main())
