"""Tables and accumulators."""

from tests.bench.state import gradients, lookup
from tests.bench.venue import Event

EVENTS: dict[str, Event] = {"table": lookup.rows, "sparse-gradients": gradients.row}
