"""Elementwise ops and sums."""

from tests.bench.venue import Event

EVENTS: dict[str, Event] = {}
