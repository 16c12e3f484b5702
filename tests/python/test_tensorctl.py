"""tensorctl's ls, show, run and completion, with NumPy as the oracle."""

import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import termios

import ml_dtypes
import numpy as np
import pytest
import tensord

from tests.python.support import BUILD, LARGE, Daemon

TENSORCTL = BUILD / "client/cli/tensorctl"


class Shell:
    def __init__(self, address):
        path = f"{TENSORCTL.parent}:{os.environ['PATH']}"
        self.environment = {"TENSORD_ADDRESS": address, "PATH": path, "TERM": "xterm"}
        for name in os.environ.keys() & {"TENSORD_TOKEN_FILE", "TENSORD_CA_FILE"}:
            self.environment[name] = os.environ[name]

    def __call__(self, *words, code=0, input=None, program=TENSORCTL):
        """Standard output, or standard error if it is to fail."""
        done = subprocess.run(
            [program, *words], env=self.environment, input=input, capture_output=True
        )
        assert done.returncode == code, done.stderr
        return (done.stderr if code else done.stdout).decode()

    def json(self, *words, **options):
        return json.loads(self("--json", *words, **options))

    def on_terminal(self, *words, width, **variables):
        ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, width, 0, 0))
        environment = {**self.environment, **variables}
        subprocess.run([TENSORCTL, *words], env=environment, stdout=theirs, check=True)
        os.write(theirs, b"\0")
        output = b""
        while not output.endswith(b"\0"):
            output += os.read(ours, 4096)
        os.close(ours)
        os.close(theirs)
        return output[:-1].decode()


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    daemon = Daemon(str(tmp_path_factory.mktemp("daemon") / "socket"), "--cpu-devices", "2")
    yield daemon
    daemon.kill()


@pytest.fixture
def ctl(daemon, session):
    shell = Shell(daemon.address)
    yield shell
    if names := [name for name in shell("ls", "-q").splitlines() if ";" not in name]:
        shell("rm", "--", *names)


# ---- ls ----


def test_ls_filters_and_sorts(ctl, session):
    session.put(np.zeros(1000, np.int8), name="b", device="CPU:1", ttl=100)
    session.put(np.zeros(10, np.float32), name="a", ttl=1000)
    session.publish("m", {"w": np.zeros(100, np.float32)})
    session.queue("q", "int64")
    held = session.put(np.zeros(3, np.uint16))
    session.stats()
    for words, names in {
        "": ["a", "b", "m", "q", held.handle],
        "a m": ["a", "m"],
        "m/*": ["m/w"],
        "-k bundle --kind queue": ["m", "q"],
        "-k member": ["m/w"],
        "-a --dtype float32": ["a", "m/w"],
        "--device cpu:1": ["b"],
        "--device GPU": [],
        f"--holder {os.getpid()} --dtype uint16": [held.handle],
        "--holder nobody": [],
        "-k tensor --min-size 40 --max-size 0.5K": ["a"],
        "a b m -s size": ["b", "m", "a"],
        "a b m -rs size": ["a", "m", "b"],
        "a b m --sort=ttl": ["b", "a", "m"],
        "a b m -s age": ["m", "a", "b"],
    }.items():
        assert ctl("ls", "-q", *words.split()).splitlines() == names, words
    assert "one of: name size" in ctl("ls", "--sort", "colour", code=2)
    assert "such as 512K" in ctl("ls", "--min-size", "1X", code=2)


def test_ls_streams_every_entry_when_unsorted(ctl, session):
    session.publish("m", {str(i): np.int8(0) for i in range(2500)})
    names = sorted(["m", *(f"m/{i}" for i in range(2500))])
    assert sorted(entry["name"] for entry in ctl.json("ls", "-as", "none")["entries"]) == names
    assert sorted(row.split()[-1] for row in ctl("ls", "-as", "none").splitlines()[1:]) == names


