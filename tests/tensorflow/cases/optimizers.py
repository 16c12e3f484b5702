"""The steps of optimizers, dense and sparse."""

import numpy as np
import tensorflow.compat.v1 as tf

from tests.tensorflow.case import Variable, op
from tests.tensorflow.inputs import (
    FLOATS,
    LARGE,
    SHAPES,
    array,
    indices,
    positive,
    special_pairs,
    values,
)

RMSPROP = {"lr": 0.125, "rho": 0.875, "momentum": 0.5, "epsilon": 0.25}
ADAM = {
    "beta1_power": 0.75,
    "beta2_power": 0.875,
    "lr": 0.125,
    "beta1": 0.625,
    "beta2": 0.9375,
    "epsilon": 0.25,
}
# Each one's slots, scalars, and the attribute that selects its other formula.
OPTIMIZERS = {
    "ApplyGradientDescent": ((), {"alpha": 0.125}, {}),
    "ApplyMomentum": (("accum",), {"lr": 0.125, "momentum": 0.75}, {"use_nesterov": True}),
    "ApplyAdagrad": (("accum",), {"lr": 0.125}, {"update_slots": False}),
    "ApplyAdagradV2": (("accum",), {"lr": 0.125, "epsilon": 0.25}, {"update_slots": False}),
    "ApplyRMSProp": (("ms", "mom"), RMSPROP, {}),
    "ApplyCenteredRMSProp": (("mg", "ms", "mom"), RMSPROP, {}),
    "ApplyAdam": (("m", "v"), ADAM, {"use_nesterov": True}),
}
DENSE_ONLY = ("ApplyGradientDescent", "ApplyAdam")


def arguments(kind, dtype, shape, rows=None):
    """With `rows`, for the sparse form."""
    slots, scalars, _ = OPTIMIZERS[kind]
    given = {"var": Variable(values(dtype, shape))}
    for slot in slots:
        # A mean is small, so that its square stays below the mean of the squares.
        start = values(dtype, shape, -0.4, 0.4) if slot == "mg" else positive(dtype, shape)
        given[slot] = Variable(start)
    given |= {name: array(number, dtype) for name, number in scalars.items()}
    if rows is not None:
        given["indices"] = rows
        shape = (len(rows), *shape[1:])
    return given | {"grad" if slots else "delta": values(dtype, shape)}


def steps(name, given, **attributes):
    # TensorFlow rounds a 16-bit float at each step of a formula, and tensord only at its end.
    case = op(name, **given, **attributes).runs(2)
    return case.widened() if given["var"].value.dtype.itemsize == 2 else case


def mistakes(name, given):
    """Each argument in turn has the wrong shape, and then each variable has no value."""
    for key, value in given.items():
        is_variable = isinstance(value, Variable)
        wrong = np.stack([value.value if is_variable else value] * 5)
        yield op(name, **given | {key: Variable(wrong) if is_variable else wrong}).fails()
        if is_variable:
            yield op(name, **given | {key: Variable(dtype=tf.float32)}).fails()


def dense(name, kind):
    other_formula = OPTIMIZERS[kind][2]
    for dtype in FLOATS:
        yield steps(name, arguments(kind, dtype, (1091,)))
        if other_formula:
            yield steps(name, arguments(kind, dtype, (67,)), **other_formula)
    for shape in (*SHAPES, LARGE):
        yield steps(name, arguments(kind, tf.float32, shape))
    start, gradient = special_pairs(tf.float32)
    given = arguments(kind, tf.float32, start.shape)
    yield op(name, **given | {"var": Variable(start), list(given)[-1]: gradient})
    yield from mistakes(name, arguments(kind, tf.float32, (2, 3)))


def sparse(name, kind):
    other_formula = OPTIMIZERS[kind][2]
    for dtype in FLOATS:
        yield steps(name, arguments(kind, dtype, (9, 67), array([7, 0, 8], tf.int64)))
    for shape, rows in (
        ((9,), indices(9, (20,))),
        ((4, 3, 5), array([3, 1, 3, 3], tf.int32)),
        ((4, 3), array([], tf.int32)),
        # TensorFlow's threads race on repeated rows when there is this much work.
        (LARGE, np.arange(LARGE[0], dtype=np.int32)[::-1]),
        ((3, 50001), array([2, 0], tf.int32)),
    ):
        yield steps(name, arguments(kind, tf.float32, shape, rows))
    if other_formula:
        yield steps(name, arguments(kind, tf.float32, (9, 5), indices(9, (4,))), **other_formula)
    for bad in (-1, 4, 1 << 32):
        yield op(name, **arguments(kind, tf.float32, (4, 3), array([1, bad], tf.int64))).fails()
    given = arguments(kind, tf.float32, (4, 3), array([1, 2], tf.int32))
    yield from mistakes(name, given)
    yield op(name, **given | {"indices": array([1, 2, 3], tf.int32)}).fails()
    yield op(name, **arguments(kind, tf.float32, (), array([0], tf.int32))).fails()


def cases():
    for style in ("", "Resource"):
        for kind in OPTIMIZERS:
            yield from dense(style + kind, kind)
            if kind not in DENSE_ONLY:
                yield from sparse(f"{style}Sparse{kind}", kind)
