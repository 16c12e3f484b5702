"""Tensors that cross processes, by pickle and by fork."""

import pickle

import numpy as np
import pytest
import tensord

from tests.python.support import LARGE, PATIENCE_SECONDS, wait_until


def test_a_pickle_is_a_handle_that_loads_many_times(session):
    tensor = session.put(np.ones(LARGE))
    pickled = pickle.dumps(tensor)
    assert len(pickled) < 1000
    assert [pickle.loads(pickled).handle for _ in range(2)] == [tensor.handle] * 2
    (lease,) = (entry for entry in session.list() if entry.name.startswith("pickle/"))
    assert 0 < lease.ttl <= tensord.PICKLE_LEASE_SECONDS == 60


def test_a_pickle_outlives_its_sender(daemon, session):
    pickled = daemon.run("import pickle; print(pickle.dumps(session.put([1, 2])).hex())")
    wait_until(lambda: session.stats()["sessions"] == 1)
    assert pickle.loads(bytes.fromhex(pickled)).numpy().tolist() == [1, 2]


def test_a_pickle_whose_lease_is_over_says_so(session, monkeypatch):
    monkeypatch.setattr("tensord._pickling.PICKLE_LEASE_SECONDS", 0.001)
    pickled = pickle.dumps(session.put(1))
    wait_until(lambda: session.stats()["handles"] == 0)
    with pytest.raises(tensord.NotFound, match=r"lease .* is over"):
        pickle.loads(pickled)


def test_a_pickle_does_not_load_from_a_new_daemon(daemon, session):
    pickled = pickle.dumps(session.put(1))
    daemon.kill()
    daemon.start()
    with pytest.raises(tensord.Unavailable, match="has gone"):
        pickle.loads(pickled)


def test_a_queue_carries_a_tensor_and_ends_its_lease(daemon):
    output = daemon.run(f"""
        import multiprocessing
        context = multiprocessing.get_context("fork")
        queue = context.Queue()
        sender = context.Process(target=lambda: queue.put(session.put(np.ones({LARGE}, int))))
        sender.start()
        sender.join()
        tensor = queue.get()
        while session.stats()["names"]:
            pass
        print(tensor.numpy().sum())
    """)
    assert output == str(LARGE)


def test_a_forked_process_holds_the_arguments_that_its_parent_drops(daemon):
    output = daemon.run("""
        import multiprocessing
        context = multiprocessing.get_context("fork")
        dropped, cycle = context.Event(), []
        cycle.append(cycle)

        def read(alone, cycle, nested):
            dropped.wait()
            print(int(alone), int(nested[0]["bundle"]["w"]))

        def bundle():
            session.publish("model", {"w": 2})
            return {"bundle": session.get_bundle("model")}

        child = context.Process(
            target=read, args=(session.put(1), cycle), kwargs={"nested": [bundle()]}
        )
        child.start()
        session.publish("model", {})
        dropped.set()
        child.join()
        while session.stats()["handles"]:
            pass
    """)
    assert output == "1 2"


class Rows:
    def __init__(self, session, table):
        self.session, self.table = session, table

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return self.session.put(self.table.numpy()[index] * 2)


@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
def test_dataloader_workers_read_and_return_tensors(session):
    import torch

    rows = Rows(session, session.put(np.arange(4 * LARGE).reshape(4, -1)))
    loader = torch.utils.data.DataLoader(
        rows, None, num_workers=2, multiprocessing_context="fork", timeout=PATIENCE_SECONDS
    )
    tensors = list(loader)
    assert [tensor.numpy()[1] for tensor in tensors] == [2 * (i * LARGE + 1) for i in range(4)]


def test_a_forked_child_reconnects_and_frees_nothing_of_its_parent(daemon):
    output = daemon.run(f"""
        kept, dropped = session.put(np.full({LARGE}, 1)), session.put(np.full({LARGE}, 2))
        view = dropped.numpy()
        reading, writing = os.pipe()
        if os.fork() == 0:
            os.read(reading, 1)
            session.put(kept, "alias")
            session.put([view.min(), view.max(), kept.numpy().max()], "seen")
            del kept, view
            session.close()
            sys.exit()
        del dropped, view
        session.stats()
        reuse = [session.put(np.full({LARGE}, 9)) for _ in range(4)]
        os.write(writing, b"x")
        print(os.wait()[1], session.get("seen").numpy(), session.get(kept.handle).numpy().max())
        assert session.get("alias").numpy().max() == 1
    """)
    assert output == "0 [2 2 1] 1"


def test_a_forked_child_does_not_move_to_a_new_daemon(daemon):
    script = """
        input("connected\\n")
        if os.fork() == 0:
            try:
                session.put(1)
            except tensord.Unavailable as error:
                print(error)
        else:
            os.wait()
    """
    with daemon.client(script) as client:
        assert client.stdout.readline() == "connected\n"
        daemon.kill()
        daemon.start()
        assert "another has its address" in client.communicate("\n", PATIENCE_SECONDS)[0]


def test_a_queue_tells_its_receiver_of_a_tensor_that_it_could_not_send(daemon):
    output = daemon.run("""
        import multiprocessing
        queue, tensor = multiprocessing.get_context("fork").Queue(), session.put(1)
        session.close()
        queue.put(tensor)
        try:
            queue.get()
        except tensord.Unavailable as error:
            print(error)
    """)
    assert "only after its queues have sent" in output


def test_a_child_is_told_that_its_parent_dropped_a_tensor(daemon):
    output = daemon.run(f"""
        tensor = session.put(np.ones({LARGE}))
        reading, writing = os.pipe()
        if os.fork() == 0:
            os.read(reading, 1)
            try:
                tensor.numpy()
            except tensord.NotFound as error:
                print(error)
            sys.exit()
        del tensor
        session.stats()
        os.write(writing, b"x")
        os.wait()
    """)
    assert "a parent must keep" in output


def test_sessions_and_drafts_say_why_they_do_not_pickle(session):
    for value, advice in ((session, "in each process"), (session.empty(1), "commit it first")):
        with pytest.raises(TypeError, match=advice):
            pickle.dumps(value)
