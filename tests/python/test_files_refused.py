"""What tensorctl put and get refuse. Each failure names its cause, and leaves nothing behind."""

import io
import json
import os
import pickle
import signal
import struct
import subprocess
import warnings
import zipfile

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

from tests.python.files import npy_bytes, npy_of, running_tensorctl, safetensors_bytes, saved
from tests.python.support import LARGE, wait_until

GOOD = npy_of("<f4", (LARGE,), bytes(4 * LARGE))
SMALL = npy_of("<i2", (2,), b"abcd")

ctl = pytest.fixture(running_tensorctl, scope="module")


def zipped(*members, method=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with warnings.catch_warnings(), zipfile.ZipFile(file, "w", method) as archive:
        warnings.simplefilter("ignore")  # of a name that is there twice
        for name, content in members:
            archive.writestr(name, content)
    return file.getvalue()


def patched(archive, local, central, value):
    """Sets a field of the last member, at these offsets in its two headers."""
    content = bytearray(archive)
    for magic, offset in [(b"PK\3\4", local), (b"PK\1\2", central)]:
        if offset is not None:
            struct.pack_into("<I", content, content.rindex(magic) + offset, value)
    return bytes(content)


def entry(begin, end, **fields):
    return {"dtype": "U8", "shape": [end - begin], "data_offsets": [begin, end], **fields}


PAIR = zipped(("a.npy", GOOD), ("b.npy", SMALL))
DEFLATED = zipped(("a.npy", SMALL), method=zipfile.ZIP_DEFLATED)

BAD_FILES = [
    ("is empty", b""),
    ("is not a .npy, .npz or .safetensors", b"1,2,3\n"),
    ("pickle", pickle.dumps([1])),
    ("Git LFS", b"version https://git-lfs.github.com/spec/v1\n"),
    ("pickled Python objects", saved(np.array([{}]))),
    ("structured", saved(np.zeros(2, "i4,f8"))),
    ("a date", saved(np.zeros(2, "M8[s]"))),
    ("bfloat16", saved(np.zeros(2, ml_dtypes.bfloat16))),
    ("'<f16' is not one", npy_of("<f16", ())),
    ("'\\x1b' is not one", npy_bytes("{'descr': '\033'}")),
    ("rank is over the limit of 12", saved(np.zeros((1,) * 13))),
    ("U+D800", saved(np.array(["\ud800"]))),
    ("version 4.0", b"\x93NUMPY\4\0"),
    ("claims 4294967295 bytes", b"\x93NUMPY\2\0\xff\xff\xff\xff"),
    ("truncated", GOOD[:-1]),
    ("truncated", npy_of("<f4", (1 << 50,))),
    ("too large", npy_of("<f4", (1 << 40, 0, 1 << 40))),
    ("over the limit of 1 GiB", npy_of("|S0", (1 << 50,))),
    ("strings of width 0", npy_of("|S0", (1 << 20,))),
    ("expected a size", npy_of("<f4", (-1,))),
    ("1 bytes follow", SMALL + b"!"),
    ("lacks 'shape'", npy_bytes("{'descr': '<f4', 'fortran_order': True}")),
    ("repeated", npy_bytes("{'shape': (), 'shape': ()}")),
    ("directory is missing", PAIR[:-30]),
    ('member "b.npy": it is damaged: its checksum', PAIR.replace(b"abcd", b"abce")),
    ('member "b.npy": it holds pickled', zipped(("a.npy", GOOD), ("b.npy", saved(np.array([{}]))))),
    ('member "notes": it is not a .npy', zipped(("a.npy", GOOD), ("notes", b"hi"))),
    ("torch.save", zipped(("archive/data.pkl", b""))),
    ("same name", zipped(("a.npy", SMALL), ("a.npy", SMALL))),
    ('"a" is there twice', zipped(("a.npy", SMALL), ("a", SMALL))),
    ("holds a ';'", zipped(("a.npy", GOOD), ("b;.npy", SMALL))),
    ("only deflate", zipped(("a.npy", SMALL), method=zipfile.ZIP_BZIP2)),
    ("does not match its members", patched(PAIR, None, 42, 0)),
    ("claims 2147483648 bytes", patched(DEFLATED, 22, 24, 1 << 31)),
    ("claims 9223372036854775808 bytes", struct.pack("<Q", 1 << 63) + b"{}"),
    ("truncated", struct.pack("<Q", 100) + b"{}"),
    ("truncated", safetensors_bytes({"a": entry(0, 1 << 50)})),
    ("header is damaged", safetensors_bytes('{"a": ' + "[" * 100_000)),
    ("duplicate object key", safetensors_bytes('{"a": {}, "a": {}}')),
    ('"a" and "b" overlap', safetensors_bytes({"a": entry(0, 2), "b": entry(1, 3)}, b"123")),
    ("belong to no tensor", safetensors_bytes({"a": entry(1, 2)}, b"12")),
    ("1 bytes follow", safetensors_bytes({"a": entry(0, 1)}, b"12")),
    ("take 4 bytes", safetensors_bytes({"a": entry(0, 1, dtype="F32")}, b"1")),
    ('"F4" is not one', safetensors_bytes({"a": entry(0, 1, dtype="F4")}, b"1")),
    ("not a size", safetensors_bytes({"a": entry(0, 1, shape=[1.0])}, b"1")),
    ("too large", safetensors_bytes({"a": entry(0, 0, shape=[1 << 32, 1 << 32])})),
    ("not two offsets", safetensors_bytes({"a": entry(0, 0, data_offsets=None)})),
    ("lacks a dtype", safetensors_bytes({"a": 1})),
    ("not an object of strings", safetensors_bytes({"__metadata__": {"a": 1}})),
    ("limit is 65536", safetensors_bytes(dict.fromkeys(range(65537), 0))),
    ('no "weight_map"', b'{"hidden_size": 384}'),
    ("line 2", b'{"weight_map":\n{"a": "1", "a": "2"}}'),
    ("plain JSON", b'```json\n{"weight_map": {}}\n```'),
    ("UTF-16", '{"weight_map": {}}'.encode("utf-16")),
]


@pytest.mark.parametrize(("cause", "content"), BAD_FILES, ids=[cause for cause, _ in BAD_FILES])
def test_a_bad_file_is_refused(ctl, tmp_path, cause, content):
    (tmp_path / "bad").write_bytes(content)
    assert cause in ctl.refusal("put", "bad", "bad", cwd=tmp_path)
    ctl.wait_until_empty()


BAD_STREAMS = [
    ("truncated", GOOD[:-1]),
    ("more bytes follow", GOOD + b"!"),
    ("limit", npy_of("<f4", (1 << 38,))),
    ('"b": it is truncated', safetensors_bytes({"a": entry(0, 1), "b": entry(1, 3)}, b"12")),
    ("cannot come from a pipe", DEFLATED),
    ("by its path", b'{"weight_map": {}}'),
]


@pytest.mark.parametrize(("cause", "content"), BAD_STREAMS, ids=[cause for cause, _ in BAD_STREAMS])
def test_a_bad_stream_is_refused(ctl, cause, content):
    assert cause in ctl.refusal("put", "bad", "-", input=content)
    ctl.wait_until_empty()


@pytest.mark.parametrize(
    ("cause", "weight_map"),
    [
        ("outside the index's folder", {"a": "../outside"}),
        ("outside the index's folder", {"a": "sub/../../outside"}),
        ("outside the index's folder", {"a": "TMP/outside"}),
        ("not a file's name", {"a": 1}),
        ('shard "gone": cannot open it: No such file', {"a": "a", "b": "gone"}),
        ("not a regular file", {"a": "fifo"}),
        ("not a .safetensors file", {"a": "index.json"}),
        ('lacks "b"', {"a": "a", "b": "a"}),
        ('shard "ab": it has "a"', {"a": "a", "b": "ab"}),
    ],
)
def test_a_bad_index_is_refused(ctl, tmp_path, cause, weight_map):
    folder = tmp_path / "model"
    (folder / "sub").mkdir(parents=True)
    os.mkfifo(folder / "fifo")
    for path, keys in {"../outside": "a", "a": "a", "ab": "ab"}.items():
        safetensors.numpy.save_file({key: np.ones(2) for key in keys}, folder / path)
    index = json.dumps({"weight_map": weight_map}).replace("TMP", str(tmp_path))
    (folder / "index.json").write_text(index)
    assert cause in ctl.refusal("put", "bad", folder / "index.json")
    ctl.wait_until_empty()


@pytest.fixture
def publish(ctl):
    yield lambda **members: ctl.session.publish("model", members)
    ctl.session.delete("model")


def test_a_failed_put_leaves_the_last_version(ctl, publish):
    publish(old=np.int32(7))
    ctl.refusal("put", "model", "-", input=safetensors_bytes({"a": entry(0, 1)}, b"12"))
    assert (ctl.session.wait("model").version, ctl.members("model")) == (1, {"old": 7})


def test_an_interrupted_put_leaves_nothing(ctl):
    content = safetensors_bytes({"a": entry(0, LARGE), "b": entry(LARGE, 2 * LARGE)}, bytes(LARGE))
    with subprocess.Popen([*ctl.command, "put", "half", "-"], stdin=subprocess.PIPE) as process:
        process.stdin.write(content)
        process.stdin.flush()
        wait_until(lambda: ctl.session.stats()["bytes_in_use"] >= 2 * LARGE)
        process.terminate()
    assert process.returncode == -signal.SIGTERM
    ctl.wait_until_empty()


@pytest.mark.parametrize(
    ("cause", "status", "words", "members"),
    [
        ("is a bundle", 1, ["model", "a.npy"], {"a": 1}),
        ("cannot hold bfloat16", 1, ["model", "a.npz"], {"a": np.ones(1, ml_dtypes.bfloat16)}),
        ("cannot hold string", 1, ["model", "a.safetensors"], {"a": "text"}),
        ("cannot hold complex128", 1, ["model", "a.index.json"], {"a": np.ones(1, complex)}),
        ("ends in a zero byte", 1, ["model/a", "a.npy"], {"a": np.array([b"a\0"], object)}),
        ("outside the folder", 1, ["model", "a.npz"], {"../a": 1}),
        ("kept for metadata", 1, ["model", "a.safetensors"], {"__metadata__": 1}),
        ("each key once", 1, ["model", "a.safetensors"], {"__metadata__": [["a", ""], ["a", ""]]}),
        ("only to a file", 1, ["model", "-", "-f", "npz"], {}),
        ("only to a file", 1, ["model", "-", "-f", "index"], {}),
        ("No such file", 1, ["model", "gone/a.npz"], {}),
        ("Is a directory", 1, ["model", ".", "-f", "npz"], {}),
        ("nothing", 3, ["nothing", "a.npy"], {}),
        ("--format", 2, ["model", "a.bin"], {}),
        ("--compress", 2, ["model", "a.safetensors", "--compress"], {}),
        ("--shard-size", 2, ["model", "a.safetensors", "--shard-size", "1G"], {}),
        ("--json", 2, ["model", "-", "-f", "safetensors", "--json"], {}),
    ],
)
def test_what_cannot_be_written_is_refused(ctl, publish, tmp_path, cause, status, words, members):
    publish(**members)
    assert cause in ctl.refusal("get", *words, status=status, cwd=tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "words",
    [
        ["model/b", "a.npy"],
        ["model", "a.npz"],
        ["model", "a.safetensors"],
        ["model", "a.index.json", "--shard-size", "1"],
    ],
)
def test_a_write_that_fails_halfway_leaves_the_old_file(ctl, publish, tmp_path, words):
    publish(a=np.ones(2), b=np.ones(LARGE))
    (tmp_path / words[1]).write_text("old")
    limited = ["prlimit", f"--fsize={LARGE}", *ctl.command, "get", *words]
    result = subprocess.run(limited, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1
    assert "cannot write it: File too large" in result.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {words[1]: "old"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupted_get_leaves_nothing(ctl, publish, tmp_path, number):
    publish(a=1, b=2)
    fifo = tmp_path / "m-00002-of-00002.safetensors"
    os.mkfifo(fifo)  # it waits here, with the first shard written
    words = ["get", "model", tmp_path / "m.index.json", "--shard-size", "1"]
    with subprocess.Popen(["env", "--default-signal", *ctl.command, *words]) as process:
        wait_until(lambda: len(list(tmp_path.iterdir())) == 2)
        process.send_signal(number)
    assert process.returncode == -number
    assert list(tmp_path.iterdir()) == [fifo]
