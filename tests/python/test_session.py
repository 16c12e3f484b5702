"""Names, holds, views and limits."""

import os
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest
import tensord

from tests.python.support import LARGE, wait_until


def test_a_name_outlives_its_process_and_a_handle_does_not(daemon, session):
    handle = daemon.run("session.put([1, 2], 'kept'); t = session.put(3); print(t.handle)")
    wait_until(lambda: session.stats()["sessions"] == 1)
    assert session.get("kept").numpy().tolist() == [1, 2]
    with pytest.raises(tensord.NotFound) as failure:
        session.get(handle)
    assert isinstance(failure.value, tensord.Error)
    assert failure.value.code == 5


def test_dropped_tensors_views_and_drafts_are_freed(session):
    tensor = session.put(np.ones(LARGE))
    kept = [tensor.numpy(), np.from_dlpack(tensor), session.empty(LARGE).numpy()]
    del tensor
    assert session.stats()["bytes_in_use"] >= LARGE * 12
    del kept
    stats = session.stats()
    assert (stats["handles"], stats["pins"], stats["bytes_in_use"]) == (0, 0, 0)


def test_list_describes_a_name_until_its_ttl_ends(session):
    tensor = session.put(np.zeros((2, 3), "int16"), "x", ttl=1000)
    (entry,) = session.list()
    assert astuple(entry)[:7] == ("tensor", "x", tensor.handle, "int16", (2, 3), 12, tensor.device)
    assert 900 < entry.ttl <= 1000
    assert (entry.item_count, entry.waiter_count) == (0, 0)
    session.put(0, "x", ttl=0.001)
    wait_until(lambda: session.stats()["names"] == 0)


@pytest.mark.parametrize(
    "call",
    [
        lambda s: s.put(1, "x", ttl=0),
        lambda s: s.put(1, "a;b"),
        lambda s: s.put(1, ""),
        lambda s: s.empty((2, -1)),
        lambda s: s.empty(2, "float31"),
        lambda s: s.wait("x", newer_than=-1),
        lambda s: s.wait("x", timeout=-1),
        lambda s: s.publish("x", {1: 1}),
    ],
)
def test_a_bad_argument_is_refused_and_stores_nothing(session, call):
    with pytest.raises(tensord.InvalidArgument):
        call(session)
    assert session.list() == []


def test_numpy_gives_a_read_only_view_and_eval_a_copy(session):
    tensor = session.put(np.ones(LARGE, "int32"))
    assert not np.asarray(tensor).flags.writeable
    for copy in (tensor.eval(), np.array(tensor), np.asarray(tensor, "float64")):
        copy += 1
    assert tensor.numpy().sum() == LARGE
    with pytest.raises(ValueError, match="without a copy"):
        np.asarray(tensor, "float64", copy=False)


@pytest.mark.parametrize("count", [4, LARGE])
def test_views_outlive_overwrite_delete_close_and_the_daemon(daemon, session, count):
    tensor = session.put(np.arange(count), "x")
    views = [tensor.numpy(), np.from_dlpack(tensor)]
    del tensor
    session.put(np.zeros(count, int), "x")
    session.delete("x")
    session.close()
    with pytest.raises(tensord.Unavailable):
        session.get("x")
    with tensord.connect(daemon.address) as other:
        for index in range(4):
            other.put(np.zeros(count, int), f"reuse{index}")
    daemon.kill()
    for view in views:
        assert np.array_equal(view, np.arange(count))


def test_a_session_does_not_move_to_a_new_daemon(daemon, session):
    daemon.kill()
    daemon.start()
    with pytest.raises(tensord.Unavailable):
        session.put(1)


def test_100000_tensors_live_under_256_descriptors(daemon):
    output = daemon.run("""
        tensors = [session.put(np.full(20000 if i % 100 == 0 else 1, i)) for i in range(100000)]
        views = [tensor.numpy() for tensor in tensors[::20]]
        assert [view[-1] for view in views] == list(range(0, 100000, 20))
        print(session.stats()["handles"])
    """)
    assert output == "100000"


def test_a_3_gib_tensor_is_filled_in_place_and_read_without_a_copy(daemon, session):
    draft = session.empty(3 << 30, "uint8")
    draft.numpy()[:: 1 << 30] = [1, 2, 3]
    draft.numpy()[-1] = 4
    draft.commit("large")
    assert session.stats()["bytes_in_use"] < 4 << 30
    output = daemon.run("""
        view = session.get("large").numpy()
        print(view.size, *view[::1 << 30], view[-1])
        print(*(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
    """)
    values, peak_kib = output.splitlines()
    assert values == f"{3 << 30} 1 2 3 4"
    assert int(peak_kib) < 256 << 10


def devices_in_use(pid):
    """The file systems of all that a process has mapped or open, unlinked files included."""
    mappings = Path(f"/proc/{pid}/maps").read_text().splitlines()
    devices = {os.makedev(*(int(n, 16) for n in line.split()[3].split(":"))) for line in mappings}
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            if int(descriptor.name) > 2:  # the others are the test runner's
                devices.add(descriptor.stat().st_dev)
    return devices


def test_tensors_take_nothing_from_the_shared_memory_mount(daemon):
    mount = Path("/dev/shm").stat().st_dev
    script = """
        draft = session.empty(96 << 20, "uint8")  # more than a container's mount holds by default
        draft.numpy()[:] = 1
        views = [draft.commit().numpy(), session.put(draft.numpy()).numpy()]
        input(f"{sum(view.min() for view in views)}\\n")
        from multiprocessing.heap import Arena
        control = Arena(4096)
        input("on the mount\\n")
    """
    with daemon.client(script) as client:
        assert client.stdout.readline() == "2\n"
        assert mount not in devices_in_use(client.pid) | devices_in_use(daemon.process.pid)
        print(file=client.stdin, flush=True)
        assert client.stdout.readline() == "on the mount\n"
        assert mount in devices_in_use(client.pid)
