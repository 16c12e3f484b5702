"""The manual's image classifier, at a small size."""

import pytest
import tensorflow.compat.v1 as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from docs.examples import image_classifier as example

# An epoch is five steps. Evaluations and the stop come within one; a pass ends on a short batch.
SIZES = ["--images=80", "--held-out=40", "--batch=16", "--evaluate-every=4", "--summarise-every=1"]
STEPS, STOP = 12, 8


def read_events(folder):
    events = EventAccumulator(str(folder), size_guidance={"histograms": 0}).Reload()
    scalars = {
        tag: {each.step: each.value for each in events.Scalars(tag)}
        for tag in ("loss", "accuracy/validation", "accuracy/test")
    }
    return scalars, [each.histogram_value for each in events.Histograms("logits")]


def test_a_resumed_run_has_the_curves_of_tensorflows_whole_one(
    start_daemon, style, tmp_path, capsys
):
    for steps in (STOP, STEPS):
        target = start_daemon("--files-root", tmp_path).target
        example.main([target, str(tmp_path), *SIZES, f"--steps={steps}", "--run=ours"])
    assert f"starting after step {STOP}\n" in capsys.readouterr().out
    example.main(["", str(tmp_path), *SIZES, f"--steps={STEPS}", "--run=theirs"])

    (ours, our_logits), (theirs, their_logits) = (
        read_events(tmp_path / run) for run in ("ours", "theirs")
    )
    losses = list(ours["loss"].values())
    assert len(losses) == STEPS
    assert losses[-1] < losses[0] / 2
    assert losses == pytest.approx(list(theirs["loss"].values()), rel=2e-3)
    for tag in ("accuracy/validation", "accuracy/test"):
        assert list(ours[tag]) == [4, 8, 12]
        assert ours[tag] == pytest.approx(theirs[tag], abs=0.03)  # a near tie may fall either way
    for actual, expected in zip(our_logits, their_logits, strict=True):
        assert actual.num == expected.num == 16 * example.CLASSES
        assert actual.sum_squares == pytest.approx(expected.sum_squares, rel=5e-3)


def test_strings_that_a_loop_makes_outlive_their_array(daemon, style):
    images, _ = example.read_idx(example.DATA, "train", 80)
    pixels = tf.placeholder(tf.uint8, [None, 28, 28, 1])
    every = tf.map_fn(tf.image.encode_jpeg, pixels, fn_output_signature=tf.string)
    first = tf.image.encode_jpeg(pixels[0])
    with tf.Session(daemon.target) as session:
        expected = [session.run(first, {pixels: [image]}) for image in images]
        assert session.run(every, {pixels: images}).tolist() == expected
