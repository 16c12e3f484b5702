"""What tensord costs when idle, at its start, for each handle and for each node, with targets."""

import argparse
from contextlib import nullcontext
from pathlib import Path

from tests.bench.cost import growth, handles, idle, peak, planning

SURVEYS = {
    "start": idle.survey_start,
    "peak": peak.survey,
    "handles": handles.survey,
    "planning": planning.survey,
    "growth": growth.survey,
}
NAMES = [*SURVEYS, "idle"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("rounds", type=int)
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    with idle.watching_idle_daemons(build) if "idle" in arguments.only else nullcontext():
        for name, survey in SURVEYS.items():
            if name in arguments.only:
                survey(build, arguments.rounds)


if __name__ == "__main__":
    main()
