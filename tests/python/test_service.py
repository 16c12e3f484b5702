"""The log, and what a service manager sees."""

import json
import os
import re
import shlex
import socket
import subprocess
from contextlib import contextmanager, suppress
from datetime import datetime, timezone

import pytest
import tensord

from tests.python.support import BUILD, PATIENCE_SECONDS, wait_until
from tests.tools.private_daemon import is_listening

TENSORD = BUILD / "daemon/tensord"


@contextmanager
def started(address, *flags, stderr=subprocess.PIPE, **variables):
    command = [TENSORD, "--socket", address, *flags]
    with subprocess.Popen(command, stderr=stderr, env=os.environ | variables, text=True) as daemon:
        try:
            yield daemon
        finally:
            daemon.kill()


@pytest.fixture
def address(tmp_path_factory):
    return str(tmp_path_factory.mktemp("service") / "socket")


@contextmanager
def failed_calls(address, name, count=1):
    """Yields the session that made them."""
    wait_until(lambda: is_listening(address))
    with tensord.connect(address) as session:
        for _ in range(count):
            with suppress(tensord.NotFound):
                session.get(name)
        yield session


def log_of(address, *flags, name="absent"):
    with started(address, *flags) as daemon, failed_calls(address, name):
        daemon.terminate()
        return daemon.communicate(timeout=PATIENCE_SECONDS)[1]


def test_help_keeps_each_flag_apart_from_its_text():
    rows = re.findall("^  --.*", subprocess.check_output([TENSORD, "--help"], text=True), re.M)
    assert rows and all(re.match(r"  --[a-z-]+( [A-Z:]+)?  +\S", row) for row in rows)


def test_each_level_adds_lines(address):
    assert log_of(address, "--log-level", "warning") == ""
    assert re.fullmatch("tensord: listening on .*\ntensord: stopping\n", log_of(address))
    log = log_of(address, "--log-level", "debug")
    assert re.search(rf"^tensord: debug: process {os.getpid()} .* connected$", log, re.MULTILINE)
    assert re.search("^tensord: debug: a call failed: NotFound: .*absent", log, re.MULTILINE)


def test_json_lines_keep_a_clients_text(address):
    name = 'é","level":"error\\' + '"' * 900
    log = log_of(address, "--log-format", "json", "--log-level", "debug", name=name)
    lines = [json.loads(line) for line in log.splitlines()]
    assert all(list(line) == ["time", "level", "message"] for line in lines)
    assert [line["level"] for line in lines if name[:100] in line["message"]] == ["debug"]
    time = datetime.strptime(lines[-1]["time"], "%Y-%m-%dT%H:%M:%S.%f%z")
    assert abs(datetime.now(timezone.utc) - time).total_seconds() < 10 * PATIENCE_SECONDS


def test_a_bad_config_file_is_reported_in_the_format_of_the_flags(tmp_path):
    command = [TENSORD, "--config", tmp_path, "--log-format", "json"]
    line = json.loads(subprocess.run(command, capture_output=True).stderr)
    assert line["level"] == "error" and "Is a directory" in line["message"]


def test_a_log_that_nobody_reads_loses_counted_lines_and_stalls_nothing(address):
    calls = 1500
    with (
        started(address, "--log-level", "debug") as daemon,
        failed_calls(address, "x" * 900, calls) as session,
    ):
        lost = session.stats()["log_lines_lost"]
        assert lost > 0
        written = reported = 0
        while written + reported < calls:
            line = daemon.stderr.readline()
            assert line
            written += "a call failed" in line
            reported += sum(map(int, re.findall(r"lines lost here: (\d+)", line)))
        assert (written, reported) == (calls - lost, lost)


def test_a_terminal_that_nobody_reads_delays_neither_calls_nor_the_end(address):
    screen, terminal = os.openpty()
    with (
        started(address, "--log-level", "debug", stderr=terminal) as daemon,
        failed_calls(address, "x" * 900, 200),
    ):
        daemon.terminate()
        assert daemon.wait(PATIENCE_SECONDS) == 0
    os.close(screen)
    os.close(terminal)


@pytest.mark.parametrize("is_journal", [True, False])
def test_the_journal_is_told_each_lines_priority(address, tmp_path, is_journal):
    with (tmp_path / "log").open("w") as log:
        facts = os.fstat(log.fileno())
        stream = f"{facts.st_dev}:{facts.st_ino + (not is_journal)}"
        with started(address, "--bad", stderr=log, JOURNAL_STREAM=stream) as daemon:
            daemon.wait(PATIENCE_SECONDS)
    assert (tmp_path / "log").read_text().startswith("<3>" * is_journal + "tensord: error: ")


@pytest.mark.parametrize("is_abstract", [False, True])
def test_the_manager_hears_of_readiness_and_of_the_stop(address, is_abstract):
    name = "@" * is_abstract + address + ".notify"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(re.sub("^@", "\0", name))
        manager.settimeout(PATIENCE_SECONDS)
        with started(address, NOTIFY_SOCKET=name) as daemon:
            assert manager.recv(100) == b"READY=1"
            assert is_listening(address)
            daemon.terminate()
            assert manager.recv(100) == b"STOPPING=1"
            assert daemon.wait(PATIENCE_SECONDS) == 0


def test_a_manager_that_has_gone_is_only_a_warning(address):
    with started(address, "--exit-when-idle", "0", NOTIFY_SOCKET=address + ".gone") as daemon:
        assert "warning: cannot notify" in daemon.communicate(timeout=PATIENCE_SECONDS)[1]
        assert daemon.returncode == 0


def test_systemd_accepts_the_unit_and_the_daemon_its_flags(tmp_path):
    unit = (BUILD / "daemon/systemd/tensord.service").read_text()
    start = re.search("^ExecStart=(.*)", unit.replace("\\\n", ""), re.MULTILINE)[1]
    program, *flags, _ = shlex.split(start)
    copy = tmp_path / "tensord.service"
    copy.write_text(unit.replace(program, str(TENSORD)))
    command = ["systemd-analyze", "verify", "--man=no", copy]
    verdict = subprocess.run(command, capture_output=True, text=True)
    assert verdict.returncode == 0 and "tensord.service" not in verdict.stderr, verdict.stderr
    subprocess.run([TENSORD, *flags, "--version"], check=True)
