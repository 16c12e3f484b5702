"""Asking about variables, counting in them, and deleting them. state.py has the assignments."""

import tensorflow.compat.v1 as tf

from tests.tensorflow.case import Variable, graph, op
from tests.tensorflow.inputs import INDICES, SHAPES, STORED, array, values

raw = tf.raw_ops
UNSET = Variable(dtype=tf.float32)


def questions():
    trials = [(dtype, (2, 3)) for dtype in STORED] + [(tf.float32, shape) for shape in SHAPES]
    for dtype, shape in trials:
        variable = Variable(values(dtype, shape))
        yield op("VarIsInitializedOp", resource=variable)
        yield op("DisableCopyOnRead", resource=variable)
        for out_type in INDICES:
            yield op("VariableShape", input=variable, out_type=out_type)
    yield op("VarIsInitializedOp", resource=UNSET)
    yield op("DisableCopyOnRead", resource=UNSET).fails()
    yield op("VariableShape", input=UNSET).fails()
    yield op("AssignAddVariableOp", resource=UNSET, value=1.0).fails()
    yield op("AssignSubVariableOp", resource=UNSET, value=1.0).fails()


def old_variable(value):
    ref = raw.Variable(dtype=value.dtype, shape=value.shape)
    return raw.Assign(ref=ref, value=value)


def old_variables():
    for dtype in STORED:
        yield graph("Variable", old_variable, values(dtype, (2, 3))).shaped()
    yield graph("Variable", old_variable, 1.5).shaped()
    yield graph("Variable", lambda: raw.Variable(dtype=tf.float32, shape=[2]) + 1).fails()


def counters():
    for dtype in INDICES:
        forms = (("CountUpTo", "ref", {}), ("ResourceCountUpTo", "resource", {"T": dtype}))
        for name, key, attributes in forms:
            start = {key: Variable(array(-1, dtype)), **attributes}
            yield op(name, **start, limit=2).runs(3)
            yield op(name, **start, limit=2).runs(5).fails()
            yield op(name, **start, limit=-1).fails()
            yield op(name, **start | {key: Variable(array([1, 2], dtype))}, limit=5).fails()
            yield op(name, **start | {key: Variable(dtype=dtype)}, limit=5).fails()


def destroying(container, *strictnesses, then):
    """Assigns a variable, destroys it once for each of `strictnesses`, and does `then` to it."""

    def build(value):
        name = tf.get_default_graph().unique_name("doomed")
        handle = raw.VarHandleOp(dtype=tf.float32, shape=[], container=container, shared_name=name)
        last = raw.AssignVariableOp(resource=handle, value=value)
        for is_strict in strictnesses:
            with tf.control_dependencies([last]):
                last = raw.DestroyResourceOp(resource=handle, ignore_lookup_error=not is_strict)
        with tf.control_dependencies([last]):
            return then(handle)

    return graph("DestroyResourceOp", build, 1.5)


def deletions():
    def exists(handle):
        return raw.VarIsInitializedOp(resource=handle)

    def read(handle):
        return raw.ReadVariableOp(resource=handle, dtype=tf.float32)

    for container in ("", "box"):
        yield destroying(container, True, then=exists).runs(2)
        yield destroying(container, True, False, then=exists)
        yield destroying(container, True, True, then=exists).fails()
        yield destroying(container, True, then=read).fails()
    yield op("DestroyResourceOp", resource=UNSET)
    yield op("DestroyResourceOp", resource=UNSET, ignore_lookup_error=False).fails()


def cases():
    yield from questions()
    yield from old_variables()
    yield from counters()
    yield from deletions()
