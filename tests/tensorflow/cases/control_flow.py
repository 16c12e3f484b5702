"""Loops, branches and calls in every dtype. test_control_flow.py has whole programs."""

import tensorflow.compat.v1 as tf

from tests.tensorflow.case import Variable, graph
from tests.tensorflow.inputs import STORED, array, values

raw = tf.raw_ops


def one_step(x, enter, merge, switch, next_iteration, leave):
    """A loop of one iteration, which Python's own would not build from all of these ops."""
    frame = tf.get_default_graph().unique_name("loop")
    start = raw.Enter(data=True, frame_name=frame)
    goes_on = raw.Merge(inputs=[start, start])[0]
    condition = raw.LoopCond(input=goes_on)
    stop = raw.LogicalNot(x=raw.Switch(data=goes_on, pred=condition)[1])
    goes_on.op._update_input(1, raw.NextIteration(data=stop))
    entered = enter(data=x, frame_name=frame)
    merged = merge(inputs=[entered, entered])[0]
    done, kept = switch(data=merged, pred=condition)
    merged.op._update_input(1, next_iteration(data=kept))
    return leave(data=done)


def value_loop(x):
    return one_step(x, raw.Enter, raw.Merge, raw.Switch, raw.NextIteration, raw.Exit)


def ref_loop(x):
    return one_step(x, raw.RefEnter, raw.RefMerge, raw.RefSwitch, raw.RefNextIteration, raw.RefExit)


def concrete(function, *arguments):
    specs = [tf.TensorSpec(None, each.dtype) for each in arguments]
    return tf.function(function, autograph=False).get_concrete_function(*specs)


def branches(op, condition, x):
    then, otherwise = concrete(lambda a: a + 1, x), concrete(lambda a: a * 2, x)
    return op(cond=condition, input=[x], Tout=[x.dtype], then_branch=then, else_branch=otherwise)


def indexed(op, index, x):
    functions = [concrete(lambda a: a + 1, x), concrete(lambda a: a * 2, x)]
    return op(branch_index=index, input=[x], Tout=[x.dtype], branches=functions)


def doubled(op, x):
    return op(input=[x], cond=concrete(lambda a: a < 20, x), body=concrete(lambda a: a * 2, x))


def called(op, x):
    return op(args=[x], Tout=[x.dtype], f=concrete(lambda a: a * 2, x))


def triggered(x):
    with tf.control_dependencies([tf.identity(raw.Switch(data=x, pred=True)[0])]):
        trigger = raw.ControlTrigger()
    with tf.control_dependencies([trigger]):
        return tf.identity(x)


def both_ifs(condition, x):
    return [branches(op, condition, x) for op in (raw.If, raw.StatelessIf)]


def cases():
    for dtype in STORED:
        yield graph("Enter", value_loop, values(dtype))
        yield graph("RefEnter", ref_loop, Variable(values(dtype)))
        yield graph("If", both_ifs, values(dtype, (2,)), 3)
    for condition in (True, False, 0, 7, -0.0, 0.5, "", "text", array([], tf.int32)):
        yield graph("If", both_ifs, condition, 3)
    for op in (raw.Case, raw.StatelessCase):
        for index in (-1, 0, 1, 2):
            yield graph("Case", lambda index, x, op=op: indexed(op, index, x), index, 3)
    for op in (raw.While, raw.StatelessWhile):
        yield graph("While", lambda x, op=op: doubled(op, x), 3)
    for op in (raw.PartitionedCall, raw.StatefulPartitionedCall):
        yield graph("PartitionedCall", lambda x, op=op: called(op, x), 3)
    yield graph("ControlTrigger", triggered, 3)
