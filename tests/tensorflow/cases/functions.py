"""Elementwise functions, casts and selection."""

import numpy as np
import tensorflow.compat.v1 as tf

from tests.tensorflow.case import op
from tests.tensorflow.inputs import (
    BROADCASTS,
    COMPLEXES,
    FLOAT8S,
    FLOATS,
    INTEGERS,
    LARGE,
    ODD,
    REALS,
    SHAPES,
    STORED,
    array,
    positive,
    special,
    special_pairs,
    values,
)

ACTIVATIONS = ("Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Softplus", "Softsign")
SMOOTH = ("Neg", "Abs", "Square", "Sqrt", "Rsqrt", "Reciprocal", "Inv", "Exp", "Expm1", "Log")
SMOOTH += ("Log1p", "Sin", "Cos", "Erf", "Tanh", "Sigmoid", *ACTIVATIONS)
STEPPED = ("Sign", "Floor", "Ceil", "Round", "Rint", "IsNan", "IsInf", "IsFinite")


def unary(name, x, **attributes):
    return op(name, **{"features" if name in ACTIVATIONS else "x": x}, **attributes)


def functions():
    for name in (*SMOOTH, *STEPPED):
        for dtype in FLOATS:
            yield unary(name, values(dtype, low=-8, high=8))
            yield unary(name, special(dtype))
            if name in SMOOTH:
                yield unary(name, positive(dtype)).gradients()
        for shape in (*SHAPES, LARGE):
            yield unary(name, values(tf.float32, shape))
    for name in (*ACTIVATIONS, "Abs"):
        yield unary(name, values(tf.float64, low=-8, high=8)).gradients()
    for dtype in INTEGERS:
        yield unary("Neg", special(dtype))
        for name in ("Square", "Abs", "Sign", "Relu", "Relu6"):
            yield unary(name, values(dtype))
        # TensorFlow's kernel turns every integer into 0.
        yield unary("Round", array([0], dtype))
    for name in ("Round", "Rint"):
        yield unary(name, np.arange(-20, 20, 0.5)).exactly()
    for alpha in (0.0, -0.5, 3.0):
        yield unary("LeakyRelu", values(tf.float32), alpha=alpha).gradients()
    # Tiny results keep their digits.
    sizes = np.logspace(-30, 1.4, 400)
    for name in ("Expm1", "Log1p", "Tanh", "Sigmoid"):
        for dtype, relative in ((tf.float32, 2e-6), (tf.float64, 2e-15)):
            x = array([*sizes, *-sizes[sizes < 0.9]], dtype)
            yield unary(name, x).within(relative, 0)


def backward_functions():
    def backward(name, gradient, known):
        if name not in ACTIVATIONS:
            return op(f"{name}Grad", y=known, dy=gradient)
        key = "outputs" if name in ("Elu", "Selu") else "features"
        return op(f"{name}Grad", gradients=gradient, **{key: known})

    for name in (*ACTIVATIONS, "Sqrt", "Rsqrt", "Reciprocal", "Inv", "Tanh", "Sigmoid"):
        for dtype in REALS if name in ("Relu", "Relu6") else FLOATS:
            yield backward(name, values(dtype), values(dtype, low=-1, high=8)).widened()
        for shape in (*SHAPES, LARGE):
            yield backward(name, values(tf.float32, shape), values(tf.float32, shape))
        # Softplus has a subnormal slope at -100 in float32, which TensorFlow flushes.
        yield backward(name, *special_pairs(tf.float64 if name == "Softplus" else tf.float32))
        if name != "Softsign":  # which TensorFlow cannot differentiate twice
            yield backward(name, values(tf.float64), values(tf.float64)).gradients()
        yield backward(name, values(tf.float32, (3,)), values(tf.float32)).fails()


def checks():
    for dtype in FLOATS:
        yield op("CheckNumerics", tensor=values(dtype), message="loss").gradients()
        for fault in (np.nan, np.inf, -np.inf):
            tensor = values(dtype, LARGE if dtype == tf.float32 else ODD)
            tensor.flat[-1] = fault
            yield op("CheckNumerics", tensor=tensor, message="%s").fails()
    for shape in (*SHAPES, LARGE):
        yield op("CheckNumerics", tensor=values(tf.float32, shape), message="")


