"""Readers, vocabulary files and the pipelines of tf.train, on files under --files-root."""

import gzip
import os
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from tests.tensorflow.daemon import wait_until
from tests.tensorflow.programs import compared, error_of, new_session
from tests.tensorflow.test_queue_runners import drain

COMPRESS = {"": bytes, "GZIP": gzip.compress, "ZLIB": zlib.compress}
LONG = np.random.default_rng(0).bytes(300_000).hex().encode()  # more than is read ahead
WHOLE_LINE, LINE_NUMBER = tf.lookup.TextFileIndex.WHOLE_LINE, tf.lookup.TextFileIndex.LINE_NUMBER


@pytest.fixture
def root(tmp_path, monkeypatch):
    """Also the working directory, so that a relative path means the same to TensorFlow."""
    (tmp_path / "root").mkdir()
    monkeypatch.chdir(tmp_path / "root")
    return tmp_path / "root"


@pytest.fixture
def daemon(start_daemon, root):
    return start_daemon("--files-root", root, "--memory-limit", "32M")


@pytest.fixture
def style():
    """Readers and tables are the same in both styles of graph, so one will do."""


@pytest.fixture
def session(daemon):
    with new_session(daemon) as session:
        yield session


def write(*contents):
    for number, each in enumerate(contents):
        Path(f"f{number}").write_bytes(each)
    return [f"f{number}" for number in range(len(contents))]


def tfrecords(*records):
    with tf.io.TFRecordWriter("scratch") as writer:
        for record in records:
            writer.write(record)
    return Path("scratch").read_bytes()


def closed_queue(session, names):
    queue = tf.FIFOQueue(len(names), tf.string)
    session.run(queue.enqueue_many([names]))
    session.run(queue.close())
    return queue


def outcome(session, fetch):
    try:
        return session.run(fetch)
    except tf.OpError as error:
        return error


def read_all(session, reader, names):
    """Every read, singly and in threes, with the counts after it."""
    counts = [reader.num_records_produced(), reader.num_work_units_completed()]
    for read in (reader.read, lambda queue: reader.read_up_to(queue, 3)):
        fetch, result = read(closed_queue(session, names)), None
        while not isinstance(result, tf.errors.OutOfRangeError):
            yield (result := outcome(session, fetch)), session.run(counts)
        session.run(reader.reset())


@compared()
def test_lines_are_read(session):
    names = write(b"a\r\n\nb\rc\n\0\xff\nlast", b"", b"\n\r", b"x\ny\n" + LONG + b"\nz\n")
    names.insert(2, "missing")
    for skipped in (0, 2):
        yield from read_all(session, tf.TextLineReader(skipped), names)


@pytest.mark.parametrize("compression", COMPRESS)
@compared()
def test_binary_records_are_read(session, compression):
    compress = COMPRESS[compression]
    names = write(*map(compress, [tfrecords(b"a", b"", LONG, b"b"), b"", tfrecords(b"c")]))
    yield from read_all(session, tf.TFRecordReader(options=compression), names)
    names = write(*map(compress, [bytes(range(20)), bytes(range(6)), bytes(range(9))]))
    for margins in [{}, {"header_bytes": 2, "footer_bytes": 3}, {"hop_bytes": 3}, {"hop_bytes": 7}]:
        reader = tf.FixedLengthRecordReader(4, encoding=compression, **margins)
        yield from read_all(session, reader, names)


@compared()
def test_whole_files_and_names_are_read(session):
    for reader in (tf.WholeFileReader(), tf.IdentityReader()):
        yield from read_all(session, reader, write(b"a\nb", b"", LONG))


@compared()
def test_csv_files_are_batched_over_epochs(session):
    write(b'id,x,name\r\n1,0.5,"a,b"\r\n2,,c\r\n3,1e3,\r\n', b"id,x,name\n4,2,d\n5,-1,e")
    names = tf.train.string_input_producer(tf.io.matching_files("f?"), 2, seed=1)
    columns = tf.decode_csv(tf.TextLineReader(1).read(names)[1], [[0], [9.0], ["none"]])
    yield drain(session, tf.train.batch(columns, 4, allow_smaller_final_batch=True))


