"""Copies a wheel's C libraries into it, each with its licence: repair_wheel WHEEL FOLDER."""

import base64
import hashlib
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path, PurePosixPath
from zipfile import ZIP_DEFLATED, ZipFile

COMMON_LICENCES = Path("/usr/share/common-licenses")


def packages_of(bundled: str) -> set[str]:
    """The Debian packages that have a library. auditwheel has put a hash in its name."""
    name = re.sub(r"-[0-9a-f]{8}(?=\.)", "", bundled)
    found = subprocess.run(["dpkg-query", "--search", f"*/{name}"], capture_output=True, text=True)
    packages = set(re.findall(r"^([a-z0-9][a-z0-9+.-]+)(?::\w+)?: /", found.stdout, re.MULTILINE))
    if not packages:
        sys.exit(f"cannot find the licence of {name}: no Debian package has that library")
    return packages


def licences_of(package: str) -> dict[str, bytes]:
    """Its copyright file, and the texts that this cites by path and does not repeat."""
    notice = Path("/usr/share/doc", package, "copyright")
    if not notice.exists():
        sys.exit(f"cannot find the licence of {package}: {notice} is missing")
    cited = re.findall(rf"{COMMON_LICENCES}/([\w.-]*\w)", notice.read_text(errors="replace"))
    texts = [COMMON_LICENCES / name for name in cited if (COMMON_LICENCES / name).exists()]
    return {f"{package}/{path.name}": path.read_bytes() for path in [notice, *texts]}


def record_line(name: str, content: bytes) -> bytes:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n".encode()


def copy_with_licences(source: ZipFile, target: ZipFile) -> None:
    paths = [PurePosixPath(entry.filename) for entry in source.infolist() if not entry.is_dir()]
    (record,) = (path for path in paths if path.match("*.dist-info/RECORD"))
    libraries = [path.name for path in paths if path.match("*.libs/*")]
    licences = {
        f"{record.parent}/licenses/{name}": text
        for library in libraries
        for package in packages_of(library)
        for name, text in licences_of(package).items()
    }
    for entry in source.infolist():
        if entry.filename != str(record):
            target.writestr(entry, source.read(entry), target.compression)
    lines = source.read(str(record))
    for name, text in sorted(licences.items()):
        target.writestr(name, text)
        lines += record_line(name, text)
    target.writestr(str(record), lines)


def repair(wheel: Path, folder: Path, compression: int = ZIP_DEFLATED) -> Path:
    with tempfile.TemporaryDirectory(prefix="tensord-") as scratch:
        options = ["--zip-compression-level=0", "--wheel-dir", scratch]
        subprocess.run(["auditwheel", "repair", *options, str(wheel)], check=True)
        (bare,) = Path(scratch).glob("*.whl")
        finished = bare.with_suffix(".finished")
        with ZipFile(bare) as source, ZipFile(finished, "w", compression) as target:
            copy_with_licences(source, target)
        return Path(shutil.move(finished, folder / bare.name))


if __name__ == "__main__":
    repair(Path(sys.argv[1]), Path(sys.argv[2]))
