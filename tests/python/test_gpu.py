"""Tensors on a GPU. They use the driver on the library path or, lacking one, the stand-in."""

import ctypes
import gc
import json
import os
import pickle
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
import tensord

from tests.python import cuda, state
from tests.python.remote import Keys, ListeningDaemon
from tests.python.support import BUILD, Daemon, wait_until

MATRIX = np.arange(24, dtype="float32").reshape(4, 6)
VIEWS = {
    "dense": lambda a: a,
    "transposed": lambda a: a.T,
    "sliced": lambda a: a[1:, 1::2],
    "reversed": lambda a: a[::-1, ::-1],
    "broadcast": lambda a: np.broadcast_to(a[2], (3, 6)),
    "scalar": lambda a: a[1, 2, ...],
}


@pytest.fixture(scope="module", autouse=True)
def driver():
    with pytest.MonkeyPatch.context() as patch:
        try:
            ctypes.CDLL("libcuda.so.1")
        except OSError:
            folder = BUILD / "tests/cuda/standin"
            ctypes.CDLL(str(folder / "libcuda.so.1"))
            patch.setenv("LD_LIBRARY_PATH", str(folder), prepend=os.pathsep)
        yield


def bytes_across_the_bus(session):
    stats = session.stats()
    return stats["gpu_bytes_uploaded"] + stats["gpu_bytes_downloaded"]


@pytest.mark.parametrize(
    ("max_version", "kind"), [(None, b"dltensor"), ((1, 0), b"dltensor_versioned")]
)
def test_a_capsule_is_a_view_that_keeps_the_bytes_until_it_is_deleted(session, max_version, kind):
    tensor = session.put(MATRIX, device="GPU:0")
    assert tensor.__dlpack_device__() == (cuda.CUDA, 0)
    imported = cuda.Imported(tensor.__dlpack__(max_version=max_version))
    assert imported.kind == kind
    assert imported.tensor.data % 256 == 0
    assert max_version is None or imported.header.flags == 1  # read-only, and not a copy
    del tensor
    assert session.stats()["handles"] == 0
    session.put(-MATRIX, device="GPU:0")
    np.testing.assert_array_equal(imported.read(), MATRIX)
    imported.close()
    assert session.stats()["gpu_bytes_downloaded"] == 0
    assert session.stats()["gpu_bytes_in_use"] == 0


def test_a_view_outlives_the_daemon(daemon, session):
    imported = cuda.Imported(session.put(MATRIX, device="GPU:0").__dlpack__())
    daemon.kill()
    np.testing.assert_array_equal(imported.read(), MATRIX)
    imported.close()


def test_export_follows_the_rules_for_streams_and_copies(session):
    tensor = session.put(MATRIX, device="GPU:0")
    for stream in (None, -1, 1, 2, 0x7F00_0000_1000):
        tensor.__dlpack__(stream=stream, dl_device=(cuda.CUDA, 0), copy=False)
    for options, words in [
        ({"stream": 0}, "a CUDA stream"),
        ({"stream": "1"}, "a CUDA stream"),
        ({"dl_device": (cuda.CUDA, 1)}, "cannot be exported"),
        ({"dl_device": (1, 0), "copy": False}, "without a copy"),
        ({"copy": True}, "only as a view"),
    ]:
        with pytest.raises(BufferError, match=words):
            tensor.__dlpack__(**options)
    on_host = cuda.Imported(tensor.__dlpack__(stream=1, max_version=(1, 0), dl_device=(1, 0)))
    assert on_host.tensor.device[0] == 1
    assert on_host.header.flags == 2  # a copy, which may be written
    assert ctypes.string_at(on_host.tensor.data, MATRIX.nbytes) == MATRIX.tobytes()
    on_host.close()


def test_an_empty_tensor_has_no_address(session):
    tensor = session.put(np.zeros((0, 3), "float32"), device="GPU:0")
    imported = cuda.Imported(tensor.__dlpack__())
    assert (imported.tensor.data, imported.shape) == (None, (0, 3))
    imported.close()
    assert tensor.__cuda_array_interface__["data"][0] == 0


def test_the_array_interface_lasts_as_long_as_the_tensor_object(session):
    tensor = session.put(MATRIX, "w", device="GPU:0")
    address = tensor.__cuda_array_interface__["data"][0]
    session.delete("w")
    session.put(-MATRIX, device="GPU:0")
    np.testing.assert_array_equal(cuda.read(0, address, MATRIX.shape, "float32"), MATRIX)
    del tensor
    assert session.stats()["gpu_bytes_in_use"] == 0


