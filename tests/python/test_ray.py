"""tensord.ray on real Ray. Each body runs in the cluster's driver: see ray_cluster.py."""

import asyncio
import gc
import os
import pickle
import signal
from pathlib import Path

import numpy as np
import pytest
import tensord

from tests.python.ray_cluster import SETTINGS, in_cluster
from tests.python.support import LARGE, Daemon, is_in_daemon_memory, wait_until
from tests.tools.offline_ray import RAY_FILES

if "RAY_ADDRESS" in os.environ:  # pytest's own process has no use for Ray
    import ray
    import tensord.ray

ARRAY = np.arange(LARGE, dtype=np.float32)


def submit(cluster, node, function, *arguments, **options):
    return ray.remote(**cluster.on(node), **options)(function).remote(*arguments)


def call(cluster, node, function, *arguments):
    return ray.get(submit(cluster, node, function, *arguments))


def stat(node, name):
    return tensord.ray.session(node).stats()[name]


def parcels(node):
    bundles = [entry for entry in tensord.ray.session(node).list() if entry.kind == "bundle"]
    return [bundle for bundle in bundles if bundle.name.startswith("ray/parcel/")]


def wait_until_all_is_freed(nodes):
    gc.collect()
    wait_until(lambda: not any(parcels(node) or stat(node, "handles") for node in nodes))


def daemons():
    """Their process ids, on every node."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "exe").readlink().name == "tensord":
                found.append(int(process.name))
        except OSError:
            continue
    return found


def look(tensor):
    """Where it ran, whether it read the daemon's pages, and whether they were right."""
    view = tensor.numpy()
    node = ray.get_runtime_context().get_node_id()
    return node, is_in_daemon_memory(view.ctypes.data), np.array_equal(view, ARRAY)


def assert_fails_to_load(reference, kind, message):
    with pytest.raises(ray.exceptions.RaySystemError, match=message) as caught:
        ray.get(reference)
    assert isinstance(caught.value.client_exc, kind)


def make():
    return tensord.ray.session().put(ARRAY)


@in_cluster
def test_each_node_has_its_own_daemon_with_the_settings(cluster):
    here, there = cluster.nodes
    assert set(cluster.nodes) <= set(tensord.ray.nodes())
    wait_until(lambda: len(daemons()) == len(tensord.ray.nodes()))
    call(cluster, there, lambda: tensord.ray.session().put(7, name="far").shape)
    assert int(tensord.ray.session(there).get("far")) == 7
    with pytest.raises(tensord.NotFound):
        tensord.ray.session().get("far")
    tensord.ray.session(there).delete("far")
    assert tensord.ray.session(here) is tensord.ray.session()
    assert stat(there, "memory_limit") == 1 << 30

    tensord.ray.session().close()
    assert int(tensord.ray.session().put(3)) == 3


@in_cluster
def test_mistakes_are_named(cluster):
    tensord.ray.start()
    tensord.ray.start(**SETTINGS)
    with pytest.raises(tensord.FailedPrecondition, match=r"call stop\(\) first"):
        tensord.ray.start(threads=2)
    with pytest.raises(tensord.InvalidArgument, match="listen_insecure"):
        tensord.ray.start(listen_insecure=True)
    with pytest.raises(tensord.Unavailable, match="node nowhere is lost, or was never"):
        tensord.ray.session("nowhere")
    with pytest.raises(tensord.InvalidArgument, match="a node is an id"):
        tensord.ray.session(0)
    stranger = Daemon("/dev/shm/stranger")
    try:
        with pytest.raises(tensord.InvalidArgument, match=r"use tensord\.ray\.session"):
            ray.put(tensord.connect(stranger.address).put(1))
    finally:
        stranger.kill()


@in_cluster
def test_a_tensor_is_pulled_once_and_mapped_by_every_worker(cluster):
    here, there = cluster.nodes
    pulls, pulled, pulls_here = (
        stat(there, "pulls"),
        stat(there, "bytes_pulled"),
        stat(here, "pulls"),
    )
    tensor = make()
    together = ray.get([submit(cluster, there, look, tensor) for _ in range(6)])
    in_turn = [call(cluster, there, look, tensor) for _ in range(3)]
    held_again = call(cluster, there, look, tensord.ray.session().get(tensor.handle))
    assert {*together, *in_turn, held_again} == {(there, True, True)}
    assert stat(there, "pulls") == pulls + 1
    assert stat(there, "bytes_pulled") == pulled + ARRAY.nbytes

    assert look(ray.get(ray.put(tensor))) == (here, True, True)
    assert stat(here, "pulls") == pulls_here
    del tensor
    wait_until_all_is_freed(cluster.nodes)


