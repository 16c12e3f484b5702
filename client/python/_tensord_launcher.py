"""The `tensord` and `tensorctl` commands of a wheel, whose programs lie inside the package.

This module is outside the package so that a command does not wait for NumPy to be imported.
"""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def _become(name: str) -> NoReturn:
    # Python ignores these, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = Path(__file__).parent / "tensord" / "bin" / name
    os.execv(program, [str(program), *sys.argv[1:]])


def tensord() -> NoReturn:
    _become("tensord")


def tensorctl() -> NoReturn:
    _become("tensorctl")
