"""What tensord costs when idle, at its start, for each handle and for each node, with targets."""

import argparse
from pathlib import Path

from tests.bench.cost import growth, handles, idle, peak, planning

SURVEYS = {
    "start": idle.survey_start,
    "idle": idle.survey_idle,
    "peak": peak.survey,
    "handles": handles.survey,
    "planning": planning.survey,
    "growth": growth.survey,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("rounds", type=int)
    parser.add_argument("--only", nargs="+", choices=SURVEYS, default=SURVEYS)
    arguments = parser.parse_args()
    for name in arguments.only:
        SURVEYS[name](arguments.build.resolve(), arguments.rounds)


if __name__ == "__main__":
    main()
