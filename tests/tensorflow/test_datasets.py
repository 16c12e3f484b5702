"""Each kind of dataset gives TensorFlow's elements, errors and cardinality."""

import gzip

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from tensorflow import data as data_v2

from tests.tensorflow.pipelines import AUTOTUNE, Dataset, drain, outcome, plain, raw, started
from tests.tensorflow.programs import compared, error_of, new_session

numbers = Dataset.range
NUMBER, TEXT = tf.TensorSpec([], tf.int64), tf.TensorSpec([], tf.string)
ROWS = np.arange(42, dtype=np.float32).reshape(7, 2, 3)
WORDS = ["", "a", "bb", "\0", "dddd", "e" * 300, "f"]


@pytest.fixture
def daemon(start_daemon, tmp_path):
    return start_daemon("--files-root", tmp_path)


def failing(count=8):
    """Element 3 is an error."""
    return numbers(count).map(plain(lambda x: x + 0 * (x // (x - 3))))


def ragged():
    return numbers(6).map(plain(lambda x: (tf.fill([x % 4, 2], x), tf.fill([x % 3], "w"), x)))


def sources():
    yield Dataset.from_tensors({"rows": ROWS, "word": "w"})
    yield Dataset.from_tensor_slices((ROWS, WORDS, np.zeros([7, 0], bool)))
    yield Dataset.from_tensor_slices(np.zeros([0, 2]))
    yield numbers(10, -3, -4)
    yield numbers(3, 3)
    yield numbers(-2, 2, output_type=tf.int32)
    yield numbers(3, output_type=tf.float32)
    yield numbers(2**63 - 1).take(2)


def selections():
    for count in (-1, 0, 2, 9):
        yield numbers(4).take(count).concatenate(numbers(10, 14).skip(count))
    yield numbers(3).repeat(2)
    yield numbers(3).repeat().take(7)
    yield numbers(3).repeat(0).concatenate(numbers(0).repeat())
    yield numbers(11).shard(3, 1)
    yield Dataset.zip((numbers(5), (numbers(9).repeat(), Dataset.from_tensor_slices(WORDS))))
    yield numbers(3, 6).enumerate(start=10)
    yield numbers(9).filter(plain(lambda x: tf.equal(x % 3, 1)))
    yield numbers(9).take_while(plain(lambda x: x < 4))


def maps():
    offset = tf.constant(10, tf.int64) + 1
    yield data_v2.Dataset.range(4).map(plain(lambda x: {"sum": x + offset, "same": x}))
    yield numbers(40).map(plain(lambda x: x * offset), num_parallel_calls=3).prefetch(2)
    yield numbers(9).map(plain(lambda x: -x), AUTOTUNE).prefetch(AUTOTUNE).prefetch(0)
    yield numbers(5).scan(offset, plain(lambda total, x: (total + x, (total, x))))
    yield numbers(7).apply(tf.data.experimental.map_and_batch(plain(lambda x: x + offset), 3))
    twice = tf.function(lambda x: 2 * x, autograph=False).get_concrete_function(NUMBER)
    twice.add_to_graph()
    keywords = {"other_arguments": [], "num_parallel_calls": 2, "f": twice}
    yield raw("ParallelMapDataset", NUMBER, numbers(3), **keywords)


def batches():
    slices = Dataset.from_tensor_slices((ROWS, WORDS))
    yield slices.batch(3)
    yield slices.batch(3, drop_remainder=True).batch(2)
    yield slices.batch(4, num_parallel_calls=2).unbatch()
    yield ragged().padded_batch(4)
    yield ragged().padded_batch(2, ([5, 3], [None], []), (np.int64(-1), "pad", np.int64(0)), True)


def nests():
    upto = plain(lambda x: numbers(10 * x, 10 * x + x % 4))
    yield numbers(6).flat_map(upto)
    yield numbers(9).interleave(upto, 3, 2)
    yield numbers(9).interleave(upto, 3, 2, num_parallel_calls=2)
    yield numbers(9).apply(tf.data.experimental.parallel_interleave(upto, 2))
    whole = plain(lambda window: window.batch(9))
    yield numbers(9).window(3, 2, 2).flat_map(whole)
    yield numbers(11).window(2, 4, drop_remainder=True).flat_map(whole)
    lengths = plain(lambda rows, words, x: tf.shape(rows)[0])
    yield ragged().repeat(2).bucket_by_sequence_length(lengths, [1, 3], [2, 3, 5])


def shuffles():
    yield numbers(20).shuffle(5, seed=1)
    yield numbers(6).shuffle(100, seed=2).repeat(3)
    yield numbers(6).shuffle(4, seed=0, reshuffle_each_iteration=False).repeat(2)
    yield numbers(6).shuffle(4, seed=3).batch(4).repeat(2).prefetch(1)
    yield numbers(5).repeat(3).shuffle(4, seed=4)
    yield numbers(5).shuffle(5, seed=5).repeat(2).repeat(2)
    yield numbers(5).shuffle(5, seed=5).batch(5).repeat(2).repeat(2)
    yield numbers(5).shuffle(5, seed=6).take(2).repeat().take(8)
    yield numbers(6).apply(tf.data.experimental.shuffle_and_repeat(4, 2, seed=7))
    shuffled = numbers(5).shuffle(5, seed=8)
    yield Dataset.zip((shuffled, shuffled)).repeat(2)
    yield shuffled.cache().repeat(2)
    yield shuffled.cache().take(3).repeat(2)
    yield shuffled.cache().take(5).repeat(2)
    keywords = {"buffer_size": 4, "seed": 1, "seed2": 2}
    generator, cache = tf.raw_ops.DummySeedGenerator(), tf.raw_ops.DummyMemoryCache()
    newer = raw("ShuffleDatasetV3", NUMBER, numbers(5), seed_generator=generator, **keywords)
    yield raw("CacheDatasetV2", NUMBER, newer.repeat(2), filename="", cache=cache).repeat(2)


def failures():
    yield failing().prefetch(2)
    yield failing().batch(2)
    yield failing().ignore_errors()
    yield failing().shuffle(2, seed=1)
    yield Dataset.zip((failing(), numbers(9)))
    yield numbers(8).map(plain(lambda x: x // (x - 3)), num_parallel_calls=4)
    yield ragged().batch(2)
    yield ragged().padded_batch(2, ([2, 2], [None], []))


def hints():
    options = tf.data.Options()
    options.deterministic = True
    dataset = numbers(3).with_options(options)
    for op, keywords in {
        "ModelDataset": {},
        "FinalizeDataset": {},
        "OptimizeDataset": {"optimizations": ["noop_elimination"]},
        "OptimizeDatasetV2": {
            f"optimizations_{which}": tf.constant([], tf.string)
            for which in ("enabled", "disabled", "default")
        },
    }.items():
        dataset = raw(op, NUMBER, dataset, **keywords)
    yield dataset


KINDS = [sources, selections, maps, batches, nests, shuffles, failures, hints]


@pytest.mark.parametrize("kind", KINDS)
@compared()
def test_datasets_give_their_elements(session, kind):
    datasets = list(kind())
    iterators = list(map(tf.data.make_initializable_iterator, datasets))
    elements = [iterator.get_next() for iterator in iterators]
    yield session.run([dataset.cardinality() for dataset in datasets])
    session.run([iterator.initializer for iterator in iterators])
    for element in elements:
        yield drain(session, element)


@compared()
def test_bad_arguments_are_refused(session):
    zero = tf.placeholder_with_default(np.int64(0), [])
    rows = tf.placeholder_with_default(np.zeros(3), None)
    datasets = [
        numbers(0, 5, zero),
        numbers(5).batch(zero),
        numbers(5).shuffle(zero),
        numbers(5).shard(2, zero + 2),
        numbers(5).prefetch(zero - 2),
        numbers(5).window(zero),
        Dataset.from_tensor_slices((rows, [1, 2])),
    ]
    for iterator in list(map(tf.data.make_initializable_iterator, datasets)):
        yield error_of(session.run, iterator.initializer)


@compared()
def test_functions_use_the_variables_and_tables_that_they_capture(session):
    scale = tf.Variable(np.int64(2), use_resource=True)
    pairs = tf.lookup.KeyValueTensorInitializer(["a", "f"], np.int64([1, 2]))
    table = tf.lookup.StaticHashTable(pairs, -1)
    dataset = Dataset.from_tensor_slices(WORDS).map(plain(lambda w: table.lookup(w) * scale), 2)
    iterator = tf.data.make_initializable_iterator(dataset.prefetch(3))
    session.run([iterator.initializer, scale.initializer, table.initializer])
    yield drain(session, iterator.get_next())


@compared()
def test_a_dataset_is_used_up_in_one_run(session):
    add = plain(lambda total, x: total + x)
    yield session.run(numbers(50).prefetch(2).reduce(np.int64(1), add))
    for count in range(3):
        yield outcome(session, numbers(count).get_single_element())

    @tf.function(autograph=False)
    def first_two():
        iterator = iter(data_v2.Dataset.range(9).shuffle(9, seed=3).cache())
        return next(iterator), next(iterator)

    yield session.run(first_two())


@compared()
def test_files_are_read_in_order(session, tmp_path):
    lines, packed, records, fixed, damaged = (str(tmp_path / name) for name in "abcde")
    (tmp_path / "a").write_bytes(b"one\r\n\nt\rwo\r\r\nlast\r")
    (tmp_path / "b").write_bytes(gzip.compress(b"three\nfour\n"))
    with tf.io.TFRecordWriter(records) as writer:
        for word in WORDS:
            writer.write(word)
    (tmp_path / "d").write_bytes(b"HH112233F")
    (tmp_path / "e").write_bytes((tmp_path / "c").read_bytes()[:-3])
    sizes = {"header_bytes": 2, "record_bytes": 2, "footer_bytes": 1}
    common = {"compression_type": "", "buffer_size": 9}
    for dataset in [
        raw("TextLineDataset", TEXT, filenames=[lines, lines], **common),
        raw("TFRecordDataset", TEXT, filenames=[damaged, records], **common),
        raw("FixedLengthRecordDatasetV2", TEXT, filenames=fixed, **sizes, **common),
        tf.data.TextLineDataset([packed, packed], "GZIP", num_parallel_reads=2),
        tf.data.TFRecordDataset([damaged, records]).ignore_errors().batch(4),
    ]:
        yield drain(session, started(session, dataset))
    yield outcome(session, started(session, tf.data.TextLineDataset(lines + "-missing")))


def test_unseeded_shuffles_differ(daemon):
    with new_session(daemon) as session:
        element = started(session, numbers(100).shuffle(100).batch(100).repeat())
        other = started(session, numbers(100).shuffle(100).batch(100))
        orders = [tuple(session.run(each)) for each in (element, element, other)]
    assert len(set(orders)) == 3
    assert all(sorted(order) == list(range(100)) for order in orders)


def test_what_is_past_a_limit_or_not_supported_is_refused(daemon):
    with new_session(daemon) as session:
        deep = wide = numbers(1)
        for _ in range(255):
            deep = deep.take(1)
        assert session.run(started(session, deep)) == 0
        for _ in range(12):
            wide = wide.concatenate(wide)
        for phrase, dataset in {
            "nested more than 256 deep": deep.take(1),
            "nested more than 256": numbers(1).flat_map(plain(lambda _: deep)),
            "the limit is 4096": wide,
            "the limit is 1024": numbers(1).interleave(plain(numbers), 1025),
            "only in memory": numbers(1).cache("file"),
            "--files-root": tf.data.TextLineDataset("../outside"),
        }.items():
            error = error_of(lambda dataset=dataset: session.run(started(session, dataset)))
            assert phrase in error.message


@pytest.mark.parametrize("method", ["shuffle", "batch"])
def test_buffers_count_against_the_memory_limit(start_daemon, method):
    with new_session(start_daemon("--memory-limit", "8M")) as session:
        element = started(session, getattr(numbers(2**62), method)(2**62))
        assert isinstance(error_of(session.run, element), tf.errors.ResourceExhaustedError)
