"""`h = run(h + 1)`: each result stays resident, and is the next run's input."""

from tests.bench.calls.counting import served
from tests.bench.contest import Row, Setup
from tests.bench.venue import Venue

# An attempt gives the mean of so many runs, since old handles are collected in batches.
RUNS = 100


def row(venue: Venue) -> Row:
    def peer(label: str, style: str, threads: int) -> Setup:
        return venue.python(label, "calls.handles_tensorflow", style, threads)

    return Row(
        work="h = run(h + 1) by handle, from Python",
        contenders={
            "tensord": [venue.python("Python client", "calls.handles_tensord")],
            "TensorFlow": [
                peer("Session.run", "run", 0),
                peer("Session.run, in the caller's thread", "run", -1),
            ],
            "TF callable": [peer("a private API; deletes by hand", "callable", -1)],
        },
        repeats=20,
        result_name="count",
        tolerance=0,
        target=5,
        floor=served(venue, "a spinning round trip", "counting-floor", "all"),
    )
