"""The gRPC door itself: whom it admits, what it bounds, and what a lost connection does."""

import grp
import os
import pwd
import re
import signal
import socket
import struct
import subprocess
from pathlib import Path

import grpc
import h2.connection
import h2.events
import pytest
import tensorflow.compat.v1 as tf

from tests.tensorflow.daemon import BUILD, Daemon, wait_until
from tests.tensorflow.relay import Relay, port_of
from tests.tensorflow.schemas import message_class
from tests.tools.private_daemon import PATIENCE_SECONDS

SERVICE = "/tensorflow.MasterService/"


class Master:
    """Calls the service directly, to send what TensorFlow would not."""

    def __init__(self, target):
        options = [("grpc.use_local_subchannel_pool", 1)]
        self.channel = grpc.insecure_channel(target.removeprefix("grpc://"), options)

    def start(self, method, request):
        call = self.channel.unary_unary(SERVICE + method)
        return call.future(request, timeout=PATIENCE_SECONDS, wait_for_ready=True)

    def call(self, method, **fields):
        request = message_class(f"{method}Request")(**fields).SerializeToString()
        return message_class(f"{method}Response").FromString(self.start(method, request).result())

    def open(self, graph):
        nodes = message_class("GraphDef").FromString(graph.as_graph_def().SerializeToString())
        return self.call("CreateSession", graph_def=nodes).session_handle


def refusal(action):
    with pytest.raises(grpc.RpcError) as caught:
        action()
    return caught.value.code(), caught.value.details()


def graph_with_long_run():
    with tf.Graph().as_default() as graph:
        tf.get_session_handle(tf.constant(7), name="handle")
        product = matrix = tf.fill([2048, 2048], 0.0)
        for _ in range(2000):
            product = tf.matmul(product, matrix)
        tf.identity(product, name="long")
    return graph


def refused_at_start(tmp_path, *flags):
    command = [BUILD / "daemon/tensord", "--socket", tmp_path / "socket", *flags]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert result.returncode == 1
    assert list(tmp_path.iterdir()) == []
    return result.stderr


def test_an_address_off_loopback_needs_the_insecure_flag(tmp_path):
    assert "--grpc-insecure" in refused_at_start(tmp_path, "--grpc", "0.0.0.0:0")
    assert "--grpc-insecure" in refused_at_start(tmp_path, "--grpc", "[::]:0")


def test_a_bad_or_busy_address_is_named(tmp_path, daemon):
    assert "not HOST:PORT" in refused_at_start(tmp_path, "--grpc", "2222")
    assert "not HOST:PORT" in refused_at_start(tmp_path, "--grpc", daemon.target)
    busy = daemon.target.removeprefix("grpc://")
    assert f"{busy}: bind: Address already in use" in refused_at_start(tmp_path, "--grpc", busy)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_another_user_on_loopback_is_told_no(daemon):
    refused = pytest.raises(tf.errors.PermissionDeniedError, match="not user 65534")
    with Relay(daemon, user=65534) as relay, tf.Graph().as_default(), refused:
        tf.Session(relay.target).run(tf.constant(1))
    assert daemon.stat("runs") == 0


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_loopback_admits_the_users_of_the_socket_group():
    member = pwd.getpwnam("nobody")
    daemon = Daemon("--socket-group", grp.getgrgid(member.pw_gid).gr_name)
    try:
        with Relay(daemon, user=member.pw_uid) as relay, tf.Graph().as_default():
            assert tf.Session(relay.target).run(tf.constant(1)) == 1
        for outsider in pwd.getpwnam("daemon").pw_uid, 61002:
            refused = pytest.raises(tf.errors.PermissionDeniedError, match=f"not user {outsider}")
            with Relay(daemon, user=outsider) as relay, tf.Graph().as_default(), refused:
                tf.Session(relay.target).run(tf.constant(1))
    finally:
        daemon.stop()


def test_a_handle_is_listed_under_its_process(daemon):
    with tf.Graph().as_default(), tf.Session(daemon.target) as session:
        handle = session.run(tf.get_session_handle(tf.constant(1)))
        [entry] = daemon.tensorctl("ls")["entries"]
        assert entry["handle"] == handle.get_raw_handle()
        assert [holder["pid"] for holder in entry["holders"]] == [os.getpid()]


