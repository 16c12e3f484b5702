"""Small calls."""

from tests.bench.calls import blocked, counting, handles, long_runs
from tests.bench.venue import Event

EVENTS: dict[str, Event] = {
    "increment": counting.alone,
    "crowd": counting.together,
    "by-handle": handles.rows,
    "long-runs": long_runs.row,
    "blocked": blocked.row,
}