def test_ls_names_the_process_that_pins_deleted_bytes(ctl, session):
    view = session.put(np.zeros(LARGE, np.float32), name="big").numpy()
    session.delete("big")
    (entry,) = ctl.json("ls", "--kind", "deleted")["entries"]
    assert (entry["bytes"], entry["holders"][0]["pid"]) == (view.nbytes, os.getpid())
    assert "Deleted, but still mapped: 1.0 MiB" in ctl.on_terminal("ls", width=80)


def test_a_terminal_gets_colour_and_rows_that_fit(ctl, session):
    held = session.put(np.arange(6).reshape(2, 3))
    short = held.handle.split(";")[1]
    assert "\x1b[1m" in ctl.on_terminal("ls", width=80)
    narrow = ctl.on_terminal("ls", width=60, NO_COLOR="1")
    assert "\x1b" not in narrow + ctl("ls")
    assert short in narrow and max(map(len, narrow.splitlines())) <= 60
    assert held.handle in ctl.on_terminal("ls", "--wide", width=60)
    assert ctl.json("show", f"{short}[1]")["values"] == [3, 4, 5]


# ---- show ----


def test_slices_are_numpys(ctl, session):
    array = np.arange(240).reshape(4, 6, 10)
    session.put(array, name="w", device="CPU:1")
    for index in [
        "0, :5, ::2",
        "-1",
        "..., 3",
        "1,2,3",
        "::-1, None, 4:1:-2,",
        "-99:99",
        "2:, -2:",
    ]:
        shown, wanted = ctl.json("show", f"w[{index}]"), eval(f"array[{index}]")
        assert (shown["shape"], shown["values"]) == (list(wanted.shape), wanted.tolist())
        assert shown["statistics"]["max"] == wanted.max()
        assert shown["device"].endswith("CPU:1")
    for index, cause in {
        "4": "outside axis 0",
        "..., -11": "outside axis 2",
        "0,0,0,0": "too many",
        "::0": "step",
        "...,...": "only one",
        "": "not a slice",
        "1 2": "not a slice",
        "1.5": "not a slice",
    }.items():
        assert cause in ctl("show", f"w[{index}]", code=1)
    session.put(np.int8(7), name="w[0]")
    assert ctl.json("show", "w[0]")["values"] == 7


NUMERIC = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
SMALL_FLOATS = [ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, ml_dtypes.float8_e4m3fn]


def statistics_of(ctl, session, array, *words):
    session.put(array, name="x")
    return ctl.json("show", "x", "--no-values", *words)["statistics"]


def assert_describes(found, numbers, precision=1e-7):
    finite = numbers[np.isfinite(numbers)]
    assert [found["min"], found["max"]] == pytest.approx([finite.min(), finite.max()], precision)
    assert [found["mean"], found["std"]] == pytest.approx([finite.mean(), finite.std()], 1e-9)
    assert found["nan_count"] == np.isnan(numbers).sum()
    assert found["infinite_count"] == np.isinf(numbers).sum()
    assert found["bin_counts"] == np.histogram(finite, found["bin_edges"])[0].tolist()
    assert sum(found["bin_counts"]) == finite.size


def test_statistics_of_every_dtype(ctl, session):
    numbers = np.random.default_rng(0).uniform(0, 100, (7, 31))
    numbers[0, 0] = 0
    for dtype in [*NUMERIC.split(), *SMALL_FLOATS]:
        array = numbers.astype(dtype)
        found = statistics_of(ctl, session, array, "--bins", "11")
        # An extreme is printed with only the digits that its dtype needs.
        assert np.array(found["max"]).astype(dtype) == array.max()
        assert_describes(found, array.astype(np.float64), precision=0.1)
    for dtype in ["complex64", "complex128"]:
        array = (numbers + 1j * numbers[::-1]).astype(dtype)
        assert_describes(statistics_of(ctl, session, array), abs(array.astype(complex)))
    strings = np.array([b"", b"abc", b"\xff" * 40], object)
    assert_describes(statistics_of(ctl, session, strings), np.array([0, 3, 40]))


