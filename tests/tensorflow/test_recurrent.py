"""Recurrent networks: TensorFlow's cells in their loops, and the manual's encoder-decoder."""

import functools
import re

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from tests.tensorflow.compare import difference
from tests.tensorflow.oracle import plain_config
from tests.tensorflow.programs import compared, connect, error_of, initialize
from tests.tensorflow.test_training import numbers

# Roundings add up over the steps of a sequence and of training.
DRIFT = (1e-3, 1e-4)


@pytest.fixture(autouse=True)
def legacy_keras(monkeypatch):
    """TensorFlow reads this, and imports tf-keras, when a cell or a layer is first named."""
    monkeypatch.setenv("TF_USE_LEGACY_KERAS", "1")


@pytest.fixture
def example(legacy_keras):
    from docs.examples import encoder_decoder

    return encoder_decoder


def fixed_weights():
    """A scope whose variables start the same in every graph."""
    return tf.variable_scope("model", initializer=lambda shape, **_: numbers(*shape) / 2)


def gru_then_lstm():
    cells = tf.nn.rnn_cell
    return cells.MultiRNNCell([cells.GRUCell(5), cells.LSTMCell(6, True, 2.0, num_proj=4)])


def stacked(x, lengths):
    return tf.nn.dynamic_rnn(gru_then_lstm(), x, lengths, dtype=tf.float32)


def bidirectional(x, lengths):
    cells = tf.nn.rnn_cell.BasicLSTMCell(4), tf.nn.rnn_cell.GRUCell(3)
    outputs, states = tf.nn.bidirectional_dynamic_rnn(*cells, x, lengths, dtype=tf.float32)
    return tf.concat(outputs, 2), states


def time_major_with_dropout(x, _):
    """One iteration at a time, or TensorFlow could draw the masks in any order."""
    cell = tf.nn.rnn_cell.DropoutWrapper(tf.nn.rnn_cell.GRUCell(4), 0.8, 0.7, seed=3)
    outputs, state = tf.nn.dynamic_rnn(
        cell, tf.transpose(x, [1, 0, 2]), dtype=tf.float32, time_major=True, parallel_iterations=1
    )
    return tf.transpose(outputs, [1, 0, 2]), state


@pytest.mark.parametrize("network", [stacked, bidirectional, time_major_with_dropout])
@compared()
def test_a_tagger_takes_the_same_steps(session, network):
    x, lengths = tf.placeholder(tf.float32, [None, None, 3]), tf.placeholder(tf.int32, [None])
    labels = tf.argmax(x, 2)
    with fixed_weights():
        outputs, states = network(x, lengths)
        hidden = tf.layers.dense(outputs, 6, tf.nn.relu)
        logits = tf.layers.dense(tf.layers.dropout(hidden, 0.25, seed=1, training=True), 3)
    mask = tf.sequence_mask(lengths, tf.shape(x)[1], tf.float32)
    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits, mask)
    train = tf.train.GradientDescentOptimizer(0.5).minimize(loss)
    initialize(session)
    for batch in ([4, 0, 7], [1], [2, 5, 5, 3], [0, 0]):
        feeds = {x: numbers(len(batch), max(*batch, 1), 3), lengths: batch}
        yield session.run([train, loss, outputs, states], feeds)
    yield session.run(tf.trainable_variables())


@compared()
def test_lengths_that_do_not_fit_the_batch_are_refused(session):
    x, lengths = tf.placeholder(tf.float32, [None, None, 3]), tf.placeholder(tf.int32, [None])
    with fixed_weights():
        outputs, _ = tf.nn.dynamic_rnn(tf.nn.rnn_cell.BasicRNNCell(2), x, lengths, dtype=tf.float32)
    initialize(session)
    yield error_of(session.run, outputs, {x: numbers(2, 4, 3), lengths: [1, 2, 3]})
    yield session.run(outputs, {x: numbers(2, 4, 3), lengths: [9, 2]})


def test_a_saved_model_with_a_loop_loads_and_is_fed_a_handle(start_daemon, style, tmp_path):
    folder, values = str(tmp_path / "model"), numbers(2, 6, 3)
    with tf.Session(config=plain_config()) as session:
        x = tf.placeholder(tf.float32, [2, None, 3], name="x")
        y = tf.identity(stacked(x, [6, 2])[0], name="y")
        initialize(session)
        expected = session.run(y, {x: values})
        tf.saved_model.simple_save(session, folder, {"x": x}, {"y": y})
    with tf.Graph().as_default(), connect(start_daemon("--files-root", tmp_path)) as session:
        tf.saved_model.loader.load(session, ["serve"], folder)
        handle = session.run(tf.get_session_handle(tf.constant(values)))
        assert not difference(session.run("y:0", {"x:0": handle}), expected)


@functools.cache
def short_words(example):
    return [each for each in example.read_dictionary(example.DICTIONARY) if len(each.word) < 5]


def test_the_encoder_decoder_learns_as_it_does_in_tensorflow(daemon, style, example, monkeypatch):
    monkeypatch.setattr(example, "LEARNING_RATE", 0.01)
    entries = short_words(example)[:8]
    words = [*(each.word for each in entries), "naïve"]  # its third letter is in no table
    tf.set_random_seed(0)
    model = example.Model(entries, 32)
    start = [tf.global_variables_initializer(), tf.tables_initializer()]

    def train(session):
        batches = model.batches(entries, 16)
        curve = [session.run([model.train, model.loss], next(batches))[1] for _ in range(60)]
        return np.array(curve), model.pronounce(session, words)

    with tf.Session(config=plain_config()) as theirs, connect(daemon) as ours:
        theirs.run(start)
        ours.run(start)
        weights = tf.trainable_variables()
        for pair in zip(ours.run(weights), theirs.run(weights), strict=True):
            assert not difference(*pair)
        (curve, spoken), (their_curve, their_spoken) = train(ours), train(theirs)
    assert not difference(curve, their_curve, DRIFT)
    assert spoken == their_spoken
    assert curve[-1] < curve[0] / 10
    assert sum(said == each.sounds for said, each in zip(spoken, entries, strict=False)) >= 6


def test_the_example_runs_from_its_command_line(daemon, example, tmp_path, capsys):
    lines = [" ".join([each.word, *each.sounds]) for each in short_words(example)[:200]]
    (tmp_path / "words").write_text("\n".join(lines))
    sizes = ["--steps=20", "--width=8", "--batch=8", "--held-out=3"]
    example.main([daemon.target, f"--dictionary={tmp_path / 'words'}", *sizes])
    output = capsys.readouterr().out
    losses = [float(each) for each in re.findall(r"loss (\S+)", output)]
    assert len(losses) == 20 and losses[-1] < losses[0]
    assert output.count("(dictionary: ") == 3
    assert output.endswith("of 3 unseen words are wholly right\n")
