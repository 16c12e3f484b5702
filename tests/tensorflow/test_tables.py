"""Hash tables, against TensorFlow's own."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from tests.tensorflow.daemon import wait_until
from tests.tensorflow.programs import compared, error_of, new_session

raw = tf.raw_ops
WORDS = [b"the", b"", b"caf\xc3\xa9", b"nul\0byte", b"x" * 300]


def unshaped(value, dtype):
    """So that the session judges it, and not Python."""
    return tf.placeholder_with_default(tf.constant(value, dtype), None)


class Table:
    """The raw ops on one table, in the form that goes with the graph's style."""

    def __init__(self, maker="MutableHashTable", dtypes=(tf.int64, tf.float32), **attributes):
        self.suffix = "V2" if tf.resource_variables_enabled() else ""
        self.key_dtype, self.value_dtype = dtypes
        make = getattr(raw, maker + self.suffix)
        self.handle = make(key_dtype=dtypes[0], value_dtype=dtypes[1], **attributes)

    def hide_dtypes(self):
        """From Python, which would refuse a mismatch before the session could."""
        if self.suffix:
            self.handle = tf.placeholder_with_default(self.handle, [])

    def op(self, name, **arguments):
        return getattr(raw, name + self.suffix)(table_handle=self.handle, **arguments)

    def write(self, name, keys, values):
        keys, values = unshaped(keys, self.key_dtype), unshaped(values, self.value_dtype)
        return self.op(name, keys=keys, values=values)

    def insert(self, keys, values):
        return self.write("LookupTableInsert", keys, values)

    def replace(self, keys, values):
        return self.write("LookupTableImport", keys, values)

    def initialise(self, keys, values):
        return self.write("InitializeTable", keys, values)

    def find(self, keys, default):
        keys, default = unshaped(keys, self.key_dtype), unshaped(default, self.value_dtype)
        return self.op("LookupTableFind", keys=keys, default_value=default)

    def size(self):
        return self.op("LookupTableSize")

    def export(self):
        return self.op("LookupTableExport", Tkeys=self.key_dtype, Tvalues=self.value_dtype)


def in_order(exported):
    order = np.argsort(exported[0])
    return [part[order] for part in exported]


def refusal(session, fetch, phrase):
    error = error_of(session.run, fetch)
    assert phrase in error.message
    return type(error)


@compared()
def test_vocabularies_work_in_both_directions(session):
    ids = np.arange(len(WORDS))
    to_id = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(WORDS, ids), -1)
    to_word = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(ids, WORDS), "?")
    found = to_id.lookup(tf.constant([WORDS, [b"nul", *WORDS[:0:-1]]]))
    yield refusal(session, found, "Table not initialized.")
    for _ in range(2):
        session.run(tf.tables_initializer())
        yield session.run([found, to_word.lookup(found), to_id.size()])
    yield in_order(session.run(to_id.export()))


@compared()
def test_unknown_words_go_to_buckets(session):
    initializer = tf.lookup.KeyValueTensorInitializer(WORDS, np.arange(len(WORDS)))
    table = tf.lookup.StaticVocabularyTable(initializer, num_oov_buckets=1000)
    session.run(tf.tables_initializer())
    yield session.run([table.lookup(tf.constant([b"other", *WORDS, b"words"])), table.size()])


@compared()
def test_embedding_rows_are_kept_by_id(session):
    table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, [0.5] * 3)
    ids, rows = tf.placeholder(tf.int64), tf.placeholder(tf.float32)
    insert, remove, find = table.insert(ids, rows), table.remove(ids), table.lookup(ids)
    random = np.random.default_rng(1)
    for count in (0, 1, 70, 20000, 3):
        keys = random.integers(-9000, 9000, (3, count)) << 40
        session.run(insert, {ids: keys[0], rows: random.random((count, 3))})
        session.run(remove, {ids: keys[1]})
        yield session.run([find, table.size()], {ids: keys})
    yield in_order(session.run(table.export()))


def samples(dtype, shape):
    numbers = np.arange(np.prod(shape)).reshape(shape) - 2
    return (
        numbers.astype(bytes).astype(object)
        if dtype == tf.string
        else numbers.astype(dtype.as_numpy_dtype)
    )