def test_statistics_span_pieces_and_leave_out_what_is_not_finite(ctl, session):
    array = np.random.default_rng(1).normal(5, 2, 300_001)
    array[:140_000] = np.nan
    array[[200_000, 200_001, -1]] = np.inf, -np.inf, 50
    assert_describes(statistics_of(ctl, session, array), array)
    rows = ctl("show", "x", "-H").split("\n\n")[-1].splitlines()
    assert sum(int(row.split()[2]) for row in rows[1:]) == np.isfinite(array).sum()


def test_statistics_at_the_ends_of_the_range(ctl, session):
    for array, wanted in [
        (np.array([2**64 - 1, 2**64 - 2], np.uint64), {"min": 2**64 - 2, "max": 2**64 - 1}),
        (np.array([-(2**63), 2**63 - 1]), {"min": -(2**63), "max": 2**63 - 1}),
        (np.array([1.5e308, 1.5e308, -1.5e308]), {"mean": pytest.approx(5e307)}),
        (np.array([3e200 + 4e200j, 0]), {"min": 0, "max": pytest.approx(5e200)}),
        (np.full(3, 0.1), {"mean": 0.1, "std": 0, "bin_counts": [3]}),
        (np.array([np.nan]), {"min": None, "nan_count": 1, "bin_counts": []}),
        (np.zeros((5, 0)), {"mean": None, "nan_count": 0}),
    ]:
        found = statistics_of(ctl, session, array)
        assert {key: found[key] for key in wanted} == wanted


def test_a_full_daemon_still_shows_values(tmp_path):
    daemon = Daemon(str(tmp_path / "socket"), "--memory-limit", "1M")
    try:
        with tensord.connect(daemon.address) as session:
            session.put(np.arange(LARGE, dtype=np.int32), name="x")
        ctl = Shell(daemon.address)
        assert ctl("show", "x", "-H").endswith("2 ... 262141 262142 262143]\n")
        assert "limit" in ctl("show", "x", "--no-values", code=1)
    finally:
        daemon.kill()


def test_show_reads_a_table_and_leaves_a_queue_alone(ctl, session):
    session.table("t", "int64", "float32").insert(np.arange(12), np.arange(12, dtype="f") / 2)
    assert "and 2 more" in ctl("show", "t")
    shown = ctl.json("show", "t")
    assert dict(zip(shown["keys"], shown["values"], strict=True)) == {i: i / 2 for i in range(12)}
    session.queue("q", "int64").put(np.int64(3))
    for _ in range(2):
        shown = ctl.json("show", "q")
        assert (shown["item_count"], shown["components"][0]["dtype"]) == (1, "int64")


# ---- run ----

LAYER = {
    "nodes": [
        {"name": "y", "op": "MatMul", "inputs": ["x", "w"], "attributes": {"transpose_b": True}},
        {"name": "x", "op": "Placeholder", "attributes": {"dtype": "float64", "shape": [None, 2]}},
        {"name": "w", "tensor": "weights"},
        {"name": "half", "value": 0.5, "dtype": "float64"},
        {"name": "z", "op": "Mul", "inputs": ["y", "half"], "device": "CPU:1"},
    ],
    "feeds": {"x": [[1, 2]]},
    "fetches": ["z"],
}


def fetched(ctl, document, *words, prefix=b""):
    reply = ctl.json("run", "-", *words, input=prefix + json.dumps(document).encode())
    return [fetch["values"] for fetch in reply["fetches"]]


