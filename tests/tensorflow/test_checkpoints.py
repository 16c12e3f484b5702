"""Files under --files-root, and checkpoints that tensord and TensorFlow write for each other."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from tensorflow.python.ops import lookup_ops

from tests.tensorflow import inputs
from tests.tensorflow.compare import difference
from tests.tensorflow.daemon import Daemon, wait_until
from tests.tensorflow.oracle import plain_config
from tests.tensorflow.programs import connect, error_of, initialize, note_ops, ops_compared

DATA = ".data-00000-of-00001"


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


@pytest.fixture
def daemon(start_daemon, root):
    return start_daemon("--files-root", root)


@pytest.fixture
def ours(daemon):
    with tf.Graph().as_default(), connect(daemon) as session:
        yield session


@pytest.fixture
def theirs(ours):
    with tf.Session(graph=ours.graph, config=plain_config()) as session:
        yield session


@pytest.fixture(params=["tensord writes", "TensorFlow writes"])
def pair(request, ours, theirs):
    """A session to save and one to restore."""
    return (ours, theirs) if request.param == "tensord writes" else (theirs, ours)


def save(prefix, tensors, slices=None):
    slices = slices or [""] * len(tensors)
    names, values = [name for name, _ in tensors], [value for _, value in tensors]
    return tf.raw_ops.SaveV2(
        prefix=str(prefix), tensor_names=names, shape_and_slices=slices, tensors=values
    )


def restore(prefix, name, dtype=tf.int32, part=""):
    return tf.raw_ops.RestoreV2(
        prefix=str(prefix), tensor_names=[name], shape_and_slices=[part], dtypes=[dtype]
    )[0]


def merge(parts, prefix, **attributes):
    return tf.raw_ops.MergeV2Checkpoints(
        checkpoint_prefixes=list(map(str, parts)), destination_prefix=str(prefix), **attributes
    )


def listing(folder):
    return sorted(path.name for path in folder.iterdir())


def test_file_ops_are_off_without_the_flag(start_daemon):
    with tf.Graph().as_default(), connect(start_daemon()) as session:
        for each in [tf.read_file("a"), save("a", [("x", 1)]), restore("a", "x"), merge("a", "b")]:
            error = error_of(session.run, each)
            assert isinstance(error, tf.errors.FailedPreconditionError)
            assert "--files-root" in error.message


def test_a_root_that_is_missing_stops_the_daemon(start_daemon, root):
    with pytest.raises(AssertionError, match=r"--files-root .*No such file"):
        start_daemon("--files-root", root / "missing")


def test_read_file_takes_any_path_under_the_root(ours, theirs, root):
    (root / "sub").mkdir()
    (root / "file").write_bytes(bytes(range(256)) * 100)
    (root / "empty").touch()
    (root / "sub/link").symlink_to("../file")
    names = note_ops(ours)
    for path in ["file", "empty", "sub/../file", "sub/link"]:
        absolute = tf.read_file(f"{root}/{path}")
        assert ours.run([tf.read_file(path), absolute]) == [theirs.run(absolute)] * 2
    ops_compared.update(names)


def test_no_path_leaves_the_root(ours, root):
    outside = root.with_name("root2")
    outside.mkdir()
    (outside / "file").write_text("text")
    (root / "relative").symlink_to("../root2")
    (root / "absolute").symlink_to(outside)
    ours.run(save("part", [("x", 1)]))
    for folder in ["../root2", "relative", "absolute", outside, f"{root}/../root2"]:
        path = f"{folder}/file"
        writers = [save(f"{folder}/new/c", [("x", 1)]), merge(["part"], path)]
        for each in [tf.read_file(path), restore(path, "x"), *writers]:
            assert isinstance(error_of(ours.run, each), tf.errors.PermissionDeniedError)
    (root / f"c{DATA}").symlink_to("../root2/file")
    ours.run(save("c", [("x", 1)]))
    assert listing(outside) == ["file"]
    assert (outside / "file").read_text() == "text"


def test_only_regular_files_with_sound_names_are_read(ours, root):
    os.mkfifo(root / "fifo")
    for path, text in [
        ("fifo", "not a regular file"),
        (".", "not a regular file"),
        ("missing", "No such file"),
        ("", "a path must have"),
        ("a\0b", "a path must have"),
        ("a" * 5000, "a path must have"),
    ]:
        assert text in error_of(ours.run, tf.read_file(path)).message


def test_every_dtype_is_stored_as_tensorflow_stores_it(ours, theirs, root):
    tensors = [
        (f"{dtype.name}/{shape}", inputs.values(dtype, shape))
        for dtype in inputs.STORED
        for shape in inputs.SHAPES
    ] + [("large", inputs.values(tf.float32, inputs.LARGE))]
    constants = [(name, tf.constant(value)) for name, value in tensors]
    ours.run(save(root / "ours", constants))
    theirs.run(save(root / "theirs", constants))
    assert (root / f"ours{DATA}").read_bytes() == (root / f"theirs{DATA}").read_bytes()
    for session, prefix in [(theirs, "ours"), (ours, "theirs")]:
        found = session.run([restore(root / prefix, name, each.dtype) for name, each in constants])
        for actual, (name, expected) in zip(found, tensors, strict=True):
            actual = np.asarray(actual, expected.dtype)
            assert actual.shape == expected.shape, name
            assert repr(actual.tolist()) == repr(expected.tolist()), name


def test_an_index_of_many_blocks_is_read(pair, root):
    names = [f"{i:03}" + "x" * 2000 for i in range(300)]
    pair[0].run(save(root / "c", [(name, i) for i, name in enumerate(names)]))
    assert pair[1].run([restore(root / "c", names[i]) for i in (0, 170, 299)]) == [0, 170, 299]


@pytest.mark.parametrize("sharded", [False, True])
def test_a_saver_carries_variables_and_tables_across(daemon, style, root, sharded):
    def model(pieces):
        partitioner = tf.fixed_size_partitioner(pieces)
        split = tf.get_variable("split", [200, 3], partitioner=partitioner)
        table = lookup_ops.MutableHashTable(tf.string, tf.int64, -1, name="table")
        state = [tf.convert_to_tensor(split), tf.Variable(["a", "bc"]), table.lookup(["k", "z"])]
        return state, table.insert(["k"], np.int64([7])), tf.train.Saver(sharded=sharded)

    names = set()
    for writer, reader in [(daemon.target, ""), ("", daemon.target)]:
        with tf.Graph().as_default(), tf.Session(writer, config=plain_config()) as session:
            used = note_ops(session)
            state, insert, saver = model(3)
            initialize(session)
            session.run(insert)
            expected = session.run(state)
            prefix = saver.save(session, str(root / "model"), write_meta_graph=False)
            names |= used if writer else set()
        with tf.Graph().as_default(), tf.Session(reader, config=plain_config()) as session:
            used = note_ops(session)
            state, _, saver = model(2)
            saver.restore(session, prefix)
            for values in zip(session.run(state), expected, strict=True):
                assert not difference(*values)
            names |= used if reader else set()
        assert listing(root) == ["checkpoint", f"model{DATA}", "model.index"]
    ops_compared.update(names)


def test_shards_and_slices_are_merged(pair, root):
    writer, reader = pair
    whole = np.arange(20000, dtype=np.int32).reshape(2, 10000)
    parts = [root / "parts/a", root / "parts/b"]
    writer.run(save(parts[0], [("w", whole[:, :9000]), ("x", 1)], ["2 10000 -:0,9000", ""]))
    writer.run(save(parts[1], [("w", whole[:, 9000:]), ("y", 2)], ["2 10000 0,2:9000,1000", ""]))
    writer.run(merge([*parts, root / "missing"], root / "c", allow_missing_files=True))
    assert listing(root) == ["c.data-00000-of-00002", "c.data-00001-of-00002", "c.index"]
    assert reader.run([restore(root / "c", "x"), restore(root / "c", "y")]) == [1, 2]
    assert (reader.run(restore(root / "c", "w")) == whole).all()
    middle = reader.run(restore(root / "c", "w", part="2 10000 1,1:8998,4"))
    assert middle.tolist() == whole[1:, 8998:9002].tolist()


def test_slices_of_strings_are_put_together(ours):
    ours.run(save("c", [("s", ["a", "bc"]), ("s", ["def"])], ["3 0,2", "3 2,1"]))
    assert ours.run(restore("c", "s", tf.string, "3 1,2")).tolist() == [b"bc", b"def"]


def test_a_monitored_session_resumes(daemon, style, root):
    for expected in (1, 2):
        with tf.Graph().as_default():
            step = tf.train.get_or_create_global_step().assign_add(1)
            with tf.train.MonitoredTrainingSession(
                daemon.target, checkpoint_dir=str(root), save_summaries_steps=0
            ) as session:
                assert session.run(step) == expected


def test_a_saved_model_loads_and_is_fed_a_handle(daemon, style, root):
    with tf.Session(config=plain_config()) as session:
        x = tf.placeholder(tf.float32, [2], name="x")
        y = tf.multiply(x, tf.Variable([2.0, 3.0]), name="y")
        initialize(session)
        tf.saved_model.simple_save(session, str(root / "model"), {"x": x}, {"y": y})
    with tf.Graph().as_default(), connect(daemon) as session:
        tf.saved_model.loader.load(session, ["serve"], str(root / "model"))
        handle = session.run(tf.get_session_handle(tf.constant([5.0, 7.0])))
        assert session.run("y:0", {"x:0": handle}).tolist() == [10, 21]


def test_bad_requests_fail_and_keep_the_old_checkpoint(ours, root):
    ours.run(save("c", [("x", [1, 2]), ("half", [1])], ["", "2 0,1"]))
    for missing in [restore("c", "y"), restore("d", "x"), merge(["d"], "c")]:
        assert isinstance(error_of(ours.run, missing), tf.errors.NotFoundError)
    texts = tf.placeholder(tf.string)
    part = tf.raw_ops.RestoreV2(
        prefix="c", tensor_names=["x"], shape_and_slices=texts, dtypes=[tf.int32]
    )
    for bad in [["3 0,1"], ["2 1,2"], ["2 -:-"], ["2"], ["9" * 30 + " -"], ["2 0,"], [], ["", ""]]:
        assert isinstance(error_of(ours.run, part, {texts: bad}), tf.errors.InvalidArgumentError)
    for invalid in [
        restore("c", "x", tf.float32),
        restore("c", "half"),
        save("c", [("x", 1), ("x", 2)]),
        save("c", [("", 1)]),
        save("c", [("x", [1])], ["4 0,2"]),
        merge(["./c"], "c"),
        merge(["c", "c"], "d"),
    ]:
        assert isinstance(error_of(ours.run, invalid), tf.errors.InvalidArgumentError)
    assert ours.run(restore("c", "x", part="2 1,1")).tolist() == [2]
    assert listing(root) == [f"c{DATA}", "c.index"]


def test_damage_gives_data_loss(ours, root):
    ours.run(save("c", [("x", [1, 2]), ("s", ["ab", "", "c"])]))
    both = [restore("c", "x"), restore("c", "s", tf.string)]
    for path in [root / "c.index", root / f"c{DATA}"]:
        good = path.read_bytes()
        padding = range(len(good) - 44, len(good) - 8) if path.suffix == ".index" else ()
        for at in range(len(good)):
            flipped = good[:at] + bytes([good[at] ^ 0x81]) + good[at + 1 :]
            for damaged in [good[:at]] + [flipped] * (at not in padding):
                path.write_bytes(damaged)
                assert isinstance(error_of(ours.run, both), tf.errors.DataLossError), (path, at)
        path.write_bytes(good)
    assert ours.run(both[0]).tolist() == [1, 2]


def test_a_save_that_stops_halfway_leaves_a_whole_checkpoint(ours, theirs, root):
    """A folder in the place of a shard stops the save at that rename."""
    for obstacle, expected in [("c.data-00000-of-00002", 1), (f"c{DATA}", 2)]:
        ours.run(save("c", [("x", 1)]))
        (root / obstacle).unlink(missing_ok=True)
        (root / obstacle).mkdir()
        error_of(ours.run, save("c", [("x", 2)]))
        for session in (ours, theirs):
            assert session.run(restore(root / "c", "x")) == expected
        (root / obstacle).rmdir()
    ours.run(save("c", [("x", 3)]))
    assert listing(root) == [f"c{DATA}", "c.index"]


@pytest.mark.usefixtures("ours")  # for its graph
def test_a_daemon_killed_while_it_saves_leaves_the_previous_checkpoint(start_daemon, root):
    """The victim is frozen while it has a draft of the data, and then killed."""
    step = tf.placeholder(tf.int32, [])
    saving, reading = save("c", [("x", tf.fill([1 << 20], step))]), restore(root / "c", "x")
    victim, finished = Daemon("--files-root", root), []

    def keep_saving(session):
        while True:
            session.run(saving, {step: len(finished)})
            finished.append(len(finished))

    def drafts():
        return [name for name in listing(root) if name.endswith(".tmp")]

    def freeze_in_a_save():
        victim.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, victim.process.pid, os.WSTOPPED)
        sizes = [(root / name).stat().st_size for name in drafts()]
        if finished and len(sizes) == 1 and sizes[0] > 4096 and len(listing(root)) == 3:
            return True
        victim.process.send_signal(signal.SIGCONT)
        return False

    with connect(victim) as session, ThreadPoolExecutor(1) as pool:
        saver = pool.submit(keep_saving, session)
        try:
            wait_until(freeze_in_a_save)
        finally:
            victim.kill()
        # At the same address, or the client would retry until its timeout.
        heir = start_daemon("--files-root", root, "--grpc", victim.target.removeprefix("grpc://"))
        assert isinstance(saver.exception(), tf.OpError)
    assert drafts()
    with connect(heir) as ours, tf.Session() as theirs:
        for session in (ours, theirs):
            assert (session.run(reading) == finished[-1]).all()
        ours.run(saving, {step: -1})
        assert (theirs.run(reading) == -1).all()


def test_saves_and_restores_of_one_prefix_can_overlap(ours):
    saves = [save("c", [("x", [i] * (i + 1))]) for i in range(3)]
    read = restore("c", "x")
    ours.run(saves[0])
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(ours.run, [each for one in saves * 5 for each in (one, read)]))
    assert all(x.tolist() == [len(x) - 1] * len(x) for x in found[1::2])


def test_a_pattern_beyond_the_subset_is_refused(ours):
    for pattern in ["a|b", "[a]", r"\d", "a" * 64]:
        error = error_of(ours.run, tf.raw_ops.StaticRegexFullMatch(input="a", pattern=pattern))
        assert isinstance(error, tf.errors.UnimplementedError)
