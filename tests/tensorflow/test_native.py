"""TensorFlow, tensorctl and libtensord see one another's tensors, variables and shared state."""

import ctypes
import importlib
from ctypes import POINTER, byref, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from tests.tensorflow.daemon import BUILD
from tests.tensorflow.programs import connect, error_of, initialize

FLOAT32 = tf.float32.as_datatype_enum
WEIGHTS = np.arange(120_000, dtype=np.float32).reshape(300, 400)  # too large to be copied


class Input(ctypes.Structure):
    _fields_ = (
        ("kind", c_int),
        ("dtype", c_int),
        ("rank", c_int),
        ("shape", c_void_p),
        ("source", c_void_p),
    )


class PutOptions(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("name", c_char_p), ("device", c_char_p), ("ttl", c_double))


class View(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("count", c_size_t),
        ("dtype", c_int),
        ("rank", c_int),
        ("shape", POINTER(c_int64)),
        ("mapping", c_void_p),
    )


class Step(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("feeds_and_fetches", c_size_t * 4),
        ("target_count", c_size_t),
        ("targets", POINTER(c_void_p)),
        ("timeout", c_double),
        ("partial_and_trace", c_void_p * 2),
    )


class NativeClient:
    """As much of libtensord as these tests need, for float32."""

    def __init__(self, address):
        self.library = ctypes.CDLL(str(BUILD / "client/libtensord.so"))
        self.library.td_error_message.restype = self.library.td_tensor_handle.restype = c_char_p
        self.library.td_input_array.restype = Input
        self.session, self.tensors, self.views = c_void_p(), [], []
        self._call("td_connect", address.encode(), byref(self.session))

    def _call(self, name, *arguments):
        assert getattr(self.library, name)(*arguments) == 0, self.library.td_error_message()

    def _node(self, name, *arguments):
        builder = getattr(self.library, name)
        builder.restype = c_void_p
        return c_void_p(builder(*arguments))

    def _input(self, array):
        shape, data = array.ctypes.shape, c_void_p(array.ctypes.data)
        value = self.library.td_input_array(FLOAT32, array.ndim, shape, data)
        value.borrowed = shape
        return value

    def assign(self, container, name, array):
        graph = c_void_p()
        self._call("td_graph_create", self.session, byref(graph))
        variable = self._node(
            "td_shared_variable",
            graph,
            container.encode(),
            name.encode(),
            FLOAT32,
            array.ndim,
            array.ctypes.shape,
        )
        target = self._node(
            "td_assign", variable, self._node("td_constant", graph, self._input(array))
        )
        step = Step(ctypes.sizeof(Step), target_count=1, targets=ctypes.pointer(target))
        self._call("td_run", graph, byref(step), None)
        self.library.td_graph_destroy(graph)

    def put(self, array, name=None):
        """Returns the new handle."""
        value = self._input(array)
        options = PutOptions(ctypes.sizeof(PutOptions), name and name.encode())
        self.tensors.append(tensor := c_void_p())
        self._call("td_put", self.session, value, byref(options), byref(tensor))
        return self.library.td_tensor_handle(tensor).decode()

    def map(self, handle):
        """The daemon's own pages, as an array that lasts until `close`."""
        self.tensors.append(tensor := c_void_p())
        self.views.append(view := View())
        self._call("td_get_session_tensor", self.session, handle.encode(), byref(tensor))
        self._call("td_tensor_map", tensor, byref(view))
        assert view.dtype == FLOAT32
        elements = ctypes.cast(view.data, POINTER(ctypes.c_float))
        return np.ctypeslib.as_array(elements, view.shape[: view.rank])

    def close(self):
        for view in self.views:
            self.library.td_view_unmap(byref(view))
        for tensor in self.tensors:
            self.library.td_tensor_release(tensor)
        self.library.td_disconnect(self.session)


@pytest.fixture
def native(daemon):
    client = NativeClient(daemon.address)
    yield client
    client.close()


def doubled(session, array):
    x = tf.placeholder(tf.float32)
    return session.run(tf.get_session_handle(x * 2), {x: array})


def test_tensorctl_lists_shows_and_removes_tensorflows_handle(daemon, style):
    with connect(daemon) as session:
        handle = doubled(session, [1, 2])
        (entry,) = daemon.tensorctl("ls")["entries"]
        assert (entry["handle"], entry["dtype"], entry["shape"]) == (handle.handle, "float32", [2])
        assert len(entry["holders"]) == 1
        assert daemon.tensorctl("show", handle.handle)["values"] == [2, 4]
        assert daemon.tensorctl("rm", handle.handle)["removed"] == [handle.handle]
        error_of(handle.eval)


def test_a_native_client_maps_tensorflows_handle_and_keeps_it(daemon, style, native):
    with connect(daemon) as session:
        handle = doubled(session, WEIGHTS)
        text = handle.handle
        mapped = native.map(text)
        assert daemon.stat("pins") == 1
        handle.delete()
    assert (mapped == WEIGHTS * 2).all()
    assert daemon.tensorctl("show", text)["shape"] == [300, 400]


