"""Large tensors between processes."""

from tests.bench.venue import Event

EVENTS: dict[str, Event] = {}