@compared()
def test_mutable_tables_take_each_kind_of_key_and_value(session):
    for dtypes, value_shape in [
        ((tf.int32, tf.float64), ()),
        ((tf.int64, tf.string), ()),
        ((tf.string, tf.bool), ()),
        ((tf.int32, tf.int32), (3,)),
        ((tf.int64, tf.string), (2,)),
        ((tf.string, tf.int64), (0,)),
    ]:
        shaped = {"maker": "MutableHashTableOfTensors", "value_shape": value_shape}
        table = Table(dtypes=dtypes, **(shaped if value_shape else {}))
        keys, values = samples(dtypes[0], (2, 3)), samples(dtypes[1], (2, 3, *value_shape))
        default, export = values[1:, 2:].reshape(value_shape), table.export()
        reads = [table.find(keys, default), table.find(keys, values[::-1]), table.size()]
        yield session.run([reads, export])
        session.run(table.insert(keys[0, [0, 1, 0]], values[0]))
        yield session.run(reads), in_order(session.run(export))
        session.run(table.replace(keys[1], values[1]))
        yield session.run([reads, table.find(keys[1, 0], default)]), in_order(session.run(export))


@compared()
def test_a_static_table_is_filled_once(session):
    table = Table("HashTable")
    yield refusal(session, table.export(), "HashTable is not initialized.")
    for fetch, phrase in [
        (table.initialise([1, 1], [3, 2]), "HashTable has different value for same key."),
        (table.initialise([], []), "keys and values cannot be empty tensors."),
        (table.initialise([[1]], [[1]]), "Keys must be a vector"),
        (table.initialise([1], [1, 2]), "Keys and values must have the same size 1 vs 2"),
        (table.insert([1], [1]), "Insert not supported"),
    ]:
        yield refusal(session, fetch, phrase), session.run(table.size())
    session.run(table.initialise([1, 2, 1], [3, 4, 3]))
    session.run(table.initialise([5, 6], [7, 8]))
    yield refusal(session, table.replace([1], [3]), "already initialized with different data.")
    yield session.run(table.find([1, 2, 5], 0))


@compared()
def test_mistakes_are_refused_and_change_nothing(session):
    scalars = Table(shared_name="scalars")
    vectors = Table("MutableHashTableOfTensors", value_shape=[2])
    session.run([scalars.insert(1, 2), vectors.insert(1, [2, 3])])
    one = tf.constant([1], tf.int64)
    scalars.hide_dtypes()
    for fetch, phrase in [
        (scalars.insert([5], [1, 2]), "Expected shape [1] for value, got [2]"),
        (vectors.replace([5], [1, 2]), "Expected shape [1,2] for value, got [2]"),
        (scalars.find([1, 2, 3], [4, 5]), "Expected shape [] or [3] for default value, got [2]"),
        (vectors.find([1, 2], 0), "Expected shape [2] or [2,2] for default value, got []"),
        (scalars.op("LookupTableInsert", keys=one, values=one), "Signature mismatch"),
        (scalars.op("LookupTableFind", keys=["1"], default_value=0.0), "Signature mismatch"),
        (scalars.initialise([1], [1]), "is not initializable"),
        (Table("MutableHashTableOfTensors", value_shape=[2, 2]).size(), "must be a vector"),
        (Table(dtypes=(tf.int64,) * 2, shared_name="scalars").size(), "Conflicting key/value"),
    ]:
        yield refusal(session, fetch, phrase)
    yield session.run([scalars.export(), vectors.export()])


@compared()
def test_an_anonymous_table_is_new_in_each_run(session):
    dtypes = {"key_dtype": tf.int64, "value_dtype": tf.int64}
    keys = tf.placeholder(tf.int64)
    for handle, values in [
        (raw.AnonymousHashTable(**dtypes), keys),
        (raw.AnonymousMutableHashTable(**dtypes), keys),
        (raw.AnonymousMutableHashTableOfTensors(**dtypes, value_shape=[1]), keys[:, None]),
    ]:
        fill = raw.LookupTableImportV2(table_handle=handle, keys=keys, values=values)
        with tf.control_dependencies([fill]):
            size = raw.LookupTableSizeV2(table_handle=handle)
        yield [session.run(size, {keys: fed}) for fed in ([1, 2], [3])]