@in_cluster
def test_the_bytes_avoid_python_and_the_object_store(cluster):
    """The tensor is larger than a node's object store, and no Python process touches its pages."""
    there = cluster.nodes[1]
    size = 96 << 20
    draft = tensord.ray.session().empty(size, "uint8")
    draft.numpy()[-1] = 42
    tensor = draft.commit()
    del draft

    def peaks():
        """The greatest resident size so far of each process but the daemons."""
        others = {int(path.name) for path in Path("/proc").glob("[0-9]*")} - {*daemons()}
        lines = {pid: Path(f"/proc/{pid}/status").read_text().splitlines() for pid in others}
        return {
            pid: int(line.split()[1]) << 10
            for pid in others
            for line in lines[pid]
            if line.startswith("VmHWM")
        }

    call(cluster, there, look, make())
    before, pulled = peaks(), stat(there, "bytes_pulled")
    stored = ray.put(tensor)
    assert call(cluster, there, lambda tensor: int(tensor.numpy()[-1]), stored) == 42
    assert stat(there, "bytes_pulled") == pulled + size
    assert ray.experimental.get_local_object_locations([stored])[stored]["object_size"] < 2048
    assert max(peak - before.get(pid, peak) for pid, peak in peaks().items()) < size // 4
    del tensor, stored
    wait_until_all_is_freed(cluster.nodes)


@in_cluster
def test_a_result_outlives_its_worker_and_ends_with_the_last_reference(cluster):
    here, there = cluster.nodes
    result = submit(cluster, there, lambda: (os.getpid(), {"deep": [make()]}), max_calls=1)
    nested = ray.put([result])
    ray.wait([result])
    del result
    pid = call(cluster, there, lambda refs: ray.get(refs[0])[0], nested)
    wait_until(lambda: not call(cluster, there, lambda: Path(f"/proc/{pid}/cwd").exists()))

    tensor = ray.get(ray.get(nested)[0])[1]["deep"][0]
    assert len(parcels(there)) == len(parcels(here)) == 1
    del nested
    wait_until_all_is_freed([there])
    wait_until(lambda: not parcels(here))
    assert look(tensor + 0) == (here, True, True)
    del tensor
    wait_until_all_is_freed(cluster.nodes)


@in_cluster
def test_a_bundle_keeps_its_version_whatever_the_sender_does_next(cluster):
    there = cluster.nodes[1]
    session = tensord.ray.session()
    session.publish("model", {"old": 0})
    session.publish("model", {"w": ARRAY, "tied": ARRAY, "step": 5, "words": ["a", "bc"]})
    stored = ray.put(session.get_bundle("model"))
    session.publish("model", {})
    empty = session.get_bundle("model")
    session.delete("model")

    def read(bundle):
        values = int(bundle["step"]), bundle["words"].numpy().tolist()
        return bundle.name, bundle.version, list(bundle), look(bundle["tied"]), values

    pulled = stat(there, "bytes_pulled")
    keys = ["w", "tied", "step", "words"]
    for _ in range(2):
        found = call(cluster, there, read, stored)
        assert found == ("model", 2, keys, (there, True, True), (5, [b"a", b"bc"]))
    assert ARRAY.nbytes <= stat(there, "bytes_pulled") - pulled < 2 * ARRAY.nbytes
    assert call(cluster, there, lambda bundle: (bundle.version, len(bundle)), empty) == (3, 0)
    del stored
    wait_until_all_is_freed(cluster.nodes)


@in_cluster
def test_an_async_actor_awaits_tensors_and_a_killed_one_leaks_none(cluster):
    here, there = cluster.nodes

    class Doubler:
        async def double(self, references):
            self.kept = await references[0]
            return self.kept + self.kept

    async def double(actor):
        return await actor.double.remote([ray.put(make())])

    actor = ray.remote(Doubler).options(**cluster.on(there)).remote()
    np.testing.assert_array_equal(asyncio.run(double(actor)), 2 * ARRAY)
    ray.kill(actor)
    wait_until_all_is_freed([here, there])


@in_cluster
def test_a_tensor_of_a_remote_session_is_already_there(cluster):
    there = cluster.nodes[1]
    pulls = stat(there, "pulls")
    assert call(cluster, there, look, tensord.ray.session(there).put(ARRAY)) == (there, True, True)
    assert stat(there, "pulls") == pulls
    wait_until_all_is_freed(cluster.nodes)


