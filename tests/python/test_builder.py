"""Every op is within the builder's reach, and no mistake spoils a graph."""

import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensord

from tests.python.support import BUILD

# A value for each kind of attribute that is not a dtype.
SAMPLES = {"int": 2, "float": 0.5, "bool": True, "string": "a", "shape": [2], "list of int": [0]}
SAMPLES |= {"list of shape": [[2], None], "list of string": ["a", "b"]}
DTYPES = {"index": "int32", "signed": "int32", "uint8": "uint8"}


@pytest.fixture
def g():
    return tensord.Graph()


def declarations(text):
    """From "a: x, b: y = z", {"a": "x", "b": "y"}."""
    pairs = (part.split(" = ")[0].split(": ") for part in text.split(", ") if part)
    return dict(pairs)


def sample_input(g, words, attributes, is_list):
    dtype = attributes.get(
        words[-1], "float32" if is_list or words[-1] == "resource" else words[-1]
    )
    if "resource" in words:
        value = g.ops.VarHandleOp(dtype=dtype, shape=None)
    elif "ref" in words:
        value = g.ops.VariableV2(dtype=dtype, shape=None)
    else:
        value = g.ops.GetSessionTensor("never read", dtype=dtype)
    return [value, value] if is_list or "*" in words else value


def build(g, op):
    """A node with every declared input and attribute, and its declared count of outputs."""
    kinds = declarations(op["attributes"])
    attributes = {
        name: SAMPLES.get(kind, DTYPES.get(kind.split("|")[0], "float32"))
        for name, kind in kinds.items()
        if kind in SAMPLES or not kind.startswith("list")
    }
    function = g.function(lambda x: x, ["float32"])
    functions = {"function": function, "list of function": [function]}
    attributes.update({name: functions[kind] for name, kind in kinds.items() if kind in functions})
    lists = {name for name, kind in kinds.items() if kind.startswith("list")}
    inputs = [
        sample_input(g, text.split(), attributes, text.split()[-1] in lists)
        for text in declarations(op["inputs"]).values()
    ]
    for name in lists:
        if name not in attributes:
            attributes[name] = [DTYPES.get(kinds[name].removeprefix("list of "), "float32")] * 2
    attributes.update({name: 1.0 for name, kind in kinds.items() if kind == "tensor"})
    outputs = declarations(op["outputs"]).values()
    count = sum(2 if "*" in text or text.split()[-1] in lists else 1 for text in outputs)
    return getattr(g.ops, op["name"])(*inputs, **attributes), count


def test_every_op_is_built_as_it_is_declared(daemon, session, g):
    command = [BUILD / "client/cli/tensorctl", "--address", daemon.address, "--json", "ops"]
    ops = json.loads(subprocess.check_output(command))["ops"]
    assert len(ops) > 200
    for op in ops:
        node, count = build(g, op)
        # Opening a partial run has the daemon check each node against its op, and executes none.
        last = g.group(node.output(max(count - 1, 0)))
        if op["name"].removeprefix("Ref") in ("Enter", "Exit", "NextIteration"):
            with pytest.raises(tensord.InvalidArgument, match=r"loop|Merge"):  # checked next
                session.partial_run(last)
        else:
            session.partial_run(last, [node] if op["name"] == "Placeholder" else []).close()
        with pytest.raises(tensord.InvalidArgument, match="has no output"):
            session.run(node.output(max(count, 1)))


def test_const_takes_its_value_as_an_attribute(session, g):
    values = [1, 2]
    typed, plain = g.ops.Const(value=values, dtype="float64", name="c"), g.ops.const(value="text")
    values.clear()
    assert session.run(typed).dtype == np.float64
    assert session.run(typed * 2).tolist() == [2, 4]
    assert session.run(plain) == session.run(g.constant("text"))
    assert session.ops.Const(value=[3], dtype="int8").numpy().dtype == np.int8
    with pytest.raises(tensord.InvalidArgument, match="takes no inputs"):
        g.ops.Const(1)


MISTAKES = {
    "int64 cannot hold": lambda g, x: g.ops.pack([x], axis=2**63),
    "up to 64 numbers": lambda g, x: g.ops.squeeze(x, squeeze_dims=[0] * 65),
    "too large to convert": lambda g, x: g.ops.leaky_relu(x, alpha=10**400),
    "no NUL": lambda g, x: g.ops.check_numerics(x, message="a\0b"),
    "surrogates": lambda g, x: g.ops.check_numerics(x, message="\ud800"),
    "string of up to": lambda g, x: g.ops.check_numerics(x, message="a" * (65 << 20)),
    "65536 inputs": lambda g, x: g.ops.add_n([x] * 65537),
    "65537 outputs": lambda g, x: g.ops.unpack(x, num=65537),
    "Placeholder": lambda g, x: g.placeholder("float32", [2**62, 2**62]) + x,
    "Sin": lambda g, x: g.ops.Sin(x.cast("bool")),
    "rank": lambda g, x: g.constant(np.ones([1] * 13)),
    "has no output -1": lambda g, x: x.output(-1),
    "not a name": lambda g, x: g.ops.neg(x, name='"quoted"'),
    "another graph": lambda g, x: x + tensord.Graph().constant(1.0),
    "no gradient": lambda g, x: g.gradients(g.ops.unique(x), [x])[0],
}


def test_a_graph_carries_on_after_any_mistake(session, g):
    x = g.variable(1.0)
    session.run(g.initializer())
    for message, mistake in MISTAKES.items():
        with pytest.raises(tensord.Error, match=message):
            session.run(mistake(g, x))
        assert session.run(x + 1) == 2, message


def test_a_thread_adds_control_dependencies_while_others_run(session, g):
    one, is_done = g.constant(1), threading.Event()

    def keep_running():
        while not is_done.is_set():
            session.run(one)

    total = one
    for _ in range(3000):
        with g.control_dependencies([total]):
            total = total + one
    with ThreadPoolExecutor(4) as pool:
        runners = [pool.submit(keep_running) for _ in range(4)]
        try:
            assert session.run(total) == 3001
        finally:
            is_done.set()
    assert not any(runner.exception() for runner in runners)
