"""Copies programs so that they run on any Linux whose glibc is at least as new as this one's."""

import os
import re
import shutil
import subprocess
from pathlib import Path

# Every host has these, in the version that goes with its glibc and that its PyTorch needs.
RUNTIME = re.compile(r"lib(c|dl|m|mvec|pthread|rt|gcc_s|stdc\+\+)\.so\.\d+")


def libraries_of(binary: Path) -> dict[str, Path]:
    """What it loads at its start, directly or not, by the name that it asks for."""
    listing = subprocess.check_output(["ldd", binary], text=True)
    found = re.findall(r"(\S+) => (.*) \(0x", listing)
    return {name: Path(path).resolve() for name, path in found if not RUNTIME.fullmatch(name)}


def copy_binary(original: Path, copy: Path, libraries: Path) -> None:
    """The copy finds its libraries with no LD_LIBRARY_PATH, which would also reach PyTorch."""
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(original, copy)
    subprocess.run(["strip", "--strip-debug", copy], check=True)
    path = f"$ORIGIN/{os.path.relpath(libraries, copy.parent)}"
    subprocess.run(["patchelf", "--set-rpath", path, copy], check=True)


def carry(copies: dict[Path, Path], libraries: Path) -> list[Path]:
    """Copies each key to its value, and their libraries to one folder. Returns the originals of
    the libraries."""
    needed: dict[str, Path] = {}
    for original, copy in copies.items():
        needed |= libraries_of(original)
        copy_binary(original, copy, libraries)
    for name, original in needed.items():
        copy_binary(original, libraries / name, libraries)
    return list(needed.values())
