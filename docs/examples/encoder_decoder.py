"""An encoder-decoder in stock TensorFlow learns to pronounce English words, on tensord.

apt-get install pocketsphinx-en-us; pip install tensorflow tf-keras
tensord --grpc 127.0.0.1:2222 &
python3 encoder_decoder.py grpc://127.0.0.1:2222

The text is the CMU Pronouncing Dictionary, copyright Carnegie Mellon University, under a BSD
licence. With "" for the target, the program runs in TensorFlow's own process.
"""

import argparse
import os
import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

os.environ["TF_USE_LEGACY_KERAS"] = "1"  # rnn_cell and layers are in the package tf-keras

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.ops import lookup_ops

DICTIONARY = Path("/usr/share/pocketsphinx/model/en-us/cmudict-en-us.dict")
PADDING, START, END, UNKNOWN = RESERVED = ("", "<s>", "</s>", "<?>")
LAYERS, DROPOUT_RATE, LEARNING_RATE, MAX_NORM, MAX_SOUNDS = 2, 0.1, 0.002, 1.0, 32


class Entry(NamedTuple):
    word: str
    sounds: list[str]


def read_dictionary(path: Path) -> list[Entry]:
    """Shuffled. A word's further pronunciations, such as "read(2)", are left out."""
    lines = map(str.split, path.read_text().splitlines())
    entries = [Entry(line[0], line[1:]) for line in lines if len(line) > 1 and line[0].isalpha()]
    random.Random(0).shuffle(entries)
    return entries


def padded(rows: Sequence[Sequence[str]]) -> Any:
    width = max(map(len, rows))
    return np.array([[*row, *[PADDING] * (width - len(row))] for row in rows], object)


def lengths_of(tokens: Any) -> Any:
    return tf.reduce_sum(tf.cast(tf.not_equal(tokens, PADDING), tf.int32), axis=1)


def stacked_cells(width: int) -> Any:
    return tf.nn.rnn_cell.MultiRNNCell([tf.nn.rnn_cell.GRUCell(width) for _ in range(LAYERS)])


class Vocabulary:
    """Tables from tokens to ids and back, and a vector for each id."""

    def __init__(self, name: str, tokens: set[str], width: int) -> None:
        listing = [*RESERVED, *sorted(tokens)]
        self.size = len(listing)
        self.ids = lookup_ops.index_table_from_tensor(listing, default_value=listing.index(UNKNOWN))
        self.tokens = lookup_ops.index_to_string_table_from_tensor(listing)
        self.vectors = tf.get_variable(name, [self.size, width])

    def embed(self, tokens: Any) -> Any:
        return tf.nn.embedding_lookup(self.vectors, self.ids.lookup(tokens))


class AttentionCell(tf.nn.rnn_cell.RNNCell):  # type: ignore[misc]
    """Stacked GRUs with additive attention. What one step attends to is an input of the next."""

    def __init__(self, memory: Any, lengths: Any, width: int) -> None:
        super().__init__()
        self.cells, self.memory = stacked_cells(width), memory
        self.keys = tf.layers.dense(memory, width, name="keys")
        self.query = tf.layers.Dense(width, use_bias=False, name="query")
        self.scorer = tf.get_variable("scorer", [width])
        self.penalty = -1e9 * (1 - tf.sequence_mask(lengths, tf.shape(memory)[1], tf.float32))
        self.width = width

    @property
    def state_size(self) -> Any:
        return self.cells.state_size, self.width

    @property
    def output_size(self) -> int:
        return 2 * self.width

    def call(self, inputs: Any, state: Any) -> Any:
        layers, context = state
        output, layers = self.cells(tf.concat([inputs, context], 1), layers)
        match = tf.tanh(self.keys + tf.expand_dims(self.query(output), 1))
        weights = tf.nn.softmax(tf.reduce_sum(self.scorer * match, 2) + self.penalty)
        context = tf.squeeze(tf.matmul(tf.expand_dims(weights, 1), self.memory), 1)
        return tf.concat([output, context], 1), (layers, context)


