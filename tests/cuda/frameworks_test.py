"""PyTorch and CuPy against a real GPU. The stand-in cannot run them, so no other suite has this.

TENSORD_BUILD=build/test python3 -m pytest tests/cuda/frameworks_test.py
"""

import sys

import cupy
import pytest
import torch

from tests.python.support import PACKAGE, Daemon

sys.path.insert(0, str(PACKAGE))

import tensord

# Long enough that a copy which ignored the stream would overtake it.
BUSY_CYCLES = 200_000_000


@pytest.fixture
def daemon(tmp_path_factory):
    daemon = Daemon(str(tmp_path_factory.mktemp("daemon") / "socket"))
    yield daemon
    daemon.kill()


@pytest.fixture
def session(daemon):
    with tensord.connect(daemon.address) as session:
        yield session


def assert_nothing_crossed_the_bus(session):
    stats = session.stats()
    assert (stats["gpu_bytes_uploaded"], stats["gpu_bytes_downloaded"]) == (0, 0)


def tied_model():
    model = torch.nn.Sequential(
        torch.nn.Linear(64, 64), torch.nn.BatchNorm1d(64), torch.nn.Linear(64, 64)
    )
    model[2].weight = model[0].weight
    return model.eval()


@pytest.mark.parametrize(
    "dtype", [torch.float32, torch.float16, torch.bfloat16, torch.int64, torch.bool]
)
def test_pytorch_puts_and_maps_with_no_host_copy(session, dtype):
    original = (torch.rand(300, 500, device="cuda") * 3).long().to(dtype)
    for value in (original, original.T, original[::2, 1:], original[0, 0]):
        tensor = session.put(value)
        first, second = torch.from_dlpack(tensor), torch.from_dlpack(session.get(tensor.handle))
        assert first.is_cuda
        assert first.data_ptr() == second.data_ptr()
        assert torch.equal(first, value)
    assert_nothing_crossed_the_bus(session)


def test_cupy_puts_and_maps_with_no_host_copy(session):
    original = cupy.arange(300 * 500, dtype="float32").reshape(300, 500)
    for value in (original, original.T, original[::2, 1:], original[::-1]):
        tensor = session.put(value)
        for view in (cupy.from_dlpack(tensor), cupy.asarray(tensor)):
            assert view.data.ptr == tensor.__cuda_array_interface__["data"][0]
            assert (view == value).all()
    assert_nothing_crossed_the_bus(session)


def test_arrays_bound_for_the_host_go_straight_there(session):
    expected = torch.arange(300 * 500, dtype=torch.float32).reshape(300, 500).T
    for value in (expected.cuda(), cupy.asarray(expected.T.numpy()).T):
        assert torch.equal(torch.from_dlpack(session.put(value, device="CPU")), expected)
    assert_nothing_crossed_the_bus(session)


def test_the_array_interface_serves_in_both_directions(session):
    original = cupy.arange(1000, dtype="int32")[::3]

    class InterfaceOnly:
        __cuda_array_interface__ = original.__cuda_array_interface__

    view = torch.as_tensor(session.put(InterfaceOnly()), device="cuda")
    assert view.tolist() == original.tolist()


def test_put_waits_for_pytorchs_stream(session):
    value = torch.zeros(1 << 20, device="cuda")
    session.put(value)  # the first call's set-up would hide a race
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(BUSY_CYCLES)
        tensor = session.put(value.fill_(1))
    assert tensor.numpy().all()


def test_put_waits_for_cupys_stream(session):
    value = cupy.zeros(1 << 20, "float32")
    session.put(value)
    value.fill(0)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(BUSY_CYCLES)
        value.fill(1)
        tensor = session.put(value)
    assert tensor.numpy().all()


def test_a_commit_waits_for_every_stream(session):
    draft = session.empty(1 << 20, device="GPU:0")
    view = torch.from_dlpack(draft).fill_(0)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(BUSY_CYCLES)
        view.fill_(1)
    assert draft.commit().numpy().all()


def test_a_dropped_view_serves_the_kernels_that_are_pending(session):
    view = torch.from_dlpack(session.put(torch.ones(1 << 20), device="GPU:0"))
    view.sum()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(BUSY_CYCLES)
        total = view.sum()
    del view
    session.stats()
    session.put(torch.zeros(1 << 20), device="GPU:0")
    torch.cuda.synchronize()
    assert total.item() == 1 << 20


@pytest.mark.parametrize("device", ["cuda", "meta"])
def test_a_bound_module_computes_after_the_daemon_dies(daemon, session, device):
    trained, batch = tied_model().cuda(), torch.randn(8, 64, device="cuda")
    session.publish("model", trained.state_dict())
    with torch.device(device):
        model = tied_model()
    session.wait("model").bind(model)
    assert_nothing_crossed_the_bus(session)
    daemon.kill()
    assert model[2].weight is model[0].weight
    torch.testing.assert_close(model(batch), trained(batch))


def test_a_module_on_a_gpu_refuses_a_bundle_on_the_host(session):
    session.publish("model", tied_model().state_dict())
    with pytest.raises(tensord.InvalidArgument, match="move it to the CPU"):
        session.wait("model").bind(tied_model().cuda())


def test_a_stray_write_harms_only_its_own_process(daemon, session):
    tensor = session.put(torch.ones(1000, device="cuda"), "w")
    script = """
        import torch
        view = torch.from_dlpack(session.get("w"))
        try:
            view.zero_()
            torch.cuda.synchronize()
        except RuntimeError:
            print("faulted")
        os._exit(0)
    """
    assert daemon.run(script) == "faulted"
    assert tensor.numpy().all()
