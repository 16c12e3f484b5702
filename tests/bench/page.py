"""Rewrites the table and the chart of docs/performance.md from the rows that one ratio tells."""

import json
import math
import re
from dataclasses import asdict, dataclass
from html import escape
from pathlib import Path

from tests.bench.contest import Outcome, Row
from tests.bench.report import duration

PAGE, CHART = Path("docs/performance.md"), Path("docs/performance.svg")
HEADINGS = ("work", "tensord", "p99", "fastest peer", "its p99", "floor", "ratio", "target")


@dataclass(frozen=True)
class Line:
    """Times are in seconds."""

    work: str
    median: float
    tail: float
    rival: str
    rival_median: float
    rival_tail: float
    floor: float | None
    target: float | None
    floor_target: float | None

    @property
    def ratio(self) -> float:
        return self.rival_median / self.median

    @property
    def is_met(self) -> bool:
        is_near_floor = (self.floor or 0) / self.median >= (self.floor_target or 0)
        return self.ratio >= (self.target or 0) and is_near_floor


def line_of(row: Row, outcome: Outcome) -> Line:
    ours, rival = outcome.scores[0], outcome.rival
    return Line(
        work=row.work,
        median=ours.median,
        tail=ours.percentile(99),
        rival=rival.name,
        rival_median=rival.median,
        rival_tail=rival.percentile(99),
        floor=outcome.floor.median if outcome.floor else None,
        target=row.target,
        floor_target=row.floor_target,
    )


class Ledger:
    """Each event's latest lines, kept in a file so that one event can be held again by itself."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.events = json.loads(path.read_text()) if path.exists() else {}

    def record(self, event: str, lines: list[Line]) -> None:
        self.events[event] = list(map(asdict, lines))
        self.path.write_text(json.dumps(self.events, indent=1))

    def lines(self, event: str) -> list[Line]:
        return [Line(**fields) for fields in self.events[event]]


def cells_of(line: Line) -> tuple[str, ...]:
    floor = duration(line.floor) if line.floor else ""
    target = f"{line.target:g}" if line.target else ""
    if line.floor and line.floor_target:
        floor += f" ({line.floor / line.median:.0%})"
        target += f" and {line.floor_target:.0%}"
    return (
        line.work,
        duration(line.median),
        duration(line.tail),
        f"{line.rival}, {duration(line.rival_median)}",
        duration(line.rival_tail),
        floor,
        f"{line.ratio:.2f}",
        target if line.is_met else f"**{target}: missed**",
    )


def table(lines: list[Line]) -> str:
    rows = [HEADINGS, ("---",) * len(HEADINGS), *map(cells_of, lines)]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in rows)


def chart(lines: list[Line]) -> str:
    """A bar from 1 to each ratio, on a logarithmic scale, and a tick at its target."""
    left, width, top, pitch = 440, 400, 48, 20
    powers = [math.log2(each) for line in lines for each in (line.ratio, line.target or 1, 1)]
    least, most = math.floor(min(powers)), math.floor(max(powers)) + 1
    bottom = top + pitch * len(lines)

    def place(ratio: float) -> float:
        return round(left + width * (math.log2(ratio) - least) / (most - least), 1)

    def text(x: float, y: float, anchor: str, words: str) -> str:
        return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'

    def rule(x: float, start: float, end: float, colour: str) -> str:
        return f'<path d="M{x} {start}V{end}" stroke="{colour}"/>'

    title = "tensord's speed over the fastest peer's. A tick is a target. Orange missed or lost."
    shapes = ['<rect width="100%" height="100%" fill="white"/>', text(12, 20, "start", title)]
    for power in range(least, most + 1):
        x = place(2**power)
        shapes += [rule(x, top, bottom, "#ddd"), text(x, top - 6, "middle", f"{2**power:g}")]
    for y, line in zip(range(top, bottom, pitch), lines, strict=True):
        start, end = sorted((place(1), place(line.ratio)))
        colour = "#4477aa" if line.is_met and (line.target or line.ratio >= 1) else "#ee7733"
        shapes += [
            text(left - 10, y + 14, "end", line.work.replace("`", "")),
            f'<path d="M{start} {y + 10}H{end}" stroke="{colour}" stroke-width="12"/>',
            *([rule(place(line.target), y + 1, y + 19, "black")] if line.target else []),
            text(left + width + 48, y + 14, "end", f"{line.ratio:.2f}"),
        ]
    frame = f'viewBox="0 0 {left + width + 60} {bottom + 10}" font-family="sans-serif"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {frame} font-size="12">'
    return "\n".join([opening, *shapes, "</svg>\n"])


def rewrite(lines: list[Line]) -> None:
    pattern = re.compile(rf"^\| {HEADINGS[0]} \| {HEADINGS[1]} \|.*\n(\|.*\n)*", re.MULTILINE)
    text, count = pattern.subn(lambda _: table(lines), PAGE.read_text(), 1)
    if not count:
        raise ValueError(f"{PAGE} has no table to rewrite")
    PAGE.write_text(text)
    CHART.write_text(chart(lines))
