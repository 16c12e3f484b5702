"""TensorBoard reads the summaries that the daemon makes."""

import numpy as np
import tensorflow.compat.v1 as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.tensorflow.programs import new_session


def test_tensorboard_reads_scalars_and_histograms(daemon, style, tmp_path):
    batches = [np.arange(-2, 3 + step, dtype=np.float32) for step in range(3)]
    with new_session(daemon) as session, tf.summary.FileWriter(str(tmp_path)) as writer:
        weights = tf.placeholder(tf.float32)
        tf.summary.scalar("total", tf.reduce_sum(weights))
        tf.summary.histogram("weights", weights)
        merged = tf.summary.merge_all()
        for step, batch in enumerate(batches):
            writer.add_summary(session.run(merged, {weights: batch}), step)

    events = EventAccumulator(str(tmp_path), size_guidance={"histograms": 0}).Reload()
    assert [(each.step, each.value) for each in events.Scalars("total")] == [(0, 0), (1, 3), (2, 7)]
    for event, batch in zip(events.Histograms("weights"), batches, strict=True):
        histogram = event.histogram_value
        assert (histogram.min, histogram.max, histogram.num) == (-2, batch[-1], len(batch))
        counts, _ = np.histogram(batch, [-np.inf, *histogram.bucket_limit])
        assert histogram.bucket == counts.tolist()
