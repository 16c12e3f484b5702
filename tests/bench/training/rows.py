"""Dense networks and their products."""

from tests.bench.training import second, square, step
from tests.bench.venue import Event

EVENTS: dict[str, Event] = {
    "step": step.row,
    "tensorflow-step": step.tensorflow_row,
    "square": square.row,
    "second-network": second.rows,
}
