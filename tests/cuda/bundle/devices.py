"""Prints the devices that a build's daemon finds: devices BUILD."""

import subprocess
import sys
from pathlib import Path

from tests.tools.private_daemon import private_daemon

if __name__ == "__main__":
    build = Path(sys.argv[1])
    with private_daemon(build) as address:
        sys.exit(subprocess.call([build / "client/cli/tensorctl", "--address", address, "devices"]))
