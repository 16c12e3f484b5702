"""Small calls."""

from tests.bench.calls import blocked, counting, handles
from tests.bench.venue import Event

EVENTS: dict[str, Event] = {
    "increment": counting.alone,
    "crowd": counting.together,
    "by-handle": handles.row,
    "blocked": blocked.row,
}
