"""A training step of the manual's encoder-decoder. Both contenders run one TensorFlow program."""

from tests.bench import sessions
from tests.bench.contest import Row
from tests.bench.venue import Venue

WIDTH, BATCH = 256, 64  # the example's defaults


def row(venue: Venue) -> Row:
    sizes = (8, 4) if venue.is_rehearsal else (WIDTH, BATCH)

    return Row(
        work="a step of the encoder-decoder, from stock TensorFlow",
        contenders=sessions.contenders(venue, "programs.encoder_decoder_tensorflow", *sizes),
        repeats=8,
        result_name="loss",
        tolerance=0.01,
        target=1.5,
    )