def biases():
    for layout, axis in (("NHWC", -1), ("NCHW", 1)):
        trials = [(dtype, (2, 3, 5)) for dtype in REALS]
        trials += [(tf.float64, shape) for shape in ((0, 3), (3, 0), (2, 3, 1, 19), LARGE)]
        for dtype, shape in trials:
            value, bias = values(dtype, shape), values(dtype, (shape[axis],))
            case = op("BiasAdd", value=value, bias=bias, data_format=layout)
            yield case.gradients() if dtype == tf.float64 else case
            yield op("BiasAddGrad", out_backprop=value, data_format=layout).widened()
        yield op(
            "BiasAddGrad", out_backprop=values(tf.float32, (2, 3, 4, 5)), data_format=layout
        ).gradients()
        for shape, size in (((3,), (3,)), ((2, 3), (1,)), ((2, 3), (1, 3))):
            value, bias = values(tf.float32, shape), values(tf.float32, size)
            yield op("BiasAdd", value=value, bias=bias, data_format=layout).fails()
        yield op("BiasAddGrad", out_backprop=values(tf.float32), data_format=layout).fails()


def casts():
    numbers = (*REALS, *COMPLEXES, *FLOAT8S, tf.bool)
    for source in numbers:
        for target in numbers:
            # A negative float has no defined value as an unsigned integer.
            low = 0 if target.is_unsigned and not source.is_integer else None
            # TensorFlow casts 8-bit floats only to and from other floats.
            pair = {source, target}
            if not pair & set(FLOAT8S) or pair <= {*FLOATS, *FLOAT8S}:
                yield op("Cast", x=values(source, low=low), DstT=target)
    for source in FLOATS:
        for target in (*FLOATS, tf.bool):
            yield op("Cast", x=special(source), DstT=target).gradients()
    for source in INTEGERS:
        for target in (*INTEGERS, tf.float32, tf.float64):
            yield op("Cast", x=special(source), DstT=target)
    for target in (tf.float16, tf.bfloat16):
        yield op("Cast", x=values(tf.float32), DstT=target, Truncate=True)
    for shape in (*SHAPES, LARGE):
        yield op("Cast", x=values(tf.float32, shape), DstT=tf.int32)
    yield op("Cast", x=values(tf.string), DstT=tf.string)


def selections():
    for dtype in STORED:
        yield op("SelectV2", condition=values(tf.bool), t=values(dtype), e=values(dtype, ()))
    for left, right in (*BROADCASTS, (LARGE, LARGE)):
        t, e = values(tf.float32, right), values(tf.float32, left)
        yield op("SelectV2", condition=values(tf.bool, left), t=t, e=e).gradients()
    yield op("SelectV2", condition=[True, False], t=values(tf.int32), e=values(tf.int32)).fails()
    for name in ("Equal", "NotEqual"):
        yield op(name, x=values(tf.bool), y=values(tf.bool))
        words = values(tf.string, ODD)
        yield op(name, x=words, y=np.where(values(tf.bool), words, words[::-1]))
        yield op(name, x=[1, 2], y=[1, 2, 3], incompatible_shape_error=False)


def row_selections():
    def select(condition, t, e, dtype=tf.float32):
        return op(
            "Select", condition=values(tf.bool, condition), t=values(dtype, t), e=values(dtype, e)
        )

    for dtype in STORED:
        yield select((5,), (5, 3), (5, 3), dtype)
    for shape in (*SHAPES, LARGE):
        for condition in dict.fromkeys((shape, shape[:1], ())):
            yield select(condition, shape, shape).gradients()
    for shapes in (
        ((1,), (), ()),
        ((2, 1), (2, 2), (2, 2)),
        ((3,), (2, 3), (2, 3)),
        ((), (2,), (1,)),
    ):
        yield select(*shapes).fails()


def sums():
    for dtype in REALS:
        yield op("AddN", inputs=[values(dtype) for _ in range(3)])
    for shape in (*SHAPES, LARGE):
        yield op("AddN", inputs=[values(tf.float32, shape) for _ in range(2)]).gradients()
    for count in (1, 11):
        yield op("AddN", inputs=[values(tf.float32) for _ in range(count)])
    yield op("AddN", inputs=[special(tf.float32), special(tf.float32)[::-1]])
    yield op("AddN", inputs=[[1, 2], [1]]).fails()


def cases():
    yield from functions()
    yield from backward_functions()
    yield from checks()
    yield from biases()
    yield from row_selections()
    yield from casts()
    yield from selections()
    yield from sums()
