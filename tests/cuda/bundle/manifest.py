"""What the packer tells the bundle's script: above all, Meson's list of the tests to run."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

FILE_NAME = "manifest.json"

# Stands for the bundle's folder, which is laid out as a checkout with its build in build/.
HERE = "@BUNDLE@"


@dataclass(frozen=True)
class Program:
    name: str
    command: list[str]
    environment: dict[str, str]
    is_parallel: bool


@dataclass(frozen=True)
class Manifest:
    revision: str
    architectures: list[str]
    cuda_major: int
    standin: str  # its folder, which stays in the build
    tests: list[Program]

    def write(self, bundle: Path) -> None:
        (bundle / FILE_NAME).write_text(json.dumps(asdict(self), indent=2) + "\n")

    @staticmethod
    def read(bundle: Path) -> "Manifest":
        text = (bundle / FILE_NAME).read_text()
        fields = json.loads(text.replace(HERE, json.dumps(str(bundle))[1:-1]))
        return Manifest(**fields | {"tests": [Program(**test) for test in fields["tests"]]})


def suits_hardware(test: dict[str, Any]) -> bool:
    """For a test as `meson introspect` describes it."""
    suites = {suite.partition(":")[2] for suite in test["suite"]}
    return "cuda" in suites and "standin" not in suites


def relocated(test: dict[str, Any], source: Path, build: Path) -> Program:
    def move(text: str) -> str:
        return text.replace(str(build), f"{HERE}/build").replace(str(source), HERE)

    # The library path is what leads to the stand-in.
    variables = {name: value for name, value in test["env"].items() if name != "LD_LIBRARY_PATH"}
    return Program(
        test["name"],
        [move(word) for word in test["cmd"]],
        {name: move(value) for name, value in variables.items()},
        test["is_parallel"],
    )