def test_tensorflow_reads_a_native_handle_and_a_name(daemon, style, native):
    handle = native.put(WEIGHTS)
    native.put(-WEIGHTS, "negated")
    holder, x = tf.get_session_tensor(handle, tf.float32)
    name = tf.placeholder(tf.string)
    named = tf.raw_ops.GetSessionTensor(handle=name, dtype=tf.float32)
    with connect(daemon) as session:
        assert (session.run(x - named, {holder: handle, name: "negated"}) == WEIGHTS * 2).all()
    assert daemon.stat("handles") == 2


def test_tensorctl_tells_shared_variables_from_private_ones(daemon, style):
    with tf.container("model"):
        tf.Variable([1.5, 2.5], name="shared")
    tf.Variable([3], name="own")
    with connect(daemon) as session:
        initialize(session)
        entries = daemon.tensorctl("ls")["entries"]
        found = {entry["name"]: (entry["kind"], entry["is_private"]) for entry in entries}
        assert found == {"model/shared": ("variable", False), "own": ("variable", True)}
    assert daemon.tensorctl("show", "model/shared")["values"] == [1.5, 2.5]


def test_a_native_view_of_a_variable_is_unchanged_by_training(daemon, style, native):
    with tf.container("model"):
        weights = tf.Variable(WEIGHTS, name="weights")
    train = tf.train.GradientDescentOptimizer(1.0).minimize(tf.reduce_sum(weights))
    with connect(daemon) as session:
        initialize(session)
        before = native.map("model/weights")
        session.run(train)
        assert (native.map("model/weights") == WEIGHTS - 1).all()
        assert (before == WEIGHTS).all()


def test_tensorflow_updates_a_variable_that_a_native_client_made(daemon, style, native):
    native.assign("model", "weights", WEIGHTS)
    with tf.container("model"):
        weights = tf.Variable(tf.zeros(WEIGHTS.shape), name="weights")
    with connect(daemon) as session:
        assert (session.run(weights.assign_add(WEIGHTS)) == WEIGHTS * 2).all()
    assert (native.map("model/weights") == WEIGHTS * 2).all()


@pytest.fixture
def python_client(daemon, monkeypatch):
    monkeypatch.syspath_prepend(BUILD / "client/python")
    with importlib.import_module("tensord").connect(daemon.address) as session:
        yield session


def test_each_kind_of_shared_state_is_one_object_to_both(daemon, python_client):
    """TensorFlow makes the table and the barrier, and the native client makes the rest."""
    native, ops = python_client, tf.raw_ops
    jobs = native.queue("both/jobs", ["int32", str], [[], []], capacity=5)
    dense = native.accumulator("both_dense", "float32", [2])
    sparse = native.accumulator("both_sparse", "float32", [9], sparse=True)
    with tf.Graph().as_default(), connect(daemon) as session:
        table = ops.MutableHashTableV2(
            key_dtype=tf.string, value_dtype=tf.int32, shared_name="both_table"
        )
        session.run(ops.LookupTableInsertV2(table_handle=table, keys=["a"], values=[1]))
        ids = native.table("both_table", default=-1)
        assert ids.lookup(["a", "b"]).tolist() == [1, -1]
        ids.insert("b", 2)
        assert (
            session.run(ops.LookupTableFindV2(table_handle=table, keys="b", default_value=0)) == 2
        )

        with tf.container("both"):
            queue = tf.FIFOQueue(5, [tf.int32, tf.string], [[], []], shared_name="jobs")
        jobs.put(1, "in")
        session.run(queue.enqueue((2, "out")))
        assert (session.run(queue.dequeue()), jobs.take()) == ([1, b"in"], (2, b"out"))

        theirs = tf.ConditionalAccumulator(tf.float32, [2], shared_name="both_dense")
        session.run(theirs.apply_grad([1.0, 2.0]))
        dense.apply([3, 4], step=0)
        assert session.run(theirs.take_grad(2)).tolist() == [2, 3]

        theirs = tf.SparseConditionalAccumulator(tf.float32, [9], shared_name="both_sparse")
        session.run(theirs.apply_grad([4], [1.0]))
        sparse.apply_sparse([4, 0], [3, 5], step=0)
        indices, rows, count = sparse.take_sparse(2)
        assert (indices.tolist(), rows.tolist(), count) == ([0, 4], [5, 2], 2)

        barrier = ops.Barrier(
            component_types=[tf.int32, tf.int32], shapes=[[], []], shared_name="both_barrier"
        )
        session.run(
            ops.BarrierInsertMany(handle=barrier, keys=["k"], values=[1], component_index=0)
        )
        native.barrier("both_barrier").insert(1, ["k"], [2])
        assert session.run(ops.BarrierReadySize(handle=barrier)) == 1
        assert [part.tolist() for part in native.barrier("both_barrier").take()] == [
            [b"k"],
            [1],
            [2],
        ]
    for name in "both/jobs", "both_dense", "both_sparse", "both_table", "both_barrier":
        native.delete(name)
