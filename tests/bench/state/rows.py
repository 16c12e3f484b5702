"""Tables and accumulators."""

from tests.bench.venue import Event

EVENTS: dict[str, Event] = {}
