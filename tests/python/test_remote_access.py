"""Who gets in through --listen, and what each side is told."""

import hashlib
import hmac
import json
import pickle
import socket
import ssl
import struct
import subprocess
import threading
from contextlib import ExitStack

import pytest
import tensord

from tests.python.remote import Keys, ListeningDaemon, tensorctl
from tests.python.support import BUILD, PATIENCE_SECONDS, wait_until

PREFACE = b"tensord\1"
OK, FAILED_PRECONDITION, UNIMPLEMENTED, UNAUTHENTICATED = 0, 9, 12, 16
MOST_STRANGERS = 128


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    return Keys(tmp_path_factory.mktemp("keys"), "127.0.0.1")


@pytest.fixture(scope="module")
def secure(tmp_path_factory, keys):
    daemon = ListeningDaemon(tmp_path_factory.mktemp("secure"), keys, "--log-level", "debug")
    yield daemon
    daemon.kill()


@pytest.fixture(scope="module")
def plain(tmp_path_factory, keys):
    daemon = ListeningDaemon(tmp_path_factory.mktemp("plain"), keys, tls=False)
    yield daemon
    daemon.kill()


def dial(daemon):
    return socket.create_connection(("127.0.0.1", daemon.port), PATIENCE_SECONDS)


def read_note(stream):
    status, size = struct.unpack("<BH", stream.read(3))
    return status, stream.read(size)


def sign(token, text):
    return hmac.digest(hashlib.sha256(token.read_bytes().strip()).digest(), text, "sha256")


def hear_challenge(peer):
    stream = peer.makefile("rb")
    peer.sendall(PREFACE)
    assert stream.read(8) == PREFACE
    status, challenge = read_note(stream)
    assert (status, len(challenge)) == (OK, 32)
    return stream, challenge


# ---- tensorctl credentials ----


def test_credentials_are_private_and_differ(keys):
    assert {path.stat().st_mode & 0o777 for path in (keys.token, keys.read_token, keys.key)} == {
        0o600
    }
    assert len({keys.token.read_text(), keys.read_token.read_text()}) == 2
    assert len(bytes.fromhex(keys.token.read_text())) == 32


def test_credentials_replace_nothing_and_leave_nothing_after_a_failure(tmp_path):
    (tmp_path / "key.pem").write_text("mine")
    assert "File exists" in tensorctl("credentials", tmp_path).stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("key.pem", "mine")]
    assert "not a host's name" in tensorctl("credentials", tmp_path / "new", "a,b").stderr
    assert not any((tmp_path / "new").iterdir())


def test_the_certificate_satisfies_another_tls_client(secure, keys):
    context = ssl.create_default_context(cafile=keys.certificate)
    with context.wrap_socket(dial(secure), server_hostname="127.0.0.1") as peer:
        assert peer.version() == "TLSv1.3"
        hear_challenge(peer)
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    with pytest.raises(ssl.SSLError, match="PROTOCOL_VERSION"):
        context.wrap_socket(dial(secure), server_hostname="127.0.0.1")


# ---- The daemon's flags ----


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--listen 127.0.0.1:0", "needs --token-file"),
        ("--token-file token", "does nothing without --listen"),
        ("--listen 0.0.0.0:0 --token-file token", "not loopback"),
        ("--listen 127.0.0.1:0 --token-file token --tls-key key.pem", "need each other"),
        ("--listen 127.0.0.1:0 --token-file token --read-token-file token", "the same token"),
        ("--listen 127.0.0.1:0 --token-file short", "16 to 1024 characters"),
        ("--listen 127.0.0.1:0 --token-file open", "open to every user"),
        ("--listen 127.0.0.1:0 --token-file token --tls-cert cert.pem --tls-key token", "the key"),
        ("--listen 127.0.0.1:0 --token-file token --tls-cert token --tls-key key.pem", "PEM cert"),
        ("--socket tcp://127.0.0.1:1", "serve TCP with --listen"),
    ],
)
def test_unsafe_or_senseless_flags_are_refused(keys, tmp_path, flags, complaint):
    for name, text, mode in [("short", "short", 0o600), ("open", "x" * 32, 0o644)]:
        keys.token.with_name(name).write_text(text)
        keys.token.with_name(name).chmod(mode)
    command = [BUILD / "daemon/tensord", "--socket", tmp_path / "socket", *flags.split()]
    outcome = subprocess.run(
        command, cwd=keys.token.parent, capture_output=True, text=True, timeout=PATIENCE_SECONDS
    )
    assert outcome.returncode != 0
    assert complaint in outcome.stderr


# ---- Clients ----


@pytest.mark.parametrize(
    "rest", ["", "h", "h:", "h:0", "h:65536", ":1", "h:1/", "::1:1", "[::1", "hunter2@h:1"]
)
def test_a_malformed_address_is_refused_unquoted(rest):
    with pytest.raises(tensord.InvalidArgument, match="HOST:PORT") as refusal:
        tensord.connect(f"tls://{rest}")
    assert "hunter2" not in str(refusal.value)


def test_a_token_is_required_even_on_loopback(plain, keys, monkeypatch):
    with pytest.raises(tensord.Unauthenticated, match="TENSORD_TOKEN"):
        tensord.connect(plain.address)
    monkeypatch.setenv("TENSORD_TOKEN", "x" * 64)
    with pytest.raises(tensord.Unauthenticated, match="token is wrong"):
        tensord.connect(plain.address)
    wait_until(lambda: "token is wrong" in plain.log())
    tensord.connect(plain.address, token_file=keys.token).close()
    monkeypatch.setenv("TENSORD_TOKEN", keys.token.read_text())
    tensord.connect(plain.address).close()


