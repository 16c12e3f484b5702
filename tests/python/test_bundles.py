"""Publishing, waiting, and binding to PyTorch modules."""

import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensord
import torch

from tests.python.support import LARGE, PATIENCE_SECONDS, is_in_daemon_memory, wait_until


def wait_for_a_waiter(session):
    wait_until(lambda: session.stats()["calls_under_way"] > 0)


def test_a_reader_keeps_its_version(session):
    assert session.publish("model", {"b": np.ones(LARGE), "a": np.eye(2)[::-1]}) == 1
    first = session.wait("model")
    assert session.publish("model", {"b": np.zeros(LARGE), "a": first["a"]}) == 2
    assert (first.version, list(first), first["b"].numpy().sum()) == (1, ["b", "a"], LARGE)
    second = session.wait("model", newer_than=1, timeout=0)
    assert (second.version, second["b"].numpy().sum()) == (2, 0)
    assert session.get("model/a").numpy().tolist() == [[0, 1], [1, 0]]


def test_a_publish_that_fails_changes_nothing(session):
    assert session.publish("model", {"w": 1}, expected_version=0) == 1
    for stale in (0, 2):
        with pytest.raises(tensord.Aborted):
            session.publish("model", {"w": 2}, expected_version=stale)
    with pytest.raises(tensord.InvalidArgument, match="member 'bad'"):
        session.publish("model", {"w": 2, "bad": None})
    assert session.get_bundle("model")["w"].eval() == 1
    assert session.publish("model", {"w": 3}, expected_version=1) == 2


def test_a_writer_killed_at_work_leaves_a_whole_version(daemon, session):
    script = f"""
        for version in range(1, 10**9):
            session.publish("model", {{str(i): np.full({LARGE}, version) for i in range(16)}})
    """
    with daemon.client(script):
        session.wait("model", newer_than=1, timeout=PATIENCE_SECONDS)
        wait_until(lambda: any(entry.kind == "draft" for entry in session.list()))
    wait_until(lambda: session.stats()["sessions"] == 1)
    bundle = session.get_bundle("model")
    assert [(t.numpy() == bundle.version).all() for t in bundle.values()] == [True] * 16
    wait_until(lambda: session.stats()["bytes_in_use"] == 16 * 8 * LARGE)


@pytest.mark.parametrize("timeout", [0, 0.01])
def test_a_wait_times_out(session, timeout):
    with pytest.raises(tensord.DeadlineExceeded):
        session.wait("model", timeout=timeout)


def test_a_waiting_thread_lets_others_run_and_ends_with_the_session(session):
    with ThreadPoolExecutor() as pool, session:
        waiting = pool.submit(session.wait, "model")
        wait_for_a_waiter(session)
        session.publish("model", {"w": 1})
        assert waiting.result(PATIENCE_SECONDS).version == 1
        waiting = pool.submit(session.wait, "model", newer_than=1)
        wait_for_a_waiter(session)
    assert isinstance(waiting.exception(), tensord.Unavailable)


def test_ctrl_c_interrupts_a_wait_and_the_session_goes_on(daemon, session):
    script = """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            session.wait("never")
        except KeyboardInterrupt:
            print(session.put(7).eval())
    """
    with daemon.client(script) as client:
        wait_for_a_waiter(session)
        client.send_signal(signal.SIGINT)
        assert client.communicate(timeout=PATIENCE_SECONDS)[0] == "7\n"
    assert client.returncode == 0


def tied_model():
    layers = [torch.nn.Embedding(512, 256), torch.nn.BatchNorm1d(256), torch.nn.Linear(256, 512)]
    layers[2].weight = layers[0].weight
    return torch.nn.Sequential(*layers).eval()


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_bind_shares_memory_and_keeps_tied_weights(session, device):
    with torch.device(device):
        reader = tied_model()
    for _ in range(2):
        writer = tied_model()
        writer[1].running_mean.normal_()
        session.publish("model", writer.state_dict())
        session.get_bundle("model").bind(reader)
        assert reader[2].weight is reader[0].weight
        assert reader[0].weight.requires_grad
        assert is_in_daemon_memory(reader[0].weight.data_ptr())
        assert session.stats()["bytes_in_use"] < 1.5 * writer[0].weight.nbytes
        torch.testing.assert_close(reader(torch.arange(5)), writer(torch.arange(5)))


def test_a_bind_that_does_not_fit_changes_nothing(session):
    module = torch.nn.Linear(2, 2)
    before = module.weight
    session.publish("model", {"weight": torch.ones(2, 2), "bias": torch.ones(3)})
    with pytest.raises(tensord.InvalidArgument, match=r"'bias' is float32\[3\] in the bundle"):
        session.get_bundle("model").bind(module)
    session.publish("model", {"weight": torch.ones(2, 2), "other": 1})
    with pytest.raises(tensord.InvalidArgument, match="lacks 'bias'; the module lacks 'other'"):
        session.get_bundle("model").bind(module)
    assert module.weight is before
    session.get_bundle("model").bind(module, strict=False)
    assert module.weight.sum() == 4


@pytest.mark.parametrize("count", [2, 512])
def test_a_tied_weight_binds_only_to_one_value(session, count):
    module = torch.nn.Sequential(*[torch.nn.Linear(count, count, bias=False)] * 2)
    ones = torch.ones(count, count)
    session.publish("model", {"0.weight": ones, "1.weight": ones * 2})
    with pytest.raises(tensord.InvalidArgument, match="tied in the module and differ"):
        session.get_bundle("model").bind(module)
    session.publish("model", {"0.weight": ones, "1.weight": ones.clone()})
    session.get_bundle("model").bind(module)
    assert module[1].weight.equal(ones)


def test_bind_does_not_move_a_module_off_its_gpu(session):
    class OnGpu(torch.Tensor):
        device = torch.device("cuda:0")

    module = torch.nn.Module()
    module.register_buffer("w", torch.zeros(2).as_subclass(OnGpu))
    session.publish("model", {"w": torch.ones(2)})
    with pytest.raises(tensord.InvalidArgument, match="'w' is on cuda:0"):
        session.get_bundle("model").bind(module)
