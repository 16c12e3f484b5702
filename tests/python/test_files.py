"""tensorctl put and get, both ways against NumPy and safetensors."""

import io
import json
import os
import pty
import stat
import zipfile

import huggingface_hub
import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy

from tests.python.files import assert_same, npy_bytes, running_tensorctl, saved

NUMBERS = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
MATRIX = np.arange(24, dtype="f4").reshape(4, 6)

ctl = pytest.fixture(running_tensorctl, scope="module")


def sample(dtype, shape):
    values = np.random.default_rng(0).integers(0, 100, shape)
    return np.asarray(values * (1 + 2j) if np.dtype(dtype).kind == "c" else values).astype(dtype)


def every_array():
    arrays = {
        f"{order}{dtype} {layout} {shape}": np.asarray(sample(order + dtype, shape), order=layout)
        for dtype in [*NUMBERS, "S3", "U3"]
        for order in "<>"
        for layout in "CF"
        for shape in [(), (0, 3), (5,), (3, 70), (2, 3, 1, 4)]
    }
    words = [["", "a\0b", "é"], ["漢字", "🙂", "long" * 2000]]
    return {**arrays, "día/1": np.array(words, order="F"), "bytes": np.array([b"\xff\0\1", b""])}


class Unseekable(io.BytesIO):
    """zipfile then puts each member's sizes after its data."""

    def seek(self, *_):
        raise OSError


# ---- NumPy ----


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("medium", [io.BytesIO, Unseekable])
def test_every_kind_of_array_is_read_from_an_archive(ctl, tmp_path, save, medium):
    arrays, file = every_array(), medium()
    save(file, **arrays)
    (tmp_path / "no suffix").write_bytes(file.getvalue())
    ctl("put", "all", tmp_path / "no suffix")
    assert_same(ctl.members("all"), arrays)
    assert list(ctl.members("all")) == list(arrays)


@pytest.mark.parametrize(
    ("flags", "method"), [([], zipfile.ZIP_STORED), (["--compress"], zipfile.ZIP_DEFLATED)]
)
def test_numpy_reads_every_kind_of_tensor_from_an_archive(ctl, tmp_path, flags, method):
    arrays = every_array()
    ctl.session.publish("all", arrays)
    ctl("get", "all", tmp_path / "all.npz", *flags)
    with np.load(tmp_path / "all.npz") as archive:
        assert_same(dict(archive), arrays)
        assert {member.compress_type for member in archive.zip.infolist()} == {method}


