"""tensorctl sessions, kill, top, watch and trace, in pipes and on a terminal."""

import fcntl
import json
import os
import select
import signal
import struct
import subprocess
import termios
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
import tensord

from tests.python.support import BUILD, LARGE, wait_until
from tests.tools.private_daemon import PATIENCE_SECONDS

ENTER, LEAVE = b"\x1b[?1049h", b"\x1b[?1049l"
RENAME = "open('/proc/self/comm', 'wb').write(b'a\\x1b[2J\\xff'); other = tensord.connect()"


@pytest.fixture
def start(daemon):
    """Starts tensorctl."""
    with ExitStack() as stack:

        def start(*arguments, **options):
            command = [BUILD / "client/cli/tensorctl", "--address", daemon.address, *arguments]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            process = stack.enter_context(subprocess.Popen(map(str, command), **pipes | options))
            stack.callback(process.kill)
            return process

        yield start


def finish(process, code=0):
    output, errors = process.communicate(timeout=PATIENCE_SECONDS)
    assert process.returncode == code, errors
    return output if code == 0 else errors


def only_session(start):
    """Sessions that have just closed are listed until they have let go."""
    while len(listed := json.loads(finish(start("sessions", "--json")))["sessions"]) > 1:
        pass
    return listed[0]


def await_calls(session, count):
    wait_until(lambda: session.stats()["calls_under_way"] == count)


def test_a_killed_client_is_listed_by_the_views_that_it_keeps(start, session):
    view = session.put(np.arange(LARGE, dtype=np.int32)).numpy()
    listed = only_session(start)
    assert listed.items() >= {"kind": "native", "pid": os.getpid(), "run_count": 0}.items()
    assert listed["bytes_pinned"] == view.nbytes == sum(listed["memory"].values())
    assert "no session 999" in finish(start("kill", 999, listed["id"]), 3)
    with pytest.raises(tensord.Unavailable, match=r"killed by process \d+ \(tensorctl\)"):
        session.stats()
    heading, *_, row = (line.split() for line in finish(start("sessions")).splitlines())
    assert heading[:3] == ["ID", "KIND", "PID"]
    assert row[:3] == [str(listed["id"]), "views", str(os.getpid())]
    assert "1.0 MiB (deleted)" in " ".join(row)
    assert np.array_equal(view, np.arange(LARGE))


@pytest.mark.parametrize("word", ["0", "x", "1x", "+1", "9" * 30])
def test_kill_checks_every_id_before_it_kills(start, session, word):
    listed = only_session(start)
    assert "is not an ID" in finish(start("kill", listed["id"], word), 2)
    session.stats()


def test_top_gives_rates_and_waiters(start, session):
    only_session(start)
    one = tensord.Graph().constant(1) + 1
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(session.wait, "model")
        await_calls(session, 1)
        top = start("top", "--json", "--interval", "0.05")
        session.run(one)
        frame = {"runs_per_second": 0, "sessions": [{"runs_per_second": 0}]}
        while not (frame["runs_per_second"] and frame["sessions"][0]["runs_per_second"]):
            session.run(one)
            frame = json.loads(top.stdout.readline())
        assert frame["sessions"][0]["waiter_count"] == 1
        assert frame["devices"][0]["memory_limit"] == session.stats()["memory_limit"]
        frames = finish(start("top", "-n", 2, "-i", "0.01"))
        assert frames.count("runs/s 0  waiting 1") == 2 and "\x1b" not in frames
        session.publish("model", {"w": np.zeros(1)})
        waiting.result()


def read_until(terminal, mark):
    seen = b""
    while mark not in seen:
        assert select.select([terminal], [], [], PATIENCE_SECONDS)[0], seen
        seen += os.read(terminal, 1 << 16)
    return seen


@pytest.mark.parametrize("ending", ["q", "SIGINT", "SIGTERM", "lost daemon"])
def test_top_gives_the_terminal_back(start, daemon, ending):
    with ExitStack() as stack:
        for _ in range(4):
            stack.enter_context(tensord.connect(daemon.address))
        ours, theirs = os.openpty()
        stack.callback(os.close, ours)
        stack.callback(os.close, theirs)
        fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 10, 80, 0, 0))
        before = termios.tcgetattr(theirs)
        top = start("top", "-i", "0.01", stdin=theirs, stdout=theirs, env={"TERM": "xterm"})
        assert read_until(ours, b"and 2 more").startswith(ENTER)
        assert termios.tcgetattr(theirs) != before
        if ending == "q":
            os.write(ours, b"q")
        elif ending == "lost daemon":
            daemon.kill()
        else:
            top.send_signal(getattr(signal, ending))
        read_until(ours, LEAVE)
        codes = {"q": 0, "SIGINT": -signal.SIGINT, "SIGTERM": -signal.SIGTERM, "lost daemon": 4}
        assert top.wait(PATIENCE_SECONDS) == codes[ending]
        assert termios.tcgetattr(theirs) == before


