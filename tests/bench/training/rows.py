"""Dense networks and their products."""

from tests.bench.training import step
from tests.bench.venue import Event

EVENTS: dict[str, Event] = {"step": step.row}
