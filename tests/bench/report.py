"""Prints what a contest found."""

import math

from tests.bench.contest import Outcome, Row, Score


def duration(seconds: float) -> str:
    """Three digits, and a unit to suit."""
    value, unit = next(
        (seconds * scale, unit)
        for scale, unit in ((1, "s"), (1e3, "ms"), (1e6, "µs"), (1e9, "ns"))
        if seconds * scale >= 1 or unit == "ns"
    )
    places = max(0, 2 - math.floor(math.log10(value))) if value else 0
    return f"{value:.{places}f} {unit}"


def against_target(is_met: bool, target: str) -> str:
    return f"the target of {target} is {'met' if is_met else 'MISSED'}"


def conclusions(row: Row, outcome: Outcome) -> list[str]:
    if row.verdict:
        return [row.verdict(outcome.scores)]
    lines = [f"{outcome.ratio:.2f} times the speed of {outcome.rival.name}"]
    if row.target:
        lines[-1] += "; " + against_target(outcome.ratio >= row.target, f"{row.target:g}")
    if share := outcome.floor_share:
        lines.append(f"{share:.0%} of the floor's speed")
        if row.floor_target:
            lines[-1] += "; " + against_target(share >= row.floor_target, f"{row.floor_target:.0%}")
    return lines


def times_of(score: Score) -> str:
    times = (score.median, score.percentile(90), score.percentile(99))
    return f"  {score.name:<22}" + "".join(f"{duration(seconds):>10}" for seconds in times)


def print_outcome(row: Row, outcome: Outcome) -> None:
    print(f"  {'':<22}{'median':>10}{'p90':>10}{'p99':>10}{row.result_name:>13}  set-up")
    for score in outcome.scores:
        print(f"{times_of(score)}{score.results[-1]:13.6g}  {score.version}, {score.setup}")
    if outcome.floor:
        print(f"{times_of(outcome.floor)}{'':13}  {outcome.floor.setup}")
    print(f"  Each was timed {len(outcome.scores[0].seconds)} times.")
    for line in conclusions(row, outcome):
        print(f"  {line}", flush=True)