def test_the_array_interface_is_absent_where_it_cannot_describe(session):
    assert not hasattr(session.put(MATRIX), "__cuda_array_interface__")
    assert not hasattr(session.empty(4, "bfloat16", "GPU:0"), "__cuda_array_interface__")


@pytest.mark.parametrize("producer", [cuda.InterfaceArray, cuda.DLPackArray])
def test_an_array_of_any_layout_stays_on_its_gpu(session, producer):
    arrays = [producer(MATRIX, view) for view in VIEWS.values()]
    tensors = [session.put(array) for array in arrays]
    assert bytes_across_the_bus(session) == 0
    for array, tensor in zip(arrays, tensors, strict=True):
        assert tensor.device.endswith("GPU:0")
        np.testing.assert_array_equal(tensor.numpy(), array.expected, strict=True)


def test_an_array_goes_to_the_device_that_is_asked_for(session):
    assert session.put(cuda.DLPackArray(MATRIX), device="CPU:0").device.endswith("CPU:0")
    tensor = session.put(MATRIX.T, device="GPU:0")
    np.testing.assert_array_equal(cuda.read_interface(tensor), MATRIX.T)


def test_a_daemon_with_no_gpu_stores_a_gpus_array_on_the_host(daemon, monkeypatch):
    arrays = {name: cuda.DLPackArray(MATRIX, view) for name, view in VIEWS.items()}
    daemon.kill()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    daemon.start()
    with tensord.connect(daemon.address) as session:
        for device in (None, "CPU"):
            session.publish("model", arrays, device=device)
            for name, member in session.get_bundle("model").items():
                assert member.device.endswith("CPU:0")
                np.testing.assert_array_equal(member.numpy(), arrays[name].expected, strict=True)
        total = session.ops.Add(arrays["dense"], cuda.InterfaceArray(MATRIX))
        np.testing.assert_array_equal(total.numpy(), 2 * MATRIX)


def test_a_build_without_cuda_asks_the_array_for_a_host_copy(session, monkeypatch):
    class Copyable(cuda.DLPackArray):
        def __dlpack__(self, *, dl_device=None, **options):
            return self.expected.__dlpack__() if dl_device == (1, 0) else super().__dlpack__()

    monkeypatch.setattr(tensord._native, "has_cuda", 0)
    tensor = session.put(Copyable(MATRIX))
    assert tensor.device.endswith("CPU:0")
    np.testing.assert_array_equal(tensor.numpy(), MATRIX)
    with pytest.raises(tensord.InvalidArgument, match="move it to the CPU"):
        session.put(cuda.DLPackArray(MATRIX))


def test_a_pytorch_tensor_on_amds_gpu_goes_through_the_host(session, monkeypatch):
    import torch

    class OnRocm(torch.Tensor):
        is_cuda = True

    monkeypatch.setattr(torch.version, "hip", "6.2")
    assert session.put(torch.ones(3).as_subclass(OnRocm)).numpy().tolist() == [1, 1, 1]


def test_cupy_exports_with_the_arrays_own_device_current(session, monkeypatch):
    class CupyArray(cuda.DLPackArray):
        flags = SimpleNamespace(c_contiguous=True)
        is_current = False

        @property
        @contextmanager
        def device(self):
            self.is_current = True
            yield
            self.is_current = False

        def __dlpack__(self, *, stream):
            assert self.is_current
            return super().__dlpack__(stream=stream)

    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(ndarray=CupyArray))
    np.testing.assert_array_equal(session.put(CupyArray(MATRIX)).numpy(), MATRIX)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"mask": MATRIX}, "masked"),
        ({"typestr": ">f4"}, "big-endian"),
        ({"typestr": "|S4"}, "not a numeric dtype"),
        ({"strides": (24, 3)}, "not whole elements"),
        ({"data": (MATRIX.ctypes.data, False)}, "not an address on a GPU"),
    ],
)
def test_an_interface_that_cannot_be_stored_is_refused(session, change, words):
    class Faulty:
        __cuda_array_interface__ = cuda.InterfaceArray(MATRIX).__cuda_array_interface__ | change

    with pytest.raises(tensord.InvalidArgument, match=words):
        session.put(Faulty())
    assert session.stats()["gpu_bytes_in_use"] == 0


