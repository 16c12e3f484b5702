"""Small calls."""

from tests.bench.calls import blocked
from tests.bench.venue import Event

EVENTS: dict[str, Event] = {"blocked": blocked.row}