def test_a_zip64_directory_is_read(ctl, tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    np.savez(tmp_path / "wide.npz", a=MATRIX, b=MATRIX.T)
    assert b"PK\6\6" in (tmp_path / "wide.npz").read_bytes()
    with (tmp_path / "wide.npz").open() as file:
        ctl("put", "wide", "-", stdin=file)
    assert_same(ctl.members("wide"), {"a": MATRIX, "b": MATRIX.T})


def test_an_archive_among_the_data_is_not_taken_for_the_directory(ctl, tmp_path):
    np.savez(tmp_path / "inner.npz", inner=MATRIX)
    arrays = {"bytes": np.fromfile(tmp_path / "inner.npz", "u1")}
    np.savez(tmp_path / "outer.npz", **arrays)
    ctl("put", "nested", tmp_path / "outer.npz")
    assert_same(ctl.members("nested"), arrays)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_each_header_version_is_read_from_a_pipe(ctl, version):
    file = io.BytesIO()
    np.lib.format.write_array(file, MATRIX + version[0], version)
    ctl("put", "piped", "-", input=file.getvalue())
    assert_same({"": ctl.session.get("piped").numpy()}, {"": MATRIX + version[0]})


def test_a_header_from_python_2_is_read(ctl):
    header = "{u'shape': (4L, 6L), u'fortran_order': False, u'descr': u'<f4'}\n"
    ctl("put", "old", "-", input=npy_bytes(header, MATRIX.tobytes()))
    assert_same({"": ctl.session.get("old").numpy()}, {"": MATRIX})


@pytest.mark.parametrize("shape", [(701, 11, 71), (530_001, 2), (2, 270_001)])
def test_fortran_order_is_transposed_across_the_buffers_ends(ctl, shape):
    array = np.arange(np.prod(shape), dtype=">i8").reshape(shape, order="F")
    ctl("put", "large", "-", input=saved(array))
    assert np.array_equal(ctl.session.get("large").numpy(), array)
    written = ctl("get", "large", "-", "--format", "npy")
    assert np.array_equal(np.load(io.BytesIO(written)), array)


@pytest.mark.parametrize("array", [MATRIX, np.array(True), np.arange(3), np.array([b"a", b"bc"])])
def test_a_tensor_is_written_as_numpy_writes_it(ctl, tmp_path, array):
    tensor = ctl.session.put(array)
    ctl("get", tensor.handle, tmp_path / "a.npy")
    assert (tmp_path / "a.npy").read_bytes() == saved(array)


# ---- Safetensors ----


def parsed(content):
    return {
        key: (tensor["dtype"], tensor["shape"], bytes(tensor["data"]))
        for key, tensor in safetensors.deserialize(content)
    }


def test_every_safetensors_dtype_goes_both_ways_through_pipes(ctl):
    small = [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]
    arrays = {
        f'"{np.dtype(dtype)}" é {shape}': sample(dtype, shape)
        for dtype in [*NUMBERS[:-1], *small]
        for shape in [(), (0, 2), (3, 5)]
    }
    content = safetensors.numpy.save(arrays)
    ctl("put", "typed", "-", input=content)
    assert_same(ctl.members("typed"), arrays)

    ctl.session.publish("typed", arrays)
    written = ctl("get", "typed", "-", "--format", "safetensors")
    assert parsed(written) == parsed(content)
    start = 8 + int.from_bytes(written[:8], "little")
    for key, entry in json.loads(written[8:start]).items():
        assert (start + entry["data_offsets"][0]) % arrays[key].itemsize == 0


def test_a_header_whose_length_reads_as_json_is_still_safetensors(ctl):
    header = b'{"a":{"dtype":"U8","shape":[],"data_offsets":[0,1]}}'.ljust(ord("{"))
    ctl("put", "odd", "-", input=len(header).to_bytes(8, "little") + header + b"\7")
    assert ctl.members("odd") == {"a": 7}


def test_metadata_is_kept_on_request_and_otherwise_said_to_be_left_out(ctl, tmp_path):
    metadata = {"format": "pt", "note": 'é"\n\0', "": ""}
    content = safetensors.numpy.save({"w": MATRIX}, metadata)
    assert b"--metadata keeps it" in ctl("put", "noted", "-", input=content)
    assert list(ctl.members("noted")) == ["w"]

    ctl("put", "noted", "-", "--metadata", input=content)
    ctl("get", "noted", tmp_path / "m.safetensors")
    ctl("get", "noted", tmp_path / "m.index.json")
    ctl("put", "noted", tmp_path / "m.index.json", "--metadata")
    ctl("get", "noted", tmp_path / "again.safetensors")
    for name in ["m", "m-00001-of-00001", "again"]:
        with safetensors.safe_open(tmp_path / f"{name}.safetensors", "np") as file:
            assert (file.metadata(), file.keys()) == (metadata, ["w"])


def test_shards_are_read_through_links_as_the_hubs_cache_keeps_them(ctl, tmp_path):
    arrays = {"a": MATRIX, "b": MATRIX + 1, "c": np.arange(3)}
    (tmp_path / "snapshot").mkdir()
    for shard, keys in {"1": "ac", "2": "b"}.items():
        safetensors.numpy.save_file({key: arrays[key] for key in keys}, tmp_path / shard)
        (tmp_path / "snapshot" / shard).symlink_to(f"../{shard}")
    index = json.dumps({"weight_map": {"a": "1", "b": "2", "c": "1"}}, indent=2)
    (tmp_path / "index").write_text(index, "utf-8-sig", newline="\r\n")
    (tmp_path / "snapshot/index.json").symlink_to("../index")
    ctl("put", "linked", "index.json", cwd=tmp_path / "snapshot")
    assert_same(ctl.members("linked"), arrays)


def test_a_real_model_goes_in_and_comes_out_in_shards(ctl, tmp_path):
    model = "sentence-transformers/all-MiniLM-L6-v2"
    path = huggingface_hub.hf_hub_download(model, "model.safetensors")
    weights = safetensors.numpy.load_file(path)
    ctl("put", "model", path)
    assert_same(ctl.members("model"), weights)

    index_path = tmp_path / "model.safetensors.index.json"
    ctl("get", "model", index_path, "--shard-size", "20M")
    index = json.loads(index_path.read_text())
    assert index["metadata"] == {"total_size": sum(array.nbytes for array in weights.values())}
    names = sorted(set(index["weight_map"].values()))
    assert len(names) > 2
    assert names[0] == f"model-00001-of-{len(names):05}.safetensors"
    for name in names:
        shard = safetensors.numpy.load_file(tmp_path / name)
        assert_same(shard, {k: weights[k] for k, at in index["weight_map"].items() if at == name})
        assert len(shard) == 1 or sum(array.nbytes for array in shard.values()) <= 20 << 20

    ctl.session.delete("model")
    ctl("put", "model", index_path)
    assert_same(ctl.members("model"), weights)


# ---- The commands ----


@pytest.mark.parametrize("suffix", [".npz", ".safetensors", ".index.json"])
def test_a_lone_tensor_and_an_empty_bundle_fit_the_formats_for_many(ctl, tmp_path, suffix):
    ctl.session.put(MATRIX, name="lone")
    ctl.session.publish("none", {})
    for name, expected in {"lone": {"lone": MATRIX}, "none": {}}.items():
        ctl("get", name, tmp_path / f"a{suffix}")
        ctl("put", "back", tmp_path / f"a{suffix}")
        assert_same(ctl.members("back"), expected)


def test_each_put_is_one_version_and_says_so(ctl):
    content = safetensors.numpy.save({"a": MATRIX, "b": MATRIX})
    assert ctl("put", "counted", "-", input=content) == b"put counted v1 from -: 2 tensors, 192 B\n"
    assert json.loads(ctl("put", "counted", "-", "--json", input=content)) == {
        "kind": "bundle",
        "name": "counted",
        "version": 2,
        "file": "-",
        "format": "safetensors",
        "tensor_count": 2,
        "bytes": 192,
    }


@pytest.mark.parametrize("content", [saved(MATRIX), safetensors.numpy.save({"a": MATRIX})])
def test_a_name_gets_its_ttl_and_its_device(ctl, content):
    assert "GPU:7" in ctl.run("put", "brief", "-", "-d", "GPU:7", input=content).stderr.decode()
    ctl("put", "brief", "-", "--ttl", "2h", "--device", "CPU:0", input=content)
    entries = json.loads(ctl("ls", "brief", "--json"))["entries"]
    assert 7000 < entries[0]["ttl_seconds"] <= 7200
    ctl.session.delete("brief")


def test_a_file_is_replaced_through_its_link_and_keeps_its_mode(ctl, tmp_path):
    ctl.session.put(MATRIX, name="lone")
    (tmp_path / "real").touch(0o640)
    (tmp_path / "link.npy").symlink_to("real")
    ctl("get", "lone", tmp_path / "link.npy")
    ctl("get", "lone", tmp_path / "new.npy", umask=0o002)
    assert (tmp_path / "real").read_bytes() == saved(MATRIX)
    modes = {path.name: stat.S_IMODE(path.lstat().st_mode) for path in tmp_path.iterdir()}
    assert modes == {"real": 0o640, "link.npy": 0o777, "new.npy": 0o664}


def test_a_terminal_gets_a_progress_bar_that_is_erased_and_no_binary_data(ctl):
    screen, terminal = pty.openpty()
    options = {"input": saved(MATRIX), "stderr": terminal, "env": {**os.environ, "TERM": "xterm"}}
    assert ctl.run("put", "lone", "-", **options).returncode == 0
    shown = b""
    while not shown.endswith(b"\r\033[K"):
        shown += os.read(screen, 4096)
    assert shown.startswith(b"\r[#")
    assert b" of 224 B" in shown
    assert b"is a terminal" in ctl.run("get", "lone", "-", "-f", "npy", stdout=terminal).stderr
    os.close(screen)
    os.close(terminal)
