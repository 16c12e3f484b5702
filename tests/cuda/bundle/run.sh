#!/bin/sh
# Tests and times tensord on this machine's GPU, and writes one report. Try --help.
# Not -m, with which a checkout in the working directory would come before the bundle.
exec "${PYTHON:-python3}" -B -c 'import sys
sys.path[0] = sys.argv.pop(1)
from tests.cuda.bundle.main import main
sys.exit(main())' "$(dirname "$(realpath "$0")")" "$@"
