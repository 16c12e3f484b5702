"""Writes the text of docs/ops.md from the op registry of a built daemon."""

import json
import subprocess
from pathlib import Path
from typing import TypedDict

from tests.tools.private_daemon import private_daemon

INTRODUCTION = """\
# Ops

<!-- Generated from the op registry by `./dev lint --fix`. -->

These are the ops that a graph can hold, under TensorFlow's names. `td_apply` adds any of them, and
`tensorctl ops` lists those of a running daemon.

An input or output is `name: [qualifiers] [N *] type`. The type is a dtype or a type attribute, and
`N *` repeats the argument as often as the attribute `N` says.

| qualifier | meaning |
| --- | --- |
| `host` | kept in host memory on any device |
| `shape` | only its dtype and shape are read |
| `ref`, `resource` | a variable of that style |
| `peek`, `read`, `update`, `assign` | how the variable is used; `read` and `update` need a value |

An attribute is `name: kind [= default]`. A type attribute's kind is the set of dtypes that it
accepts. A node may leave out the types and counts that its inputs imply.
"""


class Op(TypedDict):
    name: str
    summary: str
    inputs: str
    outputs: str
    attributes: str
    has_gradient: bool
    is_cpu_only: bool


def section(op: Op) -> str:
    parts = {"Inputs": op["inputs"], "Outputs": op["outputs"], "Attributes": op["attributes"]}
    summary = op["summary"] + (" It has a gradient." if op["has_gradient"] else "")
    summary += " It runs on the CPU only." if op["is_cpu_only"] else ""
    signature = "".join(f"- {title}: `{text}`\n" for title, text in parts.items() if text)
    return f"\n## {op['name']}\n\n{summary}\n" + (f"\n{signature}" if signature else "")


def render(build: Path) -> str:
    with private_daemon(build) as address:
        command = [str(build / "client/cli/tensorctl"), "--address", address, "--json", "ops"]
        ops: list[Op] = json.loads(subprocess.check_output(command))["ops"]
    return INTRODUCTION + "".join(map(section, sorted(ops, key=lambda op: op["name"].lower())))
