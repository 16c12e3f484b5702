"""A convolutional network in stock TensorFlow learns Fashion-MNIST from JPEG files, on tensord.

apt-get install dataset-fashion-mnist; pip install tensorflow tf-keras
mkdir fashion; tensord --grpc 127.0.0.1:2222 --files-root fashion &
python3 image_classifier.py grpc://127.0.0.1:2222 fashion
tensorboard --logdir fashion/run

Stop it and start it again, and it goes on from its last checkpoint, with the batch that was next.
Fashion-MNIST is by Zalando Research, under the MIT licence. With "" for the target, the program
runs in TensorFlow's own process.
"""

import argparse
import gzip
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

os.environ["TF_USE_LEGACY_KERAS"] = "1"  # layers are in the package tf-keras

import numpy as np
import tensorflow.compat.v1 as tf

DATA = Path("/usr/share/datasets/fashion-mnist")
SIDE, CLASSES, TRAINING_IMAGES, TEST_IMAGES = 28, 10, 60_000, 10_000
TRAIN, VALIDATION, TEST = SOURCES = ("train", "validation", "test")
WIDTHS, HIDDEN, LEARNING_RATE, MOMENTUM = (32, 64), 128, 0.005, 0.9


def read_idx(data: Path, prefix: str, count: int) -> tuple[Any, Any]:
    """The first images and labels of one of Fashion-MNIST's two sets."""

    def read(kind: str, header: int, size: int) -> Any:
        with gzip.open(data / f"{prefix}-{kind}-ubyte.gz") as file:
            return np.frombuffer(file.read(header + count * size), np.uint8, offset=header)

    images = read("images-idx3", 16, SIDE * SIDE).reshape(count, SIDE, SIDE, 1)
    return images, read("labels-idx1", 8, 1)


def write_jpegs(target: str, data: Path, folder: Path, trained: int, held_out: int) -> Path:
    """Gives a folder with SOURCE.csv for each source, whose lines are a file and its label."""
    whole = folder / f"images-{trained}-{held_out}"
    if whole.exists():
        return whole
    images, labels = read_idx(data, "train", trained + held_out)
    sets = {
        TRAIN: (images[:trained], labels[:trained]),
        VALIDATION: (images[trained:], labels[trained:]),
        TEST: read_idx(data, "t10k", held_out),
    }
    draft = whole.with_suffix(".draft")
    with tf.Graph().as_default(), tf.Session(target) as session:
        pixels = tf.placeholder(tf.uint8, [SIDE, SIDE, 1])
        jpeg = tf.image.encode_jpeg(pixels)
        for source, (images, labels) in sets.items():
            (draft / source).mkdir(parents=True, exist_ok=True)
            for number, image in enumerate(images):
                (draft / source / f"{number}.jpg").write_bytes(session.run(jpeg, {pixels: image}))
            lines = (f"{source}/{number}.jpg,{label}\n" for number, label in enumerate(labels))
            (draft / f"{source}.csv").write_text("".join(lines))
    return draft.rename(whole)


def make_iterator(images: Path, source: str, batch_size: int, step: Any) -> Any:
    """Without end. An evaluation's batches never run from one pass into the next."""

    def load(line: Any) -> tuple[Any, Any]:
        name, label = tf.decode_csv(line, [[""], [0]])
        image = tf.image.decode_jpeg(tf.read_file(tf.strings.join([f"{images}/", name])), 1)
        return tf.image.per_image_standardization(tf.reshape(image, [SIDE, SIDE, 1])), label

    lines = tf.data.TextLineDataset(str(images / f"{source}.csv"))
    if source != TRAIN:
        return tf.data.make_initializable_iterator(lines.map(load).batch(batch_size).repeat())
    lines = lines.repeat().shuffle(1000, seed=1).skip(step * batch_size)
    batches = lines.map(load, num_parallel_calls=2).batch(batch_size).prefetch(1)
    return tf.data.make_initializable_iterator(batches)


def classify(images: Any, is_training: Any) -> Any:
    def weights(seed: int) -> Any:
        return tf.glorot_uniform_initializer(seed)

    x = images
    for layer, width in enumerate(WIDTHS):
        x = tf.layers.conv2d(
            x, width, 3, padding="same", use_bias=False, kernel_initializer=weights(layer)
        )
        x = tf.nn.relu(tf.layers.batch_normalization(x, momentum=0.9, training=is_training))
        x = tf.layers.max_pooling2d(x, 2, 2)
    # With a ReLU here, one unit that rounds to the other side of zero would move the loss curve.
    x = tf.layers.dense(tf.layers.flatten(x), HIDDEN, tf.nn.elu, kernel_initializer=weights(10))
    return tf.layers.dense(x, CLASSES, kernel_initializer=weights(11))


