"""`h = run(h + 1)`: each result stays resident, and is the next run's input."""

from tests.bench.calls.counting import served
from tests.bench.contest import Row, Setup
from tests.bench.venue import Venue

# An attempt gives the mean of so many runs, since old handles are collected in batches.
RUNS = 100


def rows(venue: Venue) -> list[Row]:
    def peer(label: str, style: str, threads: int) -> Setup:
        return venue.python(label, "calls.handles_tensorflow", style, threads)

    def row(work: str, theirs: list[Setup], target: float | None) -> Row:
        ours = venue.python("Python client", "calls.handles_tensord")
        return Row(
            work=work,
            contenders={"tensord": [ours], "TensorFlow": theirs},
            repeats=20,
            result_name="count",
            tolerance=0,
            target=target,
            floor=served(venue, "a spinning round trip", "counting-floor", "all"),
        )

    by_run = [peer("Session.run", "run", 0), peer("Session.run, in the caller's thread", "run", -1)]
    return [
        row("`h = run(h + 1)` by handle, from Python", by_run, 5),
        # Not what its users write: the API is private, and nothing collects the handles.
        row(
            "`h = run(h + 1)`, against a private callable",
            [peer("in the caller's thread, deleting by hand", "callable", -1)],
            None,
        ),
    ]
