"""The package and the daemon come from the build folder in $TENSORD_BUILD."""

import os
import signal
import sys

import pytest

from tests.python.support import BUILD, PACKAGE, Daemon

sys.path.insert(0, str(PACKAGE))
os.environ["JAX_PLATFORMS"] = "cpu"


def pytest_configure():
    # A background job ignores Ctrl-C, and so would the programs that the tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if not (PACKAGE / "tensord/__init__.py").exists():
        raise pytest.UsageError(f"{BUILD} has no Python package: build it with -Dpython=true")


@pytest.fixture
def daemon(tmp_path_factory):
    daemon = Daemon(str(tmp_path_factory.mktemp("daemon") / "socket"))
    yield daemon
    daemon.kill()


@pytest.fixture
def session(daemon):
    import tensord

    with tensord.connect(daemon.address) as session:
        yield session
