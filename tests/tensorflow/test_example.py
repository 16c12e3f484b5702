"""The manual's example, run as its docstring says."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.tensorflow.daemon import wait_until
from tests.tools.private_daemon import PATIENCE_SECONDS

EXAMPLE = Path(__file__).parents[2] / "docs/examples/tensorflow_session.py"


def test_the_example_fits_its_line_and_leaves_only_its_weights(daemon):
    command = [sys.executable, EXAMPLE, daemon.target]
    output = subprocess.check_output(command, text=True, timeout=PATIENCE_SECONDS)
    assert output == "slope 3.000, intercept -2.000\n"
    assert daemon.tensorctl("show", "line/weights")["values"] == pytest.approx([3, -2], abs=1e-4)
    wait_until(lambda: daemon.stat("handles") == 0)
