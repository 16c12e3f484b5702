"""Elementwise arithmetic and comparisons of two tensors."""

import numpy as np
import tensorflow.compat.v1 as tf

from tests.tensorflow.case import graph, op
from tests.tensorflow.inputs import (
    BROADCASTS,
    FLOATS,
    INTEGERS,
    LARGE,
    REALS,
    SHAPES,
    SIGNED,
    array,
    positive,
    special,
    special_pairs,
    values,
)

SMOOTH = ("Add", "AddV2", "Sub", "Mul", "Div", "RealDiv", "Maximum", "Minimum", "FloorMod")
SMOOTH += ("SquaredDifference", "DivNoNan", "MulNoNan", "Xdivy", "Xlogy", "Xlog1py")
DIVISIONS = ("Div", "FloorDiv", "TruncateDiv", "FloorMod", "TruncateMod", "Mod")
ORDERINGS = ("Less", "LessEqual", "Greater", "GreaterEqual", "Equal", "NotEqual")


def binary(name):
    for dtype in REALS:
        yield op(name, x=values(dtype), y=positive(dtype))
        yield op(name, x=values(dtype, (5, 1)), y=positive(dtype, (1, 19)))
    for left, right in (*zip(SHAPES, SHAPES, strict=True), *BROADCASTS, (LARGE, LARGE[1:])):
        yield op(name, x=values(tf.float32, left), y=positive(tf.float32, right))
    for dtype in FLOATS:
        x, y = special_pairs(dtype)
        yield op(name, x=x, y=y)
    yield op(name, x=values(tf.float32, (2, 3)), y=values(tf.float32, (2,))).fails()


def powers():
    for dtype in FLOATS:
        yield op("Pow", x=positive(dtype), y=values(dtype, low=-2, high=2)).gradients().widened()
        x, y = special_pairs(dtype)
        yield op("Pow", x=x, y=y)
    for dtype in SIGNED:
        yield op("Pow", x=values(dtype), y=values(dtype, low=0, high=70))
        yield op("Pow", x=values(dtype), y=values(dtype)).fails()
    for left, right in (*BROADCASTS, (LARGE, ())):
        yield op("Pow", x=positive(tf.float64, left), y=values(tf.float64, right)).gradients()
    yield op("Pow", x=[-2.0, 0.0, 3.0], y=2.0).gradients()


def clips():
    def clip(t, low, high):
        return op("ClipByValue", t=t, clip_value_min=low, clip_value_max=high)

    for dtype in REALS:
        yield clip(values(dtype), array(1, dtype), array(2, dtype))
        yield clip(values(dtype), values(dtype), values(dtype))
    for dtype in (*FLOATS, *SIGNED):
        yield clip(special(dtype), array(0, dtype), array(2, dtype))
    for shape in (*SHAPES, LARGE):
        t = values(tf.float32, shape)
        yield clip(t, -1.0, positive(tf.float32, shape))
        yield graph("ClipByValue", lambda t: tf.clip_by_value(t, -1, 1), t).gradients()
    yield clip(values(tf.float32), values(tf.float32, high=0), positive(tf.float32)).gradients()
    yield clip(values(tf.float32, (2, 2)), [1.0, 2.0], 3.0).fails()


def logic():
    for name in ("LogicalAnd", "LogicalOr"):
        for left, right in (*zip(SHAPES, SHAPES, strict=True), *BROADCASTS, (LARGE, LARGE)):
            yield op(name, x=values(tf.bool, left), y=values(tf.bool, right))
        yield op(name, x=values(tf.bool), y=values(tf.bool, (2,))).fails()
    for shape in (*SHAPES, LARGE):
        yield op("LogicalNot", x=values(tf.bool, shape))


def cases():
    for name in dict.fromkeys((*SMOOTH, *DIVISIONS, *ORDERINGS)):
        yield from binary(name)
    for name in SMOOTH:
        for left, right in BROADCASTS[2:]:
            yield op(name, x=values(tf.float64, left), y=positive(tf.float64, right)).gradients()
    for name in DIVISIONS:
        for dtype in SIGNED:
            yield op(name, x=values(dtype), y=np.negative(positive(dtype)))
    # For TruncateDiv and TruncateMod, TensorFlow reports this as an internal error.
    for name in ("Div", "FloorDiv", "FloorMod", "Mod"):
        for dtype in INTEGERS:
            yield op(name, x=values(dtype), y=values(dtype, low=0, high=2)).fails()
    for left, right in (*BROADCASTS, ((), ()), ((40, 1), (50,))):
        yield op("Add", x=values(tf.string, left), y=values(tf.string, right))
    yield from powers()
    yield from clips()
    yield from logic()