class Model:
    """Feed `letters`, and `sounds` too for `loss` and `train`. `spoken` is the greedy decoding."""

    def __init__(self, entries: list[Entry], width: int) -> None:
        self.letters = tf.placeholder(tf.string, [None, None], "letters")
        self.sounds = tf.placeholder(tf.string, [None, None], "sounds")  # each row closed by END
        self.dropout_rate = tf.placeholder_with_default(0.0, [])
        self.step = tf.train.get_or_create_global_step()
        alphabet = Vocabulary("alphabet", {x for each in entries for x in each.word}, width // 4)
        self.phones = Vocabulary("phones", {x for each in entries for x in each.sounds}, width // 4)

        lengths = lengths_of(self.letters)
        inputs = self.dropout(alphabet.embed(self.letters), 0)
        memory, layers = tf.nn.dynamic_rnn(
            stacked_cells(width), inputs, lengths, dtype=tf.float32, scope="encoder"
        )
        self.first_state = layers, tf.zeros_like(layers[-1])
        self.decoder = AttentionCell(memory, lengths, width)
        self.readout = tf.layers.Dense(self.phones.size, name="readout")

        self.loss = self.masked_loss()
        optimizer = tf.train.AdamOptimizer(LEARNING_RATE)
        gradients, variables = zip(*optimizer.compute_gradients(self.loss), strict=True)
        clipped, _ = tf.clip_by_global_norm(gradients, MAX_NORM)
        self.train = optimizer.apply_gradients(zip(clipped, variables, strict=True), self.step)
        self.spoken = self.decode()

    def dropout(self, values: Any, site: int) -> Any:
        """The step is the seed, so a run can be repeated."""
        seed = tf.stack([self.step, site])
        return tf.nn.experimental.stateless_dropout(values, self.dropout_rate, seed)

    def masked_loss(self) -> Any:
        lengths = lengths_of(self.sounds)
        previous = tf.concat([tf.fill([tf.size(lengths), 1], START), self.sounds[:, :-1]], 1)
        inputs = self.dropout(self.phones.embed(previous), 1)
        outputs, _ = tf.nn.dynamic_rnn(
            self.decoder, inputs, lengths, self.first_state, scope="decoder"
        )
        return tf.losses.sparse_softmax_cross_entropy(
            labels=self.phones.ids.lookup(self.sounds),
            logits=self.readout(self.dropout(outputs, 2)),
            weights=tf.sequence_mask(lengths, tf.shape(self.sounds)[1], tf.float32),
        )

    def decode(self) -> Any:
        def goes_on(position: Any, _ids: Any, is_over: Any, *_: Any) -> Any:
            return (position < MAX_SOUNDS) & ~tf.reduce_all(is_over)

        def say_next(position: Any, ids: Any, is_over: Any, state: Any, said: Any) -> Any:
            output, state = self.decoder(tf.nn.embedding_lookup(self.phones.vectors, ids), state)
            ids = tf.argmax(self.readout(output), 1)
            is_over |= tf.equal(ids, RESERVED.index(END))
            said = said.write(position, tf.where_v2(is_over, tf.zeros_like(ids), ids))
            return position + 1, ids, is_over, state, said

        batch = tf.shape(self.letters)[:1]
        starts = tf.fill(batch, np.int64(RESERVED.index(START)))
        said = tf.TensorArray(tf.int64, 0, dynamic_size=True)
        *_, said = tf.while_loop(
            goes_on, say_next, (0, starts, tf.fill(batch, False), self.first_state, said)
        )
        return self.phones.tokens.lookup(tf.transpose(said.stack()))

    def batches(self, entries: list[Entry], size: int) -> Iterator[dict[Any, Any]]:
        """Feeds for `train`, without end."""
        chooser = random.Random(1)
        while True:
            batch = chooser.choices(entries, k=size)
            yield {
                self.letters: padded([each.word for each in batch]),
                self.sounds: padded([[*each.sounds, END] for each in batch]),
                self.dropout_rate: DROPOUT_RATE,
            }

    def pronounce(self, session: Any, words: Sequence[str]) -> list[list[str]]:
        rows = session.run(self.spoken, {self.letters: padded(words)})
        return [[sound.decode() for sound in row if sound] for row in rows]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Learns to pronounce English words.")
    parser.add_argument("target", help="grpc://HOST:PORT")
    parser.add_argument("--dictionary", type=Path, default=DICTIONARY)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--width", type=int, default=256, help="of each layer")
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--held-out", type=int, default=1000, help="words to test on")
    options = parser.parse_args(arguments)
    entries = read_dictionary(options.dictionary)
    if not 0 < options.held_out < len(entries):
        parser.error(
            f"--held-out must be positive, and under the dictionary's {len(entries)} words"
        )
    unseen, seen = entries[: options.held_out], entries[options.held_out :]

    with tf.Graph().as_default(), tf.Session(options.target) as session:
        tf.set_random_seed(0)
        model = Model(seen, options.width)
        session.run([tf.global_variables_initializer(), tf.tables_initializer()])
        batches = model.batches(seen, options.batch)
        for step in range(1, options.steps + 1):
            _, loss = session.run([model.train, model.loss], next(batches))
            if step == 1 or step % max(1, options.steps // 20) == 0:
                print(f"step {step}: loss {loss:.4f}", flush=True)
        spoken = model.pronounce(session, [each.word for each in unseen])

    for entry, sounds in zip(unseen[:10], spoken, strict=False):
        print(f"{entry.word}: {' '.join(sounds)} (dictionary: {' '.join(entry.sounds)})")
    right = sum(entry.sounds == sounds for entry, sounds in zip(unseen, spoken, strict=True))
    print(f"{right} of {len(unseen)} unseen words are wholly right")


if __name__ == "__main__":
    main()
