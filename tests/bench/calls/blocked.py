"""What blocked takes cost another client. The peer is the same daemon with none."""

from tests.bench.contest import Row, Score
from tests.bench.venue import Venue

TAKES = 1000


def row(venue: Venue) -> Row:
    def verdict(scores: list[Score]) -> str:
        crowded, alone = (score.median for score in scores)
        return f"beside {TAKES} blocked takes, the runs take {crowded / alone:.2f} times as long"

    return Row(
        work="1000 runs of x + 1, one after another",
        contenders={
            f"{TAKES} blocked": venue.tensord("calls/blocked", TAKES),
            "none blocked": venue.tensord("calls/blocked", 0),
        },
        repeats=10,
        result_name="count",
        tolerance=0,
        verdict=verdict,
    )