class Model:
    """A run takes a batch from the iterator that `source` names, and leaves the others alone."""

    def __init__(self, images: Path, batch_size: int) -> None:
        tf.set_random_seed(1)
        self.step = tf.train.get_or_create_global_step()
        self.source = tf.placeholder_with_default(TRAIN, [])
        iterators = {name: make_iterator(images, name, batch_size, self.step) for name in SOURCES}
        self.start_reading = tf.group([each.initializer for each in iterators.values()])
        choices = [(tf.equal(self.source, name), iterators[name].get_next) for name in SOURCES]
        pixels, labels = tf.case(choices, exclusive=True)

        logits = classify(pixels, tf.equal(self.source, TRAIN))
        self.loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
        self.is_right = tf.equal(tf.argmax(logits, 1, output_type=tf.int32), labels)
        optimizer = tf.train.MomentumOptimizer(LEARNING_RATE, MOMENTUM)
        averages = tf.get_collection(tf.GraphKeys.UPDATE_OPS)
        self.train = tf.group(optimizer.minimize(self.loss, self.step), averages)
        tf.summary.scalar("loss", self.loss)
        tf.summary.histogram("logits", logits)

    def accuracy(self, session: Any, source: str, count: int) -> float:
        """Over one pass of an evaluation source, which has `count` images."""
        answers: list[bool] = []
        while len(answers) < count:
            answers.extend(session.run(self.is_right, {self.source: source}))
        return float(np.mean(answers))


def evaluate(model: Model, session: Any, count: int, run: Path) -> None:
    # The monitored session's hooks would take these runs for training steps.
    bare = session.run_step_fn(lambda step_context: step_context.session)
    step, summary = bare.run(model.step), tf.Summary()
    for source in (VALIDATION, TEST):
        accuracy = model.accuracy(bare, source, count)
        summary.value.add(tag=f"accuracy/{source}", simple_value=accuracy)
        print(f"step {step}: {source} accuracy {accuracy:.4f}", flush=True)
    tf.summary.FileWriterCache.get(str(run)).add_summary(summary, step)


def parse_arguments(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Learns to tell ten kinds of clothes apart.")
    parser.add_argument("target", help="grpc://HOST:PORT")
    parser.add_argument("folder", type=Path, help="under the daemon's --files-root")
    parser.add_argument("--run", default="run", help="the subfolder for checkpoints and summaries")
    parser.add_argument("--data", type=Path, default=DATA, help="Fashion-MNIST's folder")
    parser.add_argument("--steps", type=int, default=3000, help="in all, with earlier starts'")
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--images", type=int, default=55_000, help="to train on")
    parser.add_argument("--held-out", type=int, default=5000, help="images in each evaluation")
    parser.add_argument("--evaluate-every", type=int, default=500, help="steps")
    parser.add_argument("--summarise-every", type=int, default=20, help="steps")
    options = parser.parse_args(arguments)
    for name, value in vars(options).items():
        if isinstance(value, int) and value < 1:
            parser.error(f"--{name.replace('_', '-')} must be positive")
    if options.held_out > TEST_IMAGES or options.images + options.held_out > TRAINING_IMAGES:
        parser.error(
            f"there are {TRAINING_IMAGES} images to train and validate, {TEST_IMAGES} to test"
        )
    return options


def main(arguments: Sequence[str] | None = None) -> None:
    options = parse_arguments(arguments)
    folder = options.folder.resolve()
    images = write_jpegs(options.target, options.data, folder, options.images, options.held_out)
    run = folder / options.run

    with tf.Graph().as_default():
        model = Model(images, options.batch)
        with tf.train.MonitoredTrainingSession(
            options.target,
            checkpoint_dir=str(run),
            scaffold=tf.train.Scaffold(local_init_op=model.start_reading),  # after any restore
            save_checkpoint_steps=options.evaluate_every,
            save_summaries_steps=options.summarise_every,
        ) as session:
            done = session.run_step_fn(lambda step_context: step_context.session.run(model.step))
            print(f"starting after step {done}", flush=True)
            for step in range(done + 1, options.steps + 1):
                session.run(model.train)
                if step % options.evaluate_every == 0 or step == options.steps:
                    evaluate(model, session, options.held_out, run)
    tf.summary.FileWriterCache.clear()  # closes the events file


if __name__ == "__main__":
    main()
