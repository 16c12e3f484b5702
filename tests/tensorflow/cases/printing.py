"""Tensors as text. test_printing.py has what reaches the daemon's streams."""

import tensorflow.compat.v1 as tf

from tests.tensorflow.case import graph, op
from tests.tensorflow.inputs import REALS, STORED, array, special, values


def formatted(*inputs, **attributes):
    template = " and ".join(["%s"] * len(inputs))
    return op("StringFormat", inputs=inputs, **{"template": f"<{template}>", **attributes})


def cases():
    for dtype in (*REALS, tf.bool):
        yield formatted(values(dtype, (2, 9)))
    for dtype in (tf.float32, tf.float64, tf.int64, tf.uint64):
        yield formatted(special(dtype), summarize=-1)
    for shape in ((), (0,), (2, 0), (6,), (7,), (7, 1, 8), (3, 2, 2, 3)):
        for count in (-1, 0, 1, 3):
            yield formatted(values(tf.int32, shape), summarize=count)
    yield formatted("one", array(["a\n\t\"'\\\0\33", "é"], tf.string), 3)
    yield formatted(values(tf.float32, (40, 30)), summarize=-1)
    yield formatted(1, 2, template="{}{}%s", placeholder="{}")
    for dtype in STORED:
        yield op("Print", input=values(dtype), data=[1], first_n=0).gradients()
    yield op("PrintV2", input="", end="")
    yield op("PrintV2", input=["a", "b"]).fails()
    yield op("PrintV2", input="", output_stream="elsewhere").fails()
    yield graph("Timestamp", lambda: tf.timestamp() > 1.7e9)
