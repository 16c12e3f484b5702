"""Large tensors between processes, and TensorFlow's calls to a server."""

from tests.bench.sharing import served_step, store
from tests.bench.venue import Event

EVENTS: dict[str, Event] = {
    "get": store.get_rows,
    "put": store.put_rows,
    "served-step": served_step.row,
}