def test_a_draft_is_filled_on_its_gpu(session):
    draft = session.empty(MATRIX.shape, device="GPU:0")
    with pytest.raises(tensord.InvalidArgument, match="DLPack"):
        draft.numpy()
    imported = cuda.Imported(draft.__dlpack__(max_version=(1, 0)))
    assert imported.header.flags == 0
    cuda.use(draft.__dlpack_device__()[1])
    cuda.write(imported.tensor.data, MATRIX, cuda.new_stream())
    tensor = draft.commit()
    imported.close()
    assert bytes_across_the_bus(session) == 0
    np.testing.assert_array_equal(tensor.numpy(), MATRIX)


def test_a_bundle_is_mapped_whole_when_one_member_is(session):
    tied = cuda.InterfaceArray(MATRIX)
    session.publish("model", {"a": tied, "b": tied, "c": -MATRIX}, device="GPU:0")
    assert session.stats()["gpu_bytes_in_use"] == 2 * MATRIX.nbytes
    bundle = session.wait("model")
    assert session.stats()["pins"] == 0
    np.testing.assert_array_equal(cuda.read_interface(bundle["a"]), MATRIX)
    assert session.stats()["pins"] == 3
    assert session.stats()["gpu_bytes_downloaded"] == 0
    session.delete("model")
    np.testing.assert_array_equal(cuda.read_interface(bundle["c"]), -MATRIX)
    gc.disable()
    try:
        del bundle
        assert session.stats()["gpu_bytes_in_use"] == 0
    finally:
        gc.enable()


def test_a_member_maps_though_another_was_deleted(session):
    session.publish("model", {"a": MATRIX, "b": MATRIX + 1}, device="GPU:0")
    bundle = session.get_bundle("model")
    session.publish("model", {})
    session.delete(bundle["b"])
    np.testing.assert_array_equal(cuda.read_interface(bundle["a"]), MATRIX)


def test_members_that_were_never_mapped_outlive_a_newer_version_but_not_delete(session):
    session.publish("model", {"w": MATRIX}, device="GPU:0")
    replaced = session.get_bundle("model")
    session.publish("model", {"w": -MATRIX}, device="GPU:0")
    deleted = session.get_bundle("model")
    session.delete("model")
    np.testing.assert_array_equal(cuda.read_interface(replaced["w"]), MATRIX)
    with pytest.raises(tensord.NotFound, match="deleted"):
        deleted["w"].__dlpack__()


def test_a_module_on_the_cpu_binds_to_host_copies(session):
    import torch

    trained, model = torch.nn.Linear(3, 2), torch.nn.Linear(3, 2)
    session.publish("model", trained.state_dict(), device="GPU:0")
    session.get_bundle("model").bind(model)
    assert torch.equal(model.weight, trained.weight)


def test_eager_ops_run_on_their_operands_gpu(session):
    tensor = session.put(MATRIX, device="GPU:0")
    result = session.ops.Add(tensor, cuda.DLPackArray(MATRIX)) * tensor
    stats = session.stats()
    assert stats["gpu_launches"] >= 2
    assert (stats["gpu_bytes_uploaded"], stats["gpu_bytes_downloaded"]) == (MATRIX.nbytes, 0)
    np.testing.assert_array_equal(cuda.read_interface(result), 2 * MATRIX * MATRIX)
    assert (session.put(MATRIX) * 2).device.endswith("CPU:0")


def test_a_graph_places_the_nodes_made_under_a_device(session):
    graph = tensord.Graph()
    x = graph.placeholder("float32")
    with graph.device("GPU:0"):
        inside = graph.get_session_handle(x + x)
    outside = graph.get_session_handle(x + x)
    results = session.run([inside, outside], {x: cuda.InterfaceArray(MATRIX)})
    assert [tensor.device[-5:] for tensor in results] == ["GPU:0", "CPU:0"]
    np.testing.assert_array_equal(results[0].numpy(), 2 * MATRIX)
    with pytest.raises(tensord.InvalidArgument, match="float64, where float32 is needed"):
        session.run(inside, {x: cuda.InterfaceArray(MATRIX.astype("float64"))})