def test_a_lost_connection_cancels_calls_but_the_session_waits(daemon):
    with Relay(daemon) as relay:
        master = Master(relay.target)
        session = master.open(graph_with_long_run())
        master.call("RunStep", session_handle=session, fetch=["handle:0"])
        request = message_class("RunStepRequest")(session_handle=session, target=["long"])
        running = master.start("RunStep", request.SerializeToString())
        wait_until(lambda: daemon.stat("calls_under_way") == 1)
        relay.cut()
        assert running.code() == grpc.StatusCode.UNAVAILABLE
        wait_until(lambda: daemon.stat("calls_under_way") == 0)
        master.call("RunStep", session_handle=session, fetch=["handle:0"])
        assert daemon.stat("handles") == 2


def test_tensorflow_comes_back_to_its_session_after_a_cut(daemon):
    with Relay(daemon) as relay, tf.Graph().as_default(), tf.Session(relay.target) as session:
        handle = session.run(tf.get_session_handle(tf.constant(41)))
        relay.cut()
        assert handle.eval() == 41
        handle.delete()


def test_a_session_ends_when_its_grace_time_does(start_daemon):
    daemon = start_daemon("--grpc-grace", "0.2")
    graph = graph_with_long_run()
    leaver, stayer = Master(daemon.target), Master(daemon.target)
    sessions = [master.open(graph) for master in (leaver, stayer)]
    for master, session in zip((leaver, stayer), sessions, strict=True):
        master.call("RunStep", session_handle=session, fetch=["handle:0"])
    leaver.channel.close()
    wait_until(lambda: daemon.stat("handles") == 1)
    code, details = refusal(lambda: stayer.call("RunStep", session_handle=sessions[0]))
    assert code == grpc.StatusCode.ABORTED
    assert "--grpc-grace" in details
    stayer.call("RunStep", session_handle=sessions[1], fetch=["handle:0"])


def test_a_repeated_step_is_not_applied_twice(daemon):
    master = Master(daemon.target)
    step = {"session_handle": master.open(graph_with_long_run()), "fetch": ["handle:0"]}
    master.call("RunStep", request_id=5, **step)
    code, _ = refusal(lambda: master.call("RunStep", request_id=5, **step))
    assert code == grpc.StatusCode.ABORTED
    assert daemon.stat("handles") == 1


def test_bad_requests_get_a_status_and_a_cause(daemon):
    master = Master(daemon.target)
    assert refusal(master.start("Fly", b"").result) == (
        grpc.StatusCode.UNIMPLEMENTED,
        f"tensord does not serve {SERVICE}Fly",
    )
    assert refusal(master.start("RunStep", b"\xff\xff").result) == (
        grpc.StatusCode.INVALID_ARGUMENT,
        "malformed RunStepRequest message",
    )
    _, details = refusal(lambda: master.call("RunStep", session_handle="100% é\n"))
    assert 'session "100% é\\x0a" is not found' in details
    session = master.open(tf.Graph())
    code, _ = refusal(lambda: master.call("ExtendSession", session_handle=session))
    assert code == grpc.StatusCode.ABORTED


def field(number, body):
    size, prefix = len(body), b""
    while size >= 0x80:
        size, prefix = size >> 7, prefix + bytes([size & 0x7F | 0x80])
    return bytes([number << 3 | 2]) + prefix + bytes([size]) + body


def test_deeply_nested_attributes_do_not_reach_the_stack(daemon):
    value = b""
    for _ in range(20000):  # AttrValue.func.attr.value
        value = field(10, field(2, field(2, value)))
    node = field(1, b"deep") + field(2, b"NoOp") + field(5, field(1, b"f") + field(2, value))
    response = Master(daemon.target).start("CreateSession", field(1, field(1, node))).result()
    assert message_class("CreateSessionResponse").FromString(response).graph_version == 1


class Http2:
    """A connection that can break gRPC's rules."""

    def __init__(self, daemon):
        self.socket = socket.create_connection(("127.0.0.1", port_of(daemon.target)))
        self.socket.settimeout(PATIENCE_SECONDS)
        self.state = h2.connection.H2Connection()
        self.state.initiate_connection()

    def open_stream(self):
        stream = self.state.get_next_available_stream_id()
        pseudo = {":method": "POST", ":scheme": "http", ":authority": "tensord"}
        self.state.send_headers(stream, [*pseudo.items(), (":path", SERVICE + "ListDevices")])
        return stream

    def until(self, kind):
        self.socket.sendall(self.state.data_to_send())
        while data := self.socket.recv(1 << 16):
            for event in self.state.receive_data(data):
                if isinstance(event, kind):
                    return event
        raise AssertionError("the daemon hung up")