def test_impossible_shapes_and_wrong_handles_are_refused(daemon):
    with new_session(daemon) as session:
        vectors = Table("MutableHashTableOfTensors", value_shape=[2], shared_name="rows")
        session.run(vectors.size())
        vectors.hide_dtypes()
        variable = raw.VarHandleOp(dtype=tf.float32, shape=[])
        for fetch, phrase in [
            (vectors.op("LookupTableExport", Tkeys=tf.int32, Tvalues=tf.float32), "mismatch"),
            (vectors.find(np.zeros([1] * 12, np.int64), [0, 0]), "12"),
            (Table("MutableHashTableOfTensors", value_shape=[None]).size(), "value_shape"),
            (Table("MutableHashTableOfTensors", value_shape=[2**62]).size(), "value_shape"),
            (Table(shared_name="rows").size(), "Conflicting value shapes"),
            (raw.LookupTableSizeV2(table_handle=variable), "is a variable, not a table"),
        ]:
            assert refusal(session, fetch, phrase) is tf.errors.InvalidArgumentError


@pytest.mark.usefixtures("style")
def test_a_named_table_outlives_its_session_until_a_reset(daemon):
    names = {"container": "model", "shared_name": "table"}
    with new_session(daemon) as session:
        session.run(Table(**names).insert([1, 2], [3, 4]))
    with new_session(daemon) as session:
        find = Table(**names).find([1, 2], 0)
        assert session.run(find).tolist() == [3, 4]
        tf.Session.reset(daemon.target, ["model"])
    with new_session(daemon) as session:
        assert session.run(Table(**names).size()) == 0


@pytest.mark.parametrize("container", ["", "model"])
def test_a_static_hash_table_ends_with_its_session(daemon, container):
    before = daemon.stat("bytes_in_use")
    with new_session(daemon) as session, tf.container(container):
        tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(WORDS, range(5)), -1)
        session.run(tf.tables_initializer())
        assert daemon.stat("bytes_in_use") > before
    wait_until(lambda: daemon.stat("bytes_in_use") == before)


def test_an_insert_past_the_memory_limit_changes_nothing(start_daemon):
    with new_session(start_daemon("--memory-limit", "4M")) as session:
        table, count = Table(dtypes=(tf.int64, tf.int64)), tf.placeholder(tf.int64, [])
        keys = tf.range(count)
        insert = table.op("LookupTableInsert", keys=keys, values=keys + count)
        session.run(insert, {count: 2})
        error = error_of(session.run, insert, {count: 150_000})
        assert isinstance(error, tf.errors.ResourceExhaustedError)
        assert "LookupTableInsert" in error.message
        assert [part.tolist() for part in session.run(table.export())] == [[0, 1], [2, 3]]


def test_readers_never_see_half_of_a_change(daemon):
    with new_session(daemon) as session, ThreadPoolExecutor() as threads:
        table = Table(dtypes=(tf.int64, tf.string))
        keys, word = tf.range(20000, dtype=tf.int64), tf.placeholder(tf.string, [])
        pairs = {"keys": keys, "values": tf.fill([20000], word)}
        changes = [
            table.op("LookupTableInsert", **pairs),
            raw.LookupTableRemoveV2(table_handle=table.handle, keys=keys),
            table.op("LookupTableImport", **pairs),
        ]
        found = table.op("LookupTableFind", keys=keys, default_value="none")
        is_whole = [tf.reduce_all(tf.equal(found, found[0])), table.find([0], "none")]

        def write():
            for turn in range(30):
                session.run(changes[turn % 3], {word: "w" * turn})

        def read():
            return all(session.run(is_whole)[0] for _ in range(30))

        writers, readers = ([threads.submit(work) for _ in range(2)] for work in (write, read))
        assert [each.result() for each in writers + readers] == [None, None, True, True]
