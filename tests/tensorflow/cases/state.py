"""Assignments to variables, branches and session handles."""

import tensorflow.compat.v1 as tf

from tests.tensorflow.case import Handle, Variable, graph, op
from tests.tensorflow.inputs import LARGE, REALS, SHAPES, STORED, values

raw = tf.raw_ops


def assignments():
    trials = [(dtype, (2, 3)) for dtype in STORED] + [
        (tf.float32, shape) for shape in (*SHAPES, LARGE)
    ]
    for dtype, shape in trials:
        old, new = Variable(values(dtype, shape)), values(dtype, shape)
        yield op("Assign", ref=old, value=new)
        yield op("AssignVariableOp", resource=old, value=new)
        yield op("ReadVariableOp", resource=old, dtype=dtype)
        yield op("IsVariableInitialized", ref=old)
        if dtype in REALS:
            for name in ("AssignAdd", "AssignSub"):
                yield op(name, ref=old, value=new).runs(2)
                yield op(f"{name}VariableOp", resource=old, value=new).runs(2)


def mistakes():
    old, new, unset = (
        Variable(values(tf.float32, (2, 3))),
        values(tf.float32, (3,)),
        Variable(dtype=tf.float32),
    )
    yield op("IsVariableInitialized", ref=unset)
    yield op("Assign", ref=old, value=new, validate_shape=False)
    yield op("Assign", ref=old, value=new).fails()
    yield op("AssignVariableOp", resource=old, value=new)
    yield op("AssignVariableOp", resource=old, value=new, validate_shape=True).fails()
    yield op("ReadVariableOp", resource=unset, dtype=tf.float32).fails()
    for name in ("AssignAdd", "AssignSub"):
        yield op(name, ref=old, value=new).fails()
        yield op(name, ref=unset, value=new).fails()
        yield op(f"{name}VariableOp", resource=old, value=new).fails()


def branch(data, other, pred):
    return raw.Merge(
        inputs=[raw.Switch(data=data, pred=pred)[1], raw.Switch(data=other, pred=pred)[0]]
    )


def assign_if(variable, value, pred):
    untouched, chosen = raw.RefSwitch(data=raw.RefIdentity(input=variable), pred=pred)
    return raw.Merge(inputs=[untouched, raw.Assign(ref=chosen, value=value)])


def assign_after_merge(variable, value, pred):
    merged, index = raw.RefMerge(inputs=list(raw.RefSwitch(data=variable, pred=pred)))
    return raw.Assign(ref=merged, value=value), index


def branches():
    for dtype in STORED:
        for pred in (False, True):
            yield graph("RefSwitch", assign_if, Variable(values(dtype)), values(dtype), pred)
            variable = Variable(values(dtype))
            yield graph("RefMerge", assign_after_merge, variable, values(dtype), pred)
            yield graph("Switch", branch, values(dtype, (3,)), values(dtype, (2,)), pred)
    yield graph("Switch", branch, 1, 2, [True, False]).fails()
    yield graph("Switch", lambda x, pred: raw.Switch(data=x, pred=pred)[0], 1, True).fails()
    yield graph("Placeholder", lambda: tf.placeholder(tf.float32) + 1).fails()
    yield graph("NoOp", lambda x: tf.group(raw.AssignAdd(ref=x, value=1)), Variable(2))


def handles():
    for dtype in STORED:
        yield op("GetSessionTensor", handle=Handle(values(dtype, (2, 3))), dtype=dtype)
    yield op("GetSessionTensor", handle="absent", dtype=tf.int32).fails()
    yield op("DeleteSessionTensor", handle=Handle(1))
    yield op("DeleteSessionTensor", handle=Handle(1)).runs(2).fails()
    yield op("DeleteSessionTensor", handle="absent").fails()


def cases():
    yield from handles()
    yield from assignments()
    yield from mistakes()
    yield from branches()
