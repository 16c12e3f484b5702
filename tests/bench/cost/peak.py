"""The most memory that the demo's training takes, in tensord and in TensorFlow."""

import math
import tempfile
from pathlib import Path

from tests.bench import contest
from tests.bench.contest import Setup
from tests.bench.cost import probe
from tests.bench.cost.probe import megabytes, show
from tests.bench.training import step
from tests.bench.venue import FASHION_MNIST, Venue

STEPS = 60  # by which neither side grows any more
TARGET_SHARE = 0.5
LOSS_TOLERANCE = 0.002


def train(setup: Setup) -> tuple[int, float]:
    """The process's peak resident memory, and its mean loss."""
    with contest.started(setup) as worker:
        _, loss = worker.take_turn(STEPS)
        return probe.status_of(worker.process.pid, "VmHWM"), loss


def train_with_daemon(build: Path, setup: Setup) -> tuple[int, int, float]:
    """The daemon's peak and its client's. A page that both map is in each: the sum is a bound."""
    with probe.started(build) as daemon:
        environment = setup.environment | {"TENSORD_ADDRESS": daemon.address}
        client, loss = train(Setup(setup.label, setup.command, environment))
        return probe.status_of(daemon.pid, "VmHWM"), client, loss


def survey(build: Path, rounds: int) -> None:
    print(f"\nPeak resident memory for {STEPS} of the demo's steps, their inputs included")
    with tempfile.TemporaryDirectory() as folder:
        venue = Venue(build, Path(folder), "", FASHION_MNIST, 0, is_rehearsal=False)
        step.write_inputs(venue)
        # Ops that run at once keep more temporaries alive, and oneDNN keeps buffers of its own.
        lean = ("training.step_tensorflow", folder, "ref", 1)
        theirs, expected = train(venue.python("", *lean, TF_ENABLE_ONEDNN_OPTS="0"))
        show("TensorFlow in process, one op at a time", megabytes(theirs))
        for setup in (
            *venue.tensord("training/step", folder, "CPU:0"),
            venue.python("Python client", "training.step_python", folder),
        ):
            daemon, client, loss = train_with_daemon(build, setup)
            if not math.isclose(loss, expected, rel_tol=LOSS_TOLERANCE):
                raise contest.ContestError(f"the loss is {loss}, but {expected} in TensorFlow")
            share = (daemon + client) / theirs
            figure = f"{megabytes(daemon)} + {megabytes(client)}: {share:.0%}"
            show(
                f"tensord + its {setup.label}", figure, share <= TARGET_SHARE, f"{TARGET_SHARE:.0%}"
            )
