"""Adding 1 to a number that a server keeps, and fetching it."""

from tests.bench.contest import Row, Score, Setup
from tests.bench.venue import Venue

CLIENTS = 50
CALLS = 20_000
SOCKET_ALONE = {"TENSORD_RINGS": "0"}


def served(
    venue: Venue, label: str, program: str, cores: str, *arguments: object, **environment: str
) -> Setup:
    """A program's name ends with that of its server."""
    server = program.rpartition("-")[2].replace("floor", "none")
    path = venue.build / "tests/bench/calls" / program
    return venue.python(
        label, "calls.served", server, cores, venue.build, path, *arguments, **environment
    )


def crowd_of(venue: Venue) -> tuple[int, int]:
    return (3, 100) if venue.is_rehearsal else (CLIENTS, CALLS)


def alone(venue: Venue) -> list[Row]:
    def ways(program: str, label: str) -> list[Setup]:
        return [served(venue, label, program, "all")]

    return [
        Row(
            work="add 1 to a resident scalar and fetch it",
            contenders={
                "tensord": ways("counting-tensord", "C client"),
                "Redis": ways("counting-redis", "INCR, hiredis, Unix socket"),
            },
            repeats=10_000,
            result_name="increase",
            tolerance=0,
            target=8,
            floor=served(venue, "a spinning round trip", "counting-floor", "all"),
        ),
        Row(
            work="add 1 and fetch, client and server on one core",
            contenders={
                "tensord": [served(venue, "C client", "counting-tensord", "one")],
                "tensord, socket": [
                    served(venue, "no rings", "counting-tensord", "one", **SOCKET_ALONE)
                ],
                "Redis": [served(venue, "INCR, hiredis, Unix socket", "counting-redis", "one")],
            },
            repeats=10_000,
            result_name="increase",
            tolerance=0,
            target=1,
            floor=served(venue, "a yielding round trip", "counting-floor", "one"),
        ),
    ]


def fairness(venue: Venue, cores: str) -> Row:
    def verdict(scores: list[Score]) -> str:
        rings, socket = scores
        return (
            f"{socket.median / rings.median:.2f} times the socket's speed; the slowest client made "
            f"{min(rings.results):.0%} as many calls as the fastest, "
            f"and {min(socket.results):.0%} by the socket"
        )

    where = "one core" if cores == "one" else "every core"
    arguments = ("counting-tensord", cores, *crowd_of(venue), "spread")
    return Row(
        work=f"{CLIENTS} processes, rings against the socket, on {where}",
        contenders={
            "tensord": [served(venue, "rings", *arguments)],
            "tensord, socket": [served(venue, "no rings", *arguments, **SOCKET_ALONE)],
        },
        repeats=2,
        result_name="fewest/most",
        tolerance=1,  # the shares may differ; each contender checks its own count
        verdict=verdict,
    )


def together(venue: Venue) -> list[Row]:
    def setup(label: str, program: str, *arguments: object) -> Setup:
        return served(venue, label, program, "all", *crowd_of(venue), *arguments)

    def row(who: str, ours: Setup, theirs: list[Setup], floor: Setup) -> Row:
        return Row(
            work=f"add 1 and fetch, {CALLS:,} times among {CLIENTS} {who}",
            contenders={"tensord": [ours], "Redis": theirs},
            repeats=3,
            result_name="increase",
            tolerance=0,
            target=1.5,
            floor=floor,
        )

    return [
        row(
            "clients in one thread",
            setup("replies in turn", "event-loop-tensord"),
            [
                setup("replies in turn", "event-loop-redis"),
                setup("epoll", "event-loop-redis", "poll"),
            ],
            served(venue, "spinning round trips", "counting-floor", "all", 1, crowd_of(venue)[1]),
        ),
        row(
            "processes",
            setup("C client", "counting-tensord"),
            [setup("hiredis", "counting-redis")],
            setup("yielding round trips", "counting-floor"),
        ),
        fairness(venue, "all"),
        fairness(venue, "one"),
    ]
