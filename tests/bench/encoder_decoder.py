"""A training step of the manual's encoder-decoder. Both contenders run one TensorFlow program."""

from tests.bench import contest, sessions
from tests.bench.contest import Row, Score
from tests.bench.venue import Venue

WIDTH, BATCH = 256, 64  # the example's defaults
TARGET_RATIO = 1.5


def row(venue: Venue) -> Row:
    sizes = (8, 4) if venue.is_rehearsal else (WIDTH, BATCH)

    def verdict(scores: list[Score]) -> str:
        ratio = scores[1].median / scores[0].median
        outcome = contest.against_target(ratio >= TARGET_RATIO, str(TARGET_RATIO))
        return f"{ratio:.2f} times the speed of TensorFlow in process; {outcome}"

    return Row(
        work=f"a training step of two-layer GRUs of {WIDTH} with attention, on {BATCH} words",
        contenders=sessions.contenders(venue, "encoder_decoder_tensorflow", *sizes),
        repeats=8,
        result_name="loss",
        tolerance=0.01,
        verdict=verdict,
    )