def test_watch_prints_the_events_that_fit_its_patterns(start, session):
    text, lines = (start("watch", "m*", "x", "-n", 3, *flags) for flags in ([], ["--json"]))
    await_calls(session, 2)
    session.put(np.zeros(1), name="other")
    session.put(np.zeros((2, 3), np.float32), name="x")
    session.publish("model", {"w": np.zeros(1)})
    session.delete("x")
    put, publish, delete = map(json.loads, finish(lines).splitlines())
    assert put.items() >= {"action": "put", "name": "x", "shape": [2, 3], "bytes": 24}.items()
    assert publish.items() >= {"kind": "bundle", "version": 1, "member_count": 1}.items()
    assert (delete["action"], delete["pid"]) == ("delete", os.getpid())
    rows = [" ".join(line.split()[3:]) for line in finish(text).splitlines()[1:]]
    assert rows == [
        "put tensor x float32[2,3], 24 B, CPU:0",
        "publish bundle model version 1, 1 member, 8 B",
        "delete tensor x float32[2,3], 24 B, CPU:0",
    ]


def test_a_stopped_watcher_holds_no_one_up_and_counts_what_it_missed(start, session):
    count, value = 17_000, np.zeros(1)
    watch = start("watch", "--json", "x", "last")
    await_calls(session, 1)
    watch.send_signal(signal.SIGSTOP)
    for name in ["x"] * (count - 1) + ["last"]:
        session.put(value, name=name)
    watch.send_signal(signal.SIGCONT)
    events = [{}]
    while events[-1].get("name") != "last":
        events.append(json.loads(watch.stdout.readline()))
    (missed,) = (event["count"] for event in events if event.get("action") == "missed")
    assert missed + sum("name" in event for event in events) == count


def test_hostile_commands_and_names_stay_text(start, daemon, session):
    watch = start("watch", "-n", 3)
    await_calls(session, 1)
    script = f"{RENAME}\nother.put(np.zeros(1), name='%n\\uffff'); print(); input()"
    with daemon.client(script) as client:
        client.stdout.readline()
        outputs = [finish(watch), finish(start("sessions")), finish(start("top", "-n", 1))]
    assert r"%n\xef\xbf\xbf" in outputs[0]
    for output in outputs:
        assert r"a\x1b[2J\xff" in output and output.isascii() and "\x1b" not in output


def test_a_trace_puts_runs_that_overlap_on_tracks_of_their_own(start, session, tmp_path):
    path = tmp_path / "runs.json"
    path.write_text("longer than the trace " * 1000)
    trace = start("trace", path, "--duration", 0, "--json")
    await_calls(session, 1)
    queue = session.queue("queue", "int32")
    with ThreadPoolExecutor(1) as pool:
        taken = pool.submit(queue.take)
        wait_until(lambda: session.stats()["waiters"] == 1)
        queue.put(np.int32(1))
        taken.result()
    trace.send_signal(signal.SIGINT)
    summary = json.loads(finish(trace))
    events = json.loads(path.read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    runs = [span for span in spans if span["name"] == "run"]
    steps = [span for span in spans if span["name"] != "run"]
    assert (summary["run_count"], summary["step_count"]) == (len(runs), len(steps))
    assert steps and len({run["tid"] for run in runs}) == 2
    assert any(f"(pid {os.getpid()})" in event["args"].get("name", "") for event in events)
    for step in steps:
        assert any(
            run["tid"] == step["tid"] and run["ts"] <= step["ts"] <= run["ts"] + run["dur"]
            for run in runs
        )


def test_a_failed_trace_leaves_files_as_they_were(start, tmp_path):
    old, new = tmp_path / "old.json", tmp_path / "new.json"
    old.write_text("kept")
    for path in (old, new):
        assert "no session 99" in finish(start("trace", path, "--session", 99), 3)
    assert old.read_text() == "kept" and not new.exists()
    assert "No such file" in finish(start("trace", tmp_path / "absent/x.json", "-d", "1h"), 1)
    assert "No space left" in finish(start("trace", "/dev/full", "-d", "0.001"), 1)