def test_a_pickle_is_mapped_in_another_process(daemon, session):
    pickled = pickle.dumps(session.put(MATRIX, device="GPU:0"))
    script = f"""
        import pickle
        from tests.python import cuda
        tensor = pickle.loads({pickled!r})
        print(cuda.read_interface(tensor).sum(), session.stats()["gpu_bytes_downloaded"])
    """
    assert daemon.run(script) == f"{MATRIX.sum()} 0"


def test_host_copies_load_no_driver_and_a_child_forked_after_it_is_told_why(daemon, session):
    session.publish("model", {"w": MATRIX}, device="GPU:0")
    script = """
        def in_a_child():
            if os.fork() == 0:
                try:
                    print(tensor.__dlpack_device__())
                except tensord.FailedPrecondition as error:
                    print("forked" in str(error))
                os._exit(0)
            os.wait()

        tensor = session.wait("model")["w"]
        print(tensor.numpy().sum(), "libcuda" in open("/proc/self/maps").read())
        in_a_child()
        tensor.__dlpack_device__()
        in_a_child()
    """
    assert daemon.run(script).splitlines() == [f"{MATRIX.sum()} False", "(2, 0)", "True"]
    wait_until(lambda: session.stats()["pins"] == 0)


def test_a_process_with_a_broken_driver_is_told_so(daemon, session, tmp_path, monkeypatch):
    session.put(MATRIX, "w", device="GPU:0")
    (tmp_path / "libcuda.so.1").touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=os.pathsep)
    script = """
        try:
            session.get("w").__dlpack__()
        except tensord.FailedPrecondition as error:
            print(error)
    """
    assert "the NVIDIA driver is not installed" in daemon.run(script)


def test_tensorctl_moves_a_file_to_a_gpu_and_back(daemon, session, tmp_path):
    tensorctl = [BUILD / "client/cli/tensorctl", "--address", daemon.address]
    np.savez(tmp_path / "in.npz", w=MATRIX.T)
    subprocess.run([*tensorctl, "put", "--device=GPU:0", "model", tmp_path / "in.npz"], check=True)
    assert session.get("model/w").device.endswith("GPU:0")
    subprocess.run([*tensorctl, "get", "model/w", tmp_path / "out.npy"], check=True)
    assert np.array_equal(np.load(tmp_path / "out.npy"), MATRIX.T)


def test_a_snapshot_returns_tensors_to_their_gpu_and_reads_them_only_once(tmp_path_factory):
    keeper = state.Keeper(tmp_path_factory.mktemp("keeper"))
    g = tensord.Graph()
    with g.device("GPU:0"):
        variable = g.variable(state.WEIGHTS, name="v", container="c")
        step = g.group(variable.assign_add(g.ops.square(variable * 0 + 2)))
    with keeper.running() as session:
        session.put(-state.WEIGHTS, "tensor", device="GPU:0")
        session.run(g.initializer())
        for _ in range(5):
            session.run(step)
            assert session.snapshot().bytes_written > state.WEIGHTS.nbytes
        before = bytes_across_the_bus(session)
        session.put(1, "other")
        session.snapshot()
        assert bytes_across_the_bus(session) == before
    with keeper.running() as session:
        for name, expected in ("tensor", -state.WEIGHTS), ("c/v", state.WEIGHTS + 20):
            assert session.get(name).device.endswith("GPU:0")
            assert (session.get(name).eval() == expected).all()


def test_remote_clients_and_pulls_go_through_host_memory(tmp_path):
    array = np.arange(1 << 17, dtype="float32")
    far = ListeningDaemon(tmp_path, Keys(tmp_path / "keys"), tls=False)
    peers = [{"address": far.address, "token_file": str(far.keys.read_token)}]
    (tmp_path / "peers").write_text(json.dumps(peers))
    near = Daemon(str(tmp_path / "near"), "--peers", tmp_path / "peers")
    try:
        with far.connect() as remote, tensord.connect(near.address) as local:
            tensor = remote.put(cuda.DLPackArray(array), device="GPU:0")
            draft = remote.empty(array.shape, device="GPU:0")
            draft.numpy()[:] = array
            for each in (tensor, remote.put(draft)):
                assert "GPU" in each.device
                np.testing.assert_array_equal(np.from_dlpack(each), array)
            copy = local.pull(far.address, tensor.handle)
            assert "CPU" in copy.device
            np.testing.assert_array_equal(copy.numpy(), array)
    finally:
        far.kill()
        near.kill()