def test_the_certificate_and_its_host_are_verified(secure, keys, tmp_path):
    other = Keys(tmp_path, "127.0.0.1").certificate
    for ca_file in (None, other):
        with pytest.raises(tensord.Unauthenticated, match="not trusted"):
            tensord.connect(secure.address, token_file=keys.token, ca_file=ca_file)
    with pytest.raises(tensord.Unauthenticated, match="mismatch"):
        tensord.connect(
            f"tls://localhost:{secure.port}", token_file=keys.token, ca_file=keys.certificate
        )
    both = tmp_path / "both.pem"
    both.write_text(other.read_text() + keys.certificate.read_text())
    tensord.connect(secure.address, token_file=keys.token, ca_file=both).close()


def test_the_wrong_scheme_is_named(secure, plain, keys):
    for wrong, daemon, right in [("tcp", secure, "tls://"), ("tls", plain, "tcp://")]:
        with pytest.raises(tensord.FailedPrecondition, match=f"(use|is at) {right}"):
            tensord.connect(
                f"{wrong}://127.0.0.1:{daemon.port}",
                token_file=keys.token,
                ca_file=keys.certificate,
            )


def test_a_client_leaves_a_daemon_that_lacks_the_token_and_has_not_told_it(keys):
    heard = []

    def pretend(server):
        with server.accept()[0] as peer, peer.makefile("rb") as stream:
            note = struct.pack("<BH32x", OK, 32)
            peer.sendall(PREFACE + note + note)
            heard.append(stream.read())

    with socket.create_server(("127.0.0.1", 0)) as server:
        thread = threading.Thread(target=pretend, args=[server])
        thread.start()
        with pytest.raises(tensord.Unauthenticated, match="could not prove"):
            tensord.connect(f"tcp://127.0.0.1:{server.getsockname()[1]}", token_file=keys.token)
        thread.join()
    token = keys.token.read_bytes().strip()
    assert len(heard[0]) == 8 + 98 + 32
    assert token not in heard[0]
    assert hashlib.sha256(token).digest() not in heard[0]


def test_the_token_shows_nowhere_and_a_pickle_finds_it_again(secure, keys):
    token = keys.token.read_text().strip()
    with tensord.connect(secure.address, token=token, ca_file=keys.certificate) as session:
        tensor = session.put([1, 2])
        pickled = pickle.dumps(tensor)
        assert pickle.loads(pickled).numpy().tolist() == [1, 2]
        with pytest.raises(tensord.InvalidArgument) as mistake:
            tensord.connect(secure.address, token_file=token)
        shown = [pickled, session, vars(session._link), tensor, mistake.value, secure.log()]
        assert token not in repr(shown)


def test_a_remote_session_is_listed_by_its_address(secure):
    with secure.connect() as session:
        tensor = session.put([1])
        rows = json.loads(secure.tensorctl("sessions", "--json").stdout)["sessions"]
        assert {(row["pid"], row["command"].split(":")[0]) for row in rows} == {(None, "127.0.0.1")}
        listing = secure.tensorctl("ls", tensor.handle).stdout
        assert any(row["command"] in listing for row in rows)


# ---- The handshake, as docs/protocol.md gives it ----


def test_both_sides_sign_and_a_signature_serves_once(plain, keys):
    claim = struct.pack("32sBB64x", b"nonce", 200, 0)
    with dial(plain) as peer:
        stream, challenge = hear_challenge(peer)
        message = claim + sign(keys.token, b"C" + challenge + claim)
        peer.sendall(message)
        assert read_note(stream) == (OK, sign(keys.token, b"D" + challenge + claim))
        assert read_note(stream)[0] == UNIMPLEMENTED
    with dial(plain) as peer:
        stream, _ = hear_challenge(peer)
        peer.sendall(message)
        assert read_note(stream) == (UNAUTHENTICATED, b"the token is wrong")
        assert stream.read() == b""


def test_a_detail_over_its_limit_is_refused(plain, keys):
    claim = struct.pack("32xBB64x", 1, 65)
    with dial(plain) as peer:
        stream, challenge = hear_challenge(peer)
        peer.sendall(claim + sign(keys.token, b"C" + challenge + claim))
        assert read_note(stream)[0] == FAILED_PRECONDITION


@pytest.mark.parametrize(("said", "told"), [(b"tensord\2", b"same version"), (b"GET / HT", b"not")])
def test_another_version_or_protocol_is_told_so(plain, said, told):
    with dial(plain) as peer, peer.makefile("rb") as stream:
        peer.sendall(said)
        assert stream.read(8) == PREFACE
        status, message = read_note(stream)
        assert status == FAILED_PRECONDITION
        assert told in message


def test_a_long_tls_handshake_is_cut_off(secure):
    with dial(secure) as peer:
        peer.sendall(b"\x16\3\1\x40\0" + b"\1\1\0\0" + bytes(9000))
        wait_until(lambda: "handshake is too long" in secure.log())


def test_silent_peers_are_bounded_and_keep_nobody_out(tmp_path, keys):
    daemon = ListeningDaemon(tmp_path, keys)
    with ExitStack() as stack:
        stack.callback(daemon.kill)
        silent = [stack.enter_context(dial(daemon)) for _ in range(MOST_STRANGERS + 8)]
        daemon.connect().close()
        wait_until(lambda: "the door was full" in daemon.log())
        assert silent[-1].recv(1) == b""  # by then the door has room, so this is the usual limit
        stack.enter_context(dial(daemon))
        daemon.connect().close()
        daemon.process.terminate()
        assert daemon.process.wait(PATIENCE_SECONDS) == 0