@pytest.mark.parametrize(
    ("body", "ends", "status", "phrase"),
    [
        (struct.pack(">BI", 0, 2**31), False, b"8", b"over the limit of 2 GiB"),
        (struct.pack(">BI", 0, 2**30), False, b"8", b"--memory-limit"),
        (struct.pack(">BI", 1, 0), False, b"12", b"compressed"),
        (struct.pack(">BI", 0, 9) + b"short", True, b"3", b"ended before"),
        (struct.pack(">BI", 0, 0) * 2, True, b"3", b"exactly one message"),
        (b"", True, b"3", b"ended before"),
    ],
)
def test_a_bad_message_is_refused_at_its_start(start_daemon, body, ends, status, phrase):
    connection = Http2(start_daemon("--memory-limit", "64M"))
    with connection.socket:
        connection.state.send_data(connection.open_stream(), body, end_stream=ends)
        headers = dict(connection.until(h2.events.ResponseReceived).headers)
    assert headers[b"grpc-status"] == status
    assert phrase in headers[b"grpc-message"]


def test_open_streams_are_bounded_and_others_are_served(daemon):
    connection = Http2(daemon)
    with connection.socket:
        streams = [connection.open_stream() for _ in range(1025)]
        assert connection.until(h2.events.StreamReset).stream_id == streams[-1]
        assert len(Master(daemon.target).call("ListDevices").local_device) == 1


def test_what_is_not_http2_is_hung_up_on(daemon):
    connection = Http2(daemon)
    with connection.socket:
        connection.socket.sendall(b"GET / HTTP/1.1\r\nHost: tensord\r\n\r\n")
        while connection.socket.recv(1 << 16):
            pass
    assert len(Master(daemon.target).call("ListDevices").local_device) == 1


def peak_mebibytes(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) >> 10


def test_a_response_over_the_limit_is_refused_before_it_is_built(daemon):
    with tf.Graph().as_default() as graph:
        tf.constant(b"x" * 2**20, name="text")
    master = Master(daemon.target)
    step = {"session_handle": master.open(graph), "fetch": ["text:0"] * 2049}
    code, details = refusal(lambda: master.call("RunStep", **step))
    assert code == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert "over the limit of 2 GiB" in details
    assert peak_mebibytes(daemon) < 1024


def test_messages_on_many_streams_count_against_the_memory_limit(start_daemon):
    connection = Http2(start_daemon("--memory-limit", "64M"))
    with connection.socket:
        for _ in range(100):
            connection.state.send_data(connection.open_stream(), struct.pack(">BI", 0, 2**20))
        headers = dict(connection.until(h2.events.ResponseReceived).headers)
    assert b"--memory-limit" in headers[b"grpc-message"]


def test_a_peer_that_never_reads_its_refusals_is_hung_up_on(daemon):
    connection = Http2(daemon)
    request = b"\x83\x86\x84\x01\x01x"  # POST http://x/
    start = struct.pack(">I", len(request))[1:] + b"\x01\x04"  # a whole HEADERS frame
    with connection.socket, pytest.raises(ConnectionError):
        connection.socket.sendall(connection.state.data_to_send())
        for first in range(1, 2**23, 2**13):
            streams = range(first, first + 2**13, 2)
            connection.socket.sendall(
                b"".join(start + n.to_bytes(4, "big") + request for n in streams)
            )
    assert len(Master(daemon.target).call("ListDevices").local_device) == 1


def test_refusals_do_not_flood_the_log(daemon):
    daemon.process.send_signal(signal.SIGSTOP)  # so that each peer is gone before it is admitted
    try:
        os.waitpid(daemon.process.pid, os.WUNTRACED)
        for _ in range(50):
            socket.create_connection(("127.0.0.1", port_of(daemon.target))).close()
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    Master(daemon.target).call("ListDevices")
    wait_until(lambda: "a gRPC connection" in daemon.log())
    assert daemon.log().count("a gRPC connection") == 1
