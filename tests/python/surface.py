"""The public surface as text, one fact to a line. After adding to it, record that with

python3 -m tests.python.surface > tests/python/surface.txt
"""

import dataclasses
import inspect
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.python.support import BUILD, PACKAGE, Daemon

ROOT = Path(__file__).parents[2]
HEADERS = ["proto/base/include/tensord", "client/include/tensord"]
TENSORCTL = BUILD / "client/cli/tensorctl"

# Users get the other classes from calls, so their constructors are not public.
CONSTRUCTED = re.compile(r"tensord\.(Graph|optimizers\..*)")
SPECIAL = re.compile(r"__(?!init|repr|reduce)\w+__")


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def uncommented(path):
    return re.sub(r"/\*.*?\*/|//[^\n]*", "", path.read_text(), flags=re.S)


def one_line(text):
    return " ".join(text.split()).replace("( ", "(")


def header_facts(path):
    code = uncommented(path).replace("\\\n", "")
    code = re.sub(r"#ifdef __cplusplus.*?#endif", "", code, flags=re.S)
    yield from re.findall(r"^#define TD_.*", code, flags=re.M)
    code = re.sub(r"^#.*", "", code, flags=re.M)
    for head, body, rest in re.findall(r"([^;{]+)(?:\{([^}]*)\})?([^;]*);", code):
        if not body:
            yield head + rest
        elif "enum" in head.split():
            yield from (f"{head}: {constant}" for constant in body.split(","))
        else:
            fields = body.split(";")[:-1]
            yield from (f"{head} {place:2}: {field}" for place, field in enumerate(fields))


def c_facts():
    for folder in HEADERS:
        for path in (ROOT / folder).iterdir():
            yield from (f"{path.name}: {fact}" for fact in header_facts(path))


def exported_symbols():
    listing = output_of("nm", "--dynamic", "--defined-only", BUILD / "client/libtensord.so")
    return {line.split()[-1] for line in listing.splitlines()}


def protocol_facts():
    scopes = []
    for line in uncommented(ROOT / "proto/tensord.proto").splitlines():
        if opened := re.fullmatch(r"\s*(?:message|oneof) (\w+) \{\s*", line):
            scopes.append(opened[1])
        elif line.strip() == "}":
            scopes.pop()
        elif scopes and line.strip():
            yield f"{'.'.join(scopes)}: {line}"


def parameters_of(function):
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return inspect.Signature(bare)


def is_public(kind):
    name, packages = kind.__name__, ("tensord", "tensord.optimizers", "tensord.ray")
    return any(name in sys.modules[package].__all__ for package in packages)


def class_facts(path, kind):
    """What it has from a public class is listed under that one."""
    bases = list(filter(is_public, kind.__bases__))
    yield f"class {path}({', '.join(base.__name__ for base in bases)})"
    if CONSTRUCTED.fullmatch(path):
        yield f"{path}{parameters_of(kind)}"
    members = {}
    for source in reversed(kind.__mro__):
        is_listed = any(issubclass(base, source) for base in bases)
        if source.__module__.startswith("tensord") and not is_listed:
            members |= dict.fromkeys(inspect.get_annotations(source)) | dict(vars(source))
    has_own_specials = not dataclasses.is_dataclass(kind)
    for name, member in members.items():
        if not name.startswith("_"):
            yield from object_facts(f"{path}.{name}", member)
        elif has_own_specials and inspect.isfunction(member) and SPECIAL.fullmatch(name):
            yield f"{path}.{name}"


def object_facts(path, value):
    if inspect.ismodule(value):
        for name in value.__all__:
            yield from object_facts(f"{path}.{name}", getattr(value, name))
    elif inspect.isclass(value):
        yield from class_facts(path, value)
    elif inspect.isfunction(value):
        yield f"{path}{parameters_of(value)}"
    else:
        yield f"{path} = {value}" if isinstance(value, int | float) else path


def python_facts():
    import tensord.ray

    yield from object_facts("tensord", tensord)
    yield from object_facts("tensord.ray", tensord.ray)


def options_in(text):
    return re.findall(r"^ +((?:-\w, )?--[\w-]+(?: [A-Z][A-Z:=]*\b)?)", text, flags=re.M)


def program_facts():
    flags = options_in(output_of(BUILD / "daemon/tensord", "--help"))
    yield from (f"tensord {flag}" for flag in flags)
    commands, _, common = output_of(TENSORCTL, "--help").partition("\nOptions:")
    yield from (f"tensorctl {option}" for option in options_in(common))
    for command in re.findall(r"^  (\w+)", commands, flags=re.M):
        own = output_of(TENSORCTL, command, "--help").partition("\nCommon options:")[0]
        yield own.splitlines()[0].removeprefix("Usage: ")
        listed = own.partition("\nOptions:")[2]
        yield from (f"tensorctl {command} {option}" for option in options_in(listed))


def facts(session):
    parts = {
        "c": c_facts(),
        "protocol": protocol_facts(),
        "python": python_facts(),
        "program": program_facts(),
        "counter": session.stats(),
    }
    return sorted({one_line(f"{part} {fact}") for part, found in parts.items() for fact in found})


def main():
    sys.path.insert(0, str(PACKAGE))
    import tensord

    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(f"{folder}/socket")
        try:
            print(*facts(tensord.connect(daemon.address)), sep="\n")
        finally:
            daemon.kill()


if __name__ == "__main__":
    main()