@in_cluster
def test_nodes_speak_tls_and_no_secret_shows(cluster):
    accesses = [tensord.ray._actors.ask_keeper(node, "access") for node in cluster.nodes]
    secrets = [text.encode() for each in accesses for text in (each.token, each.read_token)]
    assert len(set(secrets)) == 4
    assert all(access.address.startswith("tls://") for access in accesses)

    tensor = ray.get(submit(cluster, cluster.nodes[1], make))
    far = tensord.ray.session(cluster.nodes[1]).put(1)
    shown = [repr(accesses).encode(), tensor.handle.encode(), far.handle.encode()]
    shown += [pickle.dumps(each) for each in (tensor, far)]
    for node in cluster.nodes:
        for entry in tensord.ray.session(node).list():
            if entry.name.startswith("pickle/"):
                tensord.ray.session(node).delete(entry.name)
    tensor, far = make(), tensord.ray.session(cluster.nodes[1]).put(1)
    for each in (tensor, far):
        saved, description = tensord.ray._references._save_tensor(each)
        shown.append(pickle.dumps((saved, description)))
    files = [*Path("/proc").glob("[0-9]*/cmdline"), *Path("/proc").glob("[0-9]*/environ")]
    for pid in daemons():
        folder = Path(f"/proc/{pid}/cmdline").read_text().split("\0")[2].removesuffix("config.json")
        files += [*Path(folder).iterdir(), *Path(f"/proc/{pid}/root{RAY_FILES}").glob("*/logs/*")]
    assert {"log", "peers.json", "raylet.out"} <= {file.name for file in files}
    shown += [file.read_bytes() for file in files if file.is_file() and os.access(file, os.R_OK)]
    assert not [secret for secret in [*secrets, b"PRIVATE KEY"] for text in shown if secret in text]


@in_cluster
def test_a_daemon_ends_with_its_keeper_and_is_replaced_when_needed(cluster):
    here, there = cluster.nodes
    stored, count = ray.put(make()), len(daemons())
    [mine] = [pid for pid in daemons() if here[:16] in Path(f"/proc/{pid}/cmdline").read_text()]
    keeper = int(Path(f"/proc/{mine}/stat").read_text().split()[3])
    os.kill(keeper, signal.SIGKILL)
    wait_until(lambda: len(daemons()) == count - 1)
    assert call(cluster, there, look, make()) == (there, True, True)
    assert_fails_to_load(stored, tensord.NotFound, "its daemon has restarted")


@in_cluster
def test_stop_leaves_nothing_and_a_bad_setting_starts_nothing(cluster):
    view = make().numpy()
    folders = [tensord.ray._desk.Desk(node).daemon_socket.parent for node in cluster.nodes]
    tensord.ray.stop()
    try:
        assert not daemons()
        assert not [folder for folder in folders if folder.exists()]
        np.testing.assert_array_equal(view, ARRAY)
        with pytest.raises(tensord.FailedPrecondition, match=r"call tensord\.ray\.start"):
            tensord.ray.session()
        with pytest.raises(tensord.FailedPrecondition, match='"plenty" is not a size'):
            tensord.ray.start(memory_limit="plenty")
        assert not daemons()
    finally:  # by a job that then ends, which must not take the daemons with it
        cluster.run("-c", f"import ray, tensord.ray; ray.init(); tensord.ray.start(**{SETTINGS})")
    assert look(ray.get(submit(cluster, cluster.nodes[1], make)))[2]


@in_cluster
def test_a_node_joins_late_and_its_loss_takes_only_what_was_only_there(cluster):
    here, there = cluster.nodes
    late = cluster.spare()
    wait_until(lambda: len(daemons()) == 3)
    assert call(cluster, late, look, make()) == (late, True, True)
    only_there, copied = submit(cluster, late, make), submit(cluster, late, make)
    ray.wait([only_there])
    assert call(cluster, there, look, copied) == (there, True, True)

    cluster.lose(late)
    message = rf"float32\[{LARGE}\] from Ray node {late}: .* is gone"
    assert_fails_to_load(only_there, tensord.Unavailable, message)
    with pytest.raises(ray.exceptions.RayTaskError, match=message):
        call(cluster, there, look, only_there)
    with pytest.raises(tensord.Unavailable, match=f"node {late} is lost"):
        tensord.ray.session(late)
    wait_until(lambda: [entry.ttl > 500 for entry in parcels(there)] == [True])
    assert call(cluster, there, look, copied) == (there, True, True)
    assert look(ray.get(submit(cluster, there, make))) == (here, True, True)
    assert len(daemons()) == 2
    [orphan] = [entry for entry in parcels(there) if entry.ttl]
    tensord.ray.session(there).delete(orphan.name)
    wait_until_all_is_freed(cluster.nodes)
