"""Calls of the functions in a graph's library."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from google.protobuf import text_format
from tensorflow.python.framework import function

from tests.tensorflow.programs import compared, connect, error_of, initialize

# f(n) is 0 if n is, and otherwise n + f(n - 1).
SUM_DOWN = """
node { name: "n" op: "Placeholder" attr { key: "dtype" value { type: DT_INT32 } } }
node { name: "sum" op: "f" input: "n" }
library {
  function {
    signature { name: "f" input_arg { name: "n" type: DT_INT32 }
                output_arg { name: "sum" type: DT_INT32 } }
    node_def { name: "if" op: "If" input: "n" input: "n"
               attr { key: "Tcond" value { type: DT_INT32 } }
               attr { key: "Tin" value { list { type: DT_INT32 } } }
               attr { key: "Tout" value { list { type: DT_INT32 } } }
               attr { key: "then_branch" value { func { name: "more" } } }
               attr { key: "else_branch" value { func { name: "same" } } } }
    ret { key: "sum" value: "if:output:0" }
  }
  function {
    signature { name: "same" input_arg { name: "n" type: DT_INT32 }
                output_arg { name: "m" type: DT_INT32 } }
    ret { key: "m" value: "n" }
  }
  function {
    signature { name: "more" input_arg { name: "n" type: DT_INT32 }
                output_arg { name: "m" type: DT_INT32 } }
    node_def { name: "one" op: "OnesLike" input: "n" attr { key: "T" value { type: DT_INT32 } } }
    node_def { name: "less" op: "Sub" input: "n" input: "one:y:0"
               attr { key: "T" value { type: DT_INT32 } } }
    node_def { name: "rest" op: "f" input: "less:z:0" }
    node_def { name: "add" op: "AddV2" input: "n" input: "rest:sum:0"
               attr { key: "T" value { type: DT_INT32 } } }
    ret { key: "m" value: "add:z:0" }
  }
}
"""


# A loop of one iteration. TensorFlow's client leaves the inside of a function unchecked.
LOOP = """
    node_def { name: "in" op: "Enter" input: "n" attr { key: "frame_name" value { s: "loop" } } }
    node_def { name: "merge" op: "Merge" input: "in:output:0" input: "next:output:0" }
    node_def { name: "never" op: "Less" input: "merge:output:0" input: "merge:output:0" }
    node_def { name: "switch" op: "Switch" input: "merge:output:0" input: "never:z:0" }
    node_def { name: "next" op: "NextIteration" input: "switch:output_true:0" }
    node_def { name: "out" op: "Exit" input: "switch:output_false:0" }
    ret { key: "m" value: "out:output:0" }
"""
RESULT = 'ret { key: "m" value: "add:z:0" }'


def import_sum_down(*replacement):
    text = SUM_DOWN.replace(*replacement) if replacement else SUM_DOWN
    return tf.import_graph_def(text_format.Parse(text, tf.GraphDef()), None, ["n:0", "sum:0"])


@compared()
def test_functions_call_functions_and_keep_their_effects(session):
    counter, x = tf.Variable(0, use_resource=True), tf.placeholder(tf.float32, [4])

    @tf.function
    def halves(x):
        counter.assign_add(1)
        return tf.split(x, 2)

    @tf.function
    def positions(x):
        return tf.math.top_k(x, 2).indices

    @function.Defun(tf.float32, tf.float32)
    def sum_and_product(a, b):
        return a + b, a * b

    initialize(session)
    yield session.run(sum_and_product(*halves(x)), {x: [1, 2, 3, 4]})
    yield session.run(tf.function(lambda x: positions(-x) + 1)(x), {x: [4, 1, 3, 2]})
    yield session.run(counter)


@compared()
def test_any_tensor_is_a_condition(session):
    branches = [tf.function(lambda n=n: tf.constant(n)).get_concrete_function() for n in (1, 0)]
    for branch in branches:
        branch.add_to_graph()
    for value in (True, 0, 256, np.int64(1 << 40), 0.0, -0.0, -0.5, "", "x", [], [0]):
        yield session.run(
            tf.raw_ops.If(
                cond=value,
                input=[],
                Tout=[tf.int32],
                then_branch=branches[0],
                else_branch=branches[1],
            )
        )


@compared()
def test_an_index_out_of_range_takes_the_last_case(session):
    index, counter = tf.placeholder(tf.int32, []), tf.Variable(0, use_resource=True)
    pure = tf.switch_case(index, [lambda n=n: index * n for n in (2, 3, 5)])
    counting = tf.switch_case(index, [lambda n=n: counter.assign_add(n) + 0 for n in (1, 10)])
    initialize(session)
    for value in (0, 1, 2, 3, -1):
        yield session.run([pure, counting], {index: value})


def test_a_function_may_call_itself_but_not_without_end(daemon):
    with tf.Graph().as_default(), connect(daemon) as session:
        n, total = import_sum_down()
        error = error_of(session.run, total, {n: -1})
        assert isinstance(error, tf.errors.ResourceExhaustedError)
        assert "nested deeper than the limit of 500" in error.message
        assert session.run(total, {n: 200}) == sum(range(201))
    assert daemon.stat("bytes_in_use") == 0


@pytest.mark.parametrize(
    ("old", "new", "phrase"),
    [
        ('"rest:sum:0"', '"rest:other:0"', "names no output"),
        ('"rest:sum:0"', '"absent:sum:0"', 'no node "absent"'),
        ('"less:z:0"', '"add:z:0"', "has a cycle"),
        ('op: "OnesLike"', 'op: "Cholesky"', "ops that tensord lacks: Cholesky"),
        ('input: "less:z:0"', 'input: "less:z:0" input: "n"', "takes 1 arguments, not 2"),
        ('key: "m" value: "add', 'key: "other" value: "add', 'result "m": nothing gives it'),
        (RESULT, LOOP.replace("next:output:0", "next:output:5"), '"next" has no output 5'),
        (RESULT, LOOP.replace("switch:output_true", "never:z"), "iteration would get bool"),
    ],
)
def test_a_faulty_function_fails_only_the_runs_that_call_it(daemon, old, new, phrase):
    with tf.Graph().as_default(), connect(daemon) as session:
        n, total = import_sum_down(old, new)
        assert session.run(total, {n: 0}) == 0
        assert phrase in error_of(session.run, total, {n: 1}).message