def test_run_feeds_fetches_stores_and_traces(ctl, session, tmp_path):
    session.put(np.array([[1.0, 2], [3, 4]]), name="weights")
    assert fetched(ctl, LAYER) == fetched(ctl, LAYER, prefix=b"\xef\xbb\xbf") == [[[2.5, 5.5]]]
    assert fetched(ctl, LAYER, "--feed", "x:0=[[0,1]]", "-f", "y", "-f", "half") == [[[2, 4]], 0.5]
    words = ["--feed", "x=weights", "--store", "out=y", "--device", "CPU:1", "--ttl", "1h"]
    assert fetched(ctl, LAYER, *words, "--trace", tmp_path / "trace") == []
    assert session.get("out").numpy().tolist() == [[5, 11], [11, 25]]
    (entry,) = ctl.json("ls", "out")["entries"]
    assert entry["device"].endswith("CPU:1") and 3000 < entry["ttl_seconds"] <= 3600
    failing = ["run", "-", "--feed", "x=[1]", "--trace", tmp_path / "trace"]
    ctl(*failing, input=json.dumps(LAYER).encode(), code=1)
    assert "MatMul" in json.dumps(json.loads((tmp_path / "trace").read_text()))
    ctl("run", "-", "--trace", "-", input=json.dumps(LAYER).encode(), code=2)


def test_run_checks_where_it_is_to_store_before_it_has_any_effect(ctl, session):
    shared = {"dtype": "int32", "shape": [], "container": "c", "shared_name": "v"}
    nodes = [
        {"name": "v", "op": "VariableV2", "attributes": shared},
        {"name": "x", "op": "Placeholder", "attributes": {"dtype": "int32"}},
        {"name": "set", "op": "Assign", "inputs": ["v", "x"]},
    ]

    def store(value, name, *words, code=0):
        words = "--feed", f"x={value}", "--store", f"{name}=set", *words
        return ctl("run", "-", *words, code=code, input=json.dumps({"nodes": nodes}).encode())

    session.publish("bundle", {"w": 0})
    session.queue("queue", "int32")
    for name in "free", "free", "bundle/w":
        store(1, name)
    assert "holds a ';'" in store(2, "a;b", code=1)
    for name, kind in {"bundle": "bundle", "queue": "queue", "c/v": "variable"}.items():
        assert f'over the {kind} "{name}"' in store(2, name, code=1)
    assert "CPU:9" in store(2, "free", "-d", "CPU:9", code=1)
    assert int(session.get("c/v")) == 1


def test_run_reads_values_as_show_writes_them(ctl):
    values = {
        "bool": [True, False],
        "uint8": [[0], [255]],
        "int64": -(2**63),
        "bfloat16": [1.5, "NaN", "-Infinity"],
        "complex64": [{"real": 1, "imag": -2}],
        "string": ["é\0", ""],
    }
    nodes = [{"name": dtype, "dtype": dtype, "value": value} for dtype, value in values.items()]
    assert fetched(ctl, {"nodes": nodes, "fetches": [*values]}) == [*values.values()]


def test_run_gives_up_at_its_timeout(ctl):
    queue = {"name": "q", "op": "FIFOQueueV2", "attributes": {"component_types": ["int32"]}}
    take = {**queue, "name": "take", "op": "QueueDequeueV2", "inputs": ["q"]}
    text = json.dumps({"nodes": [queue, take]}).encode()
    assert "deadline" in ctl("run", "-", "-t", "take", "--timeout", "10ms", input=text, code=1)