@compared()
def test_threads_share_a_reader_of_examples(session):
    def example(number):
        feature = tf.train.Feature(int64_list=tf.train.Int64List(value=[number]))
        return tf.train.Example(features={"feature": {"n": feature}}).SerializeToString()

    files = write(*(tfrecords(*map(example, range(first, first + 20))) for first in (0, 20, 40)))
    _, record = tf.TFRecordReader().read(tf.train.string_input_producer(files, 2))
    parsed = tf.parse_single_example(record, {"n": tf.FixedLenFeature([], tf.int64)})
    batches = drain(session, tf.train.shuffle_batch([parsed["n"]], 8, 30, 10, num_threads=3))
    assert sorted(np.concatenate(batches)) == sorted([*range(60)] * 2)
    yield len(batches)


def test_reads_park_until_a_name_comes_and_lose_nothing_if_they_give_up(daemon, session):
    names, reader = tf.FIFOQueue(1, tf.string), tf.TextLineReader()
    read = reader.read(names).value
    error = error_of(session.run, read, options=tf.RunOptions(timeout_in_ms=20))
    assert isinstance(error, tf.errors.DeadlineExceededError)
    count, enqueue = reader.num_records_produced(), names.enqueue(write(b"a\nb\nc\n"))
    with ThreadPoolExecutor(3) as pool:
        lines = [pool.submit(session.run, read) for _ in range(3)]
        wait_until(lambda: daemon.stat("waiters") == 3)
        assert session.run(count) == 0
        session.run(enqueue)
        assert sorted(line.result() for line in lines) == [b"a", b"b", b"c"]


@pytest.mark.parametrize("compression", COMPRESS)
def test_damaged_records_give_data_loss_after_the_good_ones(session, compression):
    reader, names = tf.TFRecordReader(options=compression), tf.FIFOQueue(1, tf.string)
    read, start = reader.read_up_to(names, 9).values, [reader.reset(), names.enqueue("f0")]
    good, compress = tfrecords(b"first", b"second"), COMPRESS[compression]
    second = range(len(tfrecords(b"first")) + 1, len(good))
    damaged = [compress(good[:at]) for at in second]
    damaged += [compress(good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :]) for at in second]
    cases = [(each, [b"first"]) for each in damaged]
    cases += [(compress(good)[:-1], [b"first", b"second"])] * bool(compression)
    for contents, expected in cases:
        write(contents)
        session.run(start)
        assert session.run(read).tolist() == expected
        error = error_of(session.run, read)
        assert isinstance(error, tf.errors.DataLossError) and '"f0"' in error.message


def test_gzip_members_follow_one_another(session):
    names = write(b"".join(gzip.compress(tfrecords(each)) for each in (b"a", b"b")))
    read = tf.TFRecordReader(options="GZIP").read_up_to(closed_queue(session, names), 9)
    assert session.run(read.values).tolist() == [b"a", b"b"]


def test_memory_is_bounded_by_a_record_and_by_the_limit(session):
    names = write(b"")
    os.truncate("f0", 100 << 20)
    with Path("f0").open("r+b") as file:
        file.write(struct.pack("<Q", 1 << 40))
    reader = tf.FixedLengthRecordReader(1, hop_bytes=1 << 20)
    assert len(session.run(reader.read_up_to(closed_queue(session, names), 999).values)) == 100
    for reader, error in [
        (tf.TFRecordReader(), tf.errors.DataLossError),
        (tf.TextLineReader(), tf.errors.ResourceExhaustedError),
    ]:
        assert isinstance(error_of(session.run, reader.read(closed_queue(session, names))), error)


def test_a_reader_that_is_misused_says_how(session):
    names, pairs = closed_queue(session, ["a"]), tf.FIFOQueue(1, [tf.string] * 2)
    vectors = tf.FIFOQueue(1, tf.string)
    session.run(vectors.enqueue([["a", "b"]]))
    session.run(
        tf.raw_ops.ReaderResetV2(reader_handle=tf.raw_ops.TextLineReaderV2(shared_name="r"))
    )
    other = tf.raw_ops.TFRecordReaderV2(shared_name="r")
    for fetch, text in [
        (tf.TextLineReader().read(pairs), "a queue of single strings"),
        (tf.TextLineReader().read(vectors), "must be one string"),
        (tf.TextLineReader(-1).read(names), "must not be negative"),
        (tf.TextLineReader().read_up_to(names, -1), "must not be negative"),
        (tf.FixedLengthRecordReader(0).read(names), "must be positive"),
        (tf.FixedLengthRecordReader(1, encoding="zip").read(names), "compression must be"),
        (tf.raw_ops.ReaderResetV2(reader_handle=other), "for another format"),
    ]:
        assert text in error_of(session.run, fetch).message


