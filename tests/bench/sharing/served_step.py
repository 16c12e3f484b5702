"""Adds one to a variable and fetches it, from stock TensorFlow, on a server in another process."""

from tests.bench.contest import Row, Setup
from tests.bench.sharing.enclosure import enclosed
from tests.bench.venue import Venue


def row(venue: Venue) -> Row:
    def setup(label: str, target: str, threads: int) -> Setup:
        module = "sharing.served_step_tensorflow"
        return venue.python(label, module, target, threads, no_grpc_proxy="127.0.0.1")

    theirs = [
        enclosed(setup(label, "own", threads))
        for threads, label in ((0, "its default threads"), (1, "one op at once"))
    ]
    return Row(
        work="a tiny step from stock TensorFlow",
        contenders={
            "tensord, client": [setup("Session.run", venue.target, 0)],
            "TensorFlow's server": theirs,
        },
        repeats=500,
        result_name="count",
        tolerance=0,
        target=2,
        floor=venue.python("a round trip over loopback TCP", "sharing.tcp_floor"),
    )