def test_run_names_what_is_wrong_with_a_file(ctl):
    def node(**fields):
        return json.dumps({"nodes": [{"name": "n", **fields}], "fetches": ["n"]}).encode()

    for text, cause in {
        b"": "it is empty",
        b'{"nodes": [\n,]}': "line 2",
        b'{"nodes": NaN}': "put it in quotes",
        b"node { name: 'n' }": "text format",
        "{}".encode("utf-16"): "UTF-16",
        b"\x0a\x05\x01": "GraphDef",
        b'{"nodes": [], "fetch": []}': 'unknown key "fetch"',
        b'{"nodes": []}': "nothing to run",
        b'{"node": [{"attr": {"T": {"type": "float"}}}]}': "node[0]: attr: T: type: expected",
        node(op="Ad"): 'no op is called "Ad"',
        node(op="Neg", inputs=["absent"]): "absent",
        node(op="MatMul", attributes={"transpose": True}): "it has: transpose_a",
        node(op="MatMul", attributes={"transpose_a": 1}): "true or false",
        node(value=[[1], [2, 3]]): "differ in length",
        node(value=256, dtype="uint8"): "uint8, but found 256",
        node(value=1.5, dtype="int32"): "int32, but found 1.5",
        node(value=1, **{"\x1b[2J": 0}): "\\x1b[2J",
    }.items():
        assert cause in ctl("run", "-", input=text, code=1)
    assert 'no node "m"' in ctl("run", "-", "-f", "m", input=node(value=1), code=3)
    assert "OUTPUT=VALUE" in ctl("run", "-", "--feed", "n", code=2)


# ---- Completion and manuals ----

HOSTILE = 'it\'s $(a) "b": *'


def test_bash_completes_commands_options_and_names(ctl, session):
    session.put(np.int8(0), name=HOSTILE)
    session.publish("model", {"w": np.int8(0)})
    script = """source <(tensorctl completion bash); COMP_LINE=$0; COMP_POINT=${#0}
        _tensorctl tensorctl "$1"; for word in "${COMPREPLY[@]}"; do eval "echo $2$word$2"; done"""
    for line, word, quote, wanted in [
        ("tensorctl sho", "sho", "", ["show"]),
        ("tensorctl --json ls --ki", "--ki", "", ["--kind"]),
        ("tensorctl ls --sort=s", "s", "", ["size"]),
        ("tensorctl ls -d CPU:", "", "", ["0", "1"]),
        ("tensorctl ops MatMu", "MatMu", "", ["MatMul"]),
        ("tensorctl rm a mo", "mo", "", ["model"]),
        ("tensorctl show model/", "model/", "", ["model/w"]),
        ("tensorctl show it\\'", "it\\'", "", [HOSTILE]),
        ("tensorctl show 'it", "it", "'", [HOSTILE]),
        ('tensorctl show "it', "it", '"', [HOSTILE]),
        ("tensorctl --address /nowhere show mo", "mo", "", []),
    ]:
        assert ctl("-c", script, line, word, quote, program="bash").splitlines() == wanted, line


def test_fish_and_zsh_complete_names(ctl, session, tmp_path):
    session.put(np.int8(0), name=HOSTILE)
    ctl.environment["HOME"] = str(tmp_path)
    script = "tensorctl completion fish | source; complete -C 'tensorctl show it'"
    assert ctl("--no-config", "-c", script, program="fish") == f"{HOSTILE}\ttensor\n"
    script = """compdef() { }; _describe() { print -rl -- ${(P)2} }
        source <(tensorctl completion zsh)
        words=(tensorctl show it) CURRENT=3 PREFIX=it _tensorctl"""
    assert ctl("-fc", script, program="zsh") == HOSTILE.replace(":", "\\:") + ":tensor\n"


def test_the_manuals_have_every_option(ctl):
    commands = ctl("complete", "fish", "tensorctl ").splitlines()[1:]
    for page, helps in {
        "tensorctl.1": [ctl(line.split()[0], "--help") for line in commands],
        "tensord.1": [ctl("--help", program=BUILD / "daemon/tensord")],
    }.items():
        text = (TENSORCTL.parent / page).read_text().replace("\\-", "-")
        labels = " ".join(part.splitlines()[0] for part in text.split(".B\n\\&")[1:]).split()
        flags = set(re.findall(r"^ {2,6}(?:-\w, )?(--[\w-]+)", "".join(helps), re.MULTILINE))
        assert len(flags) > 10 and flags <= set(labels)
