"""Checks that each layer includes only what it may."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

PUBLIC = ("client/include/", "proto/base/include/")

# What a folder may include besides itself. The first folder that matches a file decides.
LAYERS = {
    "proto/base/include/": (),
    "proto/base/": (),
    "proto/": (),
    "handles/": ("proto/base/",),
    "kernels/cuda/driver/": ("proto/base/",),
    "kernels/": ("handles/", "proto/base/"),
    "daemon/": ("kernels/", "handles/", "proto/"),
    "client/include/": PUBLIC,
    "client/lib/": ("proto/", "kernels/cuda/driver/", *PUBLIC),
    "client/cli/": PUBLIC,
    "client/python/": PUBLIC,
    "docs/examples/": PUBLIC,
}

# The files below the daemon whose format is protobuf. They may include all of proto/.
PROTOBUF_FILES = (
    "kernels/tensor_proto.h",
    "kernels/tensor_proto.c",
    "kernels/ops/example.c",
    "kernels/ops/record.c",
    "kernels/ops/serialize.c",
    "kernels/ops/summary.c",
)

# Likewise, whole folders.
PROTOBUF_FOLDERS = ("kernels/checkpoint/",)

# Libraries that only some folders may use.
CONFINED = {
    "Python.h": ("client/python/",),
    "uv.h": ("daemon/",),
    "uv/": ("daemon/",),
    "protobuf-c/": ("proto/", "daemon/", "client/lib/"),
}

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def locate(header: str, source: Path) -> str | None:
    """The header's path in this tree, or None if it is the system's."""
    for folder in (source.parent, ".", *PUBLIC):
        if Path(folder, header).is_file():
            return os.path.relpath(Path(folder, header))
    return header if header.endswith(".pb-c.h") else None


def is_allowed(header: str, source: Path, layer: str) -> bool:
    if path := locate(header, source):
        extra = ("proto/",) if str(source).startswith((*PROTOBUF_FILES, *PROTOBUF_FOLDERS)) else ()
        return path.startswith((layer, *LAYERS[layer], *extra))
    return all(layer in users for name, users in CONFINED.items() if header.startswith(name))


def violations(source: Path) -> Iterator[str]:
    """`source` is relative to the top of the tree, which is the working directory."""
    if source.parts[0] == "tests":
        return
    layer = next((folder for folder in LAYERS if source.is_relative_to(folder)), None)
    if layer is None:
        yield f"{source}: belongs to no layer"
        return
    for number, line in enumerate(source.read_text().splitlines(), 1):
        if (match := INCLUDE.match(line)) and not is_allowed(match[1], source, layer):
            yield f"{source}:{number}: {layer} may not include {match[1]}"
