"""Elementwise arithmetic and comparisons of two tensors."""

import tensorflow.compat.v1 as tf

from tests.tensorflow.case import op
from tests.tensorflow.inputs import (
    BROADCASTS,
    FLOATS,
    INTEGERS,
    LARGE,
    REALS,
    SHAPES,
    positive,
    special_pairs,
    values,
)

SMOOTH = ("Add", "AddV2", "Sub", "Mul", "Div", "RealDiv", "Maximum", "Minimum", "FloorMod")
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


def cases():
    for name in (*SMOOTH, "FloorDiv", *ORDERINGS):
        yield from binary(name)
    for name in SMOOTH:
        for left, right in BROADCASTS[2:]:
            yield op(name, x=values(tf.float64, left), y=positive(tf.float64, right)).gradients()
    for name in ("Div", "FloorDiv", "FloorMod"):
        for dtype in INTEGERS:
            yield op(name, x=values(dtype), y=values(dtype, low=0, high=2)).fails()