@compared()
def test_files_are_written_and_matched(session):
    for path in ["b.txt", "a.txt", "a.csv", ".hidden", "d/x.txt", "d/e/y.txt", "d2/x.txt", "a.txt"]:
        session.run(tf.io.write_file(path, path * 2))
        yield Path(path).read_bytes()
    absolute = f"{Path.cwd()}/d*/*.txt"
    for pattern in ["*", "[ab].t?t", "d/*", "*/*/*", "d/x.txt", "no/*", absolute, ["b*", "a*"]]:
        yield session.run(tf.io.matching_files(pattern))


def test_no_input_op_leaves_the_root(session, root):
    outside = root.with_name("outside")
    outside.mkdir()
    (outside / "file").write_text("text")
    (root / "link").symlink_to("../outside")
    for path in ["../outside/file", "link/file", f"{outside}/file"]:
        for fetch in [
            tf.io.write_file(path, "new"),
            tf.io.matching_files(path),
            tf.TextLineReader().read(closed_queue(session, [path])),
            vocabulary(path).initializer,
        ]:
            assert isinstance(error_of(session.run, fetch), tf.errors.PermissionDeniedError)
    assert session.run(tf.io.matching_files("*/*")).size == 0
    assert [path.read_text() for path in outside.iterdir()] == ["text"]


def vocabulary(path, key=(tf.string, WHOLE_LINE), value=(tf.int64, LINE_NUMBER), **options):
    initializer = tf.lookup.TextFileInitializer(path, *key, *value, **options)
    return tf.lookup.StaticHashTable(initializer, "?" if value[0] == tf.string else -1)


@compared()
def test_vocabulary_files_fill_tables_both_ways(session):
    words, columns = write(
        "\ufeffthe\r\ncafé\r\nnew york \r\nend".encode(), b"a\t7\t.5\nb\t-2\t1\n"
    )
    keys, numbers = (
        tf.constant(["the", "café", "new york ", "end", "b"]),
        tf.range(5, dtype="int64"),
    )
    for table, probe in [
        (vocabulary(words), keys),
        (vocabulary(words, vocab_size=2, value_index_offset=10), keys),
        (vocabulary(words, (tf.int64, LINE_NUMBER), (tf.string, WHOLE_LINE)), numbers),
        (vocabulary(words, (tf.string, 0), delimiter="f"), tf.constant("ca")),
        (vocabulary(columns, (tf.string, 0), (tf.float32, 2)), keys),
        (vocabulary(columns, (tf.int64, 1), (tf.string, 0)), numbers - 2),
    ]:
        session.run(table.initializer)
        session.run(table.initializer)
        yield session.run([table.lookup(probe), table.size()])
    older = tf.raw_ops.HashTable(key_dtype=tf.string, value_dtype=tf.int64)
    options = {"filename": words, "key_index": WHOLE_LINE, "value_index": LINE_NUMBER}
    session.run(tf.raw_ops.InitializeTableFromTextFile(table_handle=older, **options))
    yield session.run(tf.raw_ops.LookupTableSize(table_handle=older))


def test_a_bad_vocabulary_names_the_place_and_fills_nothing(session):
    for contents, options, text in [
        (b"a\n\nb\n", {}, "line 2 is empty"),
        (b"", {}, "no lines"),
        (b"a\nb\n", {"vocab_size": 3}, "expected 3 lines, but found 2"),
        (b"a\nb\na\n", {}, "different value"),
        (b"a\t1\nb 2\n", {"value": (tf.int64, 1)}, "line 2: expected at least 2 columns"),
        (b"a\t1,5\n", {"value": (tf.float32, 1)}, 'line 1: "1,5" is not a valid float32'),
    ]:
        path = f"words{contents.hex()}"  # TensorFlow shares a table by its file's name
        Path(path).write_bytes(contents)
        table = vocabulary(path, **options)
        message = error_of(session.run, table.initializer).message
        assert f'"{path}": ' in message and text in message
        assert session.run(table.size()) == 0
