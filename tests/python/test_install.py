"""What pip installs works in a fresh environment, far from the checkout."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path
from zipfile import ZIP_STORED, ZipFile

import pytest

from tests.tools.repair_wheel import repair

ROOT = Path(__file__).parents[2]
PATIENCE_SECONDS = 900
# And zlib, which the manylinux policy leaves to the system: pip cannot unpack a wheel without it.
C_RUNTIME = re.compile(
    r"(libc|libdl|libm|libmvec|libpthread|librt|libgcc_s|libstdc\+\+|libz|ld-linux.*)\.so\.\d+"
)


def run(*command, **options):
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=PATIENCE_SECONDS, **options
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def install(folder, *pip_arguments):
    """Makes a fresh environment in the folder, with what pip makes of the arguments."""
    venv.create(folder, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    run(*pip, "install", "--no-compile", *pip_arguments, cwd=folder, env=variables)
    return folder


@pytest.fixture(scope="module")
def workshop():
    with tempfile.TemporaryDirectory(prefix="tensord install ") as folder:
        yield Path(folder)


@pytest.fixture(scope="module")
def from_git(workshop):
    """Installed from a repository that holds the tree as it is now, and is gone afterwards."""
    source = workshop / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "tests"))
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--no-verify", "--message", "The tree under test")
    commit = run(*git, "rev-parse", "HEAD").strip()
    installation = install(
        workshop / "from git",
        f"--cache-dir={workshop / 'cache'}",
        "--config-settings=setup-args=-Doptimization=0",
        "--config-settings=setup-args=-Dcuda=disabled",
        f"git+{source.as_uri()}@{commit}",
    )
    shutil.rmtree(source)
    return installation


@pytest.fixture(scope="module")
def wheel(workshop, from_git):
    """pip keeps the wheel that it builds from a commit, which saves a second build."""
    (built,) = (workshop / "cache").rglob("tensord-*.whl")
    return built


@pytest.fixture(scope="module")
def from_wheel(workshop, wheel):
    return install(workshop / "from wheel", wheel)


@pytest.fixture(scope="module")
def from_repaired_wheel(workshop, wheel):
    repaired = repair(wheel, workshop, ZIP_STORED)
    return install(workshop / "from repaired wheel", repaired)


@pytest.fixture(params=["from_git", "from_wheel", "from_repaired_wheel"])
def installed(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def command(installed):
    """Runs an installed command with an empty PATH and a private socket, and stops the daemon."""
    with tempfile.TemporaryDirectory(prefix="tensord-") as home:
        options = {"cwd": home, "env": {"PATH": home, "XDG_RUNTIME_DIR": home}}
        yield lambda name, *arguments: run(installed / "bin" / name, *arguments, **options)
        subprocess.run([installed / "bin/tensorctl", "stop"], capture_output=True, **options)


def test_connect_starts_the_installed_daemon_and_processes_share_through_it(command):
    put = "import numpy, tensord; tensord.connect().put(numpy.arange(4), name='numbers')"
    get = "import tensord; print(tensord.connect().get('numbers').numpy().tolist())"
    command("python", "-c", put)
    assert command("python", "-c", get) == "[0, 1, 2, 3]\n"
    assert "numbers" in command("tensorctl", "ls")


def test_the_programs_have_the_version_of_the_package(command):
    ask = "import importlib.metadata; print(importlib.metadata.version('tensord'))"
    version = command("python", "-c", ask).strip()
    assert command("tensord", "--version").split() == ["tensord", version]
    assert command("tensorctl", "--version").split() == ["tensorctl", version]


def test_a_build_without_the_toolkit_says_why_it_has_no_gpu(command):
    command("python", "-c", "import tensord; tensord.connect().put(1, name='keeps it running')")
    devices = command("tensorctl", "devices")
    assert re.search("No GPU: +this tensord was built without CUDA", devices)


def test_the_daemon_looks_for_nvidias_libraries_where_pip_puts_them(installed):
    (daemon,) = installed.glob("lib/*/site-packages/tensord/bin/tensord")
    (path,) = re.findall(r"R(?:UN)?PATH.*\[(.*)\]", run("readelf", "--dynamic", daemon))
    folders = [Path(part.replace("$ORIGIN", str(daemon.parent))) for part in path.split(":")]
    assert daemon.resolve().parents[2] / "nvidia/cu13/lib" in map(Path.resolve, folders)


def test_numpy_is_the_only_dependency(from_wheel):
    found = from_wheel.glob("lib/*/site-packages/*.dist-info")
    assert sorted(path.name.split("-")[0] for path in found) == ["numpy", "tensord"]


def test_the_wheel_has_every_module_with_its_types_and_nothing_for_c(wheel):
    with ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    sources = ROOT / "client/python"
    modules = {
        str(path.relative_to(sources))
        for path in sources.rglob("*")
        if path.suffix in (".py", ".pyi")
    }
    (extension,) = (name for name in names if name.endswith(".so"))
    others = {extension, "tensord/py.typed", "tensord/bin/tensord", "tensord/bin/tensorctl"}
    assert names == modules | others


def test_the_repaired_wheel_loads_only_the_c_runtime_from_the_system(from_repaired_wheel):
    (package,) = from_repaired_wheel.glob("lib/*/site-packages/tensord")
    (extension,) = package.glob("*.so")
    for binary in (extension, package / "bin/tensord", package / "bin/tensorctl"):
        libraries = dict(re.findall(r"(\S+) => (.*)", run("ldd", binary)))
        borrowed = {name for name, path in libraries.items() if "/tensord.libs/" not in path}
        assert "libc.so.6" in borrowed
        assert {name for name in borrowed if not C_RUNTIME.fullmatch(name)} == set()


def test_the_repaired_wheel_has_the_licence_of_each_library_that_it_carries(from_repaired_wheel):
    (metadata,) = from_repaired_wheel.glob("lib/*/site-packages/tensord-*.dist-info")
    carried = {}
    for notice in metadata.glob("licenses/*/copyright"):
        package = notice.parent.name
        assert notice.read_bytes() == Path("/usr/share/doc", package, "copyright").read_bytes()
        assert f"/licenses/{package}/copyright,sha256=" in (metadata / "RECORD").read_text()
        carried |= {Path(file).name: notice for file in run("dpkg", "-L", package).splitlines()}
    libraries = [path.name for path in (metadata.parent / "tensord.libs").iterdir()]
    originals = [re.sub(r"-[0-9a-f]{8}\.", ".", name) for name in libraries]
    assert any(name.startswith("libuv.") for name in originals)
    assert [name for name in originals if name not in carried] == []
    (fortran,) = (name for name in originals if name.startswith("libgfortran."))
    assert "GNU GENERAL PUBLIC LICENSE" in (carried[fortran].parent / "GPL-3").read_text()
