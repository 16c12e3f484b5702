"""A training step of the manual's image classifier. Both contenders run one TensorFlow program."""

from tests.bench import sessions
from tests.bench.contest import Row
from tests.bench.venue import Venue

IMAGES, BATCH = 8192, 64


def row(venue: Venue) -> Row:
    sizes = (32, 4) if venue.is_rehearsal else (IMAGES, BATCH)

    return Row(
        work="a step of the image classifier, from stock TensorFlow",
        contenders=sessions.contenders(
            venue, "programs.image_classifier_tensorflow", venue.data, venue.folder, *sizes
        ),
        repeats=10,
        result_name="loss",
        tolerance=0.05,  # a last digit can change a maximum's place, and training spreads that
    )
